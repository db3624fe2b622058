package flow

import (
	"bytes"
	"context"
	"slices"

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

func (in *Intake) busy() bool { return len(in.outcomes) > 0 || in.calling }

// Deliver calls the spout's callbacks until the task stops and none is due. It
// gives report their panics, and calls idle whenever it has caught up.
func (in *Intake) Deliver(report func(error), idle func()) {
	var due []acker.Outcome
	for {
		in.mu.Lock()
		for len(in.outcomes) == 0 && in.committed == nil && in.task.Ctx.Err() == nil {
			in.told.Wait()
		}
		onAck, onFail, onCommit, cursor := in.onAck, in.onFail, in.onCommit, in.committed
		due, in.outcomes, in.committed = in.outcomes, due[:0], nil
		in.calling, in.failing = len(due) > 0, slices.ContainsFunc(due, func(o acker.Outcome) bool { return !o.Acked })
		in.room.Broadcast()
		in.mu.Unlock()
		if len(due) == 0 && cursor == nil {
			return
		}
		tell(due, onAck, onFail, report)
		in.mu.Lock()
		in.calling, in.failing = false, false
		caughtUp := len(due) > 0 && len(in.outcomes) == 0
		in.mu.Unlock()
		if caughtUp {
			idle()
		}
		if cursor != nil && onCommit != nil {
			if err := Catch(func() error { onCommit(cursor); return nil }); err != nil {
				report(err)
			}
		}
	}
}

// tell calls back for each outcome, and after a panic goes on with the next.
func tell(due []acker.Outcome, onAck, onFail func(id uint64), report func(error)) {
	for len(due) > 0 {
		err := Catch(func() error {
			for len(due) > 0 {
				o, callback := due[0], onFail
				if due = due[1:]; o.Acked {
					callback = onAck
				}
				if callback != nil {
					callback(o.ID)
				}
			}
			return nil
		})
		if err != nil {
			report(err)
		}
	}
}
