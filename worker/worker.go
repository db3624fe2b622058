// Package worker runs the tasks that a topology places in one slot, whether that
// is one process of a cluster or the whole of a local run.
//
// docs/design.md follows a record through it, and gives the order of its locks.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/transport"
)

// stuckAfter is how long user code may hold up a rewind before the worker gives up.
const stuckAfter = 5 * time.Second

// Masters is what a worker needs of its cluster. The calls wait out an absent
// leader, so an error from one stops the worker, or with rpc.Conflict rewinds it.
type Masters interface {
	flow.Store
	// Keep stores dead letters, or late tuples, for a later commit to name.
	Keep(ctx context.Context, letters []meta.Letter) (meta.LetterFile, error)
	// Stalled says why Keep is waiting, if it has been for long.
	Stalled() string
	// Commit stores a checkpoint.
	Commit(ctx context.Context, commit meta.Commit) error
	// Rewind ends a run, unless it is over, and returns the start of the current one.
	Rewind(ctx context.Context, run meta.Generation) (map[meta.TaskName]meta.Progress, meta.Plan, error)
	// Letters reads a file that is to be redriven.
	Letters(ctx context.Context, file meta.LetterFile) ([]meta.Letter, error)
	// Log returns the writer of a spout task's log, not yet opened.
	Log(task meta.TaskName) (*spoutlog.Writer, error)
}

// Config describes a worker.
type Config struct {
	Topology meta.TopologyID
	Program  *topology.Program
	// Slots places every task: the one with id n is in Slots[n-1].
	Slots       []meta.Slot
	Slot        meta.Slot
	Incarnation meta.Generation
	// Progress and Plan are those of the first run.
	Progress map[meta.TaskName]meta.Progress
	Plan     meta.Plan

	Masters Masters
	// Node is how tasks call the worker's node. It is zero in a local run.
	Node rpc.Target
	// Endpoint may be nil if the topology has one slot.
	Endpoint *transport.Endpoint
	Logger   *slog.Logger
	Clock    Clock
	// Dir is where the topology's relative paths start.
	Dir string
	// ScratchDir, if set, is a folder that outlives a crash of the process.
	ScratchDir string

	// FailFast makes Run return when user code fails other than on a tuple or a
	// tick. Otherwise it is tried again until it works.
	FailFast bool
	// Tap, if set, is shown every tuple that a task emits, and may keep it.
	Tap func(*topology.Tuple)
	// OnError, if set, is told of every failure in user code.
	OnError func(meta.TaskName, error)
}

// A Worker is one incarnation of one slot. It holds what outlasts a rewind, and
// makes a wiring for each run. A graph that is not Exact has only one run.
type Worker struct {
	cfg     Config
	graph   *meta.Graph
	exact   bool
	tasks   []meta.Task
	origins []flow.Origin

	// ctx ends when the worker stops, with the cause if that was a failure.
	ctx        context.Context
	stop       context.CancelCauseFunc
	goroutines sync.WaitGroup
	finished   chan struct{}
	finish     func()

	// statuses is indexed by task id. feeds and upstream belong to whoever makes a wiring.
	statuses []status
	feeds    map[meta.TaskID]*feed
	upstream map[meta.TaskID][]meta.TaskID
	court    court
	outlets  map[streamName]*outlet
	tails    atomic.Int32
	// seq numbers the commits.
	seq atomic.Uint64
	// peers are the incarnations to which the last run was linked.
	peers []meta.Generation

	// following keeps a report from naming a plan that is not yet in force.
	following sync.Mutex
	current   atomic.Pointer[wiring]
	rewinds   uint64
	rewound   *meta.TaskError
}

// New wires a worker's tasks together. The worker stops when ctx ends, and Run
// must be called.
func New(ctx context.Context, cfg Config) *Worker {
	w := &Worker{cfg: cfg, graph: &cfg.Program.Graph, feeds: map[meta.TaskID]*feed{}, upstream: map[meta.TaskID][]meta.TaskID{}, finished: make(chan struct{})}
	w.exact, w.tasks, w.origins = w.graph.Exact(), w.graph.Tasks(), flow.Origins(w.graph)
	w.statuses = make([]status, w.redriveTask()+1)
	for _, t := range w.tasks {
		w.statuses[t.ID].streams = make([]atomic.Uint64, len(t.Component.Streams))
	}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	w.finish = sync.OnceFunc(func() { close(w.finished) })
	w.openOutlets()
	w.begin(cfg.Progress, cfg.Plan)
	return w
}

// begin wires a run, and puts the latest plan in force.
func (w *Worker) begin(progress map[meta.TaskName]meta.Progress, plan meta.Plan) {
	next := newWiring(w, progress, plan)
	w.following.Lock()
	defer w.following.Unlock()
	next.follow(plan)
	if last := w.current.Swap(next); last != nil {
		next.follow(*last.plan.Load())
		w.rewinds++
		w.rewound = &meta.TaskError{Time: time.Now(), Message: fmt.Sprintf("%.1000s", context.Cause(last.ctx))}
	}
}

// Run runs the tasks until the worker stops, and waits for them. It returns nil
// if that was because the context given to New ended.
func (w *Worker) Run() error {
	for w.ctx.Err() == nil {
		current := w.current.Load()
		if current.runToEnd(); w.ctx.Err() != nil {
			break
		}
		w.cfg.Logger.Info("rewinding to the last checkpoint", "run", current.run, "reason", context.Cause(current.ctx))
		progress, plan, err := w.cfg.Masters.Rewind(w.ctx, current.run)
		if err != nil {
			w.fail(fmt.Errorf("rewind: %w", err))
			break
		}
		w.begin(progress, plan)
	}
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

// Follow puts a plan in force, unless a newer one is.
func (w *Worker) Follow(plan meta.Plan) {
	w.following.Lock()
	defer w.following.Unlock()
	w.current.Load().follow(plan)
}

// Report describes the worker at this moment. It does not wait for user code.
func (w *Worker) Report() meta.Report {
	w.following.Lock()
	defer w.following.Unlock()
	return w.current.Load().report()
}

// Finished is closed once all of the worker's tasks have reached the end of their
// input, and that is committed. In an Exact graph only slot 0 learns of it.
func (w *Worker) Finished() <-chan struct{} { return w.finished }

// ErrRewound means that a run ended before its checkpoint.
var ErrRewound = errors.New("the topology rewound")

// Checkpoint commits what is done so far, without waiting for the next interval.
// An Exact graph takes it from slot 0, and waits until held output is published.
func (w *Worker) Checkpoint(ctx context.Context) error {
	return w.current.Load().keeper.checkpoint(ctx)
}

// Rewind takes an Exact graph back to its last checkpoint.
func (w *Worker) Rewind() { w.current.Load().rewind(errors.New("it was asked for")) }

// Idle reports whether the only worker of a topology has nothing to do for now,
// and whether every record is closed too. Bolts may hold records while idle.
func (w *Worker) Idle() (idle, drained bool) {
	current := w.current.Load()
	spouts := slices.Collect(maps.Values(current.spouts))
	before, _, _ := spoutsAtRest(spouts)
	if current.busy.Load() != 0 {
		return false, false
	}
	after, idle, drained := spoutsAtRest(spouts)
	idle = idle && before == after && !current.doomed.Load() && current.ctx.Err() == nil
	return idle, idle && drained
}

// redriveTask is the id of the spout task that redrives dead letters.
func (w *Worker) redriveTask() meta.TaskID { return meta.TaskID(len(w.tasks) + 1) }

func (w *Worker) slotOf(task meta.TaskID) meta.Slot {
	if task == w.redriveTask() {
		return 0
	}
	return w.cfg.Slots[task-1]
}

func (w *Worker) isLocal(task meta.TaskID) bool { return w.slotOf(task) == w.cfg.Slot }
