package catalog

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// RollbackWindow is the longest for which an upgrade can be rolled back.
const RollbackWindow = time.Hour

// An Upgrade is never changed in place.
type Upgrade struct {
	client.Upgrade
	// Began tells one upgrade from another.
	Began time.Time `json:"began"`
	// Committed says, while an Exact graph is on trial, whether its present run has.
	Committed bool `json:"committed,omitempty"`
	// Before is nil once the upgrade cannot be rolled back.
	Before *RollbackPoint `json:"before,omitempty"`
}

// A RollbackPoint is a topology as it was just before an upgrade. While there is
// one, logs are kept from its offsets.
type RollbackPoint struct {
	Deployment
	Slots    int                             `json:"slots"`
	Progress map[meta.TaskName]meta.Progress `json:"progress,omitempty"`
	AsOf     time.Time                       `json:"as_of,omitzero"`
	Letters  []meta.LetterFile               `json:"letters,omitempty"`
	Redrive  []meta.LetterFile               `json:"redrive,omitempty"`
	Late     []meta.LetterFile               `json:"late,omitempty"`
}

func (t *Topology) beginUpgrade(now time.Time) *Upgrade {
	return &Upgrade{
		Upgrade: client.Upgrade{State: client.OnTrial, RollbackUntil: now.Add(RollbackWindow)}, Began: now,
		Before: &RollbackPoint{t.Deployment, len(t.Slots), t.Progress, t.AsOf, t.Letters, t.Redrive, t.Late},
	}
}

func (t *Topology) onTrial() bool { return t.Upgrade != nil && t.Upgrade.State == client.OnTrial }

func (t *Topology) rollbackPoint() *RollbackPoint {
	if t.Upgrade == nil {
		return nil
	}
	return t.Upgrade.Before
}

func (t *Topology) noteCommitted(committed bool) {
	if t.onTrial() && t.Upgrade.Committed != committed {
		t.Upgrade = new(*t.Upgrade)
		t.Upgrade.Committed = committed
	}
}

// HoldsLogs reports whether records are kept only for the sake of a rollback.
func (t *Topology) HoldsLogs() bool {
	if point := t.rollbackPoint(); point != nil {
		for task := range t.Logs {
			if point.Progress[task].Offset < t.Progress[task].Offset {
				return true
			}
		}
	}
	return false
}

// movedSinceUpgrade reports whether records were committed since the upgrade. Their
// output may be published, so only an operator may undo them.
func (t *Topology) movedSinceUpgrade() bool {
	for task, p := range t.Progress {
		if _, spout := t.Spouts[task.Component()]; spout && p.Offset > t.Upgrade.Before.Progress[task].Offset {
			return true
		}
	}
	return false
}

// Rollback undoes the last upgrade.
type Rollback struct {
	Name string `json:"name"`
}

func (s *State) rollback(c Rollback, now time.Time) (Result, error) {
	t, err := s.Topology(c.Name)
	switch {
	case err != nil:
		return Result{}, err
	case !t.Running():
		return Result{}, rpc.Errorf(rpc.Conflict, "%s was killed, which ends the chance to roll back; submit the code that it should run", c.Name)
	case t.Upgrade == nil:
		return Result{}, rpc.Errorf(rpc.Conflict, "%s has not been upgraded since it was started", c.Name)
	case t.Upgrade.State == client.RolledBack:
		return outcome(t, false)
	case t.Upgrade.Before == nil:
		return Result{}, rpc.Errorf(rpc.Conflict, "%s can no longer be rolled back: %s; submit the earlier code instead, which goes on from the present state", c.Name, t.Upgrade.Reason)
	}
	return outcome(s.undo(t, "`spate rollback` asked for it", now, true), true)
}

// undo returns the topology as it is once it runs the code of its rollback point.
// Without replay, its spouts go on from where they are.
func (s *State) undo(was *Topology, reason string, now time.Time, replay bool) *Topology {
	t, point := s.edit(was), was.Upgrade.Before
	t.Upgrade = &Upgrade{Upgrade: client.Upgrade{State: client.RolledBack, Reason: reason}, Began: was.Upgrade.Began}
	t.Submitted, t.AsOf = now, point.AsOf
	s.deploy(t, point.Deployment, resized(was.Nodes(), point.Slots))

	checkpoint, replayed := make(map[meta.TaskName]meta.Progress), replay
	maps.Copy(checkpoint, point.Progress)
	for task, p := range was.Progress {
		switch kind := t.Spouts[task.Component()].Kind; {
		case kind != was.Spouts[task.Component()].Kind:
		case !replay:
			checkpoint[task] = p
		case kind.HasLog():
			earlier := checkpoint[task]
			earlier.Accepted = p.Accepted
			checkpoint[task] = earlier
		case kind == meta.SelfReplaying || kind == meta.Unreliable:
			checkpoint[task], replayed = p, replayed && p.Offset == point.Progress[task].Offset
		}
	}
	t.Progress = t.resume(checkpoint, func(*meta.Component) bool { return true })
	// The replay makes the later letters again, unless their records cannot be replayed.
	if replayed {
		t.Letters, t.Redrive, t.Late = point.Letters, point.Redrive, point.Late
	}
	t.trimLogs()
	s.weigh(t)
	return t
}

// A Verdict is the leader's decision about an upgrade.
type Verdict struct {
	Topology meta.TopologyID `json:"topology"`
	Began    time.Time       `json:"began"`
	Ruling   Ruling          `json:"ruling"`
	Reason   string          `json:"reason,omitempty"`
}

// A Ruling is what a Verdict does.
type Ruling string

// The rulings.
const (
	Pass   Ruling = "pass"   // ends the trial
	Fail   Ruling = "fail"   // ends the trial, and rolls back unless that would undo a commit
	Settle Ruling = "settle" // gives up the rollback point
)

func (s *State) verdict(c Verdict, now time.Time) {
	t := s.TopologyByID(c.Topology)
	if !t.Running() || t.rollbackPoint() == nil || !t.Upgrade.Began.Equal(c.Began) || c.Ruling != Settle && !t.onTrial() {
		return
	}
	// Managed state is right only at the offsets of its own checkpoint.
	exact := t.Graph.Exact() || t.Upgrade.Before.Graph.Exact()
	if c.Ruling == Fail && (!exact || !t.movedSinceUpgrade()) {
		s.undo(t, c.Reason, now, exact)
		return
	}
	t = s.edit(t)
	t.Upgrade = new(*t.Upgrade)
	t.Upgrade.State, t.Upgrade.Committed, t.Upgrade.Reason = client.Kept, false, c.Reason
	if c.Ruling == Settle {
		t.Upgrade.RollbackUntil, t.Upgrade.Before = time.Time{}, nil
		t.trimLogs()
	}
}

const (
	// An upgrade passes once every worker has been up for trialUptime. It fails if one
	// crashes trialCrashes times in a row, has a task that still cannot work after
	// trialPatience, or has not registered after trialSilence.
	trialUptime, trialPatience, trialSilence = 3 * time.Second, 5 * time.Second, 30 * time.Second
	trialCrashes                             = 3
	// After trialLimit, whatever holds it up is taken to be no fault of the program.
	trialLimit = 2 * time.Minute
)

// Judge returns the verdict on an upgrade that is on trial, or false if it is too soon.
func (s Sighting) Judge(now time.Time) (Verdict, bool) {
	verdict := Verdict{Topology: s.ID, Began: s.Upgrade.Began, Ruling: Fail}
	sound := s.Upgrade.Committed || !s.Graph.Exact()
	for i, w := range s.workers {
		if w.Revision != s.Slots[i].Revision {
			sound = false
			continue
		}
		stuck := slices.IndexFunc(w.Report.Tasks, s.stuck)
		switch {
		case w.Crashes >= trialCrashes:
			verdict.Reason = fmt.Sprintf("worker %d on %s crashed %d times in a row: %.300s", i, w.Node, w.Crashes, firstLine(w.LastExit))
		case stuck >= 0 && w.Uptime >= trialPatience:
			task := w.Report.Tasks[stuck]
			verdict.Reason = fmt.Sprintf("%s keeps failing: %.300s", task.Task, firstLine(task.Error.Message))
		case w.Incarnation == 0 && w.Uptime >= trialSilence:
			verdict.Reason = fmt.Sprintf("worker %d on %s did not start within %s", i, w.Node, trialSilence)
		default:
			sound = sound && stuck < 0 && s.Ready(i) && w.Uptime >= trialUptime
			continue
		}
		return verdict, true
	}
	verdict.Ruling = Pass
	return verdict, sound || now.Sub(s.Upgrade.Began) > trialLimit
}

// stuck reports whether a task has failed, and shows no sign of working: it has not
// started, has panicked and processed nothing, or keeps its run from committing.
func (s Sighting) stuck(r meta.TaskReport) bool {
	return r.Error != nil && (r.Executed+r.Emitted == 0 ||
		r.Error.Stack != "" && r.Spout == nil && r.Executed <= r.Failed ||
		s.Graph.Exact() && !s.Upgrade.Committed)
}
