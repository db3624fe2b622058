package worker

import (
	"errors"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// maxTries is how often a tuple is tried in place before its tree fails.
const maxTries = 4

var errNoExecute = errors.New("the bolt's handler has no Execute")

// plainOutput is the part of an executor that settles each tuple in its call.
type plainOutput struct{ *boltTask }

func (plainOutput) settled() bool                     { return true }
func (p plainOutput) mark(m batch.Mark, value uint64) { p.out.Mark(m, value) }

func (p plainOutput) flush() flow.Counts {
	p.out.Flush()
	return p.out.Counts
}

// An autoBolt anchors and acks for its user code.
type autoBolt struct {
	plainOutput
	handler topology.Handler
	in      flow.Tuple
	// emitted is the outbox's count before the current call.
	emitted uint64
	// streak counts the tuples that failed since the outbox had so many successes.
	streak    int
	successes uint64
}

func openAuto(b *boltTask, open topology.PerTask) (executor, error) {
	handler, err := open(b.user())
	if err != nil {
		return nil, err
	}
	if handler.Execute == nil {
		return nil, errNoExecute
	}
	return &autoBolt{plainOutput: plainOutput{b}, handler: handler}, nil
}

func (a *autoBolt) execute(origin *flow.Origin, sender meta.TaskID, r *batch.Reader) {
	a.in.Begin(origin, sender)
	a.out.AnchorTo(&a.in)
	for a.Ctx.Err() == nil {
		err := flow.Catch(func() error { return a.untilError(r) })
		if err == nil {
			return
		}
		a.settle(err)
	}
}

// untilError is the hot loop. It leaves the tuple that failed in a.in.
func (a *autoBolt) untilError(r *batch.Reader) error {
	for a.breathe() && r.Next() {
		if a.in.Load(r); r.Moved {
			a.out.AnchorTo(&a.in)
		}
		if err := a.call(); err != nil {
			return err
		}
		a.out.Ack(&a.in)
	}
	return nil
}

func (a *autoBolt) call() error {
	a.emitted = a.out.Emitted
	return a.handler.Execute((*topology.Tuple)(&a.in), (*topology.Emitter)(a.out))
}

// settle deals with a tuple whose call has failed.
func (a *autoBolt) settle(err error) {
	var until time.Time
	if a.w.exact {
		until = time.Now().Add(a.host.court.retryFor(a.task, a.in.Root(), a.in.Values()))
	}
	for tries := 1; err != nil; tries++ {
		if _, ok := errors.AsType[*topology.Rejection](err); ok {
			a.out.Fail(&a.in, batch.Rejected, err, tries)
			return
		}
		a.report(err)
		spent := tries >= maxTries
		if a.w.exact {
			spent = !time.Now().Before(until)
		}
		if cause := causeOf(err); cause == batch.Panicked || spent || a.out.Emitted != a.emitted {
			if a.pause(a.outageWait()) {
				a.out.Fail(&a.in, cause, err, tries)
			}
			return
		}
		if !a.pause(backoff(tries)) {
			return
		}
		err = flow.Catch(a.call)
	}
	a.out.Ack(&a.in)
}

func causeOf(err error) batch.Cause {
	if stackOf(err) != "" {
		return batch.Panicked
	}
	return batch.Failed
}

// outageWait slows a task whose tuples all fail. It grows gently, since they may
// only be a run of bad ones, which the task has to get past.
func (a *autoBolt) outageWait() time.Duration {
	if a.successes != a.out.Succeeded {
		a.successes, a.streak = a.out.Succeeded, 0
	}
	if !a.in.Suspect() {
		a.streak++
	}
	return min(time.Duration(a.streak)*50*time.Microsecond, maxBackoff).Truncate(time.Millisecond)
}

// pause waits, and reports whether the worker still runs. A suspect has done its
// waiting at its spout.
func (a *autoBolt) pause(d time.Duration) bool {
	if d == 0 || a.in.Suspect() {
		return a.Ctx.Err() == nil
	}
	a.flushLocked()
	a.hold()
	return sleep(a.Ctx, d)
}

func (a *autoBolt) unanchored(call func(*topology.Emitter) error) error {
	if call == nil {
		return nil
	}
	a.out.Anchor(batch.Anchors{Time: a.sent.Time})
	return call((*topology.Emitter)(a.out))
}

func (a *autoBolt) do(c chores) {
	if c&choreTick != 0 {
		a.tick(func() error { return a.unanchored(a.handler.Tick) })
	}
}

func (*autoBolt) advance(watermark meta.Time) meta.Time    { return watermark }
func (*autoBolt) snapshot(_ uint64, done func(flow.Saved)) { done(flow.Saved{}) }
func (a *autoBolt) finish() error                          { return a.unanchored(a.handler.Finish) }
func (a *autoBolt) close() error                           { return optional(a.handler.Close) }

func optional(call func() error) error {
	if call == nil {
		return nil
	}
	return call()
}
