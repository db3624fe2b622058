package spatetest

import (
	"slices"
	"sync"
	"time"
)

// Epoch is the time at which a Kit's clock starts.
var Epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// A clock moves only when it is told to.
type clock struct {
	mu     sync.Mutex
	now    time.Time
	alarms []*alarm
}

type alarm struct {
	at time.Time
	f  func()
}

func (c *clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *clock) At(t time.Time, f func()) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := &alarm{t, f}
	if t.After(c.now) {
		c.alarms = append(c.alarms, a)
	} else {
		f()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.alarms = slices.DeleteFunc(c.alarms, func(other *alarm) bool { return other == a })
	}
}

// step moves to the first alarm that is due by until and returns it, or else moves
// to until and returns nil.
func (c *clock) step(until time.Time) *alarm {
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortStableFunc(c.alarms, func(a, b *alarm) int { return a.at.Compare(b.at) })
	if len(c.alarms) == 0 || c.alarms[0].at.After(until) {
		c.now = until
		return nil
	}
	first := c.alarms[0]
	c.now, c.alarms = first.at, c.alarms[1:]
	return first
}

// Advance moves the clock that Task.Now, ticks, timers and the message timeout go
// by. The topology settles first, and after each tick or timer on the way.
func (k *Kit) Advance(d time.Duration) {
	k.t.Helper()
	for until := k.clock.Now().Add(d); ; {
		k.Settle()
		alarm := k.clock.step(until)
		if alarm == nil {
			return
		}
		alarm.f()
	}
}
