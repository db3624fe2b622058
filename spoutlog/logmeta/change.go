package logmeta

import (
	"slices"

	"github.com/spate-stream/spate/internal/rpc"
)

// MaxKeepers bounds the keepers of one segment, and so the number of copies.
const MaxKeepers = 16

// A Change is one step in a log's metadata. It is applied whole or not at all,
// and repeating it, however late, does no harm.
type Change struct {
	// Epoch is the epoch that the proposer owns or claims. Adopt needs none.
	Epoch Epoch `json:"epoch,omitempty"`
	// Claim is a random token with which to take Epoch, which must be the next.
	Claim string `json:"claim,omitempty"`
	// Seals end open segments, in order.
	Seals []Seal `json:"seals,omitempty"`
	// Open adds a segment, after the seals.
	Open *Opening `json:"open,omitempty"`
	// Adopt stands alone. It comes from a keeper, not from the owner.
	Adopt *Adoption `json:"adopt,omitempty"`
}

// A Seal fixes a segment's end. One that adds nothing to the log drops the segment.
type Seal struct {
	Segment SegmentID `json:"segment"`
	End     Position  `json:"end,omitzero"`
	// Holders have synced the segment up to End.
	Holders []Keeper `json:"holders,omitempty"`
}

// An Opening names the keepers of the next segment, whose id is above State.Last.
type Opening struct {
	Segment SegmentID `json:"segment"`
	Keepers []Keeper  `json:"keepers"`
}

// An Adoption says that a keeper has synced a whole sealed segment.
type Adoption struct {
	Segment SegmentID `json:"segment"`
	Keeper  Keeper    `json:"keeper"`
	// Replaces are dropped, in order, while the segment has copies to spare.
	Replaces []Keeper `json:"replaces,omitempty"`
}

// Apply returns the state after a change, in a cluster that keeps the given
// number of copies. With an error it returns s: rpc.Replaced if the proposer's
// epoch has passed, rpc.Conflict if another claim came first, else rpc.Invalid.
func (s State) Apply(c Change, copies int) (State, error) {
	next := s
	next.Segments = slices.Clone(s.Segments)
	if err := next.apply(c, copies); err != nil {
		return s, err
	}
	return next.Trim(0), nil
}

func (s *State) apply(c Change, copies int) error {
	switch {
	case c.Adopt != nil:
		return s.adopt(*c.Adopt, copies)
	case c.Claim != "" && c.Epoch == s.Epoch+1:
		s.Epoch, s.Owner = c.Epoch, c.Claim
	case c.Claim != "" && (c.Epoch != s.Epoch || c.Claim != s.Owner):
		return rpc.Errorf(rpc.Conflict, "epoch %d cannot be claimed: the log is in epoch %d", c.Epoch, s.Epoch)
	case c.Epoch < s.Epoch:
		return rpc.Errorf(rpc.Replaced, "the log has a new owner: epoch %d has followed %d", s.Epoch, c.Epoch)
	case c.Epoch > s.Epoch || c.Epoch == 0:
		return rpc.Errorf(rpc.Invalid, "epoch %d was never claimed", c.Epoch)
	}
	writtenOff := slices.ContainsFunc(s.Open(), func(g Segment) bool { return len(g.WrittenOff) > 0 })
	for _, seal := range c.Seals {
		if err := s.seal(seal); err != nil {
			return err
		}
	}
	// What is left may end before the checkpoint, below which no offset is reused.
	if end, checkpoint := s.End(), max(s.Trimmed, s.Deferred); writtenOff && len(s.Open()) == 0 && end.Offset < checkpoint {
		s.Start, s.Segments, s.Trimmed = Position{Offset: checkpoint, Seq: end.Seq + 1}, nil, checkpoint
	}
	if c.Open != nil {
		return s.open(*c.Open, copies)
	}
	return nil
}

func (s *State) seal(seal Seal) error {
	i := s.index(seal.Segment)
	switch {
	case seal.Segment > s.Last:
		return rpc.Errorf(rpc.Invalid, "segment %d was never opened", seal.Segment)
	case i < 0:
		return nil
	case s.Segments[i].Sealed():
		if end := s.Segments[i].End; end != seal.End {
			return rpc.Errorf(rpc.Invalid, "segment %d is already sealed at %v", seal.Segment, end)
		}
		return nil
	case !s.End().Before(seal.End):
		s.Segments = slices.Delete(s.Segments, i, i+1)
		return nil
	case i != len(s.Sealed()):
		return rpc.Errorf(rpc.Invalid, "segment %d follows one that is still open", seal.Segment)
	}
	// A holder with a new disk on a written-off node adopts the segment later.
	g := &s.Segments[i]
	g.Keepers = seal.Holders
	g.End, g.Keepers, g.WrittenOff = seal.End, g.Remaining(), nil
	return checkKeepers(seal.Holders, 1)
}

func (s *State) open(o Opening, copies int) error {
	open := s.Open()
	switch {
	case o.Segment <= s.Last:
		return nil
	case len(open) > 1 || len(open) == 1 && open[0].Epoch != s.Epoch:
		return rpc.Errorf(rpc.Invalid, "segment %d must be sealed first", open[0].ID)
	}
	s.Last = o.Segment
	s.Segments = append(s.Segments, Segment{ID: o.Segment, Epoch: s.Epoch, Keepers: slices.Clone(o.Keepers)})
	return checkKeepers(o.Keepers, Quorum(copies))
}

func (s *State) adopt(a Adoption, copies int) error {
	i := s.index(a.Segment)
	if i < 0 || slices.Contains(s.Segments[i].Keepers, a.Keeper) {
		return nil
	}
	if !s.Segments[i].Sealed() {
		return rpc.Errorf(rpc.Invalid, "segment %d is still open", a.Segment)
	}
	// A node has one disk, so its earlier one is gone.
	keepers := slices.DeleteFunc(slices.Clone(s.Segments[i].Keepers), func(k Keeper) bool { return k.Node == a.Keeper.Node })
	for _, old := range a.Replaces {
		if j := slices.Index(keepers, old); j >= 0 && len(keepers) >= copies {
			keepers = slices.Delete(keepers, j, j+1)
		}
	}
	keepers = append(keepers, a.Keeper)
	s.Segments[i].Keepers = keepers
	return checkKeepers(keepers, 1)
}

func checkKeepers(keepers []Keeper, least int) error {
	if len(keepers) < least || len(keepers) > MaxKeepers {
		return rpc.Errorf(rpc.Invalid, "a segment needs %d to %d keepers, not %d", least, MaxKeepers, len(keepers))
	}
	for i, k := range keepers {
		if k.Node == "" || k.Disk == "" || slices.ContainsFunc(keepers[:i], func(o Keeper) bool { return o.Node == k.Node }) {
			return rpc.Errorf(rpc.Invalid, "keepers must be named disks on different nodes, and %v are not", keepers)
		}
	}
	return nil
}
