package probe

import (
	"slices"
	"time"
)

// A Lane joins one spout task to one sink task, each by its index.
type Lane struct{ Spout, Sink int }

// A Path is a lane, with the processes that made a record and that took it.
type Path struct {
	Lane
	SpoutPID, SinkPID int
}

func (p Path) touches(pid int) bool { return p.SpoutPID == pid || p.SinkPID == pid }

// A Beat counts the tuples on a path since its last beat.
type Beat struct {
	Path
	// At is when the last of them reached the sink.
	At     time.Time
	Tuples uint64
}

// A History is beats. Those of one path are in order of time.
type History []Beat

// Tuples returns how many reached the sinks.
func (h History) Tuples() (n uint64) {
	for _, b := range h {
		n += b.Tuples
	}
	return n
}

// Between returns the beats after from, and up to to.
func (h History) Between(from, to time.Time) (part History) {
	for _, b := range h {
		if b.At.After(from) && !b.At.After(to) {
			part = append(part, b)
		}
	}
	return part
}

// Shows reports whether the process has made or taken any record.
func (h History) Shows(pid int) bool {
	return slices.ContainsFunc(h, func(b Beat) bool { return b.touches(pid) })
}

// Resumed returns how long after since it was until every lane had carried a
// record that the lost process, if any, neither made nor took. So neither the
// last output of a process that is cut off, nor a replay of its log, counts.
func (h History) Resumed(since time.Time, lost int) (took time.Duration, ok bool) {
	first := map[Lane]time.Duration{}
	for _, b := range h {
		after := b.At.Sub(since)
		if known, seen := first[b.Lane]; after > 0 && !b.touches(lost) && (!seen || after < known) {
			first[b.Lane] = after
		}
	}
	for _, after := range first {
		took = max(took, after)
	}
	return took, len(first) == Tasks*Tasks
}

// LongestPause returns the longest time, between from and to, for which some lane was silent.
func (h History) LongestPause(from, to time.Time) (longest time.Duration) {
	times := map[Lane][]time.Time{}
	for _, b := range h.Between(from, to) {
		times[b.Lane] = append(times[b.Lane], b.At)
	}
	if len(times) < Tasks*Tasks {
		return to.Sub(from)
	}
	for _, beats := range times {
		slices.SortFunc(beats, time.Time.Compare)
		last := from
		for _, at := range append(beats, to) {
			longest, last = max(longest, at.Sub(last)), at
		}
	}
	return longest
}
