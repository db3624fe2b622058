package flow

import "github.com/spate-stream/spate/acker"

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
		callback, id, last, ok := in.nextOutcome()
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

func (in *Intake) nextOutcome() (callback func(uint64), id uint64, last, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.outcomes) == 0 {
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
