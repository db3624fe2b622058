package worker

import (
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
)

// The three kinds of flow.Pipe. Once the run ends, they drop what they are given.

type basePipe struct {
	w       *wiring
	channel batch.Channel
	back    bool
}

func (p *basePipe) batch(seed uint64, body string) batch.Message {
	return batch.Message{Channel: p.channel, Generation: p.w.plan.Load().Generation, Seed: seed, Body: body}
}

func (p *basePipe) mark(mark batch.Mark, value uint64) batch.Message {
	return batch.Message{Channel: p.channel, Generation: p.w.plan.Load().Generation, Mark: mark, Value: value}
}

func (*basePipe) Flush() {}

// A localPipe leads to the inbox of a task in this process.
type localPipe struct {
	basePipe
	target *boltTask
	window *window
}

func (p *localPipe) Ready(patience time.Duration) bool {
	return p.window.wait(patience, p.w.ctx.Done())
}

func (p *localPipe) Send(seed uint64, body []byte) (int, bool) {
	if !p.Ready(forever) {
		return flow.MinBatch, true
	}
	limit, ok := p.window.take(len(body))
	if ok {
		p.target.inbox.put(delivery{Message: p.batch(seed, string(body)), window: p.window}, p.back)
	}
	return limit, ok
}

func (p *localPipe) Mark(m batch.Mark, value uint64) {
	p.target.inbox.put(delivery{Message: p.mark(m, value)}, false)
}

// An inlinePipe runs its target in the sender's goroutine. Marks go through the
// inbox, so a batch may overtake a watermark, but it waits for a barrier.
type inlinePipe struct {
	basePipe
	target *boltTask
	pace   pace
	// barred means that a barrier has been sent since the last batch.
	barred bool
}

func (*inlinePipe) Ready(time.Duration) bool { return true }

func (p *inlinePipe) Send(seed uint64, body []byte) (int, bool) {
	if p.barred {
		p.target.inbox.awaitClear(p.w.ctx, p.channel)
		p.barred = false
	}
	if !p.open() {
		return flow.MinBatch, true
	}
	m := p.batch(seed, string(body))
	p.pace.observe(len(body), p.target.process(&m))
	return p.pace.limit, true
}

// open waits until the target is set up, and reports whether the run goes on.
func (p *inlinePipe) open() bool {
	select {
	case <-p.target.opened:
	case <-p.w.ctx.Done():
	}
	return p.w.ctx.Err() == nil
}

func (p *inlinePipe) Flush() {
	if p.open() {
		p.target.flush()
	}
}

func (p *inlinePipe) Mark(m batch.Mark, value uint64) {
	p.barred = p.barred || m == batch.Barrier
	p.target.inbox.put(delivery{Message: p.mark(m, value)}, false)
}

// A remotePipe leads to a task in another process. Its credit belongs to one
// session, since the batches in flight are lost with that.
type remotePipe struct {
	basePipe
	link    *link
	pace    pace
	session *session
	window  *window
	head    []byte
}

func (p *remotePipe) use(s *session) {
	if p.session != s {
		p.session, p.window = s, newWindow(p.pace, p.back)
		p.window.far = true
		s.track(p.channel, p.window)
	}
}

func (p *remotePipe) Ready(patience time.Duration) bool {
	s := p.link.current()
	if s == nil {
		return false
	}
	p.use(s)
	return p.window.wait(patience, s.conn.Done())
}

func (p *remotePipe) Send(seed uint64, body []byte) (int, bool) {
	m := p.batch(seed, "")
	p.head = m.AppendHeader(p.head[:0])
	for s := p.link.await(nil); s != nil; s = p.link.await(s) {
		p.use(s)
		if !p.window.wait(forever, s.conn.Done()) {
			continue
		}
		if limit, ok := p.window.take(len(body)); !ok || s.conn.Send(p.head, body) == nil {
			return limit, ok
		}
	}
	return flow.MinBatch, true
}

func (p *remotePipe) Mark(mark batch.Mark, value uint64) {
	if m := p.mark(mark, value); p.w.exact {
		p.head = m.AppendHeader(p.head[:0])
		p.link.send(p.head)
	} else {
		p.link.mark(m.AppendHeader(nil))
	}
}

// ackers takes one task's acks and failures to the spouts, here or elsewhere.
type ackers struct {
	w     *wiring
	task  *task
	frame []byte
}

func (a *ackers) Ack(acks []batch.Ack) {
	for len(acks) > 0 {
		spout, n := acks[0].Spout, 1
		for n < len(acks) && acks[n].Spout == spout {
			n++
		}
		if s := a.w.spouts[spout]; s != nil {
			s.ack(acks[:n])
		} else {
			a.frame = batch.AppendAcks(a.frame[:0], acks[:n])
			a.w.links[a.w.slotOf(spout)].send(a.frame)
		}
		acks = acks[n:]
	}
}

func (a *ackers) Fail(f *batch.Failure) {
	if failed := f.Cause == batch.Failed || f.Cause == batch.Panicked; failed && a.w.exact && !a.w.judge(a.task, f) {
		return
	}
	if f.Spout == 0 {
		a.w.keeper.setAside(f, a.task)
	} else if s := a.w.spouts[f.Spout]; s != nil {
		s.fail(f)
	} else {
		a.w.links[a.w.slotOf(f.Spout)].send(batch.AppendFailure(nil, f))
	}
}
