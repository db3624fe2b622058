package flow

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/spate-stream/spate/format/timestamp"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// EventTime returns the time that the value of a record's event-time field stands for.
func EventTime(v batch.Value, spec *meta.EventTime) (meta.Time, error) {
	var t time.Time
	switch v.Kind {
	case batch.Time:
		t = v.Time()
	case batch.String:
		var err error
		if t, err = timestamp.Parse(v.Str); err != nil {
			return 0, fmt.Errorf("the event time in %q: %w", spec.Field, err)
		}
	case batch.Int:
		if hi, lo := bits.Mul64(v.Num, uint64(spec.Unit)); hi == 0 && lo > 0 && lo < uint64(maxSeconds)*uint64(time.Second) {
			return meta.UnixTime(int64(lo)), nil
		}
		return unixTime(v, spec)
	case batch.Float:
		return unixTime(v, spec)
	default:
		return 0, fmt.Errorf("the event time in %q is %.80s, which is not a time", spec.Field, batch.AppendJSON(nil, v))
	}
	if seconds := t.Unix(); seconds > maxSeconds || seconds < -maxSeconds {
		return 0, outOfRange(v, spec)
	}
	return meta.UnixTime(t.UnixNano()), nil
}

// TimeOf returns the event time of a record, or NoTime if spec is nil.
func (o *Outbox) TimeOf(spec *meta.EventTime, stream *Stream, values []byte) (meta.Time, error) {
	if spec == nil {
		return meta.NoTime, nil
	}
	if o.timed != stream {
		o.timed, o.timeField = stream, slices.Index(stream.Fields, spec.Field)
	}
	field, _ := batch.Cut(batch.Skip(batch.View(values), o.timeField)) // An error copies what it shows.
	return EventTime(field, spec)
}

// maxSeconds keeps event times within the years 1678 to 2262.
const maxSeconds = math.MaxInt64/int64(time.Second) - 1

func unixTime(v batch.Value, spec *meta.EventTime) (meta.Time, error) {
	if spec.Unit == 0 {
		return 0, fmt.Errorf("the event time in %q is the number %s, and the spout does not say in which unit", spec.Field, batch.AppendJSON(nil, v))
	}
	whole, fraction := int64(v.Num), 0.0
	size := float64(whole)
	if v.Kind == batch.Float {
		size, fraction = math.Modf(v.Float())
		whole = int64(size)
	}
	if !(math.Abs(size*float64(spec.Unit)) < float64(maxSeconds)*float64(time.Second)) { // NaN fails too.
		return 0, outOfRange(v, spec)
	}
	nanoseconds := whole * int64(spec.Unit)
	if fraction != 0 {
		nanoseconds += int64(math.Round(fraction * float64(spec.Unit)))
	}
	return meta.UnixTime(nanoseconds), nil
}

func outOfRange(v batch.Value, spec *meta.EventTime) error {
	return fmt.Errorf("the event time in %q is %.80s, which is outside the years 1678 to 2262", spec.Field, batch.AppendJSON(nil, v))
}
