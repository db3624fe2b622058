// Package timeline is what windows and joins share: instants as plain numbers on
// either clock, and tuples as rows that can be stored.
package timeline

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// An Instant is nanoseconds since 1970.
type Instant int64

// MaxLength bounds the durations that are added to instants, which with the bounds
// on a tuple's time keeps every sum from overflowing.
const MaxLength = 10 * 366 * 24 * time.Hour

var (
	earliest = time.Date(1720, time.January, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2220, time.January, 1, 0, 0, 0, 0, time.UTC)

	first, last, epoch = meta.TimeOf(earliest), meta.TimeOf(latest), meta.TimeOf(time.Unix(0, 0))
)

// At returns t as an instant.
func At(t time.Time) Instant { return Instant(t.UnixNano()) }

// Std returns the instant in UTC.
func (i Instant) Std() time.Time { return time.Unix(0, int64(i)).UTC() }

// Floor returns the last multiple of step that is not after i.
func (i Instant) Floor(step Instant) Instant {
	rest := i % step
	if rest < 0 {
		rest += step
	}
	return i - rest
}

// Of returns an event time or a watermark as an instant. NoTime is before all others.
func Of(t meta.Time) Instant { return Instant(t - epoch) }

// EventTime returns a tuple's event time. Its error is a rejection.
func EventTime(in *topology.Tuple) (Instant, error) {
	t := (*flow.Tuple)(in).Time()
	if t < first || t >= last {
		return 0, outside(t)
	}
	return Of(t), nil
}

func outside(t meta.Time) error {
	if t == meta.NoTime {
		return topology.Reject(errors.New("the tuple has no event time"))
	}
	return topology.Reject(fmt.Errorf("the tuple's event time is not between the years %d and %d", earliest.Year(), latest.Year()))
}

// Reached returns the time that a clock has reached, before which a tuple may be late.
func Reached(clock state.Clock, key *state.Key) Instant {
	if clock == state.ProcessingTime {
		return At(key.Now())
	}
	if watermark := key.Watermark(); !watermark.IsZero() {
		return At(watermark)
	}
	return math.MinInt64
}

// Read returns a tuple's time on a clock, and what that has Reached. Its error is a rejection.
func Read(clock state.Clock, key *state.Key, in *topology.Tuple) (at, reached Instant, err error) {
	if reached = Reached(clock, key); clock == state.ProcessingTime {
		return reached, reached, nil
	}
	at, err = EventTime(in)
	return at, reached, err
}

// Stamp gives the emits that follow an event time, if that is what the clock goes by.
func Stamp(clock state.Clock, key *state.Key, at Instant) {
	if clock == state.EventTime {
		key.SetEventTime(at.Std())
	}
}

// Late keeps a tuple as late, and leaves no key behind for it.
func Late(key *state.Key, in *topology.Tuple, reason string) {
	if key.Late(in, reason); key.New() {
		key.Delete()
	}
}

// An Alarm is the one timer of a key, kept in its state.
type Alarm struct {
	At  Instant
	Set bool
}

// By has the timer fire at the given time, unless it will sooner.
func (a *Alarm) By(clock state.Clock, key *state.Key, at Instant) {
	if a.Set && a.At <= at {
		return
	}
	if a.Set {
		key.CancelTimer(clock, a.At.Std())
	}
	a.At, a.Set = at, true
	key.SetTimer(clock, at.Std())
}

// Ring notes that the timer has fired, and returns its time.
func (a *Alarm) Ring() Instant {
	a.Set = false
	return a.At
}

// Name returns a clock's name.
func Name(clock state.Clock) string {
	if clock == state.EventTime {
		return "event time"
	}
	return "processing time"
}

// CheckLength returns an error unless a duration is from least to MaxLength.
func CheckLength(what string, d, least time.Duration) error {
	switch {
	case d < least:
		return fmt.Errorf("its %s is %s, and must be at least %s", what, d, least)
	case d > MaxLength:
		return fmt.Errorf("its %s is %s, and can be at most ten years", what, d)
	}
	return nil
}
