package catalog

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/scheduler"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A running plays the leader and the workers of the topology "words". It sends every
// command through JSON, as Raft does, and checks that no earlier state changes.
type running struct {
	failer
	state *State
	now   time.Time
	seq   uint64
}

// wordGraph has a logged spout, a bolt in its goroutine, keyed state and a plain sink.
func wordGraph(edits ...func(*meta.Graph)) meta.Graph {
	g := meta.Graph{
		Name: "words", DiskLimit: 1000,
		Components: []meta.Component{
			{Name: "in", Spout: meta.Logged, Endless: true, Parallelism: 1},
			{Name: "split", Parallelism: 1, Follows: "in"},
			{Name: "count", Parallelism: 2, State: meta.Keyed, Schema: meta.Schema{"n": "int"}},
			{Name: "sink", Parallelism: 1},
		},
		Edges: []meta.Edge{
			{From: "in", To: "split", Grouping: grouping.None},
			{From: "split", To: "count", Grouping: grouping.Fields, Fields: []string{"word"}},
			{From: "count", To: "sink", Grouping: grouping.Shuffle},
		},
	}
	for _, edit := range edits {
		edit(&g)
	}
	return g
}

func stateless(g *meta.Graph) { g.Component("count").State = "" }

func startRunning(t failer, g meta.Graph) *running {
	r := &running{failer: t, now: time.Unix(1e9, 0).UTC()}
	r.ok(Command{Found: &Found{Cluster: "c", Copies: 1, Node: Node{Name: "a", ID: "a", Master: true, Worker: true, Alive: true}}})
	r.ok(submitOf("v1", g))
	r.register()
	for _, task := range g.Tasks() {
		if task.Component.Spout.HasLog() {
			r.ok(Command{ChangeLog: &ChangeLog{
				Owner: new(r.owner(r.words().Tasks()[task.Name()])), Log: meta.LogID{Topology: "id", Task: task.Name()},
				Change: logmeta.Change{Epoch: 1, Claim: "x", Open: &logmeta.Opening{Segment: 1, Keepers: []logmeta.Keeper{{Node: "a", Disk: "d"}}}},
			}})
		}
	}
	return r
}

func submitOf(code meta.Hash, g meta.Graph, drop ...string) Command {
	d := Deployment{Code: code, Graph: g, Placement: scheduler.Even{}.Tasks(&g, 2, nil)}
	return Command{Submit: &Submit{Name: "words", ID: "id", Deployment: d, Slots: 2, Drop: drop}}
}

func jsonOf[T any](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func (r *running) do(sent Command) Result {
	r.Helper()
	r.now = r.now.Add(time.Second)
	sent.Time = r.now
	var c Command
	if err := json.Unmarshal([]byte(jsonOf(sent)), &c); err != nil {
		r.Fatalf("%v", err)
	}
	before, was := r.state, jsonOf(r.state)
	var result Result
	r.state, result = Apply(before, c)
	if jsonOf(before) != was || result.Refusal != nil && jsonOf(r.state) != was {
		r.Fatalf("%s changed a state that it must not: %s", jsonOf(c), was)
	}
	var snapshot *State
	if err := json.Unmarshal([]byte(was), &snapshot); err != nil {
		r.Fatalf("%v", err)
	}
	if restored, _ := Apply(snapshot, c); jsonOf(restored) != jsonOf(r.state) {
		r.Fatalf("a master that started from a snapshot has\n%s\nand the others have\n%s", jsonOf(restored), jsonOf(r.state))
	}
	return result
}

func (r *running) ok(c Command) Result {
	r.Helper()
	result := r.do(c)
	if result.Refusal != nil {
		r.Fatalf("%s was refused: %v", jsonOf(c), result.Refusal)
	}
	return result
}

func (r *running) refused(c Command, code rpc.Code, text string) {
	r.Helper()
	if err := r.do(c).Err(); rpc.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		r.Fatalf("got %q (%v), want %q with %q", rpc.CodeOf(err), err, code, text)
	}
}

func (r *running) words() *Topology { return r.state.Topologies["words"] }

func (r *running) owner(slot meta.Slot) Owner {
	return Owner{Topology: "id", Slot: slot, Incarnation: r.words().Slots[slot].Owner.Incarnation}
}

// register starts a new process in every slot.
func (r *running) register() {
	r.Helper()
	for i := range r.words().Slots {
		slot := meta.Slot(i)
		if placed := r.words().Slots[i]; placed.Node == "" {
			r.ok(Command{Arrange: &Arrange{Moves: []Move{{"id", slot, placed.Revision, "a"}}}})
		}
		r.seq++
		r.ok(Command{Register: &Register{Topology: "id", Slot: slot, Revision: r.words().Slots[i].Revision, Process: Process{"boot", r.seq}}})
	}
}

// whole returns the next commit of an Exact graph: its spouts are at offset, and each
// task with state adds a file to those that it inherits.
func (r *running) whole(offset meta.Offset) Commit {
	t := r.words()
	r.seq++
	c := Commit{Owner: r.owner(0), Commit: meta.Commit{Run: t.Run, Whole: true, At: r.now, Seq: r.seq, Tasks: map[meta.TaskName]meta.Progress{}}}
	for _, task := range t.Graph.Tasks() {
		var p meta.Progress
		if task.Component.Spout != "" {
			p.Offset, p.Accepted = offset, offset
		} else if task.Component.State != "" {
			p = meta.Inherit(t.Progress, task)
			p.Files = append(p.Files, meta.StateFile{Hash: meta.Hash(fmt.Sprint(task.Name(), "@", r.seq)), Size: 1, Shards: task.Shards()})
		}
		c.Tasks[task.Name()] = p
	}
	return c
}

func (r *running) abridged(c Commit) Command {
	c, _ = r.words().Abridge(c)
	return Command{Commit: &c}
}

func (r *running) checkpoint(offset meta.Offset, letters ...meta.LetterFile) {
	r.Helper()
	c := r.whole(offset)
	c.Letters = letters
	r.ok(r.abridged(c))
}

func (r *running) rebalanceTo(slots int, tasks map[string]int) Command {
	r.Helper()
	t := r.words()
	d, err := t.Resize(tasks)
	if err != nil {
		r.Fatalf("%v", err)
	}
	d.Placement = scheduler.Even{}.Tasks(&d.Graph, slots, t.Tasks())
	return Command{Rebalance: &Rebalance{"words", t.Deployed, d, scheduler.Spread(t.Nodes(), slots, []meta.NodeName{"a"})}}
}

func (r *running) rule(ruling Ruling) {
	r.Helper()
	r.ok(Command{Verdict: &Verdict{Topology: "id", Began: r.words().Upgrade.Began, Ruling: ruling, Reason: "a reason"}})
}

// reports returns what sound, paused workers say, after edit.
func (r *running) reports(edit func(*WorkerReport)) []WorkerReport {
	t := r.words()
	var reports []WorkerReport
	for i, slot := range t.Slots {
		w := WorkerReport{
			Topology: "id", Slot: meta.Slot(i), Node: slot.Node, PID: 1, Incarnation: slot.Owner.Incarnation,
			Revision: slot.Revision, Uptime: time.Minute, Fresh: true, Report: meta.Report{Plan: t.PlanVersion},
		}
		for _, task := range t.Graph.Tasks() {
			report := meta.TaskReport{Task: task.Name()}
			if task.Component.Spout != "" {
				report.Spout = &meta.SpoutReport{Ready: true, Paused: true, Accepted: t.Progress[task.Name()].Accepted}
			}
			if t.Placement[task.ID-1] == w.Slot {
				w.Report.Tasks = append(w.Report.Tasks, report)
			}
		}
		if edit != nil && i == 0 {
			edit(&w)
		}
		reports = append(reports, w)
	}
	return reports
}

func (r *running) sight() Sighting { return r.words().Sight(r.reports(nil)) }

func expectEqual[T any](t failer, what string, got, want T) {
	t.Helper()
	if jsonOf(got) != jsonOf(want) {
		t.Fatalf("%s: got\n%s\nwant\n%s", what, jsonOf(got), jsonOf(want))
	}
}
