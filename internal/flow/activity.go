package flow

import (
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// An Activity is what a task is doing now, and where its time has gone. Each moment
// is counted once. Reading it never waits for the task's code.
type Activity struct {
	mu      sync.Mutex
	calling bool
	spent   Spent
	// since is when the task last got anywhere.
	since time.Time
}

// Spent is a task's time in user code and in sending, up to the stretch that is under way.
type Spent struct {
	Worked, Waited time.Duration
	// Lasted is that stretch: of sending to On or, if that is 0, of user code.
	Lasted time.Duration
	On     meta.TaskID
}

// Enter says that the task is in user code, and has just got somewhere.
func (a *Activity) Enter(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.countLocked(now)
	a.calling = true
}

// Leave says that it no longer is.
func (a *Activity) Leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.countLocked(time.Now())
	a.calling = false
}

func (a *Activity) sending(to meta.TaskID, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.countLocked(now)
	a.spent.On = to
}

func (a *Activity) countLocked(now time.Time) {
	switch d := now.Sub(a.since); {
	case d < 0:
		return
	case a.spent.On != 0:
		a.spent.Waited += d
	case a.calling:
		a.spent.Worked += d
	}
	a.since = now
}

// Spent returns where the task's time has gone.
func (a *Activity) Spent() Spent {
	a.mu.Lock()
	defer a.mu.Unlock()
	spent := a.spent
	if spent.On != 0 || a.calling {
		spent.Lasted = time.Since(a.since)
	}
	return spent
}
