package trial

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spate-stream/spate/jepsen/nemesis"
	"github.com/spate-stream/spate/jepsen/schedule"
)

// A Report is the outcome of a trial.
type Report struct {
	Topology string
	Seed     uint64
	// Records counts the source records of the calm run.
	Records uint64
	Faults  []Fault
	// Results is empty after a Stall, which says how the topology failed to recover.
	Results []Result
	Stall   string
	// Lossy names a spout because of which the runs are not promised to agree.
	Lossy string
	// Forgetful names the last bolts whose results Spate cannot see, and which made them from part of their input.
	Forgetful []string
	Notes     []string

	timeline timeline
	ended    time.Time
}

// A Fault is one that was played.
type Fault struct {
	nemesis.Record
	// Leader means that it was aimed at the leader.
	Leader bool
	// Committed counts the records that were when it began. MidFlow means that it met
	// a process when some were, and not all.
	Committed uint64
	MidFlow   bool
	// Recovery is from its beginning until a record that came later was committed. It
	// is 0 if none came.
	Recovery time.Duration
	// Fatal means that it was the last before a stall.
	Fatal bool
}

// What describes the fault.
func (f Fault) What() string {
	nodes := strings.Join(f.Nodes, ", ")
	if f.Leader {
		nodes = "the leader (" + nodes + ")"
	}
	lasted := " for " + seconds(f.Healed.Sub(f.Began))
	switch f.Kind {
	case schedule.KillWorker:
		return "kill the workers on " + nodes
	case schedule.PauseWorker:
		return "freeze the workers on " + nodes + lasted
	case schedule.Pause:
		return "freeze " + nodes + lasted
	case schedule.Wipe:
		return "kill " + nodes + lasted + " and wipe its disk"
	}
	return "kill " + nodes + lasted
}

// Outcome says how the topology got over the fault.
func (f Fault) Outcome() string {
	switch {
	case f.Fatal && f.Recovery == 0:
		return "did not recover"
	case f.Fatal:
		return "went on after " + seconds(f.Recovery) + ", and then stalled"
	case !f.Fired:
		return "met no process"
	case !f.MidFlow:
		return "not in mid-flow"
	case f.Recovery == 0:
		return "recovery not timed"
	}
	return "recovered in " + seconds(f.Recovery)
}

// A Verdict sums up a report.
type Verdict string

// The verdicts.
const (
	Passed       Verdict = "passed"
	Failed       Verdict = "failed"
	Inconclusive Verdict = "inconclusive"
)

// Verdict judges the report, and gives the reason in a sentence or two.
func (r *Report) Verdict() (Verdict, string) {
	var broken []string
	for _, result := range r.Results {
		if result.Broken() {
			broken = append(broken, "the "+result.Name)
		}
	}
	landed := len(slices.DeleteFunc(slices.Clone(r.Faults), func(f Fault) bool { return !f.MidFlow }))
	switch {
	case r.Stall != "":
		return Failed, "The topology did not recover: " + r.Stall
	case len(broken) > 0 && r.Lossy != "":
		return Inconclusive, fmt.Sprintf("The runs differ, as they may: Spate cannot replay the spout %s.", r.Lossy)
	case len(broken) > 0:
		return Failed, "The runs differ in " + strings.Join(broken, " and ") + ". Look for state kept in plain variables, which a failure erases, " +
			"a spout that ignores its cursor, or results that depend on the clock, chance or the order of arrival."
	case len(r.Forgetful) > 0:
		return Inconclusive, "Whatever the bolt " + strings.Join(r.Forgetful, " or ") + " adds up in a plain variable came out wrong, and belongs in managed state. " +
			"To have its results compared, emit them, or declare their file with Writes and open it through Task.Path."
	case landed == 0:
		return Inconclusive, "No fault landed while records flowed, so this run proves nothing. Give it more input."
	case !slices.ContainsFunc(r.Results[:len(r.Results)-1], func(r Result) bool { return r.Keys > 0 }):
		return Inconclusive, "The topology left no state or output to compare, so this run proves nothing."
	}
	return Passed, fmt.Sprintf("%s records gave the same results as in the calm run, with %d of %d faults landing in mid-flow.", commas(r.Records), landed, len(r.Faults))
}

func commas(n uint64) string { return humanize.Comma(int64(n)) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }
