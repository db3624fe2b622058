package join

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

type instant = timeline.Instant

const (
	left = iota
	right
)

// A Bound says how near in event time two tuples must be to match.
type Bound struct {
	low, high      time.Duration
	window         time.Duration
	windowed       bool
	processingTime bool
}

// Within matches tuples that are at most d apart.
func Within(d time.Duration) Bound { return Between(-d, d) }

// Between matches a right tuple that is from low to high after the left one.
// Either may be negative.
func Between(low, high time.Duration) Bound { return Bound{low: low, high: high} }

// SameWindow matches tuples that are in the same tumbling window.
func SameWindow(size time.Duration) Bound { return Bound{window: size, windowed: true} }

// ProcessingTime has the join go by the clock at which tuples reach it. No tuple
// is then late, but a replay may match them otherwise.
func (b Bound) ProcessingTime() Bound {
	b.processingTime = true
	return b
}

func (b Bound) clock() state.Clock {
	if b.processingTime {
		return state.ProcessingTime
	}
	return state.EventTime
}

// reach returns the first and last times of what a tuple of one side matches.
// Neither falls as at rises.
func (b Bound) reach(side int, at instant) (first, last instant) {
	switch {
	case b.windowed:
		first = at.Floor(instant(b.window))
		return first, first + instant(b.window) - 1
	case side == left:
		return at + instant(b.low), at + instant(b.high)
	}
	return at - instant(b.high), at - instant(b.low)
}

func (b Bound) mistakes() []error {
	switch {
	case b.windowed:
		return timeline.Mistakes(timeline.CheckLength("window's size", b.window, time.Millisecond))
	case b.low > b.high:
		return []error{fmt.Errorf("its bound is from %s to %s, which matches nothing", b.low, b.high)}
	}
	return timeline.Mistakes(timeline.CheckLength("bound", max(b.low.Abs(), b.high.Abs()), 0))
}

// Inner returns a bolt that emits each pair of a left and a right tuple with the
// same key within the bound, as soon as it has both. The pair has the later of
// their event times. A tuple behind the watermark is late, and matches nothing.
func Inner(bound Bound) topology.Bolt { return bounded{Bound: bound}.bolt() }

// Left is Inner, but also emits each left tuple that matched nothing, with nulls,
// once the watermark has passed its bound. That result's event time is the bound's end.
func Left(bound Bound) topology.Bolt { return bounded{Bound: bound, outer: true}.bolt() }

type bounded struct {
	Bound
	layout
	outer bool
}

// waiting is the tuples of a key that a later one could match, by side and in order of time.
type waiting struct {
	Sides [2][]entry
	Alarm timeline.Alarm
}

type entry struct {
	At      instant
	Row     timeline.Row
	Matched bool
}

func (j bounded) bolt() topology.Derived {
	return func(inputs []topology.Input) topology.Derivation {
		j := j
		j.layout = layOut(inputs)
		mistakes := j.mistakes()
		if len(inputs) != 2 {
			mistakes = append(mistakes, fmt.Errorf("a join within a bound needs two inputs, and it has %d", len(inputs)))
		}
		element := state.Element[waiting]{
			Execute: j.execute, Finish: j.finish,
			Timer: func(key *state.Key, w *waiting, _ state.Timer, out *topology.Emitter) error {
				j.expire(key, w, w.Alarm.Ring(), out)
				return nil
			},
			EventTime: !j.processingTime,
			Settings:  j.settings("bounded in " + timeline.Name(j.clock())),
		}
		repeats := slices.ContainsFunc(inputs, func(in topology.Input) bool { return in.Repeats })
		return topology.Derivation{Bolt: element.Keyed(), Emits: j.fields, Repeats: repeats, Mistakes: mistakes}
	}
}

// from returns the index of the first entry that is not before a time.
func from(entries []entry, at instant) int {
	switch n := len(entries); {
	case n == 0 || entries[0].At >= at:
		return 0
	case entries[n-1].At < at:
		return n
	}
	i, _ := slices.BinarySearchFunc(entries, at, func(e entry, at instant) int { return cmp.Compare(e.At, at) })
	return i
}

func (j *bounded) execute(key *state.Key, w *waiting, in *topology.Tuple, out *topology.Emitter) error {
	at, reached, err := timeline.Read(j.clock(), key, in)
	if err != nil {
		return err
	}
	if at < reached {
		timeline.Late(key, in, "what it might match had been forgotten")
		return nil
	}
	side := j.side(in)
	e, others := entry{At: at, Row: timeline.RowOf(in)}, w.Sides[1-side]
	first, last := j.reach(side, at)
	for i := from(others, first); i < len(others) && others[i].At <= last; i++ {
		var pair [2]timeline.Row
		pair[side], pair[1-side] = e.Row, others[i].Row
		e.Matched, others[i].Matched = true, true
		if others[i].At > at {
			timeline.Stamp(j.clock(), key, others[i].At)
		}
		j.emit(out, pair[:]...)
	}
	if last >= reached && !hasNull(key) {
		w.Sides[side] = slices.Insert(w.Sides[side], from(w.Sides[side], at+1), e)
		w.Alarm.By(j.clock(), key, last+1)
		return nil
	}
	if j.release(key, side, e, out); key.New() {
		key.Delete()
	}
	return nil
}

// release lets go of a tuple that can match nothing more.
func (j *bounded) release(key *state.Key, side int, e entry, out *topology.Emitter) {
	if j.outer && side == left && !e.Matched {
		_, last := j.reach(side, e.At)
		timeline.Stamp(j.clock(), key, max(e.At, last))
		j.emit(out, e.Row, "")
	}
}

// expire releases the tuples that match nothing from now on.
func (j *bounded) expire(key *state.Key, w *waiting, now instant, out *topology.Emitter) {
	for side := range w.Sides {
		for entries := &w.Sides[side]; len(*entries) > 0; *entries = (*entries)[1:] {
			e := &(*entries)[0]
			if _, last := j.reach(side, e.At); last >= now {
				w.Alarm.By(j.clock(), key, last+1)
				break
			}
			j.release(key, side, *e, out)
			*e = entry{}
		}
	}
	if len(w.Sides[left]) == 0 && len(w.Sides[right]) == 0 {
		key.Delete()
	}
}

// finish releases the tuples that wait in processing time at the end of the input.
func (j *bounded) finish(key *state.Key, w *waiting, out *topology.Emitter) error {
	j.expire(key, w, math.MaxInt64, out)
	return nil
}
