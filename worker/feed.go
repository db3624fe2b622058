package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
)

// appendGrace is how long an append may outlast its run. One that waits for room
// must be given up, since only the next run's commits can make any.
const appendGrace = 250 * time.Millisecond

// A feed is a spout's user code, up to where its records are accepted. It goes on
// through rewinds, unless the spout is seekable and so has to go back itself.
//
// It has three goroutines, so that none waits for another: the user's code fills
// the intake, serve logs each group, and one calls the user's callbacks.
type feed struct {
	*task
	kind       meta.SpoutKind
	source     func(context.Context, *topology.Source) error
	intake     *flow.Intake
	goroutines *sync.WaitGroup
	// wake tells the task's dispatcher to look again.
	wake signal
	log  atomic.Pointer[spoutlog.Writer]
	// returned is set when the user's code has reached the end of its input.
	returned atomic.Bool

	// serving is held while a run is served, and guards started and doubtful.
	serving sync.Mutex
	started bool
	// doubtful is a group whose append was given up. The next Open tells whether it is in the log.
	doubtful *flow.Group

	// owed holds the ids of a self-replaying spout's records that are not committed,
	// from an offset on, where the graph is Exact.
	owed struct {
		sync.Mutex
		from meta.Offset
		ids  []uint64
	}
}

func (w *wiring) feedFor(self meta.Task, source func(context.Context, *topology.Source) error) *feed {
	if f := w.feeds[self.ID]; f != nil {
		return f
	}
	f := &feed{kind: self.Component.Spout, source: source, wake: newSignal()}
	if f.kind == meta.Seekable {
		f.task, f.goroutines = newTask(w.ctx, w.Worker, self), &w.goroutines
	} else {
		f.task, f.goroutines = newTask(w.Worker.ctx, w.Worker, self), &w.Worker.goroutines
		w.feeds[self.ID] = f
	}
	f.intake = flow.NewIntake(&f.Task, f.kind)
	return f
}

// attach feeds a run's task until the run ends.
func (f *feed) attach(s *spoutTask) {
	f.goroutines.Go(func() {
		f.serving.Lock()
		defer f.serving.Unlock()
		if s.Ctx.Err() != nil {
			return
		}
		f.intake.Attach(s.out.Streams)
		if err := f.serve(s); err != nil {
			f.host.fail(fmt.Errorf("the log of %s: %w", f.Self.Name(), err))
		}
	})
}

// serve passes on what the run has to replay, and then each group once it is safe.
func (f *feed) serve(s *spoutTask) error {
	if !f.kind.HasLog() {
		f.resume(s)
		return f.pump(s, func(*flow.Group) error { return nil })
	}
	log, err := f.host.cfg.Masters.Log(f.Self.Name())
	if err != nil {
		return err
	}
	defer log.Close()
	f.log.Store(log)
	defer f.log.Store(nil)
	if err := f.replay(s, log); s.Ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	var entries []spoutlog.Entry
	appending, giveUp := context.WithCancel(f.Ctx)
	defer giveUp()
	defer context.AfterFunc(s.Ctx, func() { time.AfterFunc(appendGrace, giveUp) })()
	err = f.pump(s, func(g *flow.Group) error {
		entries = entries[:0]
		for _, c := range g.Chunks {
			entries = append(entries, spoutlog.Entry{Count: c.Count, Data: c.Data})
		}
		defer clear(entries)
		return log.Append(appending, entries, g.Cursors)
	})
	if appending.Err() != nil {
		return nil
	}
	return err
}

// resume starts a spout that has no log. What it gave to an earlier run and is not
// committed is passed over, and a self-replaying spout is told that it failed.
func (f *feed) resume(s *spoutTask) {
	f.start(s, s.from.Offset, flow.SourceCursor(s.from.Cursor))
	accepted := f.intake.State().Accepted
	f.settle(s.from.Offset, true)
	f.settle(accepted, false)
	if lost := int(accepted - s.from.Offset); lost > 0 {
		s.pass([]acker.Chunk{{Count: lost}})
	}
}

func (f *feed) replay(s *spoutTask, log *spoutlog.Writer) error {
	end, cursors, err := log.Open(s.Ctx)
	if err != nil {
		return err
	}
	f.start(s, end, cursors)
	if f.doubtful != nil && end > f.intake.State().Accepted {
		f.intake.Accept(f.doubtful)
		f.doubtful = nil
	}
	if accepted := f.intake.State().Accepted; end != accepted {
		return fmt.Errorf("it ends at offset %d, though this worker wrote up to %d", end, accepted)
	}
	for entry, err := range log.Read(s.Ctx, s.from.Offset) {
		if lost, ok := errors.AsType[*spoutlog.LostError](err); ok {
			f.report(lost)
			entry = spoutlog.Entry{Count: int(lost.To - lost.From)}
		} else if err != nil {
			return err
		}
		f.status.replayed.Add(uint64(entry.Count))
		s.pass([]acker.Chunk{{Count: entry.Count, Data: entry.Data}})
	}
	return nil
}

// start starts the user's code, unless it has been.
func (f *feed) start(s *spoutTask, at meta.Offset, cursors spoutlog.Cursors) {
	if f.started {
		return
	}
	f.started = true
	f.intake.Start(at, cursors)
	f.goroutines.Go(func() { f.intake.Deliver(f.report, f.wake.raise) })
	if s.from.Finished {
		return
	}
	f.goroutines.Go(func() {
		read := func() error {
			f.intake.SetCaughtUp(f.kind == meta.HTTP)
			defer f.intake.SetCaughtUp(false)
			return f.source(f.Ctx, (*topology.Source)(f.intake))
		}
		// A spout that returns nil because it was stopped has not reached its end.
		if f.persist(read) && f.Ctx.Err() == nil {
			f.returned.Store(true)
			f.wake.raise()
		}
	})
}

func (f *feed) pump(s *spoutTask, store func(*flow.Group) error) error {
	if f.doubtful != nil {
		if err := f.accept(s, f.doubtful, store); err != nil {
			return err
		}
	}
	for g := range f.intake.Groups(s.Ctx) {
		if err := f.accept(s, g, store); err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) accept(s *spoutTask, g *flow.Group, store func(*flow.Group) error) error {
	f.doubtful = g
	if err := store(g); err != nil {
		return err
	}
	f.doubtful = nil
	fault.Point("spout.logged")
	if f.host.exact && f.kind == meta.SelfReplaying {
		f.owe(g.Chunks)
	}
	f.intake.Accept(g)
	s.pass(g.Chunks)
	return nil
}

// owe takes the ids out of chunks, so that their outcomes wait for a commit.
func (f *feed) owe(chunks []acker.Chunk) {
	f.owed.Lock()
	defer f.owed.Unlock()
	if len(f.owed.ids) == 0 {
		f.owed.from = f.intake.State().Accepted
	}
	for i := range chunks {
		f.owed.ids, chunks[i].IDs = append(f.owed.ids, chunks[i].IDs...), nil
	}
}

// settle tells the outcome of the records below an offset that are owed one.
func (f *feed) settle(below meta.Offset, acked bool) {
	f.owed.Lock()
	defer f.owed.Unlock()
	var outcomes []acker.Outcome
	for ; f.owed.from < below && len(f.owed.ids) > 0; f.owed.from++ {
		outcomes, f.owed.ids = append(outcomes, acker.Outcome{ID: f.owed.ids[0], Acked: acked}), f.owed.ids[1:]
	}
	f.intake.Notify(outcomes)
}

// endAt ends the input if its last record is just below offset, and reports whether it did.
func (f *feed) endAt(offset meta.Offset) bool {
	f.owed.Lock()
	defer f.owed.Unlock()
	return f.returned.Load() && len(f.owed.ids) == 0 && f.intake.CloseAt(offset)
}

// stalled says why the task cannot accept records, or returns "".
func (f *feed) stalled() string {
	if log := f.log.Load(); log != nil {
		if why := log.Stalled(); why != "" {
			return why
		}
	}
	return f.host.cfg.Masters.Stalled()
}
