// Package why finds what holds a topology back. It is given what the workers
// report, second by second, and does no I/O.
package why

import (
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// settling is how long a lost leader, worker or link has to come back unremarked.
	settling = 2 * time.Second
	// callPatience is how long a call may run.
	callPatience = 3 * time.Second
	// Patience is how long work may go uncommitted.
	Patience = 5 * time.Second
	// startPatience is how long a topology that was just deployed has to start.
	startPatience = 15 * time.Second
	// window is the span over which rates are taken.
	window = 4 * time.Second
	// peakMemory is how long a pause makes others like it usual.
	peakMemory = 5 * time.Minute
	// Ages are rounded to jitter, or a look that came early would put a finding off until the next.
	jitter = 200 * time.Millisecond
)

// A Look is a topology at one moment.
type Look struct {
	At time.Time
	catalog.Sighting
	// Cluster holds the topology, and Led means that its masters have a leader.
	Cluster *catalog.State
	Led     bool
}

// A spell is when some condition began to hold without a break, or zero.
type spell struct{ time.Time }

func (s *spell) note(holds bool, now time.Time) {
	if !holds {
		s.Time = time.Time{}
	} else if s.IsZero() {
		s.Time = now
	}
}

// A peak is the longest of the spells that have ended by themselves of late.
type peak struct {
	length time.Duration
	at     time.Time
}

func (p *peak) note(length time.Duration, now time.Time) {
	if now.Sub(p.at) > peakMemory {
		p.length = 0
	}
	if 2*length >= p.length {
		*p = peak{max(length, p.length), now}
	}
}

// A Watch remembers as much of one topology's past as a diagnosis needs. Its zero
// value is ready for use.
type Watch struct {
	// looks covers the window, oldest first.
	looks      []Look
	began      time.Time
	leaderless spell
	// started means that every worker has been ready since the last deployment.
	started bool
	// upset is when a leader, a worker or a link was last missing, or the topology rewound.
	upset time.Time
	slots []slotPast
	tasks map[meta.TaskName]*taskPast
}

type slotPast struct{ silent, unlinked spell }

type taskPast struct {
	// stuck is a spout's spell with records in flight and none committed, and
	// stalled its spell of taking none.
	stuck, stalled spell
	// holding is a spell with unsettled tuples, and unpublished one with a backlog of output.
	holding, unpublished spell
	// calls and commits are its usual waits for each.
	calls, commits peak
	mark           markPast
	// errors counts those that were seen since the task last got anywhere, and
	// erred is when the latest was.
	errors int
	erred  time.Time
	// longest is the most time that the task has been seen to spend on a batch.
	longest time.Duration
}

// Observe takes the next look.
func (w *Watch) Observe(now Look) {
	if len(w.looks) == 0 || w.now().Deployed != now.Deployed || len(w.slots) != len(now.Slots) || now.At.Sub(w.now().At) > 2*Patience {
		*w = Watch{began: now.At, slots: make([]slotPast, len(now.Slots)), tasks: make(map[meta.TaskName]*taskPast)}
	}
	last := now
	if len(w.looks) > 0 {
		last = w.now()
	}
	w.looks = append(w.looks, now)
	for len(w.looks) > 2 && now.At.Sub(w.looks[1].At) >= window {
		w.looks = slices.Delete(w.looks, 0, 1)
	}
	w.leaderless.note(!now.Led, now.At)
	ready := true
	for i := range w.slots {
		worker := now.Worker(i)
		w.slots[i].silent.note(!worker.Fresh, now.At)
		w.slots[i].unlinked.note(worker.Fresh && len(worker.Report.Unlinked) > 0 && last.Generation == now.Generation, now.At)
		ready = ready && now.Ready(i)
	}
	if w.started = w.started || ready; !ready || !now.Led || last.Generation != now.Generation {
		w.upset = now.At
	}
	for _, task := range now.Graph.Tasks() {
		name := task.Name()
		if w.tasks[name] == nil {
			w.tasks[name] = &taskPast{mark: markPast{moved: now.At, grain: coarsest}}
		}
		w.tasks[name].observe(name, last, now, w.upset)
		w.tasks[name].mark.observe(task, last, now)
	}
}

func (p *taskPast) observe(name meta.TaskName, last, now Look, upset time.Time) {
	was, r, progress := last.Task(name), now.Task(name), now.Progress[name]
	p.holding.note(r.Unsettled > 0, now.At)
	p.unpublished.note(progress.Backlog, now.At)
	if r.Task == "" {
		return
	}
	if r.Spout != nil {
		if progress.Offset != last.Progress[name].Offset {
			if waited := last.At.Sub(p.stuck.Time).Round(jitter); p.stuck.After(upset) && waited < Patience {
				p.commits.note(waited, now.At)
			}
			p.stuck.note(false, now.At)
		}
		p.stuck.note(max(progress.Accepted, r.Spout.Accepted) > progress.Offset, now.At)
		p.stalled.note(r.Spout.Stalled != "" || !r.Spout.Ready && !progress.Finished, now.At)
	}
	if was.Task == "" {
		return
	}
	if r.Executed > was.Executed {
		p.calls.note(was.Calling, now.At)
		p.longest = max(p.longest/2, r.Busy-was.Busy-(r.Waited-was.Waited))
	}
	if r.Error != nil && (was.Error == nil || !was.Error.Time.Equal(r.Error.Time)) {
		p.errors, p.erred = p.errors+1, now.At
	}
	if done, failed := int64(r.Executed-was.Executed), int64(r.Failed-was.Failed); done > 2*failed || r.Spout != nil && r.Emitted > was.Emitted {
		p.errors = 0
	}
}

func (w *Watch) now() Look { return w.looks[len(w.looks)-1] }

// age returns how long a spell has lasted.
func (w *Watch) age(s spell) time.Duration {
	if s.IsZero() {
		return 0
	}
	return w.now().At.Sub(s.Time).Round(jitter)
}

// Span returns how long the topology has been watched, as it is deployed now.
func (w *Watch) Span() time.Duration { return w.age(spell{w.began}) }

// moved reports whether any record was committed within the window.
func (w *Watch) moved() bool {
	for name := range w.tasks {
		if w.now().Progress[name].Offset != w.looks[0].Progress[name].Offset {
			return true
		}
	}
	return false
}

// finished reports whether every task has.
func (w *Watch) finished() bool {
	for name := range w.tasks {
		if p := w.now().Progress[name]; !p.Finished || p.Unpublished {
			return false
		}
	}
	return true
}

// stuckFor returns the spout task whose records have waited longest for a commit.
func (w *Watch) stuckFor() (task meta.TaskName, longest time.Duration) {
	for name, past := range w.tasks {
		if age := w.age(past.stuck); age > longest || age == longest && name < task {
			task, longest = name, age
		}
	}
	return task, longest
}

// A load is a bolt task's work over the window.
type load struct {
	// share is the part of its time that it spent in its own code.
	share    float64
	executed uint64
	perTuple time.Duration
}

func (w *Watch) loadOf(name meta.TaskName) load {
	then, now := w.looks[0], w.now()
	was, r := then.Task(name), now.Task(name)
	span := now.At.Sub(then.At)
	if span < settling || was.Task == "" || r.Executed < was.Executed || r.Busy < was.Busy {
		return load{}
	}
	l := load{executed: r.Executed - was.Executed}
	own := r.Busy - was.Busy - (r.Waited - was.Waited)
	l.share = min(float64(own+r.Calling-was.Calling)/float64(span), 1)
	if l.executed > 0 {
		l.perTuple = own / time.Duration(l.executed)
	} else if r.Executed > 0 { // One batch has outlasted the window.
		l.perTuple = (r.Busy - r.Waited) / time.Duration(r.Executed)
	}
	if !slices.ContainsFunc(w.looks, func(look Look) bool { return look.Task(name).Calling == 0 }) {
		l.share = max(l.share, busy)
	}
	return l
}
