package worker

import (
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
)

// The three kinds of flow.Pipe. Once the worker stops, they drop what they are given.

type basePipe struct {
	w       *Worker
	channel batch.Channel
	back    bool
}

func (p *basePipe) message(mark batch.Mark, seed uint64, body string) batch.Message {
	return batch.Message{Channel: p.channel, Generation: p.w.plan.Load().Generation, Mark: mark, Seed: seed, Body: body}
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
		p.target.inbox.put(delivery{Message: p.message(0, seed, string(body)), window: p.window}, p.back)
	}
	return limit, ok
}

func (p *localPipe) Mark(m batch.Mark) {
	p.target.inbox.put(delivery{Message: p.message(m, 0, "")}, false)
}

// An inlinePipe runs its target in the sender's goroutine.
type inlinePipe struct {
	basePipe
	target *boltTask
	pace   pace
}

func (*inlinePipe) Ready(time.Duration) bool { return true }

func (p *inlinePipe) Send(seed uint64, body []byte) (int, bool) {
	m := p.message(0, seed, string(body))
	p.pace.observe(len(body), p.target.process(&m))
	return p.pace.limit, true
}

func (p *inlinePipe) Flush() { p.target.flush() }

func (p *inlinePipe) Mark(m batch.Mark) {
	p.target.inbox.put(delivery{Message: p.message(m, 0, "")}, false)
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
	m := p.message(0, seed, "")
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

func (p *remotePipe) Mark(mark batch.Mark) {
	m := p.message(mark, 0, "")
	p.link.mark(m.AppendHeader(nil))
}

// ackers takes one task's acks and failures to the spouts, here or elsewhere.
type ackers struct {
	w     *Worker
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
	if f.Spout == 0 {
		a.w.committer.setAside(f)
	} else if s := a.w.spouts[f.Spout]; s != nil {
		s.fail(f)
	} else {
		a.w.links[a.w.slotOf(f.Spout)].send(batch.AppendFailure(nil, f))
	}
}
