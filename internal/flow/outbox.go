package flow

import (
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// Linger is about the longest that a busy task holds back a batch or an ack.
const Linger = 5 * time.Millisecond

// MinBatch is the size, in bytes, at which a channel's batches start.
const MinBatch = 128

// maxAcks bounds the acks that wait for a flush.
const maxAcks = 512

// maxError bounds the text of a failure.
const maxError = 4096

// Ackers takes acks and failures to the spout tasks that own their roots, in order.
type Ackers interface {
	// Ack must not keep the slice.
	Ack([]batch.Ack)
	// Fail also takes the failures of untracked tuples.
	Fail(*batch.Failure)
}

// Counts are a task's totals.
type Counts struct {
	Emitted, Succeeded, Failed uint64
	// Waited is the time spent sending, which is mostly waiting for credit.
	Waited time.Duration
	// Unsettled counts the tuples that a collector holds, and UnsettledFor is the
	// oldest's age at the last sweep.
	Unsettled    int
	UnsettledFor time.Duration
}

// An Outbox is all that leaves a task. One goroutine uses it at a time.
//
// The edge ids of the tuples that it emits and acks are XORed together while the
// anchors stay the same, so a tree costs a task one ack however many of its
// tuples pass in a row.
type Outbox struct {
	_ cpu.CacheLinePad // Tasks are made one after another, and then write at once.
	Counts
	Streams  Streams
	Activity *Activity
	// Scratch is room in which to encode an emit.
	Scratch []byte

	task    meta.TaskID
	ackers  Ackers
	plain   *Stream              // the default stream, unless it is direct
	keyed   []channel            // of plain's only subscriber, if that is grouped by the stream's only field
	tapped  *atomic.Pointer[Tap] // plain's
	anchors batch.Anchors
	// stamp changes with anchors, and is never 0.
	stamp uint64
	xor   uint64
	acks  []batch.Ack
	dirty []*channel
	// spilled is when every channel last had its chance to send.
	spilled time.Time

	// timeField is where the records of timed have their event time.
	timed     *Stream
	timeField int

	noted *[]meta.TaskID
	view  Tuple
	views arena
	_     cpu.CacheLinePad
}

// NewOutbox returns the outbox of a task.
func NewOutbox(task meta.TaskID, streams Streams, ackers Ackers) *Outbox {
	o := &Outbox{task: task, Streams: streams, Activity: &Activity{}, ackers: ackers, stamp: 1, Scratch: make([]byte, 0, 256)}
	for _, s := range streams {
		for _, sub := range s.Subscribers {
			sub.byFields, sub.keyed = sub.Grouping == grouping.Fields, sub.Grouping.Keyed()
			sub.single = sub.Grouping != grouping.All && sub.Grouping != grouping.Direct && sub.Grouping != grouping.Custom
			sub.channels = make([]channel, len(sub.Tasks))
			for i := range sub.channels {
				sub.channels[i] = channel{limit: MinBatch, target: sub.Tasks[i], pipe: sub.Pipes[i], sub: sub}
				sub.channels[i].Reset()
			}
		}
		if s.plain = s.Name == meta.DefaultStream && !s.direct(); s.plain {
			o.plain = s
			if subs := s.Subscribers; len(subs) == 1 && s.Tap != nil && subs[0].byFields && len(s.Fields) == 1 && len(subs[0].Origin.Key) == 1 {
				o.keyed, o.tapped = subs[0].channels, s.Tap
			}
		}
	}
	return o
}

// An Address says where an emit goes. The zero value is the default stream.
type Address struct {
	Stream string
	Direct meta.TaskID
	// Noted, if set, gains the tasks to which the tuple is sent.
	Noted *[]meta.TaskID
}

// Plain returns the default stream, or nil if there is none or it is direct.
func (o *Outbox) Plain() *Stream { return o.plain }

// EmitPlain emits the count values in Scratch on the default stream.
func (o *Outbox) EmitPlain(count int) error {
	if s := o.plain; s != nil && count == len(s.Fields) && len(o.Scratch) <= batch.MaxTuple {
		o.Emit(s, 0, o.Scratch)
		return nil
	}
	return o.EmitTo(Address{}, count)
}

// EmitKey is a short cut for a tuple that is only a short string, and goes by that
// to one bolt: it stays in registers until it is in its batch. It reports whether
// it could be taken.
func (o *Outbox) EmitKey(key string) bool {
	if len(o.keyed) == 0 || len(key) >= batch.MaxShort || o.tapped.Load() != nil {
		return false
	}
	short, hash := batch.ShortString(key)
	ch := &o.keyed[grouping.ShardOf(hash).Owner(len(o.keyed))]
	if ch.stamp != o.stamp {
		o.anchor(ch)
	}
	if end := len(ch.Body) + 16; end >= ch.limit || end > cap(ch.Body) {
		return false
	}
	o.Emitted++
	o.plain.emitted++
	o.xor ^= ch.AddShort(short)
	return true
}

// EmitTo emits the count values in Scratch.
func (o *Outbox) EmitTo(to Address, count int) error {
	s, err := o.Streams.Find(to.Stream, to.Direct, count, len(o.Scratch))
	if err != nil {
		return err
	}
	o.noted = to.Noted
	defer func() { o.noted = nil }()
	o.Emit(s, to.Direct, o.Scratch)
	return nil
}

// Anchor puts the emits and acks that follow in the given trees, and returns the
// anchors that held before.
func (o *Outbox) Anchor(anchors batch.Anchors) batch.Anchors {
	o.gather()
	was := o.anchors
	o.anchors = anchors
	o.stamp++
	return was
}

// EmitRecord emits a spout's record as the first tuple of its tree, and settles the edge that the tree starts with.
func (o *Outbox) EmitRecord(root batch.Root, at meta.Time, s *Stream, r *batch.Record) {
	o.gather()
	o.anchors.Root, o.anchors.Time = root, at
	o.stamp++
	o.Emit(s, r.Direct, r.Values)
	o.AckID(acker.Seed)
}

// Detach takes the emits that follow out of all trees, and returns the anchors that held before.
func (o *Outbox) Detach() batch.Anchors { return o.Anchor(batch.Anchors{Time: o.anchors.Time}) }

// SetTime sets the event time of the emits that follow.
func (o *Outbox) SetTime(t meta.Time) {
	if t != o.anchors.Time {
		o.anchors.Time = t
		o.stamp++
	}
}

// KeepLate stores a tuple that came too late beside the dead letters. It does not settle it.
func (o *Outbox) KeepLate(t *Tuple, reason string) {
	o.ackers.Fail(&batch.Failure{Edge: t.origin.Edge, Task: o.task, Values: strings.Clone(t.values), Error: reason, Tries: 1, Cause: batch.Late, Time: t.Time()})
}

// AnchorTo puts the emits and acks that follow in the trees of t.
func (o *Outbox) AnchorTo(t *Tuple) {
	o.gather()
	o.anchors.Set(&t.anchors)
	o.stamp++
}

// Ack settles a tuple, to which the outbox must be anchored.
func (o *Outbox) Ack(t *Tuple) { o.AckID(t.id) }

// AckID settles the edge with this id in the current trees.
func (o *Outbox) AckID(id uint64) {
	o.xor ^= id
	o.Succeeded++
}

// gather turns the running XOR into acks.
func (o *Outbox) gather() {
	if o.xor != 0 && o.anchors.Tracked() {
		o.acks = append(o.acks, batch.Ack{}) // It is filled in as by Anchors.Set.
		ack := &o.acks[len(o.acks)-1]
		ack.Spout, ack.Try, ack.Offset, ack.XOR = o.anchors.Spout, o.anchors.Try, o.anchors.Offset, o.xor
		for _, root := range o.anchors.More {
			o.acks = append(o.acks, batch.Ack{Root: root, XOR: o.xor})
		}
	}
	o.xor = 0
	if len(o.acks) >= maxAcks {
		o.flushAcks()
	}
}

func (o *Outbox) flushAcks() {
	if len(o.acks) > 0 {
		o.ackers.Ack(o.acks)
		o.acks = o.acks[:0]
	}
}

// Fail settles a tuple that was tried so many times and did not succeed.
func (o *Outbox) Fail(t *Tuple, cause batch.Cause, err error, tries int) {
	o.Failed++
	o.fail(t, o.task, cause, err.Error(), tries)
}

func (o *Outbox) fail(t *Tuple, at meta.TaskID, cause batch.Cause, reason string, tries int) {
	// A failure may settle the tuple, so the ids of its children must go first.
	o.gather()
	o.flushAcks()
	if len(reason) > maxError {
		reason = strings.ToValidUTF8(reason[:maxError], "") + "…"
	}
	f := batch.Failure{
		Root: t.anchors.Root, ID: t.id, Edge: t.origin.Edge, Task: at, Values: strings.Clone(t.values),
		Error: reason, Tries: tries, Successes: o.Succeeded, Cause: cause, Time: t.Time(),
	}
	o.ackers.Fail(&f)
	for _, root := range t.anchors.More {
		if cause == batch.Rejected { // One dead letter is enough.
			o.acks = append(o.acks, batch.Ack{Root: root, XOR: t.id})
			continue
		}
		f.Root = root
		o.ackers.Fail(&f)
	}
}

// send sends a channel's batch. A slow target must not hold up the other targets
// or the acks, so whatever can leave at once does so before a long wait.
func (o *Outbox) send(ch *channel) {
	start := time.Now()
	o.Activity.sending(ch.target, start)
	if start.Sub(o.spilled) > Linger || !ch.pipe.Ready(Linger) {
		o.spilled = start
		for _, other := range o.dirty {
			if other != ch && len(other.Body) > 0 && other.pipe.Ready(0) {
				o.push(other)
			}
		}
		o.gather()
		o.flushAcks()
	}
	o.push(ch)
	end := time.Now()
	o.Activity.sending(0, end)
	o.Waited += end.Sub(start)
}

func (o *Outbox) push(ch *channel) {
	var ok bool
	if ch.limit, ok = ch.pipe.Send(ch.Seed, ch.Body); !ok {
		t := Tuple{origin: ch.sub.Origin}
		for r := batch.NewReader(string(ch.Body), ch.Seed, len(t.origin.Fields)); r.Next(); {
			t.Load(&r)
			o.fail(&t, ch.target, batch.Rejected, "the cycle's queue to this bolt is full", 0)
		}
	}
	ch.Reset()
	ch.stamp = 0
}

// Flush sends every batch and ack.
func (o *Outbox) Flush() {
	o.spilled = time.Now()
	for _, ch := range o.dirty {
		if len(ch.Body) > 0 {
			o.send(ch)
		}
		ch.dirty = false
		ch.pipe.Flush()
	}
	o.dirty = o.dirty[:0]
	o.gather()
	o.flushAcks()
	for _, s := range o.Streams {
		if s.Total != nil && s.emitted > 0 {
			s.Total.Add(s.emitted)
			s.emitted = 0
		}
	}
	if cap(o.Scratch) > 1<<20 {
		o.Scratch = nil
	}
}

// Mark flushes, and sends a mark to every task downstream.
func (o *Outbox) Mark(m batch.Mark, value uint64) {
	o.Flush()
	for _, s := range o.Streams {
		for _, sub := range s.Subscribers {
			if sub.Unmarked {
				continue
			}
			for _, pipe := range sub.Pipes {
				pipe.Mark(m, value)
			}
		}
	}
}
