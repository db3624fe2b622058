package spatetest

import (
	"context"
	"sync"
	"time"
)

// Epoch is the time at which a Kit's clock starts.
var Epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// A clock moves only when it is told to.
type clock struct {
	mu      sync.Mutex
	now     time.Time
	tickers []*ticker
}

type ticker struct {
	ctx      context.Context
	next     time.Time
	interval time.Duration
	f        func()
}

func (c *clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *clock) Every(ctx context.Context, interval time.Duration, f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tickers = append(c.tickers, &ticker{ctx: ctx, next: c.now.Add(interval), interval: interval, f: f})
}

// step moves to the first tick that is due by until and fires it, or else moves to
// until and returns false.
func (c *clock) step(until time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var first *ticker
	for _, t := range c.tickers {
		if t.ctx.Err() == nil && !t.next.After(until) && (first == nil || t.next.Before(first.next)) {
			first = t
		}
	}
	if first == nil {
		c.now = until
		return false
	}
	c.now, first.next = first.next, first.next.Add(first.interval)
	first.f()
	return true
}

// Advance moves the clock that Task.Now, ticks and the message timeout go by. The
// topology settles first, and after each tick on the way.
func (k *Kit) Advance(d time.Duration) {
	k.t.Helper()
	until := k.clock.Now().Add(d)
	for k.Settle(); k.clock.step(until); {
		k.Settle()
	}
}
