package state

import (
	"errors"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

func unbuilt(kind meta.StateKind) topology.Bolt {
	return &topology.Managed{Kind: kind, Open: func(flow.Env) (flow.Operator, error) { return nil, errors.ErrUnsupported }}
}

func (e Element[T]) bolt(kind meta.StateKind) topology.Bolt { return unbuilt(kind) }

// Bolt returns the sink as a bolt, which takes any grouping.
func (s Sink) Bolt() topology.Bolt { return unbuilt(meta.Held) }

// Reject makes a row a dead letter, provided that Publish then returns nil.
func (b *Batch) Reject(row int, reason error) {}

// A Clock is one of the two kinds of time.
type Clock uint8

// The clocks.
const (
	ProcessingTime Clock = iota
	EventTime
)

// A Timer is a time on a clock. A key has each timer at most once.
type Timer struct {
	Clock Clock
	At    time.Time
}

// Rows collects what queries show for one key.
type Rows struct{}

// Add adds a row, with a value for each of the element's ViewFields.
func (r *Rows) Add(values ...topology.Value) {}

// A Key is the key for which an element's function was called.
type Key struct{}

// Fields returns the names of the key's fields, as the bolt's first input has them.
func (k *Key) Fields() []string { return nil }

// Values returns the key's values, in a slice that is valid during the call.
func (k *Key) Values() []topology.Value { return nil }

// Value returns the key's first value.
func (k *Key) Value() topology.Value { return topology.Null() }

// New reports whether the current tuple made the key.
func (k *Key) New() bool { return false }

// Delete removes the key, with its timers, when the function returns.
func (k *Key) Delete() {}

// SetTimer sets a timer, which fires once its clock has reached at.
func (k *Key) SetTimer(clock Clock, at time.Time) {}

// CancelTimer cancels a timer, if it is set.
func (k *Key) CancelTimer(clock Clock, at time.Time) {}

// Now returns the processing time.
func (k *Key) Now() time.Time { return time.Time{} }

// Watermark returns the event time before which no good tuple is still to come.
func (k *Key) Watermark() time.Time { return time.Time{} }

// Ended reports whether the input has ended.
func (k *Key) Ended() bool { return false }

// SetEventTime sets the event time of the call's later emits.
func (k *Key) SetEventTime(t time.Time) {}

// Late counts a tuple as late, keeps it, and emits it on the stream "late" if there is one.
func (k *Key) Late(in *topology.Tuple, reason string) {}

// Task returns the key's task.
func (k *Key) Task() *topology.Task { return nil }
