package acker

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// A record is replayed firstBackoff after it fails, and twice as late each time
// that it fails again. The longest wait grows with the number of suspects, so that
// a long outage is not met with a storm of replays.
const firstBackoff = 10 * time.Millisecond

func (a *Acker) backoff(s *suspect) time.Duration {
	longest := min(max(time.Duration(len(a.suspects))*firstBackoff, 2*time.Second), 30*time.Second)
	return min(firstBackoff<<min(s.failures-1, 16), longest)
}

// Fail applies a failure, which either sets its tuple aside and lets the rest of
// the tree go on, or fails the tree. It reports whether the tuple was set aside.
func (a *Acker) Fail(f *batch.Failure, now time.Time) bool {
	s, t := a.running(f.Root)
	if t == nil {
		return false
	}
	letter := Letter{Failure: *f, Counts: !t.dead}
	if s.IDs != nil {
		letter.recordID = s.IDs[f.Offset-s.first]
	}
	if f.Cause != batch.Rejected {
		if s.IDs != nil {
			a.abandon(s, t, f.Offset, now)
			return false
		}
		sus := a.accuse(f)
		if !a.guilty(sus) {
			t.suspect = true
			a.abandon(s, t, f.Offset, now.Add(a.backoff(sus)))
			return false
		}
		letter.Tries = sus.tries
	}
	t.dead = true
	s.letters = append(s.letters, letter)
	a.bytes += letter.cost()
	a.Ack(batch.Ack{Root: f.Root, XOR: f.ID})
	return true
}

// FailAll fails every running tree, because tuples or acks were lost. That is no
// record's fault, so none becomes a suspect.
func (a *Acker) FailAll(now time.Time) {
	for _, s := range slices.Clone(a.spans) {
		trees := s.trees // Closing the last tree empties s.trees.
		for i := range trees {
			if t := &trees[i]; t.state == running {
				a.abandon(s, t, s.first+meta.Offset(i), now.Add(firstBackoff))
			}
		}
	}
}

// abandon ends a record's try, and sees to it that there is another.
func (a *Acker) abandon(s *span, t *tree, offset meta.Offset, replayAt time.Time) {
	if t.dead {
		t.dead = false
		s.letters = slices.DeleteFunc(s.letters, func(l Letter) bool {
			if l.Offset == offset {
				a.bytes -= l.cost()
			}
			return l.Offset == offset
		})
	}
	if s.IDs != nil {
		a.outcomes = append(a.outcomes, Outcome{ID: s.IDs[offset-s.first]})
		a.close(s, t)
		return
	}
	t.state = waiting
	heap.Push(&a.replays, due{at: replayAt, offset: offset})
}

// A Replay is a record to emit again.
type Replay struct {
	Root batch.Root
	// The record is at Index in the chunk Data.
	Data  []byte
	Index int
	// Crashes, if not 0, is how often the record alone has crashed a worker. It
	// must then be rejected instead.
	Crashes int
}

// maxReplays bounds what one call of Due returns, outside a hunt for a crash.
const maxReplays = 4096

// Due starts new trees for records whose replay is due.
func (a *Acker) Due(now time.Time) []Replay {
	if at, ok := a.NextDue(); !ok || at.After(now) {
		return nil
	}
	if a.careful() {
		return a.round(now)
	}
	var replays []Replay
	for len(replays) < maxReplays && a.replays.due(now) {
		replays = append(replays, a.restart())
	}
	if a.crashes.Running.High == 0 {
		a.crashes.Running = Range{a.checkpoint.Offset, a.next}
	}
	return replays
}

// restart starts the tree of the first record in the queue.
func (a *Acker) restart() Replay {
	offset := heap.Pop(&a.replays).(due).offset
	s, t := a.find(offset)
	t.xor, t.state = Seed, running
	t.tries++
	return Replay{Root: a.root(offset, t), Data: s.Data, Index: int(offset - s.first)}
}

// NextDue returns when Due will next return something, unless that waits for acks.
func (a *Acker) NextDue() (time.Time, bool) {
	if len(a.replays) == 0 || a.careful() && a.open > len(a.replays) {
		return time.Time{}, false
	}
	if at := a.replays[0].at; at.After(a.calmUntil) {
		return at, true
	}
	return a.calmUntil, true
}

type due struct {
	at     time.Time
	offset meta.Offset
}

// replayQueue is a heap, by time and then by offset.
type replayQueue []due

func (q replayQueue) due(now time.Time) bool { return len(q) > 0 && !q[0].at.After(now) }

func (q replayQueue) Len() int      { return len(q) }
func (q replayQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q replayQueue) Less(i, j int) bool {
	return cmp.Or(q[i].at.Compare(q[j].at), cmp.Compare(q[i].offset, q[j].offset)) < 0
}
func (q *replayQueue) Push(x any) { *q = append(*q, x.(due)) }
func (q *replayQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
