package protocol

import (
	"slices"

	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A Window bounds the accepted records that a writer keeps for keepers that
// lag. One that falls out of it is caught up from the others.
type Window struct{ Bytes, Records int }

// batchBytes bounds a write, except that it always has one record.
const batchBytes = 4 << 20

// A Stream is a writer's view of the segment that it appends to. Keepers are
// known by their index in Segment.Keepers.
type Stream struct {
	Segment logmeta.Segment

	quorum   int
	limit    Window
	tails    []logmeta.Position
	absent   []bool // keepers for which nothing is held back
	accepted logmeta.Position
	window   []record.Record // a chain that reaches the last record pushed
	bytes    int             // in window
	end      logmeta.Position
}

// NewStream starts a segment at a base, whose position is already accepted.
func (r Rules) NewStream(segment logmeta.Segment, copies int, base record.Record, limit Window) *Stream {
	n := len(segment.Keepers)
	s := &Stream{
		Segment: segment, quorum: logmeta.Quorum(copies), limit: limit,
		tails: make([]logmeta.Position, n), absent: make([]bool, n), accepted: base.End(),
	}
	if r.NoQuorum {
		s.quorum = 1
	}
	s.Push(base)
	return s
}

// Push adds the next record. The one before it must be accepted: keepers rely
// on that when they start a file.
func (s *Stream) Push(r record.Record) {
	s.window, s.bytes, s.end = append(s.window, r), s.bytes+len(r), r.End()
	s.shrink()
}

// Accepted returns the position up to which appends may be confirmed.
func (s *Stream) Accepted() logmeta.Position { return s.accepted }

// Tail returns what a keeper last said that it holds.
func (s *Stream) Tail(keeper int) logmeta.Position { return s.tails[keeper] }

// Synced notes a keeper's answer.
func (s *Stream) Synced(keeper int, tail logmeta.Position) {
	s.tails[keeper], s.absent[keeper] = tail, false
	if s.count(s.end) >= s.quorum {
		s.accepted = s.end
	}
	s.shrink()
}

// Absent notes that a keeper has failed, so that no memory is spent on it.
func (s *Stream) Absent(keeper int) {
	s.absent[keeper] = true
	s.shrink()
}

func (s *Stream) count(p logmeta.Position) int {
	n := 0
	for _, tail := range s.tails {
		if !tail.Before(p) {
			n++
		}
	}
	return n
}

func (s *Stream) shrink() {
	for len(s.window) > 0 {
		end := s.window[0].End()
		if s.count(end) < s.quorum && (s.window[0].IsBase() || s.accepted.Before(end)) {
			return // No keeper can be counted on to supply it.
		}
		if s.awaited(end) && s.bytes <= s.limit.Bytes && len(s.window) <= s.limit.Records {
			return
		}
		s.bytes -= len(s.window[0])
		s.window[0], s.window = nil, s.window[1:]
	}
}

// awaited reports whether a keeper that is answering has yet to reach p.
func (s *Stream) awaited(p logmeta.Position) bool {
	for i, tail := range s.tails {
		if !s.absent[i] && tail.Before(p) {
			return true
		}
	}
	return false
}

// Next returns what to send a keeper. With behind set, it first needs records
// that only the other keepers have.
func (s *Stream) Next(keeper int) (records []record.Record, behind bool) {
	tail := s.tails[keeper]
	if !tail.Before(s.end) {
		return nil, false
	}
	i, held := slices.BinarySearchFunc(s.window, tail, func(r record.Record, p logmeta.Position) int { return r.End().Compare(p) })
	if held {
		i++
	}
	if i == len(s.window) || !s.window[i].IsBase() && s.window[i].Start() != tail {
		return nil, true
	}
	size := 0
	for _, r := range s.window[i:] {
		if size += len(r); size > batchBytes && len(records) > 0 {
			break
		}
		records = append(records, r)
	}
	return records, false
}

// Holders returns the keepers that have every accepted record.
func (s *Stream) Holders() []logmeta.Keeper {
	var holders []logmeta.Keeper
	for i, k := range s.Segment.Keepers {
		if !s.tails[i].Before(s.accepted) {
			holders = append(holders, k)
		}
	}
	return holders
}

// Seal ends the segment at what is accepted. The Stream must not be used again;
// a record that was on its way belongs to the next segment.
func (s *Stream) Seal() logmeta.Seal {
	return logmeta.Seal{Segment: s.Segment.ID, End: s.accepted, Holders: s.Holders()}
}
