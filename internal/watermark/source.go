// Package watermark decides how far event time has got: at a spout from its
// records, and at a bolt from its inputs. It does no I/O and reads no clock.
package watermark

import (
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// witnesses is how many records in a row must confirm a jump in time.
const witnesses = 3

// A Source makes a spout task's watermark. A small step forward counts at once. A
// jump counts only as far as several records in a row agree, so that one which is
// dated far ahead makes nothing late.
type Source struct {
	outOfOrder time.Duration
	latest     meta.Time
	// ahead holds the times of the latest records, while each was a jump.
	ahead []meta.Time
}

// NewSource returns a source that resumes from a watermark, or from NoTime.
func NewSource(outOfOrder time.Duration, from meta.Time) *Source {
	s := &Source{outOfOrder: outOfOrder}
	if from != meta.NoTime {
		s.latest = from.Add(outOfOrder)
	}
	return s
}

// Observe takes the time of the next record.
func (s *Source) Observe(t meta.Time) {
	if t <= s.latest || s.near(t) {
		s.latest, s.ahead = max(s.latest, t), s.ahead[:0]
		return
	}
	if len(s.ahead) == witnesses {
		s.ahead = slices.Delete(s.ahead, 0, 1)
	}
	if s.ahead = append(s.ahead, t); len(s.ahead) < witnesses {
		return
	}
	var sorted [witnesses]meta.Time
	copy(sorted[:], s.ahead)
	slices.Sort(sorted[:])
	for i, t := range sorted {
		if i == 0 || s.near(t) {
			s.latest = max(s.latest, t)
		}
	}
}

func (s *Source) near(t meta.Time) bool { return t <= s.latest.Add(max(s.outOfOrder, time.Second)) }

// Watermark returns the watermark, which never goes back.
func (s *Source) Watermark() meta.Time {
	if s.latest == meta.NoTime {
		return meta.NoTime
	}
	return s.latest.Add(-s.outOfOrder)
}
