package worker

import (
	"context"
	"time"
)

// A Clock gives the time that user code, ticks, timers and message timeouts go by.
type Clock interface {
	Now() time.Time
	// At calls f, which does not block, at a time, unless stop is called first.
	At(t time.Time, f func()) (stop func())
}

// SystemClock is the real time.
type SystemClock struct{}

// Now returns the time.
func (SystemClock) Now() time.Time { return time.Now() }

// At calls f from a timer.
func (SystemClock) At(t time.Time, f func()) (stop func()) {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}

// every calls f, which does not block, at an interval until ctx ends.
func every(ctx context.Context, clock Clock, interval time.Duration, f func()) {
	var arm func(time.Time)
	arm = func(last time.Time) {
		next := last.Add((clock.Now().Sub(last)/interval + 1) * interval)
		// The timer must not keep the task of a run that is over.
		armed := make(chan func() bool, 1)
		stop := clock.At(next, func() {
			if (<-armed)() {
				f()
				arm(next)
			}
		})
		armed <- context.AfterFunc(ctx, stop)
	}
	arm(clock.Now())
}

// sleep waits for d, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
