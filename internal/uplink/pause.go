package uplink

import (
	"context"
	"time"
)

// Pause waits, and reports whether ctx is still live.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Tick is Pause for work that repeats. It waits for the next multiple of period
// on the clock, so that a node's loops, and its peers' calls, share their wake-ups.
// Those are most of what an idle node costs.
func Tick(ctx context.Context, period time.Duration) bool { return Pause(ctx, UntilTick(period)) }

// UntilTick returns how long Tick would wait.
func UntilTick(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}
