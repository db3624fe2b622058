// Package window groups the tuples of each key by time or by count, and emits
// aggregates or a ranking of each group. Its bolts have managed state, so their
// results are exact through crashes, and they declare their own fields.
//
//	t.Bolt("hourly", window.Aggregate(window.Tumbling(time.Hour),
//		aggregate.Count().As("hits"), aggregate.Sum("bytes"),
//	)).ByFields(requests, "status")
//
// The key is the fields given to ByFields. With Global, all tuples have one key.
package window

import (
	"errors"
	"fmt"
	"time"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/internal/timeline"
)

// The fields that a window puts before the rest of each result.
const (
	StartField = "window_start"
	EndField   = "window_end"
	FinalField = "final"
)

// DefaultEvery is how often Running emits the keys that have changed.
const DefaultEvery = time.Second

type instant = timeline.Instant

type shape uint8

const (
	noShape shape = iota
	byTime
	bySession
	byCount
	upstream
	running
)

// A Window says which tuples go together, and when their result is emitted.
//
// Windows by time go by event time. One holds the times from its start up to, but
// not including, its end, and closes when the watermark reaches its end or the
// input ends. Its result has the event time just before its end.
type Window struct {
	shape shape
	// A session's gap is its size.
	grid
	processingTime       bool
	early, every, expire time.Duration
	// hasEarly tells Early(0), which is a mistake, from no early results.
	hasEarly bool
}

// Tumbling windows follow one another, and end at multiples of size since 1970.
func Tumbling(size time.Duration) Window { return Sliding(size, size) }

// Sliding windows overlap: one ends at each multiple of slide since 1970. A tuple
// costs the same however many hold it. It is late if any of them has closed, and
// is then in none.
func Sliding(size, slide time.Duration) Window {
	return Window{shape: byTime, grid: grid{size: instant(size), slide: instant(slide)}}
}

// Session windows hold tuples that are less than gap apart, and end gap after the
// last. A tuple behind the watermark is late, unless it is within an open session.
func Session(gap time.Duration) Window {
	return Window{shape: bySession, grid: grid{size: instant(gap)}}
}

// TumblingCount windows hold n tuples, in the order in which they arrive. The end
// of the input closes one that is not full.
func TumblingCount(n int) Window { return SlidingCount(n, n) }

// SlidingCount windows hold the last size tuples, and one closes with every slide tuples.
func SlidingCount(size, slide int) Window {
	return Window{shape: byCount, grid: grid{size: instant(size), slide: instant(slide)}}
}

// Running is no window: it holds all of a key's tuples. Keys that have changed are
// emitted about once a second and at the end of the input, so the last result for
// a key is its total.
func Running() Window { return Window{shape: running, every: DefaultEvery} }

// Upstream windows are those of an earlier bolt, which must go by event time. Each
// holds the results with one window_start and window_end. Early results are passed
// over, except by a Top whose later tuples replace them.
func Upstream() Window { return Window{shape: upstream} }

// ProcessingTime has the window go by the clock at which tuples reach its bolt. No
// tuple is then late, but a replay may put one in another window.
func (w Window) ProcessingTime() Window {
	w.processingTime = true
	return w
}

// Offset moves tumbling or sliding windows later. With five hours, days start at
// midnight in UTC-5.
func (w Window) Offset(d time.Duration) Window {
	w.offset = instant(d)
	return w
}

// Early also emits, at this interval of processing time, the result so far of each
// window that has changed. Results gain the field final, which is false in those.
// Of the sliding windows that hold a tuple, only the first counts as changed by it.
func (w Window) Early(every time.Duration) Window {
	w.early, w.hasEarly = every, true
	return w
}

// Every sets how often Running emits.
func (w Window) Every(d time.Duration) Window {
	w.every = d
	return w
}

// Expire forgets a key of Running or a count window, after emitting what it holds,
// once it has had no tuple for so long in processing time. The default is never.
func (w Window) Expire(idle time.Duration) Window {
	w.expire = idle
	return w
}

// Fields returns the fields with which the window's results start.
func (w Window) Fields() (fields []string) {
	if w.timed() {
		fields = append(fields, StartField, EndField)
	}
	if w.hasEarly {
		fields = append(fields, FinalField)
	}
	return fields
}

func (w Window) timed() bool { return w.shape != byCount && w.shape != running }

// overlaps reports whether a pane is in several windows.
func (w Window) overlaps() bool { return w.shape != bySession && w.size != w.slide }

func (w Window) clock() state.Clock {
	if w.timed() && !w.processingTime {
		return state.EventTime
	}
	return state.ProcessingTime
}

// String describes the window, as far as it gives stored state its meaning.
func (w Window) String() string {
	size, slide, clock := time.Duration(w.size), time.Duration(w.slide), timeline.Name(w.clock())
	switch w.shape {
	case byTime:
		return fmt.Sprintf("%s every %s from %s, in %s", size, slide, time.Duration(w.offset), clock)
	case bySession:
		return fmt.Sprintf("sessions with a gap of %s, in %s", size, clock)
	case byCount:
		return fmt.Sprintf("%d tuples every %d", w.size, w.slide)
	case upstream:
		return "upstream"
	}
	return "running"
}

// Mistakes returns what is wrong with the window. Build reports them too.
func (w Window) Mistakes() []error {
	var errs []error
	unless := func(ok bool, mistake string) {
		if !ok {
			errs = append(errs, errors.New(mistake))
		}
	}
	length := func(what string, d time.Duration) {
		errs = append(errs, timeline.CheckLength(what, d, time.Millisecond))
	}
	switch w.shape {
	case byTime:
		if length("window's size", time.Duration(w.size)); w.slide != w.size {
			length("window's slide", time.Duration(w.slide))
		}
		errs = append(errs, timeline.CheckLength("window's offset", time.Duration(w.offset), -timeline.MaxLength))
	case bySession:
		length("session's gap", time.Duration(w.size))
	case byCount:
		unless(w.size > 0 && w.slide > 0 && w.size <= 1<<60, "its window's size and slide must be from 1 to 2^60 tuples")
	case running:
		length("interval", w.every)
	case noShape:
		unless(false, "its window is the zero Window; for none, use window.Running()")
	}
	if w.hasEarly {
		length("interval of early results", w.early)
	}
	if w.expire != 0 {
		length("expiry", w.expire)
	}
	unless(w.slide <= w.size || w.size <= 0, "its window slides by more than its size, which would leave tuples out")
	unless(w.offset == 0 || w.shape == byTime, "only tumbling and sliding windows by time have an offset")
	unless(!w.processingTime || w.shape != upstream, "upstream windows go by event time")
	unless(!w.hasEarly || w.shape != running, "running totals have no early results; Every sets how often they are emitted")
	unless(w.every == 0 || w.shape == running, "only running totals are emitted at an interval; a window has Early")
	unless(w.expire == 0 || !w.timed(), "a window by time needs no expiry, since its state goes when it closes")
	return timeline.Mistakes(errs...)
}
