package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
)

// A spoutTask runs one task of a spout, in four goroutines so that none waits for
// another: the user's code fills the intake; accept logs each group; dispatch
// emits it, and the replays; and one calls the user's callbacks.
type spoutTask struct {
	*task
	kind   meta.SpoutKind
	source func(context.Context, *topology.Source) error
	intake *flow.Intake
	// accepted takes chunks from accept to dispatch.
	accepted chan []acker.Chunk
	// wake tells dispatch to look at the acker again.
	wake signal
	log  atomic.Pointer[spoutlog.Writer]
	// returned is set when the user's code has reached the end of its input.
	returned atomic.Bool
	// finished is set once that is committed.
	finished atomic.Bool
	replayed atomic.Uint64
	told     meta.Offset

	mu      sync.Mutex
	acker   *acker.Acker
	journal *journal
	// dispatching is true while dispatch has records or acks that have not left.
	dispatching bool
	// dispatched counts the times that it has.
	dispatched uint64
	// ended means that the input has ended and every tree is closed.
	ended bool
}

func newSpoutTask(t *task, streams flow.Streams, source func(context.Context, *topology.Source) error) *spoutTask {
	from := t.w.cfg.Progress[t.Self.Name()]
	s := &spoutTask{
		task: t, kind: t.Self.Component.Spout, source: source, accepted: make(chan []acker.Chunk), wake: newSignal(),
		acker: acker.New(t.Self.ID, t.w.cfg.Incarnation, from.Offset, from.Cursor), ended: from.Finished,
	}
	s.out = t.w.outbox(t, streams)
	s.intake = flow.NewIntake(&t.Task, s.kind, streams)
	s.finished.Store(from.Finished)
	return s
}

func (s *spoutTask) run() {
	s.openJournal()
	defer s.journal.close()
	s.w.goroutines.Go(func() { s.intake.Deliver(s.report, s.wake.raise) })
	s.w.goroutines.Go(func() {
		if err := s.accept(); err != nil {
			s.w.fail(fmt.Errorf("the log of %s: %w", s.Self.Name(), err))
		}
	})
	s.dispatch()
}

// accept recovers the task's position, starts the user's code, and passes on each
// group of records once it is safe.
func (s *spoutTask) accept() error {
	from := s.w.cfg.Progress[s.Self.Name()]
	if !s.kind.HasLog() {
		s.start(from.Offset, flow.SourceCursor(from.Cursor))
		return s.pump(func(*flow.Group) error { return nil })
	}
	log, err := s.w.cfg.Masters.Log(s.Self.Name())
	if err != nil {
		return err
	}
	defer log.Close()
	s.log.Store(log)
	end, cursors, err := log.Open(s.Ctx)
	if err != nil {
		return err
	}
	s.start(end, cursors)
	for entry, err := range log.Read(s.Ctx, from.Offset) {
		if err != nil {
			return err
		}
		s.replayed.Add(uint64(entry.Count))
		s.pass([]acker.Chunk{{Count: entry.Count, Data: entry.Data}})
	}
	var entries []spoutlog.Entry
	return s.pump(func(g *flow.Group) error {
		entries = entries[:0]
		for _, c := range g.Chunks {
			entries = append(entries, spoutlog.Entry{Count: c.Count, Data: c.Data})
		}
		defer clear(entries)
		return log.Append(s.Ctx, entries, g.Cursors)
	})
}

func (s *spoutTask) start(at meta.Offset, cursors spoutlog.Cursors) {
	s.intake.Start(at, cursors)
	if s.finished.Load() {
		return
	}
	s.w.goroutines.Go(func() {
		// A spout that returns nil because it was stopped has not reached its end.
		if s.persist(func() error { return s.source(s.Ctx, (*topology.Source)(s.intake)) }) && s.Ctx.Err() == nil {
			s.returned.Store(true)
			s.wake.raise()
		}
	})
}

func (s *spoutTask) pump(store func(*flow.Group) error) error {
	for g := s.intake.Take(); g != nil; g = s.intake.Take() {
		if err := store(g); err != nil {
			return err
		}
		fault.Point("spout.logged")
		s.intake.Accept(g)
		s.pass(g.Chunks)
	}
	return nil
}

func (s *spoutTask) pass(chunks []acker.Chunk) {
	select {
	case s.accepted <- chunks:
	case <-s.Ctx.Done():
	}
}

// track changes the acker, passes on its outcomes, and wakes dispatch if that may
// now have something to do.
func (s *spoutTask) track(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	full := s.acker.Full()
	change()
	s.intake.Notify(s.acker.Outcomes())
	if _, due := s.acker.NextDue(); due || s.acker.Pending() == 0 || full != s.acker.Full() {
		s.wake.raise()
	}
}

func (s *spoutTask) ack(acks []batch.Ack) { s.track(func() { s.acker.Ack(acks...) }) }

func (s *spoutTask) fail(f *batch.Failure) { s.track(func() { s.acker.Fail(f, time.Now()) }) }

// lost fails every open tree. crashed means that a process died.
func (s *spoutTask) lost(crashed bool) {
	s.track(func() {
		s.acker.FailAll(time.Now())
		if crashed {
			s.acker.Crashed(s.acker.Crashes(), time.Now())
		}
	})
}

// checkpoint returns what to commit for the task.
func (s *spoutTask) checkpoint() (progress meta.Progress, letters []acker.Letter) {
	s.track(func() {
		c := s.acker.Checkpoint()
		progress, letters = meta.Progress{Offset: c.Offset, Accepted: c.Offset, Cursor: c.Cursor, Finished: s.ended}, c.Letters
	})
	if s.kind.HasLog() {
		progress.Accepted = max(s.intake.State().Accepted, s.w.cfg.Progress[s.Self.Name()].Accepted)
	}
	return progress, letters
}

// committed says that what checkpoint returned is durable.
func (s *spoutTask) committed(progress meta.Progress, letters []acker.Letter) {
	if s.kind == meta.SelfReplaying {
		s.track(func() { s.acker.Stored(letters) })
	}
	if s.kind == meta.Seekable && progress.Offset > s.told {
		s.told = progress.Offset
		s.intake.Committed(progress.Cursor)
	}
	if progress.Finished {
		s.finished.Store(true)
		s.wake.raise()
	}
}

func (s *spoutTask) describe() meta.TaskReport {
	state := s.intake.State()
	report := s.task.describe()
	report.Spout = &meta.SpoutReport{
		Ready: state.Ready, Accepted: state.Accepted, Replayed: s.replayed.Load(),
		Paused: state.Ready && state.Paused && state.Taken == state.Accepted, Stalled: s.stalled(),
	}
	return report
}

// stalled says why the task cannot accept records, or returns "".
func (s *spoutTask) stalled() string {
	if log := s.log.Load(); log != nil {
		if why := log.Stalled(); why != "" {
			return why
		}
	}
	return s.w.cfg.Masters.Stalled()
}

// spoutsAtRest reports whether the spouts have nothing to emit, and whether their
// trees are closed too. The count changes whenever one of them emits.
func spoutsAtRest(spouts []*spoutTask) (count uint64, idle, drained bool) {
	idle, drained = true, true
	for _, s := range spouts {
		s.mu.Lock()
		state := s.intake.State()
		_, due := s.acker.NextDue()
		idle = idle && state.Ready && state.Taken == s.acker.Next() && !state.Calling && !s.dispatching && !due
		drained = drained && s.acker.Pending() == 0
		count += s.dispatched
		s.mu.Unlock()
	}
	return count, idle, drained
}
