package flow

import (
	"bytes"
	"context"

	"github.com/spate-stream/spate/acker"
)

// OnOutcome sets the spout's callback for acks, or for failures.
func (in *Intake) OnOutcome(acked bool, f func(id uint64)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if acked {
		in.onAck = f
	} else {
		in.onFail = f
	}
}

// OnCommit sets the spout's callback for committed cursors.
func (in *Intake) OnCommit(f func(cursor []byte)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.onCommit = f
}

// An Answerer returns the answer to a request, as JSON.
type Answerer func(ctx context.Context, request *Tuple) ([]byte, error)

// OnAsk sets the spout's callback for requests.
func (in *Intake) OnAsk(f Answerer) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.answerer = f
}

// Answerer returns what OnAsk set, or nil.
func (in *Intake) Answerer() Answerer {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.answerer
}

// Committed queues a cursor for the spout's callback, in place of any that waits.
func (in *Intake) Committed(cursor []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.onCommit != nil {
		in.committed = bytes.Clone(cursor)
		in.told.Signal()
	}
}

// Notify queues outcomes for the spout's callbacks.
func (in *Intake) Notify(outcomes []acker.Outcome) {
	if len(outcomes) > 0 {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.notify(outcomes)
	}
}

func (in *Intake) notify(outcomes []acker.Outcome) {
	if len(outcomes) > 0 {
		in.outcomes = append(in.outcomes, outcomes...)
		in.told.Signal()
	}
}

func (in *Intake) busy() bool { return len(in.outcomes) > 0 || in.calling != nil }

// Deliver calls the spout's callbacks until the task stops and none is due. It
// gives report their panics, and calls idle whenever it has caught up.
func (in *Intake) Deliver(report func(error), idle func()) {
	for {
		callback, id, last, ok := in.nextCallback()
		if !ok {
			return
		}
		if callback != nil {
			if err := Catch(func() error { callback(id); return nil }); err != nil {
				report(err)
			}
		}
		if last {
			in.change(func() { in.calling = nil })
			idle()
		}
	}
}

func (in *Intake) nextCallback() (callback func(uint64), id uint64, last, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.outcomes) == 0 {
		if f, cursor := in.onCommit, in.committed; cursor != nil {
			in.committed = nil
			return func(uint64) { f(cursor) }, 0, false, true
		}
		if in.task.Ctx.Err() != nil {
			return nil, 0, false, false
		}
		in.told.Wait()
	}
	in.calling, in.outcomes = &in.outcomes[0], in.outcomes[1:]
	if len(in.outcomes) == maxOutcomes {
		in.room.Broadcast()
	}
	if callback = in.onFail; in.calling.Acked {
		callback = in.onAck
	}
	return callback, in.calling.ID, len(in.outcomes) == 0, true
}
