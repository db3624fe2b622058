// Package protocol makes every decision about a log's copies: what a keeper may
// answer, when an append is accepted, where a recovered log ends, and who keeps
// what. It does no I/O and reads no clock, so that a simulation can drive it.
package protocol

import (
	"errors"
	"fmt"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// Op is what a request asks of a keeper. Each is harmless to repeat.
type Op string

// The operations.
const (
	// OpFence shuts out lower epochs, and returns the copy's tail.
	OpFence Op = "fence"
	// OpWrite stores those records that continue the copy, and returns its tail.
	OpWrite Op = "write"
	// OpRead returns some of the records from From to To. If the copy starts
	// after From, it returns the base at which it starts.
	OpRead Op = "read"
	// OpCursors returns a base for the position To.
	OpCursors Op = "cursors"
)

// A Request is about one copy of one segment.
type Request struct {
	Op      Op                `json:"op"`
	Log     meta.LogID        `json:"log"`
	Segment logmeta.SegmentID `json:"segment"`

	// Disk, Epoch and Version are for fences and writes. Version is that of a
	// layout in which the log exists.
	Disk    logmeta.DiskID `json:"disk,omitempty"`
	Epoch   logmeta.Epoch  `json:"epoch,omitempty"`
	Version uint64         `json:"version,omitempty"`
	// Accepted is how far the writer knows that a quorum has come.
	Accepted logmeta.Position `json:"accepted,omitzero"`
	// Want makes a write with no records ask whether that many bytes would fit.
	Want int `json:"want,omitempty"`
	// Restore marks records that are already in the log. The topology's disk
	// limit does not hold them up, since no checkpoint may come without them.
	Restore bool `json:"restore,omitempty"`

	From logmeta.Position `json:"from,omitzero"`
	To   logmeta.Position `json:"to,omitzero"`

	Records []record.Record `json:"-"`
}

// A Reply answers a Request.
type Reply struct {
	Refusal *Refusal `json:"refusal,omitempty"`
	// Disk is the keeper's present id, and Tail the synced end of its copy.
	Disk logmeta.DiskID   `json:"disk,omitempty"`
	Tail logmeta.Position `json:"tail,omitzero"`

	Records []record.Record `json:"-"`
}

// Reason sorts refusals by what the caller should do.
type Reason string

// The reasons.
const (
	Fenced  Reason = "fenced"  // stop for good
	Unknown Reason = "unknown" // this is not the disk, or it has no such copy
	AtLimit Reason = "limit"   // wait for a checkpoint
	Full    Reason = "full"    // wait for disk space, or go elsewhere
	Failed  Reason = "failed"  // try again, here or elsewhere
)

// A Refusal is a keeper's error.
type Refusal struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a Refusal with a formatted message.
func Refuse(reason Reason, format string, args ...any) error {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// ReasonOf returns the reason for err: "" for nil, and Failed where it has none.
func ReasonOf(err error) Reason {
	if err == nil {
		return ""
	}
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Reason
	}
	return Failed
}

// CheckRead reports whether records answer a read: a chain that passes from and
// stays within to. A from with no Seq stands for any position at its offset.
func CheckRead(records []record.Record, from, to logmeta.Position) error {
	if len(records) == 0 {
		return fmt.Errorf("its copy ends before %v", to)
	}
	first := records[0]
	if !from.Before(first.End()) || !first.IsBase() && from.Before(first.Start()) {
		return fmt.Errorf("it sent %v for %v", first.Start(), from)
	}
	at := first.End()
	for _, r := range records[1:] {
		if r.IsBase() || r.Start() != at {
			return fmt.Errorf("it sent %v after %v", r.Start(), at)
		}
		at = r.End()
	}
	if to.Before(at) {
		return fmt.Errorf("its copy is trimmed beyond %v", to)
	}
	return nil
}
