package protocol

import (
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// Rules switch safeguards off, for tests that show what each one guards. The
// zero value is safe.
type Rules struct {
	NoFencing bool // keepers take writes from any epoch
	NoQuorum  bool // one copy is enough to accept an append
}

// A Shelf is what one disk holds of one log. The caller has it to itself, and
// makes every change durable before it sends the reply.
type Shelf interface {
	Disk() logmeta.DiskID
	Fence() logmeta.Epoch
	SetFence(logmeta.Epoch)
	// Copy returns the end of a segment's copy, and the id that the disk had when
	// the copy was begun. Both are zero if there is none.
	Copy(logmeta.SegmentID) (logmeta.Position, logmeta.DiskID)
	// Room returns a Refusal if the request's bytes do not fit.
	Room(req Request, size int) error
	// Append extends a copy. A base, which can only come first, replaces it.
	Append(logmeta.SegmentID, []record.Record) error
}

// Serve decides a fence or a write.
func (r Rules) Serve(s Shelf, req Request) (Reply, error) {
	tail, begunOn := s.Copy(req.Segment)
	// A copy that outlived damage to another has all that its old id confirmed,
	// so it can still bear witness. It can no longer take appends for that id.
	witness := req.Op == OpFence && begunOn != "" && begunOn == req.Disk
	if req.Disk != s.Disk() && !witness {
		return Reply{}, Refuse(Unknown, "its disk was wiped or damaged")
	}
	if req.Epoch < s.Fence() && !r.NoFencing {
		return Reply{}, Refuse(Fenced, "epoch %d has followed epoch %d", s.Fence(), req.Epoch)
	}
	if req.Op == OpFence {
		s.SetFence(max(s.Fence(), req.Epoch))
		return Reply{Disk: s.Disk(), Tail: tail}, nil
	}
	return Extend(s, req)
}

// Extend stores those of a request's records that continue the copy.
func Extend(s Shelf, req Request) (Reply, error) {
	tail, _ := s.Copy(req.Segment)
	records := continuation(tail, req.Records)
	if size := max(record.Bytes(records), req.Want); size > 0 {
		if err := s.Room(req, size); err != nil {
			return Reply{}, err
		}
	}
	if len(records) > 0 {
		if err := s.Append(req.Segment, records); err != nil {
			return Reply{}, err
		}
		tail = records[len(records)-1].End()
	}
	return Reply{Disk: s.Disk(), Tail: tail}, nil
}

// continuation skips what a copy has, and stops at a gap. Within a segment a
// position has only ever had one record, so there is nothing to compare. A base
// may leap ahead: it comes from a copy whose earlier records were checkpointed.
func continuation(tail logmeta.Position, records []record.Record) []record.Record {
	for len(records) > 0 && !tail.Before(records[0].End()) {
		records = records[1:]
	}
	for i, r := range records {
		if r.IsBase() && i > 0 || !r.IsBase() && r.Start() != tail {
			return records[:i]
		}
		tail = r.End()
	}
	return records
}
