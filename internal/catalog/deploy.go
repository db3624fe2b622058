package catalog

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// Submit deploys a topology, upgrades one that runs, or resumes one that was killed.
type Submit struct {
	Name string `json:"name"`
	// ID is used if the name is new.
	ID meta.TopologyID `json:"id"`
	Deployment
	Slots int `json:"slots"`
	// Drop is as in client.Submission.
	Drop []string `json:"drop,omitempty"`
}

func (s *State) submit(c Submit, now time.Time) (Result, error) {
	was := s.Topologies[c.Name]
	switch {
	case was == nil:
		was = &Topology{Name: c.Name, ID: c.ID}
	case was.State == client.Killing:
		return Result{}, rpc.Errorf(rpc.Unavailable, "%s is being killed; submit it again when that is done", c.Name)
	case !was.Running():
	case was.same(c.Deployment) && c.Slots == len(was.Slots):
		return outcome(was, false)
	case was.same(c.Deployment):
		return s.rebalance(Rebalance{c.Name, was.Deployed, c.Deployment, resized(was.Nodes(), c.Slots)})
	case was.onTrial():
		return Result{}, rpc.Errorf(rpc.Unavailable, "the last upgrade of %s is still starting; submit again when it has, or after `spate rollback %[1]s`", c.Name)
	}
	if err := was.checkFit(&c.Graph, c.Drop); err != nil {
		return Result{}, rpc.Errorf(rpc.Conflict, "%s cannot go on with this program, and nothing was changed: %v", c.Name, err)
	}
	t := s.edit(was)
	if was.Running() {
		t.Upgrade = was.beginUpgrade(now)
	} else {
		t.State, t.Upgrade = client.Active, nil
	}
	t.Submitted, t.Undrained = now, nil
	s.deploy(t, c.Deployment, resized(was.Nodes(), c.Slots))
	t.Progress = t.resume(was.Progress, func(bolt *meta.Component) bool { return was.misfit(bolt.Name, &c.Graph) == "" })
	t.trimLogs()
	s.weigh(t)
	return outcome(t, true)
}

// same reports whether two deployments run the same program in the same way.
func (d Deployment) same(other Deployment) bool {
	graph, _ := json.Marshal(d.Graph) // Both came from JSON.
	otherGraph, _ := json.Marshal(other.Graph)
	return d.Code == other.Code && slices.Equal(d.Args, other.Args) && bytes.Equal(graph, otherGraph) &&
		(d.Dir == other.Dir || len(d.Graph.Files) == 0)
}

func resized(nodes []meta.NodeName, slots int) []meta.NodeName {
	next := make([]meta.NodeName, slots)
	copy(next, nodes)
	return next
}

// deploy replaces every worker of a topology that is being edited. From here on
// the old ones can commit nothing.
func (s *State) deploy(t *Topology, d Deployment, nodes []meta.NodeName) {
	t.Deployment, t.Deployed, t.Run, t.PausedUntil = d, s.Version, 0, time.Time{}
	t.PlanVersion++
	t.Checkpoint++
	t.Slots = nil
	for _, node := range nodes {
		t.Slots = append(t.Slots, Slot{Node: node, Revision: s.Version})
	}
	for _, c := range d.Graph.Components {
		if c.Spout != "" {
			t.Spouts = with(t.Spouts, c.Name, Spout{c.Spout, c.Parallelism})
		} else {
			t.Spouts = without(t.Spouts, c.Name)
		}
	}
}

// resume returns what a new program takes from a checkpoint: every spout's
// position, and the state of the bolts that pass keep. Its input may go on where
// the old one's ended, so nothing is finished.
func (t *Topology) resume(checkpoint map[meta.TaskName]meta.Progress, keep func(bolt *meta.Component) bool) map[meta.TaskName]meta.Progress {
	kept, tasks := make(map[meta.TaskName]meta.Progress), t.Tasks()
	for task, p := range checkpoint {
		_, spout := t.Spouts[task.Component()]
		if c := t.Graph.Component(task.Component()); !spout && (c == nil || c.State == "" || !keep(c)) {
			continue
		}
		if spout {
			p.Files = nil // It may have the name of a bolt that was dropped.
		}
		if _, runs := tasks[task]; !runs {
			p.Accepted = p.Offset // The rest stays in its log, in case the task returns.
		}
		if p.Finished = false; p.Watermark == meta.EndOfTime {
			p.Watermark = meta.NoTime
		}
		kept[task] = p
	}
	return kept
}

// Rebalance gives a running program other numbers of tasks and slots, or moves its slots.
type Rebalance struct {
	Name string `json:"name"`
	// Deployed is that of the deployment from which the new one was made.
	Deployed   uint64     `json:"deployed"`
	Deployment Deployment `json:"deployment"`
	// Nodes has each slot's node, or "" for one that is to be placed anew.
	Nodes []meta.NodeName `json:"nodes"`
}

func (s *State) rebalance(c Rebalance) (Result, error) {
	was, err := s.Topology(c.Name)
	switch {
	case err != nil:
		return Result{}, err
	case !was.Running():
		return Result{}, rpc.Errorf(rpc.Conflict, "%s was killed; submit it to start it again", c.Name)
	case was.Deployed != c.Deployed:
		return Result{}, rpc.Errorf(rpc.Unavailable, "%s changed while it was being rebalanced", c.Name)
	}
	t := s.edit(was)
	if !was.same(c.Deployment) || len(c.Nodes) != len(was.Slots) {
		s.deploy(t, c.Deployment, c.Nodes)
		t.Progress = t.respread(&was.Graph)
		return outcome(t, true)
	}
	t.Chosen, t.PausedUntil = c.Deployment.Chosen, time.Time{}
	t.PlanVersion++
	for i, node := range c.Nodes {
		if node == "" && t.Slots[i].Node != "" {
			t.Slots[i] = Slot{Revision: s.Version}
		}
	}
	return outcome(t, !slices.Equal(t.Slots, was.Slots))
}

// respread returns the checkpoint with progress for each task of the stateless bolts
// that were resized: a bolt that has finished must not finish again. Workers do as
// much for bolts with state.
func (t *Topology) respread(before *meta.Graph) map[meta.TaskName]meta.Progress {
	progress := maps.Clone(t.Progress)
	for _, old := range before.Components {
		tasks := t.Graph.Component(old.Name).Parallelism
		if old.State != "" || tasks == old.Parallelism {
			continue
		}
		finished := true
		for i := range old.Parallelism {
			finished = finished && progress[meta.NameTask(old.Name, i)].Finished
			delete(progress, meta.NameTask(old.Name, i))
		}
		for i := 0; i < tasks && finished; i++ {
			progress[meta.NameTask(old.Name, i)] = meta.Progress{Finished: true}
		}
	}
	return progress
}

// Pause stops a topology's spouts until its workers are replaced, so that they have
// nothing to replay. If that does not come by Until, the leader ends the pause with
// a zero Until.
type Pause struct {
	Topology meta.TopologyID `json:"topology"`
	Until    time.Time       `json:"until,omitzero"`
}

func (s *State) pause(c Pause) {
	if t := s.TopologyByID(c.Topology); t != nil && t.State != client.Killed {
		t = s.edit(t)
		t.PausedUntil = c.Until
		t.PlanVersion++
	}
}
