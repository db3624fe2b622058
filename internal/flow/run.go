package flow

import (
	"sync/atomic"

	"github.com/spate-stream/spate/internal/batch"
)

// A Run lets an operator go on through a batch by itself, having seen what is to come.
type Run struct {
	Reader *batch.Reader
	Out    *Outbox
	// Overdue is set when the task wants its turn.
	Overdue *atomic.Bool
	// Partial means that the tuples are partial results.
	Partial bool
}

// Ack settles a tuple, to which the outbox is anchored.
func (r *Run) Ack(t *Tuple) {
	if r.Out.Ack(t); r.Partial {
		tuples, _ := t.Partial()
		r.Out.Succeeded += tuples - 1
	}
}

// Follow lets t step through a run.
func (t *Tuple) Follow(r *Run) { t.run = r }

// Ahead returns the part of the batch that Step may come to.
func (t *Tuple) Ahead() string {
	if t.run == nil {
		return ""
	}
	return t.run.Reader.Rest()
}

// Step acks the tuple and makes it the batch's next, which was sighted with the given
// size, unless it reports false.
func (t *Tuple) Step(size int) bool {
	r := t.run
	if size == 0 || r.Partial || r.Overdue.Load() {
		return r.step(t)
	}
	r.Out.Ack(t)
	t.values, t.id = r.Reader.Pass(size)
	return true
}

func (r *Run) step(t *Tuple) bool {
	if r.Overdue.Load() || !r.Reader.Next() {
		return false
	}
	r.Ack(t)
	if t.Load(r.Reader); r.Reader.Moved {
		r.Out.AnchorTo(t)
	}
	return true
}
