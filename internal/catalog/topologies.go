package catalog

import (
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

func outcome(t *Topology, changed bool) (Result, error) {
	return Result{Outcome: client.Outcome{Topology: t.Summary(), Changed: changed}}, nil
}

// Activate lets a topology's spouts take records, or stops them.
type Activate struct {
	Name   string `json:"name"`
	Active bool   `json:"active"`
}

func (s *State) activate(c Activate) (Result, error) {
	t, err := s.Topology(c.Name)
	if err != nil {
		return Result{}, err
	}
	want := client.Inactive
	if c.Active {
		want = client.Active
	}
	switch t.State {
	case want:
		return outcome(t, false)
	case client.Killing, client.Killed:
		return Result{}, rpc.Errorf(rpc.Conflict, "%s was killed; submit it to start it again", c.Name)
	}
	t = s.edit(t)
	t.State = want
	t.PlanVersion++
	return outcome(t, true)
}

// Kill stops a topology's spouts. The leader proposes Stop when it has drained,
// so a kill is finished even if whoever asked for it has gone.
type Kill struct {
	Name string `json:"name"`
	// Timeout bounds the drain. With 0 there is none.
	Timeout time.Duration `json:"timeout"`
	Purge   bool          `json:"purge,omitempty"`
}

func (s *State) kill(c Kill, now time.Time) (Result, error) {
	t, err := s.Topology(c.Name)
	switch {
	case err != nil && c.Purge:
		return outcome(&Topology{Name: c.Name, State: client.Killed}, false)
	case err != nil:
		return Result{}, err
	case t.State == client.Killed && !c.Purge:
		return outcome(t, false)
	}
	was := t
	t = s.edit(t)
	if stopBy := now.Add(c.Timeout); was.State != client.Killing || stopBy.Before(t.StopBy) {
		t.StopBy = stopBy
	}
	t.State, t.Purge = client.Killing, t.Purge || c.Purge
	t.PlanVersion++
	changed := was.State != client.Killing || was.Purge != t.Purge
	if c.Timeout == 0 || was.State == client.Killed {
		s.stop(t, []string{"it was given no time to drain"})
	}
	return outcome(t, changed)
}

// Stop ends the kill of the deployment that was submitted at the given time.
type Stop struct {
	Topology  meta.TopologyID `json:"topology"`
	Submitted time.Time       `json:"submitted"`
	Undrained []string        `json:"undrained,omitempty"`
}

func (s *State) finishKill(c Stop) {
	if t := s.TopologyByID(c.Topology); t != nil && t.State == client.Killing && t.Submitted.Equal(c.Submitted) {
		s.stop(s.edit(t), c.Undrained)
	}
}

// stop takes a topology that is being edited.
func (s *State) stop(t *Topology, undrained []string) {
	t.State, t.Slots, t.StopBy, t.Undrained = client.Killed, nil, time.Time{}, undrained
	t.Run, t.PausedUntil, t.Upgrade = 0, time.Time{}, nil
	t.Failover = 0
	t.Checkpoint++
	t.trimLogs()
	if t.Purge {
		s.Topologies = without(s.Topologies, t.Name)
	}
}
