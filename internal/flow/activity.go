package flow

import (
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

var started = time.Now()

// An Activity is what a task is doing now. Reading it never waits for the task.
type Activity struct {
	calling atomic.Bool
	// on is the task to which a batch is being sent, or 0.
	on atomic.Int32
	// since is when the task last got anywhere, as the time from started.
	since atomic.Int64
}

// Enter says that the task is in user code, and has just got somewhere.
func (a *Activity) Enter(now time.Time) {
	a.since.Store(int64(now.Sub(started)))
	a.calling.Store(true)
}

// Leave says that it no longer is.
func (a *Activity) Leave() { a.calling.Store(false) }

func (a *Activity) sending(to meta.TaskID, now time.Time) {
	a.since.Store(int64(now.Sub(started)))
	a.on.Store(int32(to))
}

// Stuck returns how long the task has been sending to a task or, if that is 0, in user code.
func (a *Activity) Stuck() (on meta.TaskID, d time.Duration) {
	if on = meta.TaskID(a.on.Load()); on == 0 && !a.calling.Load() {
		return 0, 0
	}
	return on, max(time.Since(started)-time.Duration(a.since.Load()), 0)
}
