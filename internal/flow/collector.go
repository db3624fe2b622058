package flow

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// Sweeps is how many times in each message timeout a collector should be swept.
const Sweeps = 8

// held is the tuples of one batch, while any that must be settled is not.
type held struct {
	tuples []Tuple
	open   int
	// age counts the sweeps that the group has seen.
	age int
	// watermark is the task's when the batch came.
	watermark meta.Time
}

// A Collector is the outbox of a bolt that settles its tuples by hand. Any
// goroutine may use it.
type Collector struct {
	timeout time.Duration
	// exact means that untracked tuples must be settled too.
	exact bool
	// wake asks the task to call Flush soon.
	wake func()
	// report records a failure of the bolt.
	report func(error)

	mu  sync.Mutex
	out *Outbox
	// woken means that wake was called and Flush has not been since.
	woken bool
	held  map[*held]struct{}
	// waited is out.Waited at the last sweep.
	waited time.Duration
	roots  map[batch.Root]struct{}
	// watermark is the input's, and passed is the last that Advance returned.
	watermark, passed meta.Time
}

// NewCollector returns a collector that takes over out.
func NewCollector(out *Outbox, graph *meta.Graph, wake func(), report func(error)) *Collector {
	return &Collector{
		out: out, timeout: graph.Timeout, exact: graph.Exact(), wake: wake, report: report,
		held: map[*held]struct{}{}, roots: map[batch.Root]struct{}{},
	}
}

// Hold returns the tuples of a batch, which stay valid for good.
func (c *Collector) Hold(origin *Origin, sender meta.TaskID, r *batch.Reader) []Tuple {
	count := 0
	for ahead := *r; ahead.Next(); {
		count++
	}
	h := &held{tuples: make([]Tuple, 0, count)}
	for r.Next() {
		h.tuples = append(h.tuples, Tuple{values: r.Values, origin: origin, sender: sender, id: r.Edge, anchors: r.Anchors, held: h})
		if c.awaits(&r.Anchors) {
			h.open++
		}
	}
	if h.open > 0 {
		c.mu.Lock()
		h.watermark, c.held[h] = c.watermark, struct{}{}
		c.out.Unsettled += h.open
		c.mu.Unlock()
	}
	return h.tuples
}

func (c *Collector) awaits(a *batch.Anchors) bool { return c.exact || a.Tracked() }

// Awaits reports whether anything still waits for a tuple to be settled.
func (c *Collector) Awaits(t *Tuple) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.held[t.held]
	return ok
}

// Extend starts the message timeout of a tuple's batch again.
func (c *Collector) Extend(t *Tuple) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.held != nil {
		t.held.age = 0
	}
}

// Settled reports whether the bolt has settled every tuple.
func (c *Collector) Settled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.held) == 0
}

// Advance takes the input's watermark, and returns the output's, which waits for
// the tuples that came before.
func (c *Collector) Advance(watermark meta.Time) meta.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watermark = watermark; c.passed < watermark {
		c.passed = watermark
		for h := range c.held {
			c.passed = min(c.passed, h.watermark)
		}
	}
	return c.passed
}

// unlock ends a change that leaves something to flush.
func (c *Collector) unlock() {
	if !c.woken {
		c.woken = true
		c.wake()
	}
	c.mu.Unlock()
}

// Emit emits count values, which encode appends to a buffer, in the trees of the
// n anchors. A mistake in the emit fails the anchors, since it may be made in a
// goroutine where nothing would catch a panic. An anchor that is already settled
// is passed over: its tree is closed, or is being replayed.
func (c *Collector) Emit(to Address, n int, anchor func(int) *Tuple, count int, encode func([]byte) []byte) {
	c.mu.Lock()
	defer c.unlock()
	var anchors batch.Anchors
	for i := range n {
		t := anchor(i)
		switch anchors.Time = max(anchors.Time, t.Time()); {
		case t.held == nil || !t.anchors.Tracked():
		case n == 1:
			anchors = t.anchors
		default:
			c.join(&anchors, t.anchors.Root)
			for _, root := range t.anchors.More {
				c.join(&anchors, root)
			}
		}
	}
	if n > 1 {
		clear(c.roots)
	} else if n == 0 {
		anchors.Time = c.passed
	}
	c.anchor(anchors)
	c.out.Scratch = encode(c.out.Scratch[:0])
	if err := Catch(func() error { return c.out.EmitTo(to, count) }); err != nil {
		c.report(err)
		for i := range n {
			if t := anchor(i); c.release(t) {
				c.out.Fail(t, batch.Panicked, err, 1)
			}
		}
	}
}

func (c *Collector) join(anchors *batch.Anchors, root batch.Root) {
	if _, ok := c.roots[root]; ok {
		return
	}
	c.roots[root] = struct{}{}
	if anchors.Tracked() {
		anchors.More = append(anchors.More, root)
	} else {
		anchors.Root = root
	}
}

func (c *Collector) anchor(a batch.Anchors) {
	if now := &c.out.anchors; a.Root != now.Root || !slices.Equal(a.More, now.More) {
		c.out.Anchor(a)
	}
	c.out.SetTime(a.Time)
}

// release marks a tuple settled, and reports whether it was not before.
func (c *Collector) release(t *Tuple) bool {
	h := t.held
	if h == nil {
		return false
	}
	t.held = nil
	if c.awaits(&t.anchors) {
		if c.out.Unsettled--; c.out.Unsettled == 0 {
			c.out.UnsettledFor = 0
		}
		if h.open--; h.open == 0 {
			delete(c.held, h)
		}
	}
	return true
}

// Ack settles a tuple as done. Only the first settlement of a tuple counts.
func (c *Collector) Ack(t *Tuple) {
	c.mu.Lock()
	defer c.unlock()
	if c.release(t) {
		c.anchor(t.anchors)
		c.out.Ack(t)
	}
}

// Fail settles a tuple as not done.
func (c *Collector) Fail(t *Tuple, cause batch.Cause, err error) {
	if err == nil {
		err = errors.New("failed with no reason given")
	}
	if cause != batch.Rejected {
		c.report(err)
	}
	c.mu.Lock()
	defer c.unlock()
	if c.release(t) {
		c.out.Fail(t, cause, err, 1)
	}
}

// Sweep fails the tuples that have been unsettled for the message timeout. It is
// called between batches and counts calls rather than time, so the timeout stands
// still while the bolt is in a call, and while it mostly waits for credit.
func (c *Collector) Sweep() {
	c.mu.Lock()
	defer c.unlock()
	waited := c.out.Waited - c.waited
	c.waited = c.out.Waited
	if waited > c.timeout/Sweeps/2 {
		return
	}
	c.out.UnsettledFor = 0
	for h := range c.held {
		if h.age++; h.age <= Sweeps {
			c.out.UnsettledFor = max(c.out.UnsettledFor, time.Duration(h.age-1)*c.timeout/Sweeps)
			continue
		}
		err := fmt.Errorf("a tuple was neither acked nor failed within %s", c.timeout)
		c.report(err)
		for i := range h.tuples {
			if t := &h.tuples[i]; c.awaits(&t.anchors) && c.release(t) {
				c.out.Fail(t, batch.Failed, err, 1)
			}
		}
	}
}

// Flush sends every batch and ack, and returns the totals so far.
func (c *Collector) Flush() Counts {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.woken = false
	c.out.Flush()
	return c.out.Counts
}

// Mark flushes, and sends a mark to every task downstream.
func (c *Collector) Mark(m batch.Mark, value uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.Mark(m, value)
}
