package acker_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

var start = time.Unix(0, 0)

func chunk(count int) acker.Chunk { return acker.Chunk{Count: count, Data: []byte("data")} }

// open opens a chunk, and returns the roots that may be emitted now.
func open(a *acker.Acker, c acker.Chunk) (roots []batch.Root) {
	root, now := a.Open(c)
	for i := 0; now && i < c.Count; i++ {
		roots = append(roots, root)
		root.Offset++
	}
	return roots
}

func done(root batch.Root) batch.Ack { return batch.Ack{Root: root, XOR: acker.Seed} }

// due returns the replays that come next, and moves now up to them.
func due(a *acker.Acker, now *time.Time) []acker.Replay {
	if at, ok := a.NextDue(); ok && at.After(*now) {
		*now = at
	}
	return a.Due(*now)
}

// The acker is compared with a model that keeps each tree's open edges in a set,
// while acks arrive in any order, trees fail, and acks of dead tries straggle in.
func TestCheckpointsAgreeWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, now := acker.New(1, 1, 0, nil), start
		type try struct {
			root batch.Root
			left int
		}
		var (
			inFlight []batch.Ack
			tries    = map[meta.Offset]*try{} // Nil while the record waits for its replay.
			ends     = []meta.Offset{0}
			edge     = uint64(1)
		)
		emit := func(root batch.Root) {
			xor := uint64(acker.Seed)
			children := rapid.IntRange(0, 3).Draw(t, "children")
			for range children {
				edge = edge*6364136223846793005 + 1442695040888963407
				xor ^= edge
				inFlight = append(inFlight, batch.Ack{Root: root, XOR: edge})
			}
			inFlight = append(inFlight, batch.Ack{Root: root, XOR: xor})
			tries[root.Offset] = &try{root, children + 1}
		}
		take := func(t *rapid.T) (batch.Ack, *try) {
			if len(inFlight) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(inFlight)-1).Draw(t, "which")
			ack := inFlight[i]
			inFlight = slices.Delete(inFlight, i, i+1)
			if current := tries[ack.Offset]; current != nil && current.root == ack.Root {
				return ack, current
			}
			return ack, nil
		}
		ack := func(t *rapid.T) {
			ack, current := take(t)
			a.Ack(ack)
			if current != nil {
				if current.left--; current.left == 0 {
					delete(tries, ack.Offset)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"open": func(t *rapid.T) {
				c := chunk(rapid.IntRange(1, 3).Draw(t, "count"))
				c.Cursor = []byte{byte(len(ends))}
				for _, root := range open(a, c) {
					emit(root)
				}
				ends = append(ends, a.Next())
			},
			"ack": ack, "ack again": ack, "and again": ack, "once more": ack,
			"fail": func(t *rapid.T) {
				ack, current := take(t)
				if a.Fail(&batch.Failure{Root: ack.Root, ID: ack.XOR}, now); current != nil {
					tries[ack.Offset] = nil
				}
			},
			"lose": func(*rapid.T) {
				a.FailAll(now)
				for offset := range tries {
					tries[offset] = nil
				}
			},
			"replay": func(t *rapid.T) {
				for _, r := range due(a, &now) {
					if current, open := tries[r.Root.Offset]; !open || current != nil {
						t.Fatalf("replay of %d, which has not failed", r.Root.Offset)
					}
					emit(r.Root)
				}
			},
			"": func(t *rapid.T) {
				lowest := a.Next()
				for offset := range tries {
					lowest = min(lowest, offset)
				}
				i, exact := slices.BinarySearch(ends, lowest)
				if !exact {
					i--
				}
				c := a.Checkpoint()
				if c.Offset != ends[i] || i > 0 && c.Cursor[0] != byte(i) || len(c.Letters) > 0 || a.Pending() != len(tries) {
					t.Fatalf("checkpoint %+v with %d pending; want offset %d with %d", c, a.Pending(), ends[i], len(tries))
				}
			},
		})
	})
}

func TestAcksFromAnEarlierIncarnationAreIgnored(t *testing.T) {
	old := open(acker.New(1, 1, 0, nil), chunk(1))[0]
	a := acker.New(1, 2, 0, nil)
	open(a, chunk(1))
	if a.Ack(done(old)); a.Pending() != 1 {
		t.Error("the record was closed")
	}
}

func TestLettersAreHeldUntilTheirRecordCannotBeReplayed(t *testing.T) {
	a, now := acker.New(1, 1, 0, nil), start
	stuck, bad := open(a, chunk(1))[0], open(a, chunk(1))[0]
	reject := func(root batch.Root, id uint64, why string) {
		a.Fail(&batch.Failure{Root: root, ID: id, Cause: batch.Rejected, Error: why}, now)
	}
	reject(bad, 8, "of a try that then failed")
	a.Fail(&batch.Failure{Root: bad, ID: 16}, now)
	bad = due(a, &now)[0].Root
	reject(bad, 8, "first")
	reject(bad, 8^acker.Seed, "second")
	if c := a.Checkpoint(); c.Offset != 0 || len(c.Letters) > 0 {
		t.Fatalf("before the earlier record closed: %+v", c)
	}
	a.Ack(done(stuck))
	c := a.Checkpoint()
	if c.Offset != 2 || len(c.Letters) != 2 || c.Letters[0].Error != "first" || !c.Letters[0].Counts || c.Letters[1].Counts {
		t.Errorf("got %+v", c)
	}
	if again := a.Checkpoint(); len(again.Letters) > 0 {
		t.Error("the letters were handed over twice")
	}
}

func TestOnlyARecordThatFailsAmongSuccessesIsSetAside(t *testing.T) {
	for name, c := range map[string]struct {
		others    int // records that stay open
		cause     batch.Cause
		successes func(failure int) uint64
		want      int // the failure that sets it aside, or 0
	}{
		"an outage":                  {1, batch.Failed, func(int) uint64 { return 100 }, 0},
		"an outage at the end":       {0, batch.Failed, func(int) uint64 { return 100 }, 0},
		"a brief recovery":           {1, batch.Failed, func(n int) uint64 { return uint64(min(n, 2)) }, 0},
		"a bolt that always panics":  {0, batch.Panicked, func(int) uint64 { return 0 }, 0},
		"a bad record":               {1, batch.Failed, func(n int) uint64 { return uint64(n) }, 4},
		"a bad record, then silence": {0, batch.Failed, func(n int) uint64 { return uint64(min(n, 2)) }, 4},
		"a panic on the last record": {0, batch.Panicked, func(int) uint64 { return 100 }, 4},
	} {
		a, now := acker.New(1, 1, 0, nil), start
		root, got := open(a, chunk(1+c.others))[0], 0
		for n := 1; n <= 100 && got == 0; n++ {
			if a.Fail(&batch.Failure{Root: root, ID: acker.Seed, Task: 2, Tries: 1, Cause: c.cause, Successes: c.successes(n)}, now) {
				got = n
			} else if root = due(a, &now)[0].Root; !root.Try.Suspect() {
				t.Fatalf("%s: the replay is not marked as a suspect", name)
			}
		}
		if got != c.want {
			t.Errorf("%s: set aside at failure %d, want %d", name, got, c.want)
		}
	}
}

func TestASelfReplayingSpoutIsToldEachOutcome(t *testing.T) {
	a := acker.New(1, 1, 0, nil)
	roots := open(a, acker.Chunk{Count: 4, IDs: []uint64{10, 11, 12, 13}})
	a.Ack(done(roots[0]))
	a.Fail(&batch.Failure{Root: roots[1]}, start)
	a.Fail(&batch.Failure{Root: roots[2], ID: acker.Seed, Cause: batch.Rejected}, start)
	a.FailAll(start)
	if got, want := a.Outcomes(), []acker.Outcome{{10, true}, {11, false}, {13, false}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, waiting := a.NextDue(); waiting {
		t.Error("the acker means to replay a record itself")
	}
	a.Stored(a.Checkpoint().Letters)
	if got := a.Outcomes(); !slices.Equal(got, []acker.Outcome{{12, true}}) {
		t.Errorf("once its letter was stored: got %v", got)
	}
}

func TestAStuckRecordDoesNotFillTheWindow(t *testing.T) {
	a := acker.New(1, 1, 0, nil)
	big := acker.Chunk{Count: 1, Data: make([]byte, acker.Window/4)}
	open(a, chunk(1))
	for range 100 {
		if a.Ack(done(open(a, big)[0])); a.Full() {
			t.Fatal("closed records count")
		}
	}
	for range 4 {
		open(a, big)
	}
	if !a.Full() {
		t.Error("open records do not count")
	}
}

// Each incarnation dies when it runs the deadly record, having committed nothing.
func TestARecordThatCrashesItsWorkerIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.IntRange(1, 30).Draw(t, "chunks")
		deadly := meta.Offset(rapid.IntRange(0, chunks*100-1).Draw(t, "deadly"))
		var noted acker.Crashes
		for crashes := range 12 {
			a, now := acker.New(1, meta.Generation(crashes+1), 0, nil), start
			a.Crashed(noted, now)
			var running []acker.Replay
			for range chunks {
				for _, root := range open(a, chunk(100)) {
					running = append(running, acker.Replay{Root: root})
				}
			}
			survives := func() bool {
				noted = a.Crashes()
				return !slices.ContainsFunc(running, func(r acker.Replay) bool { return r.Root.Offset == deadly && r.Crashes == 0 })
			}
			for ; survives() && a.Pending() > 0; running = due(a, &now) {
				for _, r := range running {
					if r.Crashes > 0 {
						a.Fail(&batch.Failure{Root: r.Root, ID: acker.Seed, Cause: batch.Rejected}, now)
					}
					a.Ack(done(r.Root))
				}
			}
			if a.Pending() == 0 {
				if letters := a.Checkpoint().Letters; len(letters) != 1 || letters[0].Offset != deadly {
					t.Fatalf("set aside %+v", letters)
				}
				return
			}
		}
		t.Fatal("the worker goes on crashing")
	})
}

func TestAProgramThatCrashesAtStartConvictsNothing(t *testing.T) {
	noted := acker.Crashes{Running: acker.Range{High: 1}}
	for range 50 {
		a := acker.New(1, 1, 0, nil)
		a.Crashed(noted, start)
		open(a, chunk(1))
		for _, r := range a.Due(start.Add(100 * time.Millisecond)) {
			if r.Crashes > 0 {
				t.Fatal("the only record was convicted")
			}
		}
		noted = a.Crashes()
	}
}
