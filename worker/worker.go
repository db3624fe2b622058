// Package worker runs the tasks that a topology places in one slot, whether that
// is one process of a cluster or the whole of a local run.
//
// docs/design.md follows a record through it, and gives the order of its locks.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/transport"
)

// Masters is what a worker needs of its cluster. The calls wait out an absent
// leader, so an error from one stops the worker.
type Masters interface {
	// Commit stores a checkpoint and its dead letters together.
	Commit(ctx context.Context, commit meta.Commit, letters []meta.Letter) error
	// Stalled says why Commit is waiting, if it has been for long.
	Stalled() string
	// Letters reads a file that is to be redriven.
	Letters(ctx context.Context, file meta.LetterFile) ([]meta.Letter, error)
	// Log returns the writer of a spout task's log, not yet opened.
	Log(task meta.TaskName) (*spoutlog.Writer, error)
}

// Config describes a worker.
type Config struct {
	Program *topology.Program
	// Slots places every task: the one with id n is in Slots[n-1].
	Slots       []meta.Slot
	Slot        meta.Slot
	Incarnation meta.Generation
	Progress    map[meta.TaskName]meta.Progress
	Plan        meta.Plan

	Masters Masters
	// Endpoint may be nil if the topology has one slot.
	Endpoint *transport.Endpoint
	Logger   *slog.Logger
	Clock    Clock
	// Dir is where the topology's relative paths start.
	Dir string
	// ScratchDir, if set, is a folder that outlives a crash of the process.
	ScratchDir string

	// FailFast makes Run return when a spout fails, or a bolt fails to start or
	// finish. Otherwise those are tried again until they work.
	FailFast bool
	// Tap, if set, is shown every tuple that a task emits, and may keep it.
	Tap func(*topology.Tuple)
	// OnError, if set, is told of every failure in user code.
	OnError func(meta.TaskName, error)
}

// A Clock gives the time that user code, ticks and message timeouts go by.
type Clock interface {
	Now() time.Time
	// Every calls f, which does not block, at an interval until ctx ends.
	Every(ctx context.Context, interval time.Duration, f func())
}

// A Worker runs one incarnation of one slot.
type Worker struct {
	cfg     Config
	graph   *meta.Graph
	tasks   []meta.Task
	origins []flow.Origin

	// ctx ends when the worker stops, with the cause if that was a failure.
	ctx        context.Context
	stop       context.CancelCauseFunc
	goroutines sync.WaitGroup

	spouts map[meta.TaskID]*spoutTask
	bolts  map[meta.TaskID]*boltTask
	// redriver is nil outside slot 0.
	redriver *redriver
	// links is indexed by slot, and is nil at the worker's own.
	links []*link

	plan atomic.Pointer[meta.Plan]
	// following keeps a report from naming a plan that is not yet in force.
	following sync.Mutex
	// busy counts the messages and signals that bolts have not yet dealt with.
	busy      atomic.Int64
	committer *committer
}

// New wires a worker's tasks together. The worker stops when ctx ends, and Run
// must be called.
func New(ctx context.Context, cfg Config) *Worker {
	w := &Worker{
		cfg: cfg, graph: &cfg.Program.Graph,
		spouts: map[meta.TaskID]*spoutTask{}, bolts: map[meta.TaskID]*boltTask{},
	}
	w.tasks, w.origins = w.graph.Tasks(), flow.Origins(w.graph)
	w.ctx, w.stop = context.WithCancelCause(ctx)
	w.committer = newCommitter(w)
	w.wire()
	w.Follow(cfg.Plan)
	return w
}

// Run runs the tasks until the worker stops, and waits for them. It returns nil
// if that was because the context given to New ended.
func (w *Worker) Run() error {
	for _, t := range w.bolts {
		w.goroutines.Go(t.run)
	}
	for _, s := range w.spouts {
		w.goroutines.Go(s.run)
	}
	for _, l := range w.links {
		if l != nil {
			w.goroutines.Go(l.dial)
		}
	}
	if len(w.links) > 1 {
		w.goroutines.Go(w.accept)
	}
	w.committer.run()
	w.goroutines.Wait()
	if failure, ok := errors.AsType[failure](context.Cause(w.ctx)); ok {
		return failure.error
	}
	return nil
}

// Stopping returns a context that ends when the worker begins to stop, with the
// reason as its cause. Run returns only once all user code has.
func (w *Worker) Stopping() context.Context { return w.ctx }

// A failure is a cause for which the worker stopped itself.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func (w *Worker) fail(err error) { w.stop(failure{err}) }

// Follow puts a newer plan in force.
func (w *Worker) Follow(plan meta.Plan) {
	w.following.Lock()
	defer w.following.Unlock()
	w.plan.Store(&plan)
	for slot, l := range w.links {
		if l != nil {
			l.follow(plan.Peers[slot], plan.Generation)
		}
	}
	for _, s := range w.spouts {
		s.intake.Pause(!plan.Active)
		s.wake.raise()
	}
	if w.redriver != nil {
		w.redriver.wake.raise()
	}
}

// Report describes the worker at this moment. It does not wait for user code.
func (w *Worker) Report() meta.Report {
	w.following.Lock()
	defer w.following.Unlock()
	report := meta.Report{Plan: w.plan.Load().Version}
	for slot, l := range w.links {
		if l != nil && l.current() == nil {
			report.Unlinked = append(report.Unlinked, meta.Slot(slot))
		}
	}
	for _, t := range w.tasks {
		if s := w.spouts[t.ID]; s != nil {
			report.Tasks = append(report.Tasks, s.describe())
		} else if b := w.bolts[t.ID]; b != nil {
			report.Tasks = append(report.Tasks, b.describe())
		}
	}
	return report
}

// Finished is closed once all of the worker's tasks have reached the end of their
// input, and that is committed.
func (w *Worker) Finished() <-chan struct{} { return w.committer.finished }

// Checkpoint commits what is done so far, without waiting for the next interval.
func (w *Worker) Checkpoint() error { return w.committer.commit() }

// Idle reports whether the only worker of a topology has nothing to do for now,
// and whether every record is closed too. Bolts may hold records while idle.
func (w *Worker) Idle() (idle, drained bool) {
	spouts := slices.Collect(maps.Values(w.spouts))
	before, _, _ := spoutsAtRest(spouts)
	if w.busy.Load() != 0 {
		return false, false
	}
	after, idle, drained := spoutsAtRest(spouts)
	idle = idle && before == after
	return idle, idle && drained
}

// sleep waits for d, and reports whether the worker is still running.
func (w *Worker) sleep(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-w.ctx.Done():
	}
	return w.ctx.Err() == nil
}

// A signal wakes one goroutine. Raising it again before it is seen does nothing.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// SystemClock is the real time.
type SystemClock struct{}

// Now returns the time.
func (SystemClock) Now() time.Time { return time.Now() }

// Every calls f from a timer, which it arms again after each call.
func (SystemClock) Every(ctx context.Context, interval time.Duration, f func()) {
	next := time.Now()
	var arm func()
	arm = func() {
		next = next.Add((time.Since(next)/interval + 1) * interval)
		time.AfterFunc(time.Until(next), func() {
			if ctx.Err() == nil {
				f()
				arm()
			}
		})
	}
	arm()
}
