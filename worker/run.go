package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// A wiring is the tasks and links of one run.
type wiring struct {
	*Worker
	run meta.Generation
	// progress is the checkpoint from which the run starts.
	progress map[meta.TaskName]meta.Progress

	// ctx ends with the run, and goroutines are those that end with it.
	ctx        context.Context
	rewind     context.CancelCauseFunc
	goroutines sync.WaitGroup
	// doomed means that a task has failed, and the run is soon to end.
	doomed atomic.Bool

	spouts map[meta.TaskID]*spoutTask
	bolts  map[meta.TaskID]*boltTask
	// redriver is nil outside slot 0.
	redriver *redriver
	// links is indexed by slot, and is nil at the worker's own.
	links []*link
	// keeper is barriers in an Exact graph, and otherwise barriers is nil.
	keeper   keeper
	barriers *participant

	plan atomic.Pointer[meta.Plan]
	// busy counts the bolts that have messages or chores.
	busy atomic.Int64
}

// A keeper makes a run's progress and dead letters durable.
type keeper interface {
	run()
	// hurry asks for a checkpoint before the interval is over.
	hurry()
	checkpoint(context.Context) error
	// setAside keeps a tuple that belongs to no tree. It blocks while too many wait.
	setAside(*batch.Failure, *task)
}

func newWiring(host *Worker, progress map[meta.TaskName]meta.Progress, plan meta.Plan) *wiring {
	w := &wiring{
		Worker: host, run: plan.Run, progress: progress,
		spouts: map[meta.TaskID]*spoutTask{}, bolts: map[meta.TaskID]*boltTask{},
	}
	w.ctx, w.rewind = context.WithCancelCause(host.ctx)
	w.plan.Store(&plan)
	if w.exact {
		w.barriers = newParticipant(w)
		w.keeper = w.barriers
		w.court.begin(w)
	} else {
		w.keeper = newCommitter(w)
	}
	w.wire()
	return w
}

// from returns what a task resumes from.
func (w *wiring) from(t meta.Task) meta.Progress {
	if w.exact && t.Component.Spout == "" { // A spout task's position is its own, however many there are.
		return meta.Inherit(w.progress, t)
	}
	return w.progress[t.Name()]
}

// runToEnd runs the tasks until the run ends, and waits for them.
func (w *wiring) runToEnd() {
	for _, s := range w.spouts {
		s.feed.attach(s)
	}
	for _, l := range w.links {
		if l != nil {
			w.goroutines.Go(l.dial)
		}
	}
	if len(w.links) > 1 {
		w.goroutines.Go(w.accept)
	}
	crashed := !w.exact || w.awaitPeers()
	if w.ctx.Err() == nil {
		for _, t := range w.bolts {
			w.goroutines.Go(t.run)
		}
		for _, s := range w.spouts {
			w.goroutines.Go(func() { s.run(crashed) })
		}
		w.keeper.run()
	}
	stuck := time.AfterFunc(stuckAfter, func() {
		w.fail(fmt.Errorf("a spout or bolt held up a rewind for %s; calls that block must heed Task.Context", stuckAfter))
	})
	defer stuck.Stop()
	w.goroutines.Wait()
}

// awaitPeers waits until every link is up, so that state is not restored for a run
// that a missing worker will end. It reports whether a process has been replaced
// since the last run that got this far.
func (w *wiring) awaitPeers() (replaced bool) {
	peers := make([]meta.Generation, len(w.links))
	for slot, l := range w.links {
		if l == nil {
			continue
		}
		s := l.await(nil)
		if s == nil {
			return false
		}
		peers[slot] = s.incarnation
	}
	replaced = !slices.Equal(peers, w.peers)
	w.peers = peers
	return replaced
}

// stumble deals with an error from the masters.
func (w *wiring) stumble(step string, err error) {
	switch err = fmt.Errorf("%s: %w", step, err); {
	case w.ctx.Err() != nil:
	case w.exact && rpc.CodeOf(err) == rpc.Conflict:
		w.rewind(err)
	default:
		w.fail(err)
	}
}

func (w *wiring) follow(plan meta.Plan) {
	if plan.Version < w.plan.Load().Version {
		return
	}
	w.plan.Store(&plan)
	if plan.Run != w.run {
		w.rewind(errors.New("another worker has failed or started"))
	}
	for slot, l := range w.links {
		if l != nil {
			l.follow(plan.Peers[slot], plan.Generation)
		}
	}
	for id, s := range w.spouts {
		// The redriver pauses between files, since a barrier must not fall inside one.
		s.intake.Pause(!plan.Active && id != w.redriveTask())
		s.wake.raise()
	}
	if w.redriver != nil {
		w.redriver.wake.raise()
	}
}

func (w *wiring) report() meta.Report {
	report := meta.Report{Rewinds: w.rewinds, Rewound: w.rewound}
	if w.ctx.Err() == nil { // Between runs its links are down through nobody's fault.
		report.Plan = w.plan.Load().Version
	}
	if w.exact && w.barriers.coordinator != nil {
		report.Checkpoints = w.barriers.coordinator.describe()
	}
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
