package worker

import (
	"slices"
	"sync"
)

// A signal wakes one goroutine. Raising it again before it is seen does nothing.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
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

// first returns the oldest item, or nil.
func (q *queue[T]) first() *T {
	if q.len() == 0 {
		return nil
	}
	return &q.items[q.head]
}

// last returns the newest item, or nil.
func (q *queue[T]) last() *T {
	if q.len() == 0 {
		return nil
	}
	return &q.items[len(q.items)-1]
}

func (q *queue[T]) drop(unwanted func(T) bool) {
	q.items = q.items[:q.head+len(slices.DeleteFunc(q.items[q.head:], unwanted))]
}

// A mailbox is one goroutine's input. Putting never blocks, so its senders must
// bound it between them.
type mailbox[T any] struct {
	ready signal
	mu    sync.Mutex
	items []T
}

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	m.ready.raise()
}

func (m *mailbox[T]) takeAll() (items []T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	items, m.items = m.items, nil
	return items
}
