package topology

import (
	"iter"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
)

// A Tuple is a list of named values. The *Tuple given to a Func is valid until it
// returns; one given to a Manual bolt stays valid. Values read from either may be kept.
//
// Reading a field that the tuple lacks, or as a kind that it is not, panics.
type Tuple flow.Tuple

func (t *Tuple) view() *flow.Tuple { return (*flow.Tuple)(t) }

// Value returns the named field.
func (t *Tuple) Value(field string) Value { return box(t.view().Field(field)) }

// String returns a string field; see Value.Text.
func (t *Tuple) String(field string) string { return t.Value(field).Text() }

// Int returns an integer field.
func (t *Tuple) Int(field string) int64 { return t.Value(field).Int() }

// Uint returns an integer field that is not negative.
func (t *Tuple) Uint(field string) uint64 { return t.Value(field).Uint() }

// Float returns a numeric field.
func (t *Tuple) Float(field string) float64 { return t.Value(field).Float() }

// Bool returns a bool field.
func (t *Tuple) Bool(field string) bool { return t.Value(field).Bool() }

// Time returns a time field, in UTC.
func (t *Tuple) Time(field string) time.Time { return t.Value(field).Time() }

// Bytes returns a copy of a bytes field.
func (t *Tuple) Bytes(field string) []byte { return t.Value(field).Bytes() }

// Fields returns the names of the fields. The caller must not change them.
func (t *Tuple) Fields() []string { return t.view().Origin().Fields }

// Values yields the values, in the order of Fields.
func (t *Tuple) Values() iter.Seq[Value] { return values(t.view().Values()) }

// Component returns the name of the component that emitted the tuple.
func (t *Tuple) Component() string { return t.view().Origin().Component }

// Stream returns the name of the stream on which the tuple came.
func (t *Tuple) Stream() string { return t.view().Origin().Stream }

// Sender returns the task that emitted the tuple.
func (t *Tuple) Sender() TaskID { return t.view().Sender() }

// EventTime returns the time of the source record from which the tuple came, or of
// the window or timer that emitted it. It is zero if the spout declares none.
func (t *Tuple) EventTime() time.Time { return t.view().Time().Std() }

// MarshalJSON writes the tuple as an object, with its fields in order.
func (t *Tuple) MarshalJSON() ([]byte, error) {
	return batch.AppendObject(nil, t.Fields(), t.view().Values()), nil
}
