package topology

import (
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
)

// A Bolt processes tuples. It is a Func, a PerTask or a Manual, one from package
// state, or a type that embeds one of them.
type Bolt interface {
	bolt() Bolt
}

// Func is a bolt with no state of its own. Its tasks call it at the same time.
//
// What it emits is anchored to in. If it returns nil, in is acked. If it returns
// Reject(err), in becomes a dead letter. After another error it is called again,
// provided that it emitted nothing; otherwise, and after a panic, the source
// record is replayed. A tuple that keeps failing while others succeed becomes a
// dead letter.
type Func func(in *Tuple, out *Emitter) error

// PerTask is a bolt that is set up once for each task, which may keep state in
// the handler's closures. That state is lost when its process dies or the topology
// rewinds; package state has the kind that is not.
type PerTask func(task *Task) (Handler, error)

// A Handler is one task of a bolt. Its functions are called one at a time, and
// only Execute is required.
type Handler struct {
	Execute Func
	// Tick is called at the interval given to BoltSpec.Tick. Its emits are not anchored.
	Tick func(out *Emitter) error
	// Finish is called when every input has ended. Its emits are not anchored.
	Finish func(out *Emitter) error
	// Close is called when the task stops.
	Close func() error
}

// Manual is a bolt that anchors and settles its tuples by hand, through out: to
// batch them, join them, or finish them in other goroutines.
type Manual func(task *Task, out *Collector) (ManualHandler, error)

// A ManualHandler is one task of a Manual bolt; see Handler. A tuple that is
// still unsettled a message timeout after Execute returned is failed.
type ManualHandler struct {
	Execute func(in *Tuple)
	Tick    func() error
	Finish  func() error
	Close   func() error
}

// Managed is a bolt with managed state. Package state makes them.
type Managed flow.Managed

func (m *Managed) bolt() Bolt { return m }

func (f Func) bolt() Bolt {
	if f == nil {
		return nil
	}
	return PerTask(func(*Task) (Handler, error) { return Handler{Execute: f}, nil })
}

func (p PerTask) bolt() Bolt {
	if p == nil {
		return nil
	}
	return p
}

func (m Manual) bolt() Bolt {
	if m == nil {
		return nil
	}
	return m
}

// A Rejection is the error of a tuple that can never succeed.
type Rejection struct{ Reason error }

func (r *Rejection) Error() string { return r.Reason.Error() }
func (r *Rejection) Unwrap() error { return r.Reason }

// Reject returns an error that makes the tuple a dead letter at once, or nil if
// reason is nil.
func Reject(reason error) error {
	if reason == nil {
		return nil
	}
	return &Rejection{Reason: reason}
}

// An Emitter sends a bolt's output. It may be used only during the call that was
// given it. An emit blocks while the tasks downstream are behind, and panics if it
// does not fit a declared stream.
type Emitter flow.Outbox

// Emit sends a tuple on the default stream.
func (e *Emitter) Emit(values ...Value) {
	if len(values) == 1 {
		if key, ok := (*batch.Boxed)(&values[0]).Text(); ok && (*flow.Outbox)(e).EmitKey(key) {
			return
		}
	}
	e.Scratch = encode(e.Scratch[:0], values)
	if err := (*flow.Outbox)(e).EmitPlain(len(values)); err != nil {
		panic(err)
	}
}

// Stream starts an emit on a named stream.
func (e *Emitter) Stream(name string) Emission { return e.emission().Stream(name) }

// Direct starts an emit to one task that subscribes with the direct grouping.
func (e *Emitter) Direct(task TaskID) Emission { return e.emission().Direct(task) }

// Unanchored starts an emit that the source record does not wait for, and that a
// crash may lose.
func (e *Emitter) Unanchored() Emission { return Emission{out: (*flow.Outbox)(e), unanchored: true} }

func (e *Emitter) emission() Emission { return Emission{out: (*flow.Outbox)(e)} }

// An Emission is an emit in the making.
type Emission struct {
	to flow.Address

	// An Emitter's emission has out, and a Collector's has collector.
	out        *flow.Outbox
	unanchored bool
	collector  *flow.Collector
	anchor     *Tuple
	anchors    []*Tuple
}

// Stream names the stream.
func (m Emission) Stream(name string) Emission {
	m.to.Stream = name
	return m
}

// Direct names the task, which must subscribe with the direct grouping.
func (m Emission) Direct(task TaskID) Emission {
	m.to.Direct = task
	return m
}

// Noting makes the emit append to tasks the ids of the tasks that it goes to.
func (m Emission) Noting(tasks *[]TaskID) Emission {
	m.to.Noted = tasks
	return m
}

// Emit sends the tuple.
func (m Emission) Emit(values ...Value) {
	if m.collector != nil {
		m.collect(values)
		return
	}
	if m.unanchored {
		defer m.out.Anchor(m.out.Detach())
	}
	m.out.Scratch = encode(m.out.Scratch[:0], values)
	if err := m.out.EmitTo(m.to, len(values)); err != nil {
		panic(err)
	}
}

func (m Emission) collect(values []Value) {
	anchors := m.anchors
	if m.anchor != nil {
		anchors = []*Tuple{m.anchor}
	}
	m.collector.Emit(m.to,
		len(anchors), func(i int) *flow.Tuple { return anchors[i].view() },
		len(values), func(buf []byte) []byte { return encode(buf, values) })
}

// A Collector sends a Manual bolt's output and settles its tuples. Any goroutine
// may use it at any time. Only the first Ack, Fail or Reject of a tuple counts.
// An emit that does not fit a declared stream fails its anchors.
type Collector flow.Collector

func (c *Collector) inner() *flow.Collector { return (*flow.Collector)(c) }

// Emit sends a tuple on the default stream, anchored to one that is not yet
// settled, or to none if anchor is nil.
func (c *Collector) Emit(anchor *Tuple, values ...Value) {
	Emission{collector: c.inner(), anchor: anchor}.collect(values)
}

// Anchored starts an emit that is in the trees of all the anchors, so that all
// their records are replayed if it fails.
func (c *Collector) Anchored(anchors ...*Tuple) Emission {
	return Emission{collector: c.inner(), anchors: anchors}
}

// Extend starts a tuple's timeout again, and that of the others in its batch.
func (c *Collector) Extend(in *Tuple) { c.inner().Extend(in.view()) }

// Awaits reports whether anything still waits for a tuple to be settled.
func (c *Collector) Awaits(in *Tuple) bool { return c.inner().Awaits(in.view()) }

// Ack settles a tuple as done.
func (c *Collector) Ack(in *Tuple) { c.inner().Ack(in.view()) }

// Fail settles a tuple as failed, so that its source records are replayed.
func (c *Collector) Fail(in *Tuple, reason error) { c.inner().Fail(in.view(), batch.Failed, reason) }

// Reject settles a tuple as a dead letter.
func (c *Collector) Reject(in *Tuple, reason error) {
	c.inner().Fail(in.view(), batch.Rejected, reason)
}
