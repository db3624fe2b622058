package rig

import (
	"context"
	"fmt"
	"time"
)

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Await polls until the condition holds, for up to a minute.
func Await(ctx context.Context, what string, condition func() bool) error {
	const patience, interval = time.Minute, 50 * time.Millisecond
	for start := time.Now(); !condition(); {
		if time.Since(start) > patience {
			return fmt.Errorf("waited %s in vain for %s", patience, what)
		}
		if err := Sleep(ctx, interval); err != nil {
			return err
		}
	}
	return nil
}
