package catalog

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// HoldLease is how long a hold outlives the node that last renewed it.
const HoldLease = 30 * time.Second

const maxHolds = 4

// HoldID names one attempt at a backup or a restore.
type HoldID string

// A Hold keeps what a backup is reading, or what a restore has written, from
// being deleted.
type Hold struct {
	Until time.Time `json:"until"`
	// Topologies are as they were when a backup began, or as a restore will make them.
	Topologies map[string]*Topology `json:"topologies,omitempty"`
	Restoring  bool                 `json:"restoring,omitempty"`
	// ReadingLogs means that no log of these topologies is trimmed.
	ReadingLogs bool `json:"reading_logs,omitempty"`
}

// State returns a state that has only the hold's topologies.
func (h Hold) State() *State { return &State{Topologies: h.Topologies} }

// Holds are the backups and restores that are under way.
type Holds map[HoldID]Hold

// A Step is what a Transfer does to its hold.
type Step string

// The steps. A backup takes BeginBackup, ReleaseLogs and End. A restore takes
// BeginRestore, a Stage for each topology, StageLog for each change that the
// writers of its logs make, and then Install or End.
const (
	BeginBackup  Step = "begin-backup"
	ReleaseLogs  Step = "release-logs"
	BeginRestore Step = "begin-restore"
	Stage        Step = "stage"
	StageLog     Step = "stage-log"
	Install      Step = "install"
	Renew        Step = "renew"
	End          Step = "end"
)

// A Transfer is a step of a backup or a restore. Each also ends the holds whose
// leases have run out.
type Transfer struct {
	Hold HoldID `json:"hold"`
	Step Step   `json:"step"`
	// Topology is for Stage. So is Request, which is the id of the Install to come.
	Topology *Topology `json:"topology,omitempty"`
	Request  string    `json:"request,omitempty"`
	// Log and Change are for StageLog.
	Log    meta.LogID     `json:"log,omitzero"`
	Change logmeta.Change `json:"change,omitzero"`
}

// After returns the holds after a step, and edits s to match.
func (hs Holds) After(c Transfer, s *State, now time.Time) (Holds, error) {
	next := make(Holds)
	maps.Copy(next, hs)
	err := next.step(c, s, now)
	next.holdLogs(s)
	return next, err
}

func (hs Holds) step(c Transfer, s *State, now time.Time) error {
	maps.DeleteFunc(hs, func(_ HoldID, h Hold) bool { return now.After(h.Until) })
	h, exists := hs[c.Hold]
	switch begins := c.Step == BeginBackup || c.Step == BeginRestore; {
	case c.Step == End:
		delete(hs, c.Hold)
		return nil
	case !exists && !begins:
		return rpc.Errorf(rpc.Conflict, "the masters heard nothing of it for %s, and gave it up; try again", HoldLease)
	case !exists && len(hs) >= maxHolds:
		return rpc.Errorf(rpc.Conflict, "%d backups or restores are under way, which is the most; try again when one has ended", maxHolds)
	case !exists && c.Step == BeginBackup:
		h = Hold{Topologies: s.Topologies, ReadingLogs: true}
	case !exists:
		h = Hold{Restoring: true}
	case c.Step == ReleaseLogs:
		h.ReadingLogs = false
	case c.Step == Stage:
		// A restore that is sent again finds its own topologies, and Install repeats its result.
		if _, repeated := s.Repeated(c.Request); !repeated {
			if err := s.checkFree(c.Topology.Name); err != nil {
				return err
			}
		}
		h.Topologies = with(h.Topologies, c.Topology.Name, c.Topology)
	case c.Step == StageLog:
		staged := h.State()
		t := staged.TopologyByID(c.Log.Topology)
		if t == nil {
			return rpc.Errorf(rpc.Invalid, "the log %s is not being restored", c.Log)
		}
		log, err := t.Logs[c.Log.Task].Apply(c.Change, s.Copies)
		if err != nil {
			return err
		}
		staged.edit(t).Logs = with(t.Logs, c.Log.Task, log)
		h.Topologies = staged.Topologies
	case c.Step == Install:
		delete(hs, c.Hold)
		return s.install(h)
	}
	h.Until = now.Add(HoldLease)
	hs[c.Hold] = h
	return nil
}

func (s *State) checkFree(name string) error {
	if s.Topologies[name] != nil {
		return rpc.Errorf(rpc.Conflict, "the cluster has a topology %s already; restore onto another cluster, or run `spate kill %[1]s --purge` first", name)
	}
	return nil
}

func (s *State) install(h Hold) error {
	for _, t := range h.State().SortedTopologies() {
		if err := s.checkFree(t.Name); err != nil {
			return err
		}
		t = s.edit(t)
		s.deploy(t, t.Deployment, make([]meta.NodeName, len(t.Slots)))
		for _, log := range t.Logs {
			for _, segment := range log.Segments {
				if slices.ContainsFunc(segment.Keepers, func(k logmeta.Keeper) bool { return s.Nodes[k.Node].ID == "" }) {
					return rpc.Errorf(rpc.Conflict, "a node was removed during the restore; try again")
				}
			}
		}
	}
	return nil
}

// holdLogs makes the logs that are held those that some backup is reading.
func (hs Holds) holdLogs(s *State) {
	reading := make(map[meta.TopologyID]bool)
	for _, h := range hs {
		for _, t := range h.Topologies {
			reading[t.ID] = reading[t.ID] || h.ReadingLogs
		}
	}
	for _, t := range s.SortedTopologies() {
		for task, log := range t.Logs {
			if log.Held != reading[t.ID] {
				t = s.edit(t)
				t.Logs = with(t.Logs, task, log.Hold(reading[t.ID]))
			}
		}
	}
}

// AddStagedLogs keeps keepers from deleting the logs that a restore is writing.
func (hs Holds) AddStagedLogs(view logmeta.View) {
	for _, h := range hs {
		for _, t := range h.Topologies {
			if h.Restoring {
				view.Topologies[t.ID] = logmeta.Topology{Logs: t.Logs}
			}
		}
	}
}

// Lapsed reports whether some hold's lease has run out.
func (hs Holds) Lapsed(now time.Time) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(hs)), func(h Hold) bool { return now.After(h.Until) })
}

// Topologies yields those whose files must not be deleted.
func (hs Holds) Topologies() iter.Seq[*Topology] {
	return func(yield func(*Topology) bool) {
		for _, h := range hs {
			for _, t := range h.Topologies {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// Pinned returns the blobs that must not be deleted, though nothing may need them.
// Those of a restore may not exist yet.
func (hs Holds) Pinned() map[meta.Hash]BlobKind {
	pinned := make(map[meta.Hash]BlobKind)
	for _, h := range hs {
		maps.Copy(pinned, h.State().Blobs())
	}
	return pinned
}

// Portable returns what a backup keeps of the topology: nothing that names a node
// or a process, and no rollback point. Its logs are empty, and start at the checkpoint.
func (t *Topology) Portable() *Topology {
	p := *t
	p.Slots = make([]Slot, len(t.Slots))
	if t.State == client.Killing {
		// Its logs may still hold records, which the next submit must not strand.
		p.State, p.Slots, p.Undrained = client.Killed, nil, []string{"it was being killed when it was backed up"}
	}
	p.StopBy, p.Purge, p.Logs = time.Time{}, false, nil
	p.Upgrade, p.PausedUntil, p.Run, p.Deployed, p.Failover = nil, time.Time{}, 0, 0, 0
	for task := range t.Logs {
		start := logmeta.Origin()
		start.Offset = t.Progress[task].Offset
		p.Logs = with(p.Logs, task, logmeta.State{Start: start, Trimmed: start.Offset})
	}
	return &p
}

// Reborn returns a Portable topology under a new id, so that no keeper takes it for
// one whose files it still has. Its generation is past any that the original reached.
func (t *Topology) Reborn(id meta.TopologyID) *Topology {
	p := t.Portable()
	p.ID = id
	p.Generation += recoveryLeap
	return p
}
