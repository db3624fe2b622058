package worker

import (
	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// A cut is where a barrier fell among a spout task's records. The task's part of
// the checkpoint waits for the trees before it, since they may make dead letters.
type cut struct {
	n        uint64
	progress meta.Progress
	open     bool
	// committed is the offset of the last cut that was.
	committed meta.Offset
}

// passBarrier sends the barrier that is due, if one is and it can fall here. It
// reports whether records must wait until it has.
func (d *dispatcher) passBarrier() (wait bool) {
	if d.w.barriers == nil || d.failed.Load() {
		return false
	}
	n := d.w.barriers.begun.Load()
	if n == d.passed.Load() {
		return false
	}
	d.mu.Lock()
	next, waiting := d.acker.Next(), d.acker.Waiting()
	d.mu.Unlock()
	if d.redriver != nil && d.redriver.inside(next) {
		return false
	}
	if waiting > 0 {
		return true
	}
	d.out.Mark(batch.Barrier, n)
	d.passed.Store(n)
	progress := d.progress(next, d.cursor, d.marked)
	progress.Watermark = d.timeline.watermark()
	d.track(func() { d.cut.n, d.cut.progress, d.cut.open = n, progress, true })
	return false
}

// closeCutLocked reports the task's part once every tree before the cut is closed.
func (s *spoutTask) closeCutLocked() {
	if !s.cut.open || s.acker.Closed() < s.cut.progress.Offset {
		return
	}
	s.cut.open = false
	c, letters, barriers := s.cut, s.acker.Checkpoint().Letters, s.w.barriers
	barriers.outgoing.put(func() {
		if s.Self.ID == s.w.redriveTask() {
			redriven, again := s.w.redriver.settle(c.progress.Offset, letters, nil)
			barriers.sendLetters(c.n, again, redriven)
			return
		}
		var before, after []acker.Letter
		for _, l := range letters {
			if l.Offset < c.progress.Offset {
				before = append(before, l)
			} else {
				after = append(after, l)
			}
		}
		barriers.sendLetters(c.n, s.w.appendLetters(nil, before), 0)
		barriers.sendLetters(c.n+1, s.w.appendLetters(nil, after), 0)
	})
	barriers.done(c.n, s.Self.ID, c.progress)
}

// cutCommitted says that the last cut is committed. No other has been made since,
// because the coordinator says this before it begins the next checkpoint.
func (s *spoutTask) cutCommitted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut.committed = s.cut.progress.Offset
	s.tellCommit(s.cut.progress)
	s.feed.settle(s.cut.committed, true)
}
