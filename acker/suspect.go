package acker

import (
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// minFailures is how often a record fails before it may be set aside.
	minFailures = 4
	// maxStrikes is how often it may fail among other tuples' successes.
	maxStrikes = 3
)

// A suspect is a record on which a bolt has failed. Failing alone does not tell a
// bad record from an outage, in which every record fails. A strike does: the same
// task failed on the record twice, and succeeded on something else in between.
type suspect struct {
	failures, tries, strikes int
	// panicked means that it made a task panic which has worked for other tuples.
	panicked bool
	// successes is each task's count when it last failed on the record.
	successes map[meta.TaskID]uint64
}

func (s *suspect) likely() bool { return s.strikes > 0 || s.panicked }

func (a *Acker) accuse(f *batch.Failure) *suspect {
	s := a.suspects[f.Offset]
	if s == nil {
		s = &suspect{}
		a.suspects[f.Offset] = s
	}
	s.accuse(f)
	return s
}

func (s *suspect) accuse(f *batch.Failure) {
	if s.successes == nil {
		s.successes = map[meta.TaskID]uint64{}
	}
	if before, ok := s.successes[f.Task]; ok && f.Successes > before {
		s.strikes++
	}
	s.successes[f.Task] = f.Successes
	s.failures++
	s.tries += f.Tries
	s.panicked = s.panicked || f.Cause == batch.Panicked && f.Successes > 0
}

// guilty reports whether a suspect's failing tuple should be set aside. When only
// suspects are left there will be no more strikes, and less evidence has to do.
func (a *Acker) guilty(s *suspect) bool {
	if s.failures < minFailures || !s.likely() {
		return false
	}
	return s.strikes >= maxStrikes || len(a.suspects) == a.open
}
