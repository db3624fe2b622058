package state

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// LateStream is the stream on which Key.Late emits, if the bolt declares it. Each of
// its fields is the late tuple's field of that name. Failing that, "tuple" is the
// whole tuple as a map, "component" is where it came from, and any other is null.
const LateStream = "late"

// A Key is the key for which an element's function was called, and the function's
// way to timers and clocks. It is valid during that call.
type Key struct {
	call

	task   *flow.Task
	out    *flow.Outbox
	fields []string
	// timed says on which clocks the element may set timers.
	timed [clocks]bool
	// time is the processing time and the watermark.
	time [clocks]meta.Time
	// passed is the watermark that the tasks downstream have.
	passed meta.Time
	late   uint64

	values []topology.Value
	copies strings.Builder
}

// call is the part of a Key that is new for each call.
type call struct {
	encoded string
	// stored is the key in its table, if it has yet to be copied to encoded.
	stored   []byte
	schedule *schedule
	// moved means that the schedule has changed, and retimed that the outbox's time has.
	made, deleted, moved, retimed bool
}

// Fields returns the names of the key's fields, as the bolt's first input has them.
// The caller must not change them.
func (k *Key) Fields() []string { return k.fields }

// Values returns the key's values, of which a keyless element has none. The slice is
// valid during the call. A whole float has become an integer, as it does in a grouping.
func (k *Key) Values() []topology.Value {
	if k.stored != nil {
		k.encoded, k.stored = k.copy(k.stored), nil
	}
	k.values = k.values[:0]
	for v := range batch.Values(k.encoded) {
		k.values = append(k.values, topology.Value(batch.Box(v)))
	}
	return k.values
}

// Value returns the key's first value, or null if it has none.
func (k *Key) Value() topology.Value {
	if values := k.Values(); len(values) > 0 {
		return values[0]
	}
	return topology.Null()
}

// copy returns b as a string, with one allocation for many.
func (k *Key) copy(b []byte) string {
	if k.copies.Cap()-k.copies.Len() < len(b) {
		k.copies.Reset()
		k.copies.Grow(max(len(b), 16<<10))
	}
	k.copies.Write(b)
	return k.copies.String()[k.copies.Len()-len(b):]
}

// New reports whether the current tuple made the key.
func (k *Key) New() bool { return k.made }

// Delete removes the key and its timers when the function returns, and calls nothing
// more for it. The key's next tuple makes it anew.
func (k *Key) Delete() { k.deleted = true }

// SetTimer sets a timer, unless the key has it already. It fires once its clock has
// reached at, which for a time that has passed is after the current batch of tuples.
//
// At the end of a bounded input every timer fires. New ones in processing time are
// then ignored, but those in event time fire too, so a timer that sets the next
// without end must look at Ended.
func (k *Key) SetTimer(clock Clock, at time.Time) {
	if !k.timed[clock] {
		panic(fmt.Sprintf("set a timer in %s: an element needs Timer to set timers, and EventTime for those in event time", clock))
	}
	if (clock == EventTime || !k.Ended()) && k.schedule.set(clock, meta.TimeOf(at)) {
		k.moved = true
	}
}

// CancelTimer cancels a timer, if the key has it.
func (k *Key) CancelTimer(clock Clock, at time.Time) {
	if k.schedule != nil && k.schedule.cancel(clock, meta.TimeOf(at)) {
		k.moved = true
	}
}

// Now returns the processing time, which moves on between batches of tuples.
func (k *Key) Now() time.Time { return k.time[ProcessingTime].Std() }

// Watermark returns the event time before which no good tuple is still to come. It
// is zero until there is one, and in the year 2262 once the input has ended.
func (k *Key) Watermark() time.Time { return k.time[EventTime].Std() }

// Ended reports whether the input has ended.
func (k *Key) Ended() bool { return k.time[EventTime] == meta.EndOfTime }

// SetEventTime sets the event time of the call's later emits, which is otherwise
// that of the tuple, of the timer in event time, or of the watermark. A time that
// would make them late is moved up until it does not.
func (k *Key) SetEventTime(t time.Time) {
	k.out.SetTime(max(meta.TimeOf(t), k.passed))
	k.retimed = true
}

// Late reports that the current tuple came too late to count. It is counted, kept
// beside the dead letters, and emitted on LateStream. A key that it made stays,
// unless it is deleted.
func (k *Key) Late(in *topology.Tuple, reason string) {
	t := (*flow.Tuple)(in)
	k.late++
	k.out.KeepLate(t, reason)
	stream := k.task.Self.Component.Stream(LateStream)
	if stream == nil {
		return
	}
	k.out.Scratch = k.out.Scratch[:0]
	for _, field := range stream.Fields {
		k.out.Scratch = batch.Append(k.out.Scratch, lateField(t, field))
	}
	if err := k.out.EmitTo(flow.Address{Stream: LateStream}, len(stream.Fields)); err != nil {
		panic(err)
	}
}

func lateField(t *flow.Tuple, name string) batch.Value {
	switch origin := t.Origin(); {
	case slices.Contains(origin.Fields, name):
		return t.Field(name)
	case name == "component":
		return batch.StringValue(origin.Component)
	case name == "tuple":
		var entries []batch.Entry
		for _, field := range origin.Fields {
			entries = append(entries, batch.Entry{Key: field, Value: t.Field(field)})
		}
		return batch.MapValue(entries)
	}
	return batch.Value{}
}

// Task returns the key's task.
func (k *Key) Task() *topology.Task { return (*topology.Task)(k.task) }

// Rows collects what queries show for one key, which may be no row or several.
type Rows struct {
	width   int
	encoded []byte
}

// Add adds a row. It panics unless there is a value for each of the element's ViewFields.
func (r *Rows) Add(values ...topology.Value) {
	if len(values) != r.width {
		panic(fmt.Sprintf("a row of %d values in a view of %d fields", len(values), r.width))
	}
	for _, v := range values {
		r.encoded = batch.Append(r.encoded, batch.Boxed(v).Unbox())
	}
}
