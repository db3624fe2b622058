package why

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
)

// A second is a topology, in → work → sink, as it is some seconds after its start.
type second struct {
	n              int
	in, work, sink *meta.TaskReport
	worker         *catalog.WorkerReport
	committed      meta.Offset
	led, full      bool
	timing         *meta.EventTime
}

func (s *second) elapsed() time.Duration { return time.Duration(s.n) * time.Second }

// halt stops the records, with some in flight.
func (s *second) halt() {
	s.committed, s.in.Spout.Accepted, s.in.Emitted, s.work.Executed, s.sink.Executed = 0, 100, 100, 50, 0
}

// diagnose watches a topology that handles 100 records a second, but for the edit,
// and returns each second's diagnosis.
func diagnose(seconds int, edit func(*second)) (each []client.Diagnosis) {
	var w Watch
	for n := 1; n <= seconds; n++ {
		done := uint64(100 * n)
		tasks := []meta.TaskReport{
			{Task: "in/0", Emitted: done, Spout: &meta.SpoutReport{Ready: true, Accepted: meta.Offset(done)}},
			{Task: "work/0", Executed: done}, {Task: "sink/0", Executed: done},
		}
		worker := catalog.WorkerReport{Node: "a", PID: 1, Incarnation: 1, Fresh: true, Report: meta.Report{Tasks: tasks}}
		s := second{n, &tasks[0], &tasks[1], &tasks[2], &worker, meta.Offset(done - 50), true, false, nil}
		edit(&s)
		t := &catalog.Topology{
			Name: "t", State: client.Active, Full: s.full, Slots: []catalog.Slot{{Node: "a", Owner: meta.Peer{Incarnation: 1}}},
			Progress: map[meta.TaskName]meta.Progress{"in/0": {Offset: s.committed}},
			Deployment: catalog.Deployment{Placement: make([]meta.Slot, 3), Graph: meta.Graph{
				Timeout:    time.Minute,
				Components: []meta.Component{{Name: "in", Spout: meta.Logged, Parallelism: 1, EventTime: s.timing}, {Name: "work", Parallelism: 1}, {Name: "sink", Parallelism: 1}},
				Edges:      []meta.Edge{{From: "in", To: "work"}, {From: "work", To: "sink"}},
			}},
		}
		if s.timing != nil {
			t.Graph.Components[1].State = meta.Keyed // Only state needs a watermark.
		}
		cluster := &catalog.State{Nodes: map[meta.NodeName]catalog.Node{"a": {Name: "a", Master: true, Worker: true, Alive: true}}}
		at := time.Unix(int64(n), 0).Add(-time.Duration(n) * time.Millisecond) // No look is quite on time.
		w.Observe(Look{at, t.Sight([]catalog.WorkerReport{worker}), cluster, s.led})
		each = append(each, w.Diagnose())
	}
	return each
}

func TestOnlyTheRootIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		health client.Health
		found  string
		edit   func(*second)
	}{
		"keeping up":  {client.Healthy, "", func(*second) {}},
		"idle":        {client.Healthy, "", func(s *second) { s.halt(); s.committed = 100 }},
		"full speed":  {client.Healthy, "", func(s *second) { s.work.Busy, s.work.Queued, s.work.Executed = s.elapsed(), 8, uint64(s.n)*1e6 }},
		"an election": {client.Degraded, "no-quorum ", func(s *second) { s.led = s.n < 8 }},
		"no quorum":   {client.Stalled, "no-quorum ", func(s *second) { s.halt(); s.led = false }},
		"unexplained": {client.Stalled, "no-progress in/0", (*second).halt},
		"a slow sink": {client.Degraded, "slow-bolt sink/0", func(s *second) {
			s.work.Busy, s.work.Waited, s.work.Queued, s.sink.Busy, s.sink.Queued = s.elapsed(), s.elapsed(), 8, s.elapsed(), 8
		}},
		"a blocked sink fills the log": {client.Stalled, "blocked-sink sink/0", func(s *second) {
			s.halt()
			s.sink.Calling, s.work.Blocked, s.work.BlockedOn, s.work.Unsettled = s.elapsed(), s.elapsed(), "sink/0", 5
			s.in.Spout.Stalled = "the topology's logs fill its disk limit"
		}},
		"a full disk":     {client.Stalled, "full-disk in/0", func(s *second) { s.halt(); s.in.Spout.Stalled = "a: its disk is full" }},
		"a forgotten ack": {client.Stalled, "forgotten-ack work/0", func(s *second) { s.committed, s.work.Unsettled = 0, 1 }},
		"a failing bolt": {client.Stalled, "failing-task work/0", func(s *second) {
			s.committed, s.work.Failed, s.work.Error = 0, s.work.Executed, &meta.TaskError{Time: time.Unix(int64(s.n), 0)}
		}},
		"too much state": {client.Stalled, "full-disk ", func(s *second) { s.halt(); s.committed, s.full = 100, true }},
		"a crash loop":   {client.Stalled, "crash-loop in/0", func(s *second) { s.halt(); s.worker.Crashes = 3 }},
	} {
		d := diagnose(8, c.edit)[7]
		var found []string
		for _, f := range d.Findings {
			found = append(found, string(f.Cause)+" "+f.Task)
		}
		if want := slices.DeleteFunc([]string{c.found}, func(s string) bool { return s == "" }); d.Health != c.health || !slices.Equal(found, want) {
			t.Errorf("%s: want %s with %q, and got %+v", name, c.health, want, d)
		}
	}
}

// mark gives the spout a watermark from a record's time, in seconds.
func (s *second) mark(latest int, outOfOrder time.Duration) {
	s.timing, s.in.Watermark = &meta.EventTime{OutOfOrder: outOfOrder}, meta.TimeOf(time.Unix(int64(latest), 0).Add(-outOfOrder))
}

// commitAt leaves what was committed as it was at an earlier second.
func (s *second) commitAt(n int) { s.committed = meta.Offset(100*min(n, s.n)) - 50 }

func TestAStallIsSoonNotHealthyAndAHabitIsNoStall(t *testing.T) {
	// Each letter is the health of one second, from the tenth, which is when troubles begin.
	for name, c := range map[string]struct {
		want string
		edit func(*second)
	}{
		"a lost leader":     {"hddss", func(s *second) { s.led = s.n <= 10 }},
		"a frozen worker":   {"hddss", func(s *second) { s.worker.Fresh = s.n <= 10 }},
		"a blocked call":    {"hddss", func(s *second) { s.commitAt(10); s.sink.Calling = max(0, s.elapsed()-10*time.Second) }},
		"no commit":         {"hhdddss", func(s *second) { s.commitAt(10) }},
		"a stuck watermark": {"hhh" + strings.Repeat("d", 87) + "ss", func(s *second) { s.mark(min(s.n, 10), 0) }},
		"stuck in disorder": {"hhhhhhhhdd", func(s *second) { s.mark(min(s.n, 10), 5*time.Second) }},

		"a commit a little late": {"hhhhhh", func(s *second) { s.commitAt(s.n / 2 * 2) }},
		"slow checkpoints":       {"hhhhhhhhhh", func(s *second) { s.commitAt(max(1, s.n/4*4)) }},
		"slow calls": {"hhhhhhhhhh", func(s *second) {
			s.sink.Calling, s.sink.Executed = time.Duration(s.n%3)*time.Second, uint64(s.n/3)
		}},
		"a slow tick while idle": {"hhh", func(s *second) {
			s.halt()
			s.committed, s.sink.Calling = 100, max(0, s.elapsed()-10*time.Second)
		}},
		"times to ten seconds": {strings.Repeat("h", 30), func(s *second) { s.mark(s.n/10*10, 0) }},
		"times to the minute":  {strings.Repeat("h", 130), func(s *second) { s.mark(s.n/60*60, time.Second) }},
		"a dense backlog":      {strings.Repeat("h", 30), func(s *second) { s.mark(1+s.n/6, 0) }},
	} {
		var got []byte
		for _, d := range diagnose(9+len(c.want), c.edit)[9:] {
			got = append(got, d.Health[0])
		}
		if string(got) != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
