package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
)

// A delivery is a message, and where its credit goes back to.
type delivery struct {
	batch.Message
	window  *window
	session *session
}

func (d *delivery) credit(took time.Duration, reached meta.Time) {
	c := batch.Credit{Channel: d.Channel, Bytes: len(d.Body), Took: took, Reached: reached}
	if d.window != nil {
		d.window.give(c)
	} else if d.session != nil {
		d.session.credit(c)
	}
}

func (d *delivery) isWatermark() bool { return d.Mark == batch.Watermark || d.Mark == batch.Idle }

// chores are a set of things that a bolt task is asked to do between batches.
type chores uint8

const (
	choreTick chores = 1 << iota
	choreSweep
	choreFlush
	// choreWork is an operator's Work, and choreCommitted its Committed.
	choreWork
	choreCommitted
	// choreImpatient looks at whether an alignment is getting anywhere.
	choreImpatient
)

// A lane is what has come along one channel.
type lane struct {
	queue[delivery]
	back bool
	// listed means that the lane is waiting its turn.
	listed bool
	// held means that its barrier has been taken, and the task is not yet past it.
	held bool
	// barriers counts those that are queued or holding it, and cleared is raised
	// when there are none.
	barriers int
	cleared  signal
	// watermark is the last taken, or NoTime if that said idle. yielded counts the turns
	// that the lane has given up in a row for being ahead.
	watermark meta.Time
	yielded   int
}

// maxYield is how many turns in a row a lane can give up.
const maxYield = 7

// An inbox is a bolt task's input, from whose channels it takes in turn. Putting
// never blocks: the credit of the channels is what bounds it.
type inbox struct {
	wake signal
	// busy is the run's count, which this inbox raises by one while it is active.
	busy *atomic.Int64

	mu    sync.Mutex
	lanes map[batch.Channel]*lane
	// back lists the lanes of back edges. They go first, so that a cycle empties
	// before it takes in more.
	back, forward queue[*lane]
	chores        chores
	queued        int
	// active is true from a put until the task has flushed with nothing left.
	active bool
}

func (in *inbox) activate() {
	if !in.active {
		in.active = true
		in.busy.Add(1)
	}
	in.wake.raise()
}

func (in *inbox) list(l *lane) {
	if l.listed || l.len() == 0 || l.held && !fault.Off(fault.Alignment) {
		return
	}
	if l.listed = true; l.back {
		in.back.push(l)
	} else {
		in.forward.push(l)
	}
}

func (in *inbox) put(d delivery, back bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	l := in.lanes[d.Channel]
	if l == nil {
		l = &lane{back: back, cleared: newSignal()}
		in.lanes[d.Channel] = l
	}
	// Watermarks need no credit, so a run of them must take no more room than one.
	if last := l.last(); d.isWatermark() && last != nil && last.isWatermark() {
		*last = d
		return
	}
	if d.Mark == batch.Barrier {
		l.barriers++
	}
	l.push(d)
	in.queued++
	in.list(l)
	in.activate()
}

func (in *inbox) ask(c chores) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.chores |= c
	in.activate()
}

// take returns the chores that are due, and the next delivery if there is one.
// Nothing more comes from a barrier's channel until it is released.
func (in *inbox) take() (c chores, d delivery, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	c, in.chores = in.chores, 0
	for !ok {
		l, listed := in.back.pop()
		if !listed {
			if l, listed = in.nextForward(); !listed {
				break
			}
		}
		if d, ok = l.pop(); ok {
			in.queued--
		}
		switch d.Mark {
		case batch.Watermark:
			l.watermark = meta.Time(d.Value)
		case batch.Idle:
			l.watermark = meta.NoTime
		}
		l.listed, l.held = false, l.held || d.Mark == batch.Barrier
		in.list(l)
	}
	return c, d, ok
}

// nextForward takes the next lane in turn, but favours those that are behind in event
// time. What comes from the others can only wait in state until these catch up, so in
// a backlog it had better wait at its source.
func (in *inbox) nextForward() (*lane, bool) {
	least, greatest := meta.EndOfTime, meta.NoTime
	for _, l := range in.forward.items[in.forward.head:] {
		if l.watermark != meta.NoTime {
			least, greatest = min(least, l.watermark), max(greatest, l.watermark)
		}
	}
	for {
		l, listed := in.forward.pop()
		if !listed {
			return nil, false
		}
		switch next := l.first(); {
		case next == nil || next.Mark != 0:
			return l, true
		case least >= greatest || l.watermark <= least+(greatest-least)/2 || l.yielded == maxYield:
			l.yielded = 0
			return l, true
		}
		l.yielded++
		in.forward.push(l)
	}
}

// release lets a channel go on past its barrier.
func (in *inbox) release(c batch.Channel) {
	in.mu.Lock()
	defer in.mu.Unlock()
	l := in.lanes[c]
	l.held = false
	if l.barriers--; l.barriers == 0 {
		l.cleared.raise()
	}
	in.list(l)
}

// awaitClear waits until the task is past every barrier of a channel.
func (in *inbox) awaitClear(ctx context.Context, c batch.Channel) {
	for ctx.Err() == nil {
		in.mu.Lock()
		l := in.lanes[c]
		barriers := l.barriers
		in.mu.Unlock()
		if barriers == 0 {
			return
		}
		select {
		case <-l.cleared:
		case <-ctx.Done():
		}
	}
}

// rest says that the task has flushed, and reports whether there is still nothing to do.
func (in *inbox) rest() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.chores != 0 || in.back.len()+in.forward.len() > 0 {
		return false
	}
	if in.active && in.queued == 0 {
		in.active = false
		in.busy.Add(-1)
	}
	return true
}

// forget drops what came in a session that has ended, since the credit that
// bounded it has ended too.
func (in *inbox) forget(s *session) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queued = 0
	for _, l := range in.lanes {
		l.drop(func(d delivery) bool { return d.session == s })
		in.queued += l.len()
	}
}
