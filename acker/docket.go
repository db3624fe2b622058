package acker

import (
	"maps"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// maxCharges bounds a docket. Later failures wait until earlier ones are settled.
	maxCharges = 1 << 16
	// enoughFailures is when a likely suspect is set aside with too few strikes, as
	// the last record of an input has.
	enoughFailures = 6
	// chargeLife is how long a charge is kept after its last failure.
	chargeLife = 10 * time.Minute
)

// A Charge names tuples on which a bolt has failed, in a way that outlasts a rewind.
type Charge struct {
	Bolt string
	// Spout and Offset are the source record, and zero if the tuple is untracked.
	Spout  meta.TaskID
	Offset meta.Offset
	// Values is a hash of the tuple, or 0 for every tuple of the record.
	Values uint64
}

// A Verdict says why a tuple is set aside.
type Verdict struct {
	Error           string
	Tries, Failures int
}

// A Docket tells bad tuples from outages in a topology that rewinds, as an Acker
// does in one that replays. One goroutine uses it at a time.
type Docket map[Charge]*trial

type trial struct {
	suspect
	run    meta.Generation
	at     time.Time
	reason string
}

func (t *trial) verdict() (Verdict, bool) {
	guilty := t.failures >= minFailures && t.likely() && (t.strikes >= maxStrikes || t.failures >= enoughFailures)
	return Verdict{Error: t.reason, Tries: t.tries, Failures: t.failures}, guilty
}

// Accuse notes a failure, of which only the first in each run counts, and reports
// whether the tuple should be set aside.
func (d Docket) Accuse(c Charge, f *batch.Failure, run meta.Generation, now time.Time) (Verdict, bool) {
	t := d[c]
	switch {
	case t == nil && len(d) >= maxCharges:
		return Verdict{}, false
	case t == nil:
		t = &trial{}
		d[c] = t
	case t.run == run:
		return t.verdict()
	}
	t.run, t.at, t.reason = run, now, f.Error
	t.accuse(f)
	return t.verdict()
}

// Likely reports whether a tuple has failed while others succeeded.
func (d Docket) Likely(c Charge) bool { return d[c] != nil && d[c].likely() }

// Verdicts returns the tuples that a bolt should set aside, or nil if there are none.
func (d Docket) Verdicts(bolt string) (verdicts map[Charge]Verdict) {
	for c, t := range d {
		if v, guilty := t.verdict(); guilty && c.Bolt == bolt {
			if verdicts == nil {
				verdicts = map[Charge]Verdict{}
			}
			verdicts[c] = v
		}
	}
	return verdicts
}

// Forget drops the charges that are old, or about records below their spout's
// committed offset.
func (d Docket) Forget(now time.Time, committed func(spout meta.TaskID) meta.Offset) {
	maps.DeleteFunc(d, func(c Charge, t *trial) bool {
		return now.Sub(t.at) > chargeLife || c.Spout != 0 && c.Offset < committed(c.Spout)
	})
}
