package state

import (
	"context"
	"sync"
)

// A backlog is a queue between two goroutines. To add to it never blocks, so that a
// snapshot or a commit never does; the tuples that would add more wait for room instead.
type backlog[T any] struct {
	ctx   context.Context
	limit int

	mu      sync.Mutex
	changed sync.Cond
	items   []T
	weights []int
	weight  int
}

func newBacklog[T any](ctx context.Context, limit int) *backlog[T] {
	b := &backlog[T]{ctx: ctx, limit: limit}
	b.changed.L = &b.mu
	context.AfterFunc(ctx, func() { b.change(func() {}) })
	return b
}

func (b *backlog[T]) change(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	b.changed.Broadcast()
}

// await calls ready, under the lock, until it returns true or the context ends.
func (b *backlog[T]) await(ready func() bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.ctx.Err() == nil && !ready() {
		b.changed.Wait()
	}
	return b.ctx.Err()
}

func (b *backlog[T]) add(item T, weight int) {
	b.change(func() {
		b.items, b.weights = append(b.items, item), append(b.weights, weight)
		b.weight += weight
	})
}

func (b *backlog[T]) awaitRoom() error { return b.await(func() bool { return b.weight < b.limit }) }

// awaitEmpty waits until every item has been served.
func (b *backlog[T]) awaitEmpty() error { return b.await(func() bool { return len(b.items) == 0 }) }

// serve calls f with each item in turn, until it fails or the context ends.
func (b *backlog[T]) serve(f func(T) error) error {
	for {
		var item T
		if err := b.await(func() bool {
			if len(b.items) > 0 {
				item, b.items[0] = b.items[0], item
			}
			return len(b.items) > 0
		}); err != nil {
			return err
		}
		if err := f(item); err != nil {
			return err
		}
		b.change(func() { b.items, b.weights, b.weight = b.items[1:], b.weights[1:], b.weight-b.weights[0] })
	}
}
