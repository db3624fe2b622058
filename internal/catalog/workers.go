package catalog

import (
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// An Owner is a worker process that has registered.
type Owner struct {
	Topology    meta.TopologyID `json:"topology"`
	Slot        meta.Slot       `json:"slot"`
	Incarnation meta.Generation `json:"incarnation"`
}

// slot returns a nil topology if there is no such slot.
func (s *State) slot(id meta.TopologyID, slot meta.Slot) (*Topology, Slot) {
	t := s.TopologyByID(id)
	if t == nil || slot < 0 || int(slot) >= len(t.Slots) {
		return nil, Slot{}
	}
	return t, t.Slots[slot]
}

// Owned returns the worker's topology, or rpc.Replaced if it has lost its slot.
func (s *State) Owned(o Owner) (*Topology, error) {
	t, slot := s.slot(o.Topology, o.Slot)
	if t == nil || o.Incarnation == 0 || slot.Owner.Incarnation != o.Incarnation && !fault.Off(fault.Fencing) {
		return nil, rpc.Errorf(rpc.Replaced, "the worker of generation %d no longer owns slot %d", o.Incarnation, o.Slot)
	}
	return t, nil
}

// Register makes a process the owner of a slot, in a new generation.
type Register struct {
	Topology meta.TopologyID `json:"topology"`
	Slot     meta.Slot       `json:"slot"`
	// Revision is that of the placement for which the process was started.
	Revision uint64  `json:"revision"`
	Process  Process `json:"process"`
	Addr     string  `json:"addr"`
}

func (s *State) register(c Register) (Result, error) {
	t, slot := s.slot(c.Topology, c.Slot)
	switch {
	case t == nil || slot.Revision != c.Revision:
		return Result{}, rpc.Errorf(rpc.Replaced, "slot %d no longer runs on this node", c.Slot)
	case slot.Process == c.Process && slot.Owner.Incarnation != 0:
		return Result{Incarnation: slot.Owner.Incarnation}, nil
	case slot.Process.Boot == c.Process.Boot && slot.Process.N >= c.Process.N:
		return Result{}, rpc.Errorf(rpc.Replaced, "a later process has taken slot %d", c.Slot)
	}
	t = s.edit(t)
	t.Generation++
	t.PlanVersion++
	t.Slots[c.Slot] = Slot{Node: slot.Node, Revision: slot.Revision, Process: c.Process, Owner: meta.Peer{Incarnation: t.Generation, Addr: c.Addr}}
	if t.Graph.Exact() {
		t.beginRun()
	}
	return Result{Incarnation: t.Generation}, nil
}

// Rewind gives up a run of an Exact graph, unless it is over already.
type Rewind struct {
	Owner Owner           `json:"owner"`
	Run   meta.Generation `json:"run"`
}

func (s *State) rewind(c Rewind) error {
	t, err := s.Owned(c.Owner)
	if err != nil || t.Run == 0 || t.Run != c.Run {
		return err
	}
	t = s.edit(t)
	t.Generation++
	t.PlanVersion++
	t.beginRun()
	return nil
}

// beginRun takes a topology that is being edited, and whose generation has risen.
func (t *Topology) beginRun() {
	t.Run = t.Generation
	t.Checkpoint++
	t.noteCommitted(false)
}

// Release records that an owner's process has ended.
type Release struct {
	Owner Owner `json:"owner"`
	// Reason is for the history.
	Reason string `json:"reason,omitempty"`
}

func (s *State) release(c Release) {
	if t, slot := s.slot(c.Owner.Topology, c.Owner.Slot); t != nil && slot.Owner.Incarnation == c.Owner.Incarnation {
		t = s.edit(t)
		t.Slots[c.Owner.Slot].Owner = meta.Peer{}
		t.PlanVersion++
	}
}

// ChangeLog changes a log's metadata, for the worker that runs its spout task or,
// if Owner is nil, for a keeper.
type ChangeLog struct {
	Owner  *Owner         `json:"owner,omitempty"`
	Log    meta.LogID     `json:"log"`
	Change logmeta.Change `json:"change"`
}

func (s *State) changeLog(c ChangeLog) error {
	t := s.TopologyByID(c.Log.Topology)
	if c.Owner != nil {
		if _, err := s.Owned(*c.Owner); err != nil {
			return err
		}
	}
	if t == nil {
		return rpc.Errorf(rpc.NotFound, "the log %s was purged", c.Log)
	}
	log, exists := t.Logs[c.Log.Task]
	if c.Owner != nil {
		slot, ok := t.Tasks()[c.Log.Task]
		if !ok || slot != c.Owner.Slot || t.ID != c.Owner.Topology || !t.Spouts[c.Log.Task.Component()].Kind.HasLog() || c.Change.Adopt != nil {
			return rpc.Errorf(rpc.Invalid, "worker %d may not make this change to the log %s", c.Owner.Slot, c.Log)
		}
	} else if !exists || c.Change.Adopt == nil && t.State != client.Killed {
		return rpc.Errorf(rpc.Conflict, "only its worker may change the log %s", c.Log)
	}
	log, err := log.Apply(c.Change, s.Copies)
	if err != nil {
		return err
	}
	s.edit(t).Logs = with(t.Logs, c.Log.Task, log)
	return nil
}
