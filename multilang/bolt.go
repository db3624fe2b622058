package multilang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

// Bolt returns a bolt that hands its tuples, and its ticks, to a child.
func Bolt(c Command) topology.Bolt {
	return topology.Manual(func(task *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		h, err := newHost(c, task)
		if err != nil {
			return topology.ManualHandler{}, err
		}
		b := &bolt{task: task, out: out, ledger: newLedger()}
		if err := b.open(h); err != nil {
			return topology.ManualHandler{}, err
		}
		return topology.ManualHandler{Execute: b.execute, Tick: b.tick, Finish: b.finish, Close: b.close}, nil
	})
}

// A bolt is one task. It never calls the collector, which may block, under its lock.
type bolt struct {
	task       *topology.Task
	out        *topology.Collector
	ctx        context.Context
	stop       context.CancelCauseFunc
	goroutines sync.WaitGroup

	mu sync.Mutex
	// changed is signalled when a wait may be over.
	changed sync.Cond
	// child is nil until one is working.
	child  *child
	ledger ledger
	// spared are the tuples of the last child that the next has yet to be sent.
	spared []*topology.Tuple
	ticks  int64

	// These are scratch space for emit.
	anchors []*topology.Tuple
	targets []topology.TaskID
}

// open returns once the first child is working.
func (b *bolt) open(h *host) error {
	b.changed.L = &b.mu
	b.ctx, b.stop = context.WithCancelCause(b.task.Context())
	b.goroutines.Go(func() { b.stop(h.supervise(b.ctx, b)) })
	b.goroutines.Go(func() { b.tend(h.Timeout) })
	b.mu.Lock()
	ok := b.wait(func() bool { return b.child != nil })
	b.mu.Unlock()
	if !ok {
		b.goroutines.Wait()
		return context.Cause(b.ctx)
	}
	return nil
}

func (b *bolt) close() error {
	b.stop(nil)
	b.goroutines.Wait()
	return nil
}

// wait is called with the lock held, and returns false if the task stops first.
func (b *bolt) wait(ready func() bool) bool {
	for !ready() {
		if b.ctx.Err() != nil {
			return false
		}
		b.changed.Wait()
	}
	return true
}

func (b *bolt) hasRoom() bool { return b.child != nil && len(b.spared) == 0 && !b.ledger.full() }

func (b *bolt) execute(in *topology.Tuple) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.wait(b.hasRoom) {
		b.sendLocked(in)
	}
}

func (b *bolt) sendLocked(in *topology.Tuple) {
	size := b.child.send(func(buf []byte) []byte { return appendTuple(buf, b.ledger.sent.id+1, in) })
	if b.ledger.add(in, size) {
		b.heartbeatLocked(b.child)
	}
}

func (b *bolt) heartbeatLocked(c *child) {
	if b.ledger.mark(time.Now()) {
		c.owed.Add(1)
		c.send(func(buf []byte) []byte { return append(buf, heartbeatMessage...) })
	}
}

// progressLocked is called when the child has got further.
func (b *bolt) progressLocked(c *child) {
	for len(b.spared) > 0 && b.child != nil && !b.ledger.full() {
		b.sendLocked(b.spared[0])
		b.spared = b.spared[1:]
	}
	unread := b.ledger.unread()
	c.backlog.Store(unread > max(b.ledger.window/32, 4))
	if unread <= b.ledger.window/2 { // Waking for less would send tuples one by one.
		b.changed.Broadcast()
	}
}

func (b *bolt) tick() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tickLocked()
	return nil
}

// tickLocked drops the tick if the child is too far behind to take a heartbeat,
// which bounds the ticks that wait.
func (b *bolt) tickLocked() {
	if every := b.task.Self.Component.Tick; every > 0 && b.child != nil && len(b.ledger.marks) < maxMarks/2 {
		b.ticks++
		b.child.send(func(buf []byte) []byte { return appendTick(buf, b.ticks, every.Seconds()) })
		b.heartbeatLocked(b.child)
	}
}

// finish gives the child a last tick, and waits until it has answered that and
// settled every tuple. Ticks go on meanwhile, for a child that works in batches.
func (b *bolt) finish() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for nextTick := time.Now(); b.wait(b.hasRoom); b.changed.Wait() {
		if now := time.Now(); !now.Before(nextTick) {
			b.tickLocked()
			nextTick = now.Add(b.task.Self.Component.Tick)
		}
		c := b.child
		b.heartbeatLocked(c)
		if !b.wait(func() bool { return b.child != c || len(b.ledger.marks) == 0 }) {
			break
		}
		if b.child == c && len(b.ledger.open) == 0 {
			return nil
		}
	}
	return b.ctx.Err()
}

// tend does what is due by the clock, until the task stops.
func (b *bolt) tend(childTimeout time.Duration) {
	timeout := b.task.Graph.Timeout
	every := min(time.Second, childTimeout/4, timeout/4, cmp.Or(b.task.Self.Component.Tick, time.Second))
	ticker := time.NewTicker(max(every, time.Millisecond))
	defer ticker.Stop()
	// The tuples up to old had been read at the time checked.
	old, checked := tupleID(0), time.Now()
	for b.ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-b.ctx.Done():
		}
		b.mu.Lock()
		if b.child != nil && len(b.ledger.marks) == 0 {
			b.heartbeatLocked(b.child)
		}
		b.changed.Broadcast()
		read := b.ledger.read.id
		waiting := slices.AppendSeq(slices.Clone(b.spared), maps.Values(b.ledger.between(read, b.ledger.sent.id)))
		b.mu.Unlock()
		// A tuple's timeout begins when the child has been through it.
		for _, t := range waiting {
			b.out.Extend(t)
		}
		if time.Since(checked) >= timeout {
			b.forget(old)
			old, checked = read, time.Now()
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changed.Broadcast()
}

// forget drops the tuples up to old for which nothing waits any more.
func (b *bolt) forget(old tupleID) {
	b.mu.Lock()
	tuples := b.ledger.between(0, min(old, b.ledger.read.id))
	b.mu.Unlock()
	maps.DeleteFunc(tuples, func(_ tupleID, t *topology.Tuple) bool { return b.out.Awaits(t) })
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, t := range tuples {
		if b.ledger.tuple(id) == t {
			b.ledger.forget(id)
		}
	}
}

func (b *bolt) greet(c *child) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heartbeatLocked(c)
}

func (b *bolt) lost(why error) bool {
	b.mu.Lock()
	blamed, spared := b.ledger.blame()
	b.child, b.ledger, b.spared = nil, newLedger(), append(spared, b.spared...)
	b.mu.Unlock()
	for _, t := range blamed {
		b.out.Fail(t, why)
	}
	return len(blamed) > 0
}

func (b *bolt) handle(c *child, m *message) error {
	switch m.command {
	case "emit":
		return b.emit(c, m)
	case "ack", "fail", "reject":
		return b.settle(c, m)
	case "sync":
		b.mu.Lock()
		defer b.mu.Unlock()
		c.synced()
		b.child = c
		b.ledger.sync(time.Now())
		b.progressLocked(c)
	}
	return nil // Storm, too, ignores a command that it does not know.
}

// parseLocked returns the id of a tuple or a tick that the child may have been sent.
func (b *bolt) parseLocked(text string) (tupleID, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n == 0 || tupleID(n) > b.ledger.sent.id {
		return 0, fmt.Errorf("named the tuple %.40q, which it was never sent", text)
	}
	return tupleID(n), nil
}

func (b *bolt) findAnchors(ids []string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.anchors)
	b.anchors = b.anchors[:0]
	for _, text := range ids {
		id, err := b.parseLocked(text)
		if err != nil {
			return err
		}
		if t := b.ledger.anchor(id); t != nil {
			b.anchors = append(b.anchors, t)
		} else if id > b.ledger.forgotten {
			return errors.New("anchored an emit to a tuple that it had already acked or failed")
		}
	}
	return nil
}

func (b *bolt) emit(c *child, m *message) error {
	if err := b.findAnchors(m.anchors); err != nil {
		return err
	}
	b.targets = b.targets[:0]
	if len(b.anchors) == 0 || format.Fits(m.tuple) {
		b.out.Anchored(b.anchors...).Stream(m.stream).Direct(m.task).Noting(&b.targets).Emit(m.tuple...)
	} else {
		for _, t := range b.anchors {
			b.out.Reject(t, errTooLarge)
		}
	}
	if m.wantsReply() {
		c.send(func(buf []byte) []byte { return appendTaskIDs(buf, b.targets) })
	}
	return nil
}

func (b *bolt) settle(c *child, m *message) error {
	b.mu.Lock()
	id, err := b.parseLocked(strings.Trim(m.id, `"`))
	t := b.ledger.tuple(id)
	b.mu.Unlock()
	switch {
	case t == nil:
		return err
	case m.command == "ack":
		b.out.Ack(t)
		c.complaint = ""
	case m.command == "fail":
		b.out.Fail(t, errors.New(cmp.Or(m.text, c.complaint, "the child failed the tuple")))
	default:
		b.out.Reject(t, errors.New(cmp.Or(m.text, "the child rejected the tuple")))
	}
	// Only now may finish see that the tuple is settled.
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ledger.settle(id, m.command == "fail")
	b.progressLocked(c)
	return nil
}
