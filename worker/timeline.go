package worker

import (
	"slices"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/watermark"
)

// markCost is the time that a spout leaves between watermarks for each channel of
// the topology, since one may be passed along them all.
const markCost = 20 * time.Microsecond

// A timeline is a spout task's event time. It is the zero value for the redriver,
// and has no source for a spout that declares no event time.
type timeline struct {
	spec   *meta.EventTime
	source *watermark.Source
	// gap is the least time between two watermarks, and 0 if the graph has none.
	gap    time.Duration
	sent   watermark.Mark
	sentAt time.Time
	// silentSince is when the task was last seen to have records, or to be paused,
	// and next is its offset then.
	silentSince time.Time
	next        meta.Offset
}

func (s *spoutTask) newTimeline() timeline {
	t := timeline{spec: s.Self.Component.EventTime, silentSince: s.Clock(), next: s.from.Offset}
	if t.spec != nil {
		t.source = watermark.NewSource(t.spec.OutOfOrder, s.from.Watermark)
	}
	if !s.Graph.Timed() || s.Self.ID == s.w.redriveTask() {
		return t
	}
	for _, e := range s.Graph.Edges {
		t.gap += markCost * time.Duration(s.Graph.Component(e.From).Parallelism*s.Graph.Component(e.To).Parallelism)
	}
	t.gap = min(max(t.gap, flow.Linger), time.Second)
	if t.spec != nil {
		every(s.Ctx, s.host.cfg.Clock, max(t.spec.IdleAfter/8, time.Millisecond), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.nudged = true
			s.wake.raise()
		})
	}
	return t
}

// spoutsOf returns, in order, the spout tasks whose marks reach a task.
func (w *Worker) spoutsOf(t meta.Task) []meta.TaskID {
	if t.Component.Spout != "" {
		return []meta.TaskID{t.ID}
	}
	spouts, known := w.upstream[t.ID]
	if known {
		return spouts
	}
	for _, e := range w.graph.Edges {
		if e.To != t.Component.Name || e.Back {
			continue
		}
		for index, sender := range w.graph.TaskIDs(e.From) {
			if e.Grouping != grouping.None || index == t.Index {
				spouts = append(spouts, w.spoutsOf(w.tasks[sender-1])...)
			}
		}
	}
	slices.Sort(spouts)
	w.upstream[t.ID] = slices.Clone(slices.Compact(spouts))
	return w.upstream[t.ID]
}

func (t *timeline) watermark() meta.Time {
	if t.source == nil {
		return meta.NoTime
	}
	return t.source.Watermark()
}

// passWatermark sends the watermark if it has changed, or returns how long it has
// to wait first. A change between idle and active never waits.
func (d *dispatcher) passWatermark() time.Duration {
	t := &d.timeline
	d.mu.Lock()
	replaying := d.acker.Waiting() > 0
	d.mu.Unlock()
	if t.gap == 0 || d.marked || replaying || d.failed.Load() {
		return 0
	}
	mark := watermark.Mark{Time: t.watermark(), Idle: t.spec == nil || d.idle()}
	if mark == t.sent {
		return 0
	}
	if wait := t.gap - time.Since(t.sentAt); wait > 0 && mark.Idle == t.sent.Idle {
		return wait
	}
	t.sent, t.sentAt = mark, time.Now()
	d.status.noteMark(mark)
	d.out.Mark(markOf(mark))
	return 0
}

// idle reports whether the task has caught up and stayed silent.
func (d *dispatcher) idle() bool {
	t, state, now := &d.timeline, d.intake.State(), d.Clock()
	d.mu.Lock()
	next := d.acker.Next()
	d.mu.Unlock()
	if !state.Ready || state.Paused || state.Taken != next || next != t.next {
		t.silentSince, t.next = now, next
	}
	return state.CaughtUp && now.Sub(t.silentSince) >= t.spec.IdleAfter
}
