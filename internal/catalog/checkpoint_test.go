package catalog

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// The seed is fixed unless -rapid.seed gives another.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

func TestARunEndsOnceHoweverManyGiveItUp(t *testing.T) {
	r := startRunning(t, wordGraph())
	first, late := r.words().Plan(), r.abridged(r.whole(5))
	expectEqual(t, "the run after registering", first.Run, first.Generation)
	for slot := range meta.Slot(2) {
		r.ok(Command{Rewind: &Rewind{r.owner(slot), first.Run}})
	}
	if plan := r.words().Plan(); plan.Run != first.Run+1 || plan.Generation != plan.Run || plan.Version <= first.Version {
		t.Fatalf("the plan went from %+v to %+v", first, plan)
	}
	r.refused(late, rpc.Conflict, "is over")

	replaced := r.owner(1)
	r.register()
	r.refused(Command{Rewind: &Rewind{replaced, r.words().Run}}, rpc.Replaced, "no longer owns")
}

func TestAStatelessGraphHasNoRuns(t *testing.T) {
	r := startRunning(t, wordGraph(stateless))
	before := r.words().Plan()
	r.ok(Command{Rewind: &Rewind{r.owner(0), 0}})
	expectEqual(t, "the plan", r.words().Plan(), before)
	expectEqual(t, "the run", before.Run, 0)

	slot := r.words().Tasks()["in/0"]
	own := meta.Commit{Seq: 1, Tasks: map[meta.TaskName]meta.Progress{"in/0": {Offset: 3}}}
	r.refused(Command{Commit: &Commit{Owner: r.owner(1 - slot), Commit: own}}, rpc.Invalid, "does not run")
	r.ok(Command{Commit: &Commit{Owner: r.owner(slot), Commit: own}})
	expectEqual(t, "the trimmed offset", r.words().Logs["in/0"].Trimmed, 3)
}

func TestCommitsThatAreRefused(t *testing.T) {
	r := startRunning(t, wordGraph())
	c := r.whole(1)
	c.Owner = r.owner(1)
	r.refused(r.abridged(c), rpc.Invalid, "may not commit")

	c = r.whole(1)
	delete(c.Tasks, "count/1")
	r.refused(r.abridged(c), rpc.Invalid, "4 of the 5 tasks")

	r.refused(Command{Commit: new(r.whole(1))}, rpc.Unavailable, "files were checked")
	first, second := r.abridged(r.whole(1)), r.abridged(r.whole(2))
	r.ok(first)
	r.refused(second, rpc.Unavailable, "files were checked")

	damaged := r.abridged(r.whole(2))
	damaged.Commit.Kept["count/0"][0] = 7
	r.refused(damaged, rpc.Invalid, "does not have")
}

func TestARepeatedCommitSucceedsEvenAfterARewind(t *testing.T) {
	r := startRunning(t, wordGraph())
	c := r.whole(4)
	c.Letters = []meta.LetterFile{{Hash: "l", Letters: 1, Records: 1}}
	sent := r.abridged(c)
	r.ok(sent)
	r.ok(Command{Rewind: &Rewind{r.owner(0), c.Run}})
	before := r.words()
	r.ok(sent)
	expectEqual(t, "the topology", r.words(), before)
}

func TestACommitCostsWhatChanged(t *testing.T) {
	r := startRunning(t, wordGraph())
	for offset := range meta.Offset(30) {
		r.checkpoint(offset)
	}
	c := r.whole(30)
	merged := c.Tasks["count/0"]
	merged.Files = slices.Replace(slices.Clone(merged.Files), 3, 20, meta.StateFile{Hash: "merged"})
	c.Tasks["count/0"] = merged
	abridged, added := r.words().Abridge(c)
	if len(added) != 3 || len(abridged.Tasks["count/0"].Files) != 2 || len(abridged.Tasks["count/1"].Files) != 1 {
		t.Fatalf("it adds %v, and is %s", added, jsonOf(abridged))
	}
	r.ok(Command{Commit: &abridged})
	expectEqual(t, "the checkpoint", r.words().Progress, c.Tasks)
	expectEqual(t, "the files to keep", len(r.state.StateBlobs()), 15+31)
}

func TestLateRecordsStayApartFromDeadLetters(t *testing.T) {
	r := startRunning(t, wordGraph())
	c := r.whole(10)
	c.Letters = []meta.LetterFile{{Hash: "dead", Size: 9, Letters: 1, Records: 1}, {Hash: "late", Size: 600, Letters: 3, Late: true}}
	c.Tasks["count/1"] = meta.Progress{Late: 3}
	r.ok(r.abridged(c))
	expectEqual(t, "the ledger", r.sight().Ledger(), client.Ledger{Accepted: 10, Completed: 9, DeadLettered: 1, Late: 3})
	expectEqual(t, "the bytes of dead letters", r.words().LetterBytes(), 9)
	expectEqual(t, "the letters redriven", r.ok(Command{Redrive: &Redrive{"words"}}).Letters, 1)
	expectEqual(t, "the late records", r.words().Late, c.Letters[1:])

	past := meta.LetterFile{Hash: "past the limit", Size: 600, Late: true}
	r.checkpoint(11, past)
	expectEqual(t, "the late records", r.words().Late, []meta.LetterFile{past})

	r.checkpoint(12, slices.Repeat([]meta.LetterFile{{Hash: "small", Size: 1, Late: true}}, minMerge)...)
	merge, _ := r.words().NextMerge()
	merge.New = meta.LetterFile{Hash: "merged"}
	r.ok(Command{Merge: &merge})
	expectEqual(t, "the late records", r.words().Late, []meta.LetterFile{{Hash: "merged", Late: true}})
}

func TestWaitsAndDrainsOutlastHeldOutput(t *testing.T) {
	r := startRunning(t, wordGraph())
	c := r.whole(3)
	c.Tasks["count/1"] = meta.Progress{Unpublished: true}
	r.ok(r.abridged(c))
	// The task that holds it is gone, and its successor has yet to commit.
	r.ok(r.rebalanceTo(2, map[string]int{"count": 1}))
	r.register()
	want := []string{"count/1 has output to publish"}
	expectEqual(t, "a wait", r.sight().Awaiting(&Goal{}), want)
	expectEqual(t, "a drain", r.sight().Draining(), want)
	r.checkpoint(3)
	expectEqual(t, "a wait", r.sight().Awaiting(&Goal{}), nil)
	expectEqual(t, "a drain", r.sight().Draining(), nil)
}

// history lists, for some shards, the files that a worker would read, in order.
func history(t *Topology) map[grouping.Shard][]meta.Hash {
	read := make(map[grouping.Shard][]meta.Hash)
	for _, task := range t.Graph.Tasks() {
		for _, file := range meta.Inherit(t.Progress, task).Files {
			for _, shard := range []grouping.Shard{0, 146, 147, 341, 342, 511, 512, 1023} {
				if file.Low <= shard && shard < file.High {
					read[shard] = append(read[shard], file.Hash)
				}
			}
		}
	}
	return read
}

// Whatever happens, only a commit or a rollback changes the state and the position,
// and everything that either could need is kept.
func TestStateFollowsItsModel(t *testing.T) {
	type model struct {
		code    meta.Hash
		offset  meta.Offset
		history map[grouping.Shard][]meta.Hash
	}
	rapid.Check(t, func(t *rapid.T) {
		r := startRunning(t, wordGraph())
		now, checkpoint := model{code: "v1", history: history(r.words())}, uint64(0)
		var before *model
		var delayed []Command
		rollback := func(c Command) {
			if r.do(c).Refusal == nil && before != nil {
				now, before = *before, nil
				r.register()
			}
		}
		actions := []func(){
			func() {
				now.offset += meta.Offset(rapid.IntRange(0, 9).Draw(t, "records"))
				c := r.abridged(r.whole(now.offset))
				r.ok(c)
				next := history(r.words())
				for shard, files := range next {
					expectEqual(t, "the earlier files", files[:len(files)-1], append([]meta.Hash{}, now.history[shard]...))
				}
				now.history, delayed = next, append(delayed, c)
			},
			func() {
				delayed = append(delayed, r.abridged(r.whole(now.offset+100)))
				r.ok(Command{Rewind: &Rewind{r.owner(0), r.words().Run}})
			},
			func() {
				if len(delayed) > 0 {
					r.do(delayed[rapid.IntRange(0, len(delayed)-1).Draw(t, "delayed")])
				}
			},
			func() {
				delayed = append(delayed, r.abridged(r.whole(now.offset+100)))
				r.ok(r.rebalanceTo(rapid.IntRange(1, 3).Draw(t, "slots"), map[string]int{"count": rapid.IntRange(1, 7).Draw(t, "tasks")}))
				r.register()
			},
			func() {
				if code := meta.Hash(fmt.Sprint("v", r.state.Version)); r.do(submitOf(code, wordGraph())).Refusal == nil {
					before, now.code = new(now), code
					r.register()
				}
			},
			func() { rollback(Command{Rollback: &Rollback{"words"}}) },
			func() {
				if u := r.words().Upgrade; u != nil {
					verdict := Command{Verdict: &Verdict{Topology: "id", Began: u.Began, Ruling: rapid.SampledFrom([]Ruling{Pass, Fail, Settle}).Draw(t, "ruling")}}
					if verdict.Verdict.Ruling == Fail && u.State == client.OnTrial {
						rollback(verdict)
					} else if r.ok(verdict); verdict.Verdict.Ruling == Settle {
						before = nil
					}
				}
			},
			func() {
				r.ok(Command{Kill: &Kill{Name: "words"}})
				r.ok(submitOf(now.code, wordGraph()))
				r.register()
				before = nil
			},
		}
		for range rapid.IntRange(5, 20).Draw(t, "steps") {
			actions[max(0, rapid.IntRange(-2, len(actions)-1).Draw(t, "action"))]()
			words := r.words()
			expectEqual(t, "the code", words.Code, now.code)
			expectEqual(t, "the offset", words.Progress["in/0"].Offset, now.offset)
			expectEqual(t, "the state", history(words), now.history)
			oldest, kept := now, r.state.StateBlobs()
			if before != nil {
				oldest = *before
			}
			expectEqual(t, "the trimmed offset", words.Logs["in/0"].Trimmed, oldest.offset)
			expectEqual(t, "the code to roll back to", r.state.Blobs()[oldest.code], CodeBlob)
			for _, hash := range slices.Concat(slices.Concat(slices.Collect(maps.Values(now.history)), slices.Collect(maps.Values(oldest.history)))...) {
				expectEqual(t, "whether a file is kept", kept[StateBlob{"id", hash}], true)
			}
			if words.Checkpoint < checkpoint {
				t.Fatalf("the checkpoint went back from %d to %d", checkpoint, words.Checkpoint)
			}
			checkpoint = words.Checkpoint
		}
	})
}

func TestAWaitEndsThoughAHeldSinkIsFedWithoutABreak(t *testing.T) {
	r := startRunning(t, wordGraph())
	var goal Goal
	want := []string{"count/1 has output to publish"}
	for i, step := range []struct {
		backlog bool
		pending []string
	}{{false, want}, {true, want}, {false, nil}} {
		c := r.whole(3)
		c.Tasks["count/1"] = meta.Progress{Unpublished: true, Backlog: step.backlog}
		r.ok(r.abridged(c))
		for range 2 {
			expectEqual(t, fmt.Sprint("the wait at commit ", i), r.sight().Awaiting(&goal), step.pending)
		}
	}
}
