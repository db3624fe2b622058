// Package logmeta is what the masters know of a spout log: its epoch, its
// segments and their keepers. It does no I/O, and its values are plain JSON.
//
// Methods return new values and never write to the slices of old ones, so a
// State may be shared with a snapshot.
package logmeta

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
)

// DefaultCopies is how many copies a log has unless the cluster says otherwise.
const DefaultCopies = 3

// Quorum is how many of a log's copies must hold a record for it to be accepted.
func Quorum(copies int) int { return copies/2 + 1 }

// Epoch rises each time a log gets a new owner.
type Epoch uint64

// SegmentID names a log's segments in rising order, with gaps. None is 0.
type SegmentID uint64

// DiskID names the contents of a keeper's directory. It changes when they are
// wiped or damaged.
type DiskID string

// A Position is a boundary between two appends. The zero value comes before
// every real one, and stands for a copy that holds nothing.
type Position struct {
	Offset meta.Offset `json:"offset"`
	// Seq numbers the next append. An append of cursors alone raises only Seq.
	Seq uint64 `json:"seq"`
}

// Origin is where every log starts.
func Origin() Position { return Position{Seq: 1} }

// Compare orders positions.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Offset, q.Offset), cmp.Compare(p.Seq, q.Seq))
}

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool { return p.Compare(q) < 0 }

func (p Position) String() string { return fmt.Sprintf("offset %d (append %d)", p.Offset, p.Seq) }

// A Keeper is one disk on one node.
type Keeper struct {
	Node meta.NodeName `json:"node"`
	Disk DiskID        `json:"disk"`
}

// A Segment is one writer's run of appends on one set of keepers. It starts
// where the segment before it ends.
type Segment struct {
	ID    SegmentID `json:"id"`
	Epoch Epoch     `json:"epoch"`
	// Keepers are those that take appends while the segment is open, and those
	// that hold all of it once it is sealed.
	Keepers []Keeper `json:"keepers"`
	// End is zero until the segment is sealed.
	End Position `json:"end,omitzero"`
	// WrittenOff are the nodes of an open segment that recovery does not wait for.
	WrittenOff []meta.NodeName `json:"written_off,omitempty"`
}

// Remaining returns the keepers that are not written off. If a sealed segment
// has none, its records are lost unless some node has a copy that was not listed.
func (s Segment) Remaining() []Keeper {
	return slices.DeleteFunc(slices.Clone(s.Keepers), func(k Keeper) bool { return slices.Contains(s.WrittenOff, k.Node) })
}

// Sealed reports whether the segment's end is fixed.
func (s Segment) Sealed() bool { return s.End != Position{} }

// State is one log's metadata. The zero value is a log that was never opened.
type State struct {
	Epoch Epoch `json:"epoch,omitempty"`
	// Owner is the token with which Epoch was claimed.
	Owner string `json:"owner,omitempty"`
	// Segments are in order: the sealed ones, then at most two open ones. The
	// second is where the writer is about to move, or has just moved.
	Segments []Segment `json:"segments,omitempty"`
	// Last is the highest id that a segment has had.
	Last SegmentID `json:"last,omitempty"`
	// Start is the end of the last segment that was trimmed away.
	Start Position `json:"start,omitzero"`
	// Trimmed is the checkpoint: no record below it is read again.
	Trimmed meta.Offset `json:"trimmed,omitempty"`
	// While the log is Held, Trimmed stands still, and Deferred is the checkpoint.
	Held     bool        `json:"held,omitempty"`
	Deferred meta.Offset `json:"deferred,omitempty"`
}

// Sealed returns the sealed segments.
func (s State) Sealed() []Segment { return s.Segments[:len(s.Segments)-len(s.Open())] }

// Open returns the segments that are not sealed.
func (s State) Open() []Segment {
	if i := slices.IndexFunc(s.Segments, func(g Segment) bool { return !g.Sealed() }); i >= 0 {
		return s.Segments[i:]
	}
	return nil
}

// End returns the position up to which the log is sealed.
func (s State) End() Position {
	if sealed := s.Sealed(); len(sealed) > 0 {
		return sealed[len(sealed)-1].End
	}
	return cmp.Or(s.Start, Origin())
}

// Segment returns the segment with that id, if the log still has it.
func (s State) Segment(id SegmentID) (Segment, bool) {
	if i := s.index(id); i >= 0 {
		return s.Segments[i], true
	}
	return Segment{}, false
}

func (s State) index(id SegmentID) int {
	return slices.IndexFunc(s.Segments, func(g Segment) bool { return g.ID == id })
}

// Trim records a checkpoint, and drops the segments that it has passed. A lower
// offset than before changes nothing.
func (s State) Trim(offset meta.Offset) State {
	if s.Held {
		s.Deferred = max(s.Deferred, offset)
	} else {
		s.Trimmed = max(s.Trimmed, offset)
	}
	for sealed := s.Sealed(); len(sealed) > 0; sealed = sealed[1:] {
		end := sealed[0].End
		// The last sealed segment may have the only copy of the cursors, until a
		// checkpoint beyond it shows that the next one has begun.
		if s.Trimmed < end.Offset || s.Trimmed == end.Offset && len(sealed) == 1 {
			break
		}
		s.Start, s.Segments = end, s.Segments[1:]
	}
	return s
}

// Hold keeps the log from being trimmed or, with false, catches up on that.
func (s State) Hold(held bool) State {
	deferred := s.Deferred
	s.Held, s.Deferred = held, 0
	return s.Trim(deferred)
}

// WriteOff gives up the copies that a node has now, on an operator's word that
// it will never serve them again. The log then goes on from what is left, so
// writing off a quorum of a segment's keepers can lose accepted records.
func (s State) WriteOff(node meta.NodeName) State {
	onNode := func(k Keeper) bool { return k.Node == node }
	s.Segments = slices.Clone(s.Segments)
	for i := range s.Segments {
		if g := &s.Segments[i]; g.Sealed() {
			g.Keepers = slices.DeleteFunc(slices.Clone(g.Keepers), onNode)
		} else if slices.ContainsFunc(g.Remaining(), onNode) {
			g.WrittenOff = append(slices.Clone(g.WrittenOff), node)
		}
	}
	return s
}
