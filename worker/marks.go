package worker

import (
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/watermark"
)

// alignPatience is how long a task first waits at a barrier with nothing moving.
// It doubles each time that the task gives up, so a checkpoint gets through in the end.
const alignPatience = 2 * time.Second

// An alignment is a bolt task's wait for a barrier on every channel.
type alignment struct {
	channels int
	// n is the latest barrier, and arrived the channels that it is holding.
	n       uint64
	arrived []batch.Channel

	timer *time.Timer
	// progress is how far the task had got when the timer was set.
	progress uint64
	// declined counts the barriers given up since the last that was passed.
	declined int
}

// receive takes a mark.
func (b *boltTask) receive(m *batch.Message) {
	b.enter()
	defer b.leave()
	b.hold()
	switch m.Mark {
	case batch.Barrier:
		b.barrier(m.Channel, m.Value)
	case batch.Watermark, batch.Idle:
		b.watermark(m.Channel, watermark.Mark{Time: meta.Time(m.Value), Idle: m.Mark == batch.Idle})
	case batch.End:
		b.watermark(m.Channel, watermark.Mark{Idle: true})
		b.end(m.Channel)
	}
	b.proceed()
}

func (b *boltTask) watermark(c batch.Channel, m watermark.Mark) {
	if b.inputs != nil {
		b.inputs.Set(c, m)
		b.exec.advance(b.inputs.Merged().Time)
	}
}

// passWatermark tells the tasks downstream how far the output has got.
func (b *boltTask) passWatermark() {
	if b.inputs == nil || b.inputs.Merged() == b.sent {
		return
	}
	in := b.inputs.Merged()
	reached := b.exec.advance(in.Time)
	if out := (watermark.Mark{Time: reached, Idle: in.Idle && reached == in.Time}); out != b.sent && !b.failed.Load() {
		b.sent = out
		b.status.noteMark(out)
		b.exec.mark(markOf(out))
	}
}

func markOf(m watermark.Mark) (batch.Mark, uint64) {
	if m.Idle {
		return batch.Idle, uint64(m.Time)
	}
	return batch.Watermark, uint64(m.Time)
}

// end notes the end of one channel, and calls Finish after the last.
func (b *boltTask) end(c batch.Channel) {
	if delete(b.unended, c); len(b.unended) > 0 || b.ending || b.finished.Load() || b.failed.Load() {
		return
	}
	if b.w.exact {
		b.ending = b.attempt(b.exec.finish)
	} else {
		b.ending = b.persist(b.exec.finish)
	}
}

// attempt calls code whose failure, which no tuple explains, needs a rewind.
func (b *boltTask) attempt(call func() error) bool {
	err := flow.Catch(call)
	if err != nil {
		b.blame(err)
		b.w.doom(b.task, err)
	}
	return err == nil
}

func (b *boltTask) barrier(c batch.Channel, n uint64) {
	a := &b.align
	if n < a.n || n == a.n && len(a.arrived) == 0 {
		b.inbox.release(c)
		return
	}
	if n > a.n {
		b.release()
		a.n = n
		b.setPatience()
	}
	a.arrived = append(a.arrived, c)
}

// release ends the alignment, and lets its channels go on.
func (b *boltTask) release() {
	a := &b.align
	for _, c := range a.arrived {
		b.inbox.release(c)
	}
	if a.arrived = a.arrived[:0]; a.timer != nil {
		a.timer.Stop()
	}
}

// progress rises when a barrier comes or a tuple is settled.
func (b *boltTask) progress() uint64 {
	counts := b.published()
	return counts.Succeeded + counts.Failed + uint64(len(b.align.arrived))
}

func (b *boltTask) setPatience() {
	a := &b.align
	patience := alignPatience << min(a.declined, 10)
	if !b.exec.settled() { // The tuples may be waiting for later ones, and must not time out.
		patience = min(patience, b.Graph.Timeout/4)
	}
	a.progress, a.timer = b.progress(), time.AfterFunc(patience, func() { b.inbox.ask(choreImpatient) })
}

// checkAlignment gives up a barrier at which nothing has moved, so that one
// blocked branch does not stop the others for good.
func (b *boltTask) checkAlignment() {
	a := &b.align
	if len(a.arrived) == 0 {
		return
	}
	if a.timer.Stop(); b.progress() != a.progress {
		b.setPatience()
		return
	}
	a.declined++
	b.release()
	b.w.barriers.decline(a.n, b.Self.ID)
}

// proceed passes on the end and then the barrier, once the bolt is done with all
// that came before them.
func (b *boltTask) proceed() {
	a := &b.align
	if len(a.arrived) > 0 && a.n <= b.w.barriers.abandoned.Load() {
		b.release()
	}
	aligned := len(a.arrived) == a.channels
	// A tuple is settled by failing too, so that has to be asked second.
	if !b.ending && !aligned || b.w.exact && !b.exec.settled() || b.failed.Load() {
		return
	}
	if b.ending {
		b.ending = false
		b.exec.mark(batch.End, 0)
		b.finished.Store(true)
		b.w.keeper.hurry()
	}
	if aligned {
		b.passBarrier()
	}
}

func (b *boltTask) passBarrier() {
	fault.Point("barrier.aligned")
	n, progress := b.align.n, meta.Progress{Finished: b.finished.Load()}
	if b.inputs != nil {
		progress.Watermark = b.inputs.Merged().Time
	}
	b.exec.snapshot(n, func(saved flow.Saved) {
		progress.Files, progress.Late, progress.Unpublished, progress.Backlog = saved.Files, saved.Late, saved.Unpublished, saved.Backlog
		b.w.barriers.done(n, b.Self.ID, progress)
	})
	if b.failed.Load() {
		return
	}
	b.exec.mark(batch.Barrier, n)
	b.passed.Store(n)
	b.align.declined = 0
	b.release()
}
