package worker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/batch"
)

// A delivery is a message, and where its credit goes back to.
type delivery struct {
	batch.Message
	window  *window
	session *session
}

func (d *delivery) credit(took time.Duration) {
	if d.window != nil {
		d.window.give(len(d.Body), took)
	} else if d.session != nil {
		d.session.credit(batch.Credit{Channel: d.Channel, Bytes: len(d.Body), Took: took})
	}
}

// chores are a set of things that a bolt task is asked to do between batches.
type chores uint8

const (
	choreTick chores = 1 << iota
	choreSweep
	choreFlush
)

// An inbox is a bolt task's input. Putting never blocks: the credit of its
// channels is what bounds it.
type inbox struct {
	wake signal
	// busy is the worker's count, which this inbox raises by one while it is active.
	busy *atomic.Int64

	mu sync.Mutex
	// back holds what came along back edges. It goes first, so that a cycle
	// empties before it takes in more.
	back, forward queue[delivery]
	chores        chores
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

func (in *inbox) put(d delivery, back bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if back {
		in.back.push(d)
	} else {
		in.forward.push(d)
	}
	in.activate()
}

func (in *inbox) ask(c chores) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.chores |= c
	in.activate()
}

// take returns the chores that are due, and the next delivery if there is one.
func (in *inbox) take() (c chores, d delivery, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	c, in.chores = in.chores, 0
	if d, ok = in.back.pop(); !ok {
		d, ok = in.forward.pop()
	}
	return c, d, ok
}

// rest says that the task has flushed, and reports whether there is still nothing to do.
func (in *inbox) rest() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.chores != 0 || in.back.len()+in.forward.len() > 0 {
		return false
	}
	if in.active {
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
	stale := func(d delivery) bool { return d.session == s }
	in.back.drop(stale)
	in.forward.drop(stale)
}

// A queue is first in, first out, and reuses its memory.
type queue[T any] struct {
	items []T
	head  int
}

func (q *queue[T]) len() int { return len(q.items) - q.head }

func (q *queue[T]) push(item T) {
	if q.head > 0 && q.head >= q.len() {
		q.items, q.head = slices.Delete(q.items, 0, q.head), 0
	}
	q.items = append(q.items, item)
}

func (q *queue[T]) pop() (item T, ok bool) {
	if q.len() == 0 {
		return item, false
	}
	item, q.items[q.head] = q.items[q.head], item
	q.head++
	return item, true
}

func (q *queue[T]) drop(unwanted func(T) bool) {
	q.items = q.items[:q.head+len(slices.DeleteFunc(q.items[q.head:], unwanted))]
}
