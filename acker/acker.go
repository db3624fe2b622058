// Package acker tracks the tuple trees of one spout task, and decides which
// records are done, which are replayed and when, and which are set aside. It
// does no I/O and reads no clock, and one goroutine uses it at a time.
//
// A tree is the XOR of its edge ids. Each id goes in once when its tuple is
// emitted and once when it is acked, in any order, so the XOR is zero when, and
// all but certainly only when, the whole tree is done.
package acker

import (
	"slices"
	"sort"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// Seed is the id of the edge that every tree starts with. The spout acks it once
// it has emitted the record.
const Seed = 1

// Window bounds the bytes that an acker holds: open records, their trees, and
// dead letters that no checkpoint has taken.
const Window = 48 << 20

// What a span, a tree and a letter cost beside their bytes.
const spanCost, treeCost, letterCost = 192, 16, 128

// A Chunk is a run of records that enter the topology together.
type Chunk struct {
	Count int
	// Data is kept for replays until all the records are closed.
	Data []byte
	// Cursor is the source's position after the last record.
	Cursor []byte
	// IDs are the spout's own ids of the records, if it wants their outcomes.
	IDs []uint64
}

type state uint8

const (
	running state = iota
	waiting       // for its replay
	closed
)

type tree struct {
	xor     uint64
	tries   uint32
	state   state
	suspect bool // a bolt failed on an earlier try
	dead    bool // this try has made a dead letter
}

// A span is a chunk with its trees. Once closed it drops both, and merges with
// closed neighbours, so one stuck record does not pin all that came after it.
type span struct {
	Chunk
	first   meta.Offset
	trees   []tree
	open    int
	letters []Letter
}

func (s *span) end() meta.Offset { return s.first + meta.Offset(s.Count) }
func (s *span) cost() int        { return spanCost + cap(s.Data) + s.Count*treeCost }

// A Letter is a tuple that was set aside.
type Letter struct {
	batch.Failure
	// Counts marks the first letter of its record.
	Counts bool

	recordID uint64
}

func (l *Letter) cost() int { return letterCost + len(l.Values) + len(l.Error) }

// An Outcome tells a self-replaying spout what became of a record.
type Outcome struct {
	ID    uint64
	Acked bool
}

// An Acker tracks one incarnation of one spout task.
type Acker struct {
	spout       meta.TaskID
	incarnation meta.Generation

	// spans cover the offsets from the last checkpoint up to next, in order.
	spans []*span
	// recent is the span of the last lookup, which the next is likely to hit.
	recent *span
	next   meta.Offset
	// open counts the trees that are running or in replays.
	open  int
	bytes int

	checkpoint Checkpoint
	replays    replayQueue
	suspects   map[meta.Offset]*suspect
	outcomes   []Outcome
	crashes    Crashes
	// calmUntil holds back a lone suspect; see Crashed.
	calmUntil time.Time
}

// New returns an acker that resumes from a checkpoint.
func New(spout meta.TaskID, incarnation meta.Generation, from meta.Offset, cursor []byte) *Acker {
	return &Acker{
		spout: spout, incarnation: incarnation, next: from,
		checkpoint: Checkpoint{Offset: from, Cursor: cursor}, suspects: map[meta.Offset]*suspect{},
	}
}

// Open starts a tree for each record of a chunk that is not empty, and returns
// the first one's root; the others follow by offset. If it returns false the
// records must not be emitted yet, and will come from Due.
//
// The acker replays a record that fails, unless the chunk has IDs.
func (a *Acker) Open(c Chunk) (batch.Root, bool) {
	s := &span{Chunk: c, first: a.next, trees: make([]tree, c.Count), open: c.Count}
	for i := range s.trees {
		s.trees[i].xor = Seed
	}
	a.spans = append(a.spans, s)
	a.next, a.open, a.bytes = s.end(), a.open+c.Count, a.bytes+s.cost()
	if a.careful() {
		for i := range s.trees {
			a.abandon(s, &s.trees[i], s.first+meta.Offset(i), time.Time{})
		}
		return batch.Root{}, false
	}
	if c.IDs == nil {
		a.crashes.Running = Range{a.checkpoint.Offset, a.next}
	}
	return a.root(s.first, &s.trees[0]), true
}

// Pass counts records that are not tracked.
func (a *Acker) Pass(count int) {
	first := a.next
	if a.next += meta.Offset(count); len(a.spans) == 0 {
		a.checkpoint.Offset = a.next
		return
	}
	a.spans = append(a.spans, &span{Chunk: Chunk{Count: count}, first: first})
	a.mergeWithNext(len(a.spans) - 2)
}

// Closed returns the offset that Checkpoint would.
func (a *Acker) Closed() meta.Offset { return a.checkpoint.Offset }

// Waiting returns how many records are yet to come from Due.
func (a *Acker) Waiting() int { return len(a.replays) }

// Next returns the offset of the next record.
func (a *Acker) Next() meta.Offset { return a.next }

// Pending returns how many records are open, and how many outcomes wait.
func (a *Acker) Pending() int { return a.open + len(a.outcomes) }

// Full reports whether the spout should open no more for now.
func (a *Acker) Full() bool { return a.bytes >= Window }

func (a *Acker) root(offset meta.Offset, t *tree) batch.Root {
	return batch.Root{Spout: a.spout, Try: batch.NewTry(a.incarnation, t.tries, t.suspect), Offset: offset}
}

// index returns where in spans an offset is, or would be.
func (a *Acker) index(offset meta.Offset) int {
	return sort.Search(len(a.spans), func(i int) bool { return a.spans[i].end() > offset })
}

// find returns the tree at an offset, or nil if its span is closed or unknown.
func (a *Acker) find(offset meta.Offset) (*span, *tree) {
	s := a.recent
	if s == nil || offset-s.first >= meta.Offset(len(s.trees)) {
		i := a.index(offset)
		if i == len(a.spans) || offset-a.spans[i].first >= meta.Offset(len(a.spans[i].trees)) {
			return nil, nil
		}
		s, a.recent = a.spans[i], a.spans[i]
	}
	return s, &s.trees[offset-s.first]
}

// running returns the tree of a root, or nil if that try is over.
func (a *Acker) running(root batch.Root) (*span, *tree) {
	s, t := a.find(root.Offset)
	if t == nil || !a.runs(t, root) {
		return nil, nil
	}
	return s, t
}

func (a *Acker) runs(t *tree, root batch.Root) bool {
	return t.state == running && a.root(root.Offset, t) == root
}

// Ack applies acks. Those for a try that is over are ignored.
func (a *Acker) Ack(acks ...batch.Ack) {
	s := &span{} // Acks mostly come in order.
	for i := range acks {
		ack := &acks[i]
		if ack.Offset-s.first >= meta.Offset(len(s.trees)) {
			found, _ := a.find(ack.Offset)
			if found == nil {
				continue
			}
			s = found
		}
		t := &s.trees[ack.Offset-s.first]
		if !a.runs(t, ack.Root) {
			continue
		}
		if t.xor ^= ack.XOR; t.xor != 0 {
			continue
		}
		if s.IDs != nil && !t.dead { // The outcome of a dead one waits for Stored.
			a.outcomes = append(a.outcomes, Outcome{ID: s.IDs[ack.Offset-s.first], Acked: true})
		}
		if t.suspect {
			delete(a.suspects, ack.Offset)
		}
		a.close(s, t)
	}
}

func (a *Acker) close(s *span, t *tree) {
	t.state = closed
	a.open--
	if s.open--; s.open > 0 {
		return
	}
	a.bytes -= s.cost()
	s.Data, s.IDs, s.trees = nil, nil, nil
	i := a.index(s.first)
	a.mergeWithNext(i)
	if i > 0 {
		a.mergeWithNext(i - 1)
		return
	}
	a.checkpoint.Offset, a.checkpoint.Cursor = s.end(), s.Cursor
	a.checkpoint.Letters = append(a.checkpoint.Letters, s.letters...)
	a.spans[0] = nil
	a.spans = a.spans[1:]
}

func (a *Acker) mergeWithNext(i int) {
	if i+1 == len(a.spans) || a.spans[i].open > 0 || a.spans[i+1].open > 0 {
		return
	}
	s, next := a.spans[i], a.spans[i+1]
	s.Count, s.Cursor, s.letters = s.Count+next.Count, next.Cursor, append(s.letters, next.letters...)
	a.spans = slices.Delete(a.spans, i+1, i+2)
}

// A Checkpoint is the prefix of the records that is closed.
type Checkpoint struct {
	// Offset is the first record of the lowest chunk that is still open.
	Offset meta.Offset
	Cursor []byte
	// Letters are those below Offset that no earlier checkpoint took. They are
	// held until then because a record that is replayed makes its letters again.
	Letters []Letter
}

// Checkpoint returns the closed prefix, and hands over its letters.
func (a *Acker) Checkpoint() Checkpoint {
	c := a.checkpoint
	a.checkpoint.Letters = nil
	for i := range c.Letters {
		a.bytes -= c.Letters[i].cost()
	}
	return c
}

// Stored acks the records of a self-replaying spout whose letters are now durable.
func (a *Acker) Stored(letters []Letter) {
	for _, l := range letters {
		if l.Counts {
			a.outcomes = append(a.outcomes, Outcome{ID: l.recordID, Acked: true})
		}
	}
}

// Outcomes hands over the outcomes so far, which are valid until the next call of any method.
func (a *Acker) Outcomes() []Outcome {
	outcomes := a.outcomes
	a.outcomes = outcomes[:0]
	return outcomes
}
