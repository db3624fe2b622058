package worker

import (
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// A channel has at most windowBatches in flight, and their bytes are at most
	// those of as many full batches, plus one batch of any size.
	windowBatches = 8
	// Credit takes longer to come back from another process, so a target there that
	// keeps up with full batches gets farWindows times as many.
	farWindows = 3
	// A batch is at most maxBatch, and less where a task has many channels, which
	// then share fanBytes for each batch of the window.
	maxBatch, minMaxBatch, fanBytes = 64 << 10, 2 << 10, 512 << 10
	// backBytes bounds what is in flight on a back edge, which never blocks.
	backBytes = 16 << 20
	// batchCost is what a batch counts for on a back edge, beside its body.
	batchCost = 128
)

// A pace is the size at which a channel sends a batch. It follows how long the
// target takes over one, so a queue is short in time as well as in bytes: a slow
// bolt gets a few tuples at a time, and a fast one full batches.
type pace struct{ limit, most int }

func newPace(fan int) pace {
	return pace{limit: flow.MinBatch, most: min(max(fanBytes/fan, minMaxBatch), maxBatch)}
}

func (p *pace) observe(bytes int, took time.Duration) {
	switch {
	case took > 10*flow.Linger:
		p.limit = max(min(p.limit, bytes)/2, flow.MinBatch)
	case took < 2*flow.Linger:
		p.limit = min(max(p.limit, 2*bytes), p.most)
	}
}

// A window is a channel's credit. Its sender takes and its target gives back.
type window struct {
	back  bool
	far   bool
	freed signal

	mu             sync.Mutex
	pace           pace
	batches, bytes int
	// credits counts the batches given back, and reached came with the last.
	credits uint64
	reached meta.Time
}

func newWindow(p pace, back bool) *window { return &window{pace: p, back: back, freed: newSignal()} }

func (w *window) open() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	batches := windowBatches
	if w.far && w.pace.limit == w.pace.most {
		batches *= farWindows
	}
	return w.back || w.batches < batches && w.bytes < batches*w.pace.most
}

// forever is the patience of a wait that only its stop channel ends.
const forever time.Duration = -1

// wait reports whether there is credit before patience runs out or stop closes.
func (w *window) wait(patience time.Duration, stop <-chan struct{}) bool {
	var expired <-chan time.Time
	for !w.open() {
		if patience == 0 {
			return false
		}
		if expired == nil && patience != forever {
			expired = time.After(patience)
		}
		select {
		case <-w.freed:
		case <-expired:
			return false
		case <-stop:
			return false
		}
	}
	return true
}

// take uses credit for a batch after a wait, and returns the size for the next
// one. It refuses a batch that overflows a back edge.
func (w *window) take(bytes int) (limit int, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.back && w.bytes+w.batches*batchCost >= backBytes {
		return w.pace.limit, false
	}
	w.batches++
	w.bytes += bytes
	return w.pace.limit, true
}

// give returns the credit of a batch that the target has processed.
func (w *window) give(c batch.Credit) {
	w.mu.Lock()
	w.batches--
	w.bytes -= c.Bytes
	w.credits, w.reached = w.credits+1, c.Reached
	w.pace.observe(c.Bytes, c.Took)
	w.mu.Unlock()
	w.freed.raise()
}

func (w *window) heard() (credits uint64, reached meta.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.credits, w.reached
}
