package worker

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// A run goes on for a while after a failure, to learn whether other tuples
	// succeed. That while doubles with each run that fails in a row.
	firstDoom, longestDoom = 25 * time.Millisecond, 2 * time.Second
	// A rewind costs much more than a replay, so an error is first tried again in
	// place for a while, which doubles likewise.
	firstRetry, longestRetry = 250 * time.Millisecond, 8 * time.Second
	// wholeRecordAfter is how often managed state fails on a record, with tuples that
	// differ in each run, before it takes none of the record's.
	wholeRecordAfter = 16
)

// A court judges the tuples that fail in an Exact graph, over all its runs.
type court struct {
	mu     sync.Mutex
	docket acker.Docket
	// doomed counts the runs that have failed here since one got somewhere.
	doomed int
	// whole lists the bolts that have failed on a partial result.
	whole []string
}

// begin forgets the failures that a run's checkpoint has passed.
func (c *court) begin(w *wiring) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.docket == nil {
		c.docket = acker.Docket{}
	}
	c.docket.Forget(time.Now(), func(spout meta.TaskID) meta.Offset {
		if spout == w.redriveTask() {
			return 0
		}
		return w.progress[w.tasks[spout-1].Name()].Offset
	})
}

// progressed says that a checkpoint has moved on.
func (c *court) progressed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.doomed = 0
}

func (c *court) verdicts(bolt string) map[acker.Charge]acker.Verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.docket.Verdicts(bolt)
}

func (c *court) demandWhole(bolt string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.whole = append(c.whole, bolt)
}

func (c *court) demandsWhole(bolt string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.whole, bolt)
}

// charges names a tuple at a task, and its whole record. Those are the same if it has none.
func charges(at meta.Task, root batch.Root, values string) (tuple, record acker.Charge) {
	tuple = acker.Charge{Bolt: at.Component.Name, Spout: root.Spout, Offset: root.Offset, Values: xxh3.HashString(values) | 1}
	if record = tuple; root.Spout != 0 {
		record.Values = 0
	}
	return tuple, record
}

// retryFor returns how long to try a tuple again in place.
func (c *court) retryFor(t *task, root batch.Root, values string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, record := charges(t.Self, root, values); t.failed.Load() || c.docket.Likely(record) {
		return 0
	}
	return min(firstRetry<<min(c.doomed, 16), longestRetry)
}

// judge deals with a failure, and reports whether it has made it a rejection.
func (w *wiring) judge(t *task, f *batch.Failure) bool {
	if w.ctx.Err() != nil {
		return false
	}
	tuple, record := charges(t.Self, f.Root, f.Values)
	managed := t.Self.Component.State != ""
	w.court.mu.Lock()
	verdict, guilty := w.court.docket.Accuse(record, f, w.run, time.Now())
	if managed {
		w.court.docket.Accuse(tuple, f, w.run, time.Now())
	}
	if w.court.docket.Likely(record) { // This is no outage, so there is nothing to wait out.
		w.court.doomed = 0
	}
	w.court.mu.Unlock()
	if guilty && !managed {
		f.Cause, f.Tries = batch.Rejected, verdict.Tries
		return true
	}
	w.doom(t, errors.New(f.Error))
	return false
}

// doom keeps a task from taking part in another checkpoint, and ends the run soon.
func (w *wiring) doom(t *task, err error) {
	if t.failed.Store(true); w.doomed.Swap(true) {
		return
	}
	w.court.mu.Lock()
	delay := min(firstDoom<<min(w.court.doomed, 16), longestDoom)
	w.court.doomed++
	w.court.mu.Unlock()
	time.AfterFunc(delay, func() { w.rewind(fmt.Errorf("%s failed: %w", t.Self.Name(), err)) })
}
