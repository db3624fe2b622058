package state

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
)

// A Clock is one of the two kinds of time.
type Clock uint8

const (
	// ProcessingTime is the time on the worker's machine.
	ProcessingTime Clock = iota
	// EventTime is the watermark.
	EventTime

	clocks = 2
)

func (c Clock) String() string {
	if c == EventTime {
		return "event time"
	}
	return "processing time"
}

// A Timer is a time on a clock.
type Timer struct {
	Clock Clock
	At    time.Time
}

// A schedule is all that is to happen to one key. NoTime stands for nothing.
type schedule struct {
	// first is the earliest timer on each clock, and later the rest in order. Most
	// keys have one at most, and so need no allocation.
	first [clocks]meta.Time
	later *[clocks][]meta.Time
	// touched is the time of the last tuple, on the clock by which keys expire.
	touched meta.Time
	// tuples counts those since the last output, and output is when the next is due.
	tuples uint64
	output meta.Time
}

// set adds a timer, and reports whether it is new.
func (s *schedule) set(c Clock, at meta.Time) bool {
	switch first := s.first[c]; {
	case at == first:
		return false
	case first == meta.NoTime:
		s.first[c] = at
		return true
	case at < first:
		s.first[c], at = at, first
	}
	if s.later == nil {
		s.later = new([clocks][]meta.Time)
	}
	i, found := slices.BinarySearch(s.later[c], at)
	if !found {
		s.later[c] = slices.Insert(s.later[c], i, at)
	}
	return !found
}

// cancel removes a timer, and reports whether there was one.
func (s *schedule) cancel(c Clock, at meta.Time) bool {
	later := s.rest(c)
	if at == s.first[c] {
		if s.first[c] = meta.NoTime; len(later) > 0 {
			s.first[c], s.later[c] = later[0], later[1:]
		}
		return true
	}
	i, found := slices.BinarySearch(later, at)
	if found {
		s.later[c] = slices.Delete(later, i, i+1)
	}
	return found
}

func (s *schedule) rest(c Clock) []meta.Time {
	if s.later == nil {
		return nil
	}
	return s.later[c]
}

// A schedule is stored as a list of what it holds: each a byte that says what, and
// 8 bytes, little-endian.
const (
	itemTimer   = 0 // plus the clock
	itemTouched = 2 // plus the clock
	itemTuples  = 4
	itemOutput  = 5
	itemSize    = 9
)

func (s *schedule) append(buf []byte, expiry Clock) []byte {
	add := func(what Clock, n meta.Time) {
		if n != 0 {
			buf = binary.LittleEndian.AppendUint64(append(buf, byte(what)), uint64(n))
		}
	}
	for c := range Clock(clocks) {
		add(itemTimer+c, s.first[c])
		for _, at := range s.rest(c) {
			add(itemTimer+c, at)
		}
	}
	add(itemTouched+expiry, s.touched)
	add(itemTuples, meta.Time(s.tuples))
	add(itemOutput, s.output)
	return buf
}

// decode fills a zero schedule. It drops a last touch that is on another clock.
func (s *schedule) decode(data string, expiry Clock) error {
	for ; data != ""; data = data[itemSize:] {
		if len(data) < itemSize {
			return statefile.ErrDamaged
		}
		switch what, n := Clock(data[0]), meta.Time(binary.LittleEndian.Uint64([]byte(data[1:itemSize]))); {
		case n == 0 || what > itemOutput:
			return statefile.ErrDamaged
		case what < itemTimer+clocks:
			s.set(what-itemTimer, n)
		case what == itemTouched+expiry:
			s.touched = n
		case what == itemTuples:
			s.tuples = uint64(n)
		case what == itemOutput:
			s.output = n
		}
	}
	return nil
}

// An agenda orders small integers by time, with at most one time each. It is a
// binary heap that knows where each is.
type agenda struct {
	heap []appointment
	// places holds each id's index in heap plus one, or 0.
	places []uint32
}

type appointment struct {
	at meta.Time
	id uint32
}

// first returns the earliest appointment, whose time is NoTime if there is none.
func (a *agenda) first() appointment {
	if len(a.heap) == 0 {
		return appointment{}
	}
	return a.heap[0]
}

// set gives id a time, or with NoTime removes it.
func (a *agenda) set(id uint32, at meta.Time) {
	i := -1
	if int(id) < len(a.places) {
		i = int(a.places[id]) - 1
	}
	switch last := len(a.heap) - 1; {
	case at == meta.NoTime && i < 0, i >= 0 && a.heap[i].at == at:
	case at == meta.NoTime:
		moved := a.heap[last]
		if a.heap, a.places[id] = a.heap[:last], 0; i < last {
			a.settle(i, moved)
		}
	case i < 0:
		a.places = append(a.places, make([]uint32, max(0, int(id)+1-len(a.places)))...)
		a.heap = append(a.heap, appointment{})
		a.settle(last+1, appointment{at, id})
	default:
		a.settle(i, appointment{at, id})
	}
}

// settle puts x in the heap, starting from the hole at i.
func (a *agenda) settle(i int, x appointment) {
	for parent := (i - 1) / 2; i > 0 && x.at < a.heap[parent].at; parent = (i - 1) / 2 {
		a.put(i, a.heap[parent])
		i = parent
	}
	for child := 2*i + 1; child < len(a.heap); child = 2*i + 1 {
		if child+1 < len(a.heap) && a.heap[child+1].at < a.heap[child].at {
			child++
		}
		if a.heap[child].at >= x.at {
			break
		}
		a.put(i, a.heap[child])
		i = child
	}
	a.put(i, x)
}

func (a *agenda) put(i int, x appointment) { a.heap[i], a.places[x.id] = x, uint32(i+1) }
