package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// A spoutTask takes a feed's records through one run, and tracks their trees.
type spoutTask struct {
	*task
	w      *wiring
	out    *flow.Outbox
	from   meta.Progress
	feed   *feed
	intake *flow.Intake
	// accepted takes chunks from the feed to the dispatcher. One with no data stands
	// for records that are passed over.
	accepted chan []acker.Chunk
	// wake tells the dispatcher to look at the acker again.
	wake signal
	// finished is set once the end of the input may be passed on.
	finished atomic.Bool
	// told is the offset of the last commit that the feed was told of.
	told   meta.Offset
	stride stride

	mu      sync.Mutex
	acker   *acker.Acker
	journal *journal
	// dispatching is true while the dispatcher has something that has not left, and
	// nudged while it has yet to look at the clock.
	dispatching, nudged bool
	// dispatched counts the times that it has.
	dispatched uint64
	// ended means that the input has ended and every tree is closed.
	ended bool
	// cut is where the last barrier fell.
	cut     cut
	timings queue[timing]
}

func newSpoutTask(w *wiring, t *task, streams flow.Streams, source func(context.Context, *topology.Source) error) *spoutTask {
	from, feed := w.from(t.Self), w.feedFor(t.Self, source)
	s := &spoutTask{
		task: t, w: w, out: w.outbox(t, streams), from: from, feed: feed, intake: feed.intake, wake: feed.wake, accepted: make(chan []acker.Chunk),
		acker: acker.New(t.Self.ID, w.cfg.Incarnation, from.Offset, from.Cursor), ended: from.Finished, told: from.Offset, dispatching: true,
	}
	s.finished.Store(from.Finished)
	return s
}

// run emits records until the run ends. crashed means that a process has died since the last.
func (s *spoutTask) run(crashed bool) {
	s.openJournal(crashed)
	newDispatcher(s).run()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal.close(s.host.ctx.Err() != nil)
	if s.feed.kind == meta.Seekable {
		s.status.replayed.Add(uint64(s.acker.Next() - max(s.cut.committed, s.from.Offset)))
	}
}

func (s *spoutTask) pass(chunks []acker.Chunk) {
	select {
	case s.accepted <- chunks:
	case <-s.Ctx.Done():
	}
}

// track changes the acker, passes on its outcomes, and wakes the dispatcher if
// that may now have something to do.
func (s *spoutTask) track(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	full := s.acker.Full()
	change()
	s.stopTimingsLocked()
	s.closeCutLocked()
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

// progress describes the task at an offset.
func (s *spoutTask) progress(offset meta.Offset, cursor []byte, finished bool) meta.Progress {
	p := meta.Progress{Offset: offset, Accepted: offset, Cursor: cursor, Finished: finished}
	if s.feed.kind.HasLog() {
		p.Accepted = max(s.intake.State().Accepted, s.from.Accepted)
	}
	return p
}

// checkpoint returns what to commit for the task, where there are no barriers.
func (s *spoutTask) checkpoint() (progress meta.Progress, letters []acker.Letter) {
	s.track(func() {
		c := s.acker.Checkpoint()
		progress, letters = s.progress(c.Offset, c.Cursor, s.ended), c.Letters
	})
	return progress, letters
}

// committed says that what checkpoint returned is durable.
func (s *spoutTask) committed(progress meta.Progress, letters []acker.Letter) {
	if s.feed.kind == meta.SelfReplaying {
		s.track(func() { s.acker.Stored(letters) })
	}
	s.tellCommit(progress)
	if progress.Finished {
		s.finished.Store(true)
		s.wake.raise()
	}
}

func (s *spoutTask) tellCommit(progress meta.Progress) {
	if s.feed.kind == meta.Seekable && progress.Offset > s.told {
		s.told = progress.Offset
		s.intake.Committed(progress.Cursor)
	}
}

// spoutsAtRest reports whether the spouts have nothing to emit, and whether their
// trees are closed too. The count changes whenever one of them emits.
func spoutsAtRest(spouts []*spoutTask) (count uint64, idle, drained bool) {
	idle, drained = true, true
	for _, s := range spouts {
		s.mu.Lock()
		state := s.intake.State()
		_, due := s.acker.NextDue()
		idle = idle && state.Ready && state.Taken == s.acker.Next() && !state.Calling && !s.dispatching && !s.nudged && !due
		drained = drained && s.acker.Pending() == 0
		count += s.dispatched
		s.mu.Unlock()
	}
	return count, idle, drained
}
