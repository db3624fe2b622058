package batch

import (
	"encoding/binary"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// FrameType is the first byte of a frame between two workers. The frames'
// version is in the ALPN name of the connection. Numbers are uvarints unless a
// size is given, and a channel is its edge, sender and target.
//
//	Data     channel, generation, seed (8), body
//	Mark     channel, generation, kind, value
//	Credit   channel, bytes, nanoseconds, time
//	Acks     spout, then for each: zigzag offset change << 1 | new try, [try], XOR (8)
//	Failure  root, edge id (8), edge, task, tries, successes, cause, time, counted error, counted values
//	Reset    nothing
//	Control  JSON, about a checkpoint
type FrameType byte

// The frames.
const (
	DataFrame FrameType = iota + 1
	MarkFrame
	CreditFrame
	AcksFrame
	FailureFrame
	// ResetFrame says that frames were lost, so every open tree must be replayed.
	ResetFrame
	ControlFrame
)

// A Channel is the FIFO path from one task to another, along one edge.
type Channel struct {
	// Edge is an index into the graph's edges.
	Edge           int
	Sender, Target meta.TaskID
}

func (c Channel) append(buf []byte, t FrameType) []byte {
	return appendUvarints(append(buf, byte(t)), uint64(c.Edge), uint64(c.Sender), uint64(c.Target))
}

func (d *decoder[S]) channel() Channel {
	return Channel{Edge: int(d.uvarint()), Sender: meta.TaskID(d.uvarint()), Target: meta.TaskID(d.uvarint())}
}

// Mark is a signal that keeps its place among a channel's batches.
type Mark uint8

// The marks.
const (
	// End says that the sender's input has ended.
	End Mark = iota + 1
	// Barrier divides the tuples in the checkpoint numbered Value from the rest.
	Barrier
	// Watermark gives the sender's watermark in Value.
	Watermark
	// Idle is Watermark, and also says not to wait for the sender until its next one.
	Idle
)

// A Message is what a channel carries: a batch, or else a mark.
type Message struct {
	Channel
	Generation meta.Generation
	Mark       Mark
	Value      uint64
	Seed       uint64
	Body       string
}

// AppendHeader appends the message's frame up to its body.
func (m *Message) AppendHeader(buf []byte) []byte {
	if m.Mark != 0 {
		return appendUvarints(m.append(buf, MarkFrame), uint64(m.Generation), uint64(m.Mark), m.Value)
	}
	return binary.LittleEndian.AppendUint64(appendUvarints(m.append(buf, DataFrame), uint64(m.Generation)), m.Seed)
}

// DecodeMessage decodes a data or mark frame, and copies the body.
func DecodeMessage(frame []byte) (Message, error) {
	d := decoder[[]byte]{rest: frame[1:]}
	m := Message{Channel: d.channel(), Generation: meta.Generation(d.uvarint())}
	if FrameType(frame[0]) == MarkFrame {
		m.Mark, m.Value = Mark(d.uvarint()), d.uvarint()
	} else {
		m.Seed = d.uint64()
		m.Body = string(d.rest)
	}
	return m, d.err()
}

// A Credit tells a sender that one of its batches has been processed.
type Credit struct {
	Channel
	Bytes int
	// Took is how long the target spent on the batch.
	Took time.Duration
	// Reached is the target's watermark, or EndOfTime if it takes no partial results.
	Reached meta.Time
}

// AppendCredit appends a credit frame.
func AppendCredit(buf []byte, c Credit) []byte {
	return appendUvarints(c.append(buf, CreditFrame), uint64(c.Bytes), uint64(c.Took), uint64(c.Reached))
}

// DecodeCredit decodes a credit frame.
func DecodeCredit(frame []byte) (Credit, error) {
	d := decoder[[]byte]{rest: frame[1:]}
	c := Credit{Channel: d.channel(), Bytes: int(d.uvarint()), Took: time.Duration(d.uvarint()), Reached: meta.Time(d.uvarint())}
	return c, d.err()
}

// An Ack is the XOR of edge ids that were made or settled in one tree.
type Ack struct {
	Root
	XOR uint64
}

// AppendAcks appends a frame of one or more acks, all for the same spout task.
func AppendAcks(buf []byte, acks []Ack) []byte {
	buf = appendUvarints(append(buf, byte(AcksFrame)), uint64(acks[0].Spout))
	var last Root
	for _, a := range acks {
		step := zigzag(int64(a.Offset-last.Offset)) << 1
		if a.Try == last.Try {
			buf = binary.AppendUvarint(buf, step)
		} else {
			buf = appendUvarints(buf, step|1, uint64(a.Try))
		}
		buf, last = binary.LittleEndian.AppendUint64(buf, a.XOR), a.Root
	}
	return buf
}

// DecodeAcks appends the acks of a frame to acks.
func DecodeAcks(acks []Ack, frame []byte) ([]Ack, error) {
	d := decoder[[]byte]{rest: frame[1:]}
	root := Root{Spout: meta.TaskID(d.uvarint())}
	for len(d.rest) > 0 {
		step := d.uvarint()
		root.Offset += meta.Offset(unzigzag(step >> 1))
		if step&1 == 1 {
			root.Try = Try(d.uvarint())
		}
		acks = append(acks, Ack{Root: root, XOR: d.uint64()})
	}
	return acks, d.err()
}

// A Failure says that a task could not process a tuple. It takes the place of
// the tuple's ack, and holds all that a dead letter needs.
type Failure struct {
	Root
	// ID is the tuple's edge id.
	ID uint64
	// Edge is the edge that the tuple came along, or NoEdge.
	Edge   int
	Task   meta.TaskID
	Values string
	Error  string
	Tries  int
	// Successes is how many tuples the task had processed without failing.
	Successes uint64
	Cause     Cause
	Time      meta.Time
}

// NoEdge is the edge of a record that failed as a whole. The values of such a
// failure start with the name of the record's stream.
const NoEdge = -1

// Cause sorts failures.
type Cause uint8

// The causes.
const (
	Failed   Cause = iota // an error, a fail or a timeout
	Panicked              // more likely the tuple's fault than an outage
	Rejected              // it can never succeed
	Late                  // it came after its window had closed, and is settled apart from this
)

// AppendFailure appends a failure frame.
func AppendFailure(buf []byte, f *Failure) []byte {
	buf = binary.LittleEndian.AppendUint64(appendRoot(append(buf, byte(FailureFrame)), f.Root), f.ID)
	buf = appendUvarints(buf, uint64(f.Edge), uint64(f.Task), uint64(f.Tries), f.Successes, uint64(f.Cause), uint64(f.Time))
	return appendCounted(appendCounted(buf, f.Error), f.Values)
}

// DecodeFailure decodes a failure frame.
func DecodeFailure(frame []byte) (Failure, error) {
	d := decoder[[]byte]{rest: frame[1:]}
	f := Failure{
		Root: d.root(), ID: d.uint64(), Edge: int(d.uvarint()), Task: meta.TaskID(d.uvarint()),
		Tries: int(d.uvarint()), Successes: d.uvarint(), Cause: Cause(d.uvarint()), Time: meta.Time(d.uvarint()),
		Error: string(d.counted()), Values: string(d.counted()),
	}
	return f, d.err()
}
