package multilang

import (
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/topology"
)

// A child is sent as much as it gets through in about targetDelay: enough that it
// never waits, and so little that a tick or a checkpoint does not wait long either.
const (
	targetDelay          = 100 * time.Millisecond
	minWindow, maxWindow = 2, 4096
	maxUnreadBytes       = 1 << 20
	// maxMarks bounds the heartbeats that are unanswered.
	maxMarks = 64
)

// resize returns the window that follows one which took delay to get through.
func resize(window int, delay time.Duration) int {
	switch {
	case delay > targetDelay:
		window /= 2
	case delay < targetDelay/2:
		window *= 2
	}
	return min(max(window, minWindow), maxWindow)
}

// tupleID numbers the tuples that a child is sent, from 1.
type tupleID int64

// A position is how much has been sent, up to and including a tuple.
type position struct {
	id    tupleID
	bytes int64
}

type entry struct {
	tuple *topology.Tuple
	bytes int64
	// emitted means that something is anchored to the tuple.
	emitted bool
}

// A mark is a heartbeat. A child takes its messages in order, so the answer shows
// that it has been through the tuples before.
type mark struct {
	position
	at time.Time
	// full means that half a window was sent since the last, so its delay says
	// something about the window.
	full bool
}

// A ledger is what a bolt's child has been sent, has read, and has yet to settle.
//
// Only unread tuples count against the window: a child may hold any number that it
// has read, as one does that works in batches.
type ledger struct {
	open               map[tupleID]entry
	sent, marked, read position
	marks              []mark
	window             int
	// Tuples up to forgotten may have been dropped unsettled, after their timeout.
	forgotten tupleID
	// justFailed means that the last thing that the child did to a tuple was to fail it.
	justFailed bool
}

func newLedger() ledger { return ledger{open: map[tupleID]entry{}, window: 4 * minWindow} }

func (l *ledger) unread() int { return int(l.sent.id - l.read.id) }

func (l *ledger) full() bool {
	return l.unread() >= l.window || l.sent.bytes-l.read.bytes >= maxUnreadBytes
}

// add notes that the next tuple was sent, and reports whether a heartbeat should follow.
func (l *ledger) add(t *topology.Tuple, size int) bool {
	l.sent = position{l.sent.id + 1, l.sent.bytes + int64(size)}
	l.open[l.sent.id] = entry{tuple: t, bytes: l.sent.bytes}
	return l.halfSent() || l.full() && len(l.marks) == 0
}

func (l *ledger) halfSent() bool {
	return int(l.sent.id-l.marked.id) >= l.window/2 || l.sent.bytes-l.marked.bytes >= maxUnreadBytes/2
}

// mark notes a heartbeat, unless there are too many.
func (l *ledger) mark(now time.Time) bool {
	if len(l.marks) == maxMarks {
		return false
	}
	l.marks, l.marked = append(l.marks, mark{l.sent, now, l.halfSent()}), l.sent
	return true
}

// sync notes the answer to a heartbeat.
func (l *ledger) sync(now time.Time) {
	if len(l.marks) == 0 {
		return
	}
	m := l.marks[0]
	l.marks = slices.Delete(l.marks, 0, 1)
	if l.reach(m.position); m.full {
		l.window = resize(l.window, now.Sub(m.at))
	}
}

func (l *ledger) reach(p position) {
	if p.id > l.read.id {
		l.read = p
	}
}

// tuple returns an open tuple, or nil.
func (l *ledger) tuple(id tupleID) *topology.Tuple { return l.open[id].tuple }

// anchor is tuple for one that an emit names.
func (l *ledger) anchor(id tupleID) *topology.Tuple {
	e, ok := l.open[id]
	if ok && !e.emitted {
		e.emitted = true
		l.open[id] = e
	}
	l.justFailed = false
	return e.tuple
}

func (l *ledger) settle(id tupleID, failed bool) {
	if e, ok := l.open[id]; ok {
		delete(l.open, id)
		l.reach(position{id, e.bytes})
		l.justFailed = failed
	}
}

// between returns the open tuples after one id and up to another.
func (l *ledger) between(after, upTo tupleID) map[tupleID]*topology.Tuple {
	tuples := map[tupleID]*topology.Tuple{}
	for id, e := range l.open {
		if after < id && id <= upTo {
			tuples[id] = e.tuple
		}
	}
	return tuples
}

func (l *ledger) forget(id tupleID) {
	delete(l.open, id)
	l.forgotten = max(l.forgotten, id)
}

// blame divides the open tuples of a child that is gone into those that it was
// working on, and the rest, in order. To fail them all would make a dead letter
// of each that merely keeps waiting behind a tuple that kills the child.
func (l *ledger) blame() (blamed, spared []*topology.Tuple) {
	ids := slices.Sorted(maps.Keys(l.open))
	var guess tupleID
	if len(ids) > 0 && !l.justFailed && !slices.ContainsFunc(ids, func(id tupleID) bool { return l.open[id].emitted }) {
		// It is the first that was not read, or else the oldest.
		i, _ := slices.BinarySearch(ids, l.read.id+1)
		guess = ids[i%len(ids)]
	}
	for _, id := range ids {
		if e := l.open[id]; e.emitted || id == guess {
			blamed = append(blamed, e.tuple)
		} else {
			spared = append(spared, e.tuple)
		}
	}
	return blamed, spared
}
