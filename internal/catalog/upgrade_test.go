package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

func renamed(from, to string) func(*meta.Graph) {
	return func(g *meta.Graph) {
		for _, name := range []*string{&g.Component(from).Name, &g.Component("split").Follows} {
			*name = strings.Replace(*name, from, to, 1)
		}
		for i := range g.Edges {
			g.Edges[i].From, g.Edges[i].To = strings.Replace(g.Edges[i].From, from, to, 1), strings.Replace(g.Edges[i].To, from, to, 1)
		}
	}
}

func TestAChangeThatWouldOrphanStateIsRefused(t *testing.T) {
	count := func(edit func(*meta.Component)) func(*meta.Graph) {
		return func(g *meta.Graph) { edit(g.Component("count")) }
	}
	for reason, edit := range map[string]func(*meta.Graph){
		"no bolt of that name":        renamed("count", "tally"),
		"now has no managed state":    stateless,
		"was keyed and is now held":   count(func(c *meta.Component) { c.State = meta.Held }),
		`no longer has "n"`:           count(func(c *meta.Component) { c.Schema = meta.Schema{"m": "int"} }),
		`"n" was int and is now text`: count(func(c *meta.Component) { c.Schema = meta.Schema{"n": "text"} }),
		`is now ["word" "book"]`:      func(g *meta.Graph) { g.Edges[1].Fields = []string{"word", "book"} },
		`is now ["book"]`:             func(g *meta.Graph) { g.Edges[1].From, g.Edges[1].Fields = "in", []string{"book"} },
	} {
		for _, killed := range []bool{false, true} {
			r := startRunning(t, wordGraph())
			r.checkpoint(5)
			if killed {
				r.ok(Command{Kill: &Kill{Name: "words"}})
			}
			r.refused(submitOf("v2", wordGraph(edit)), rpc.Conflict, reason+"; to delete that state, submit with --drop count")
			r.refused(submitOf("v2", wordGraph(edit), "sink"), rpc.Conflict, reason)
			r.ok(submitOf("v2", wordGraph(edit), "count"))
			expectEqual(t, reason, r.words().Progress, map[meta.TaskName]meta.Progress{"in/0": {Offset: 5, Accepted: 5}})
		}
	}
}

func TestStateThatFitsIsKept(t *testing.T) {
	for name, edit := range map[string]func(*meta.Graph){
		"a new field":      func(g *meta.Graph) { g.Component("count").Schema["m"] = "text" },
		"more tasks":       func(g *meta.Graph) { g.Component("count").Parallelism = 5 },
		"a renamed sender": renamed("split", "cut2"),
		"another input": func(g *meta.Graph) {
			g.Edges = append(g.Edges, meta.Edge{From: "in", To: "count", Grouping: grouping.Fields, Fields: []string{"title"}})
		},
	} {
		r := startRunning(t, wordGraph())
		r.checkpoint(5)
		before := r.words().BoltFiles("count")
		r.ok(submitOf("v2", wordGraph(edit), "count"))
		expectEqual(t, name, r.words().BoltFiles("count"), before)
	}
}

func TestKeylessStateKeepsItsTasks(t *testing.T) {
	keyless := func(g *meta.Graph) { g.Component("count").State = meta.Keyless }
	r := startRunning(t, wordGraph(keyless))
	r.checkpoint(1)
	r.refused(submitOf("v2", wordGraph(keyless, func(g *meta.Graph) { g.Component("count").Parallelism = 3 })), rpc.Conflict, "each of 2 tasks")
	if _, err := r.words().Resize(map[string]int{"count": 3}); err == nil {
		t.Error("it was resized")
	}
}

func TestASpoutsLogIsOrphanedOnlyOnPurpose(t *testing.T) {
	r := startRunning(t, wordGraph())
	c := r.whole(5)
	c.Tasks["in/0"] = meta.Progress{Offset: 5, Accepted: 8}
	r.ok(r.abridged(c))
	next := wordGraph(renamed("in", "feed"), func(g *meta.Graph) { g.Edges[2].To = "sink" })
	r.refused(submitOf("v2", next), rpc.Conflict, "--drop in")
	r.ok(submitOf("v2", next, "in"))
	r.register()
	r.checkpoint(2)
	expectEqual(t, "the ledger", r.sight().Ledger(), client.Ledger{Accepted: 7, Completed: 7})
}

func TestARollbackRestoresLettersAndKeepsWhatWasAccepted(t *testing.T) {
	r := startRunning(t, wordGraph())
	rollback := Command{Rollback: &Rollback{"words"}}
	r.refused(rollback, rpc.Conflict, "has not been upgraded")
	r.checkpoint(5, meta.LetterFile{Hash: "before", Letters: 1, Records: 1})
	r.ok(Command{Activate: &Activate{Name: "words"}})
	before := r.words()

	r.ok(submitOf("v2", wordGraph(renamed("count", "tally")), "count"))
	expectEqual(t, "the state of an inactive topology", r.words().State, client.Inactive)
	expectEqual(t, "whether a repeat changes it", r.ok(submitOf("v2", wordGraph(renamed("count", "tally")))).Outcome.Changed, false)
	r.refused(submitOf("v3", wordGraph()), rpc.Unavailable, "still starting")
	r.register()
	r.rule(Pass)
	r.rule(Fail) // A verdict that comes late does nothing.
	r.ok(Command{Redrive: &Redrive{"words"}})
	c := r.whole(9)
	c.Redriven, c.Letters = 1, []meta.LetterFile{{Hash: "after", Letters: 2, Records: 2}}
	r.ok(r.abridged(c))
	expectEqual(t, "whether logs are held", r.words().HoldsLogs(), true)
	expectEqual(t, "the redriven file", r.state.Blobs()["before"], LetterBlob)

	expectEqual(t, "whether it changes", r.ok(rollback).Outcome.Changed, true)
	expectEqual(t, "whether a repeat changes it", r.ok(rollback).Outcome.Changed, false)
	expectEqual(t, "the deployment", r.words().Deployment, before.Deployment)
	expectEqual(t, "the state", r.words().BoltFiles("count"), before.BoltFiles("count"))
	expectEqual(t, "the ledger", r.sight().Ledger(), client.Ledger{Accepted: 9, Completed: 4, InFlight: 4, DeadLettered: 1})

	r.ok(submitOf("v3", wordGraph()))
	r.rule(Settle)
	r.refused(rollback, rpc.Conflict, "no longer be rolled back: a reason")
}

func TestARollbackKeepsTheLettersOfRecordsThatCannotBeReplayed(t *testing.T) {
	g := wordGraph(func(g *meta.Graph) { g.Component("in").Spout = meta.SelfReplaying })
	r := startRunning(t, g)
	r.ok(submitOf("v2", g))
	r.register()
	r.checkpoint(4, meta.LetterFile{Hash: "only copy", Letters: 1, Records: 1})
	r.ok(Command{Rollback: &Rollback{"words"}})
	expectEqual(t, "the ledger", r.sight().Ledger(), client.Ledger{Accepted: 4, Completed: 3, DeadLettered: 1})
}

func TestJudgingAnUpgrade(t *testing.T) {
	failed := func(r meta.TaskReport) func(*WorkerReport) {
		return func(w *WorkerReport) { w.Report.Tasks = append(w.Report.Tasks, r) }
	}
	broken, panicked := &meta.TaskError{Message: "broken"}, &meta.TaskError{Message: "panic", Stack: "main.go"}
	for name, c := range map[string]struct {
		edit        func(*WorkerReport)
		uncommitted bool
		want        Ruling
	}{
		"sound":                   {want: Pass},
		"no commit yet":           {uncommitted: true},
		"just started":            {edit: func(w *WorkerReport) { w.Uptime = time.Second }},
		"crashed once":            {edit: func(w *WorkerReport) { w.Crashes = 1 }, want: Pass},
		"crashing":                {edit: func(w *WorkerReport) { w.Crashes = 3 }, want: Fail},
		"the old one crashed":     {edit: func(w *WorkerReport) { w.Crashes, w.Revision = 3, 1 }},
		"never registered":        {edit: func(w *WorkerReport) { w.Incarnation = 0 }, want: Fail},
		"cannot open":             {edit: failed(meta.TaskReport{Error: broken}), want: Fail},
		"always panics":           {edit: failed(meta.TaskReport{Error: panicked, Executed: 4, Failed: 4}), want: Fail},
		"rewinds and rewinds":     {edit: failed(meta.TaskReport{Error: broken, Executed: 9, Failed: 1}), uncommitted: true, want: Fail},
		"rejected its one record": {edit: failed(meta.TaskReport{Error: broken, Executed: 1, Failed: 1}), want: Pass},
	} {
		r := startRunning(t, wordGraph())
		r.ok(submitOf("v2", wordGraph()))
		r.register()
		if r.checkpoint(1); c.uncommitted {
			r.ok(Command{Rewind: &Rewind{r.owner(0), r.words().Run}})
		}
		sighting := r.words().Sight(r.reports(c.edit))
		if verdict, ok := sighting.Judge(r.now); ok != (c.want != "") || ok && verdict.Ruling != c.want {
			t.Errorf("%s: got %+v, %v; want %q", name, verdict, ok, c.want)
		}
		if _, ok := sighting.Judge(r.now.Add(trialLimit)); !ok {
			t.Errorf("%s: the trial has no end", name)
		}
	}
}

func TestResize(t *testing.T) {
	chained := func(g *meta.Graph) { g.Component("sink").Follows, g.Component("sink").Parallelism = "count", 2 }
	d := Deployment{Graph: wordGraph(chained)}
	for reason, tasks := range map[string]map[string]int{
		"no bolt":             {"cont": 2},
		"is a spout":          {"in": 2},
		"goroutines of in":    {"split": 2},
		"goroutines of count": {"count": 3, "sink": 4},
		"at most 1024":        {"count": 1025},
		"from 1 to":           {"count": 0},
	} {
		if _, err := d.Resize(tasks); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%v: got %v, want %q", tasks, err, reason)
		}
	}
	seven, err := d.Resize(map[string]int{"count": 7, "in": 1})
	if err != nil || seven.Graph.Component("sink").Parallelism != 7 || d.Graph.Component("count").Parallelism != 2 {
		t.Fatalf("got %+v, %v", seven, err)
	}
	back, _ := seven.Resize(map[string]int{"count": 2})
	expectEqual(t, "going back", back, d)
	expectEqual(t, "an upgrade", d.Succeeding(seven), seven)
	own := Deployment{Graph: wordGraph(func(g *meta.Graph) { g.Component("count").Parallelism = 3 })}
	expectEqual(t, "an upgrade with its own size", own.Succeeding(seven), own)
}

func TestARebalanceKeepsWhatHasFinishedAndASubmitDoesNot(t *testing.T) {
	r := startRunning(t, wordGraph())
	c := r.whole(5)
	for task, p := range c.Tasks {
		p.Finished, p.Watermark = true, meta.EndOfTime
		c.Tasks[task] = p
	}
	r.ok(r.abridged(c))
	stale := r.rebalanceTo(1, nil)
	r.ok(r.rebalanceTo(3, map[string]int{"count": 3, "sink": 2}))
	r.refused(stale, rpc.Unavailable, "changed while")
	r.register()
	slots := r.words().Slots
	expectEqual(t, "whether a repeat changes it", r.ok(r.rebalanceTo(3, map[string]int{"count": 3})).Outcome.Changed, false)
	expectEqual(t, "the slots", r.words().Slots, slots)
	finished := func(task meta.Task) bool { return meta.Inherit(r.words().Progress, task).Finished }
	if !r.words().Progress["sink/1"].Finished || slices.ContainsFunc(r.words().Graph.Tasks(), func(task meta.Task) bool { return !finished(task) }) {
		t.Errorf("after the rebalance: %s", jsonOf(r.words().Progress))
	}
	r.ok(submitOf("v2", wordGraph()))
	for task, p := range r.words().Progress {
		if p.Finished || p.Watermark != meta.NoTime {
			t.Errorf("after the upgrade %s has %+v", task, p)
		}
	}
}

func TestAPauseEndsWithTheWorkers(t *testing.T) {
	r := startRunning(t, wordGraph(stateless))
	r.ok(Command{Pause: &Pause{"id", r.now.Add(time.Minute)}})
	expectEqual(t, "whether it is active", r.words().Plan().Active, false)
	r.ok(submitOf("v2", wordGraph(stateless)))
	expectEqual(t, "whether it is active", r.words().Plan().Active, true)
}

func TestAFailedTrialUndoesNoCommit(t *testing.T) {
	for name, c := range map[string]struct {
		old, next meta.Graph
		want      client.UpgradeState
		code      meta.Hash
	}{
		"no state":      {wordGraph(stateless), wordGraph(stateless), client.RolledBack, "v1"},
		"state":         {wordGraph(), wordGraph(), client.Kept, "v2"},
		"state dropped": {wordGraph(), wordGraph(stateless), client.Kept, "v2"},
	} {
		r := startRunning(t, c.old)
		r.ok(submitOf("v2", c.next, "count"))
		r.register()
		commit := r.whole(7)
		commit.Letters = []meta.LetterFile{{Hash: "on trial", Letters: 1, Records: 1}}
		if !c.next.Exact() {
			commit.Owner, commit.Whole = r.owner(r.words().Tasks()["in/0"]), false
			commit.Tasks = map[meta.TaskName]meta.Progress{"in/0": commit.Tasks["in/0"]}
		}
		r.ok(r.abridged(commit))
		r.rule(Fail)
		expectEqual(t, name, r.sight().Ledger(), client.Ledger{Accepted: 7, Completed: 6, DeadLettered: 1})
		if u := r.words().Upgrade; u.State != c.want || u.Reason != "a reason" || r.words().Code != c.code {
			t.Errorf("%s: it runs %s, after %+v", name, r.words().Code, u.Upgrade)
		}
	}
}

func TestASeekableSpoutKeepsItsTasksOnceItHasRead(t *testing.T) {
	seekable := func(tasks int) meta.Graph {
		return wordGraph(func(g *meta.Graph) {
			g.Component("in").Spout, g.Component("in").Parallelism, g.Component("split").Parallelism = meta.Seekable, tasks, tasks
		})
	}
	r := startRunning(t, seekable(1))
	r.ok(submitOf("v2", seekable(2)))
	r.register()
	r.rule(Pass)
	r.checkpoint(1)
	r.refused(submitOf("v3", seekable(3)), rpc.Conflict, "must keep its parallelism of 2")
	r.ok(submitOf("v3", seekable(3), "in"))
}

func TestSpoutsWaitWhileStateFillsTheDiskLimit(t *testing.T) {
	r := startRunning(t, wordGraph())
	step := func(what string, c Command, active bool) {
		t.Helper()
		before := r.words().Plan()
		r.ok(c)
		plan := r.words().Plan()
		if plan.Active != active || (r.words().CheckRoom() == nil) != active || plan.Version == before.Version || r.state.Revision != r.state.Version {
			t.Fatalf("after %s the plan is %+v, and was %+v", what, plan, before)
		}
	}
	holding := func(size int64) Command {
		c := r.whole(1)
		shared := []meta.StateFile{{Hash: meta.Hash(fmt.Sprint(size)), Size: size, Shards: meta.Shards{High: grouping.Shards}}}
		c.Tasks["count/0"], c.Tasks["count/1"] = meta.Progress{Files: shared}, meta.Progress{Files: shared}
		return r.abridged(c)
	}
	step("growth", holding(1000), false)
	step("a merge", holding(999), true)
	step("more growth", holding(1500), false)
	step("a higher limit", submitOf("v2", wordGraph(func(g *meta.Graph) { g.DiskLimit = 2000 })), true)
	step("a rollback", Command{Rollback: &Rollback{"words"}}, false)
}
