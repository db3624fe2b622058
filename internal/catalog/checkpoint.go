package catalog

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// Commit is a worker's part of a checkpoint, or the whole of an Exact graph's.
type Commit struct {
	Owner Owner `json:"owner"`
	meta.Commit
	// Basis is the Checkpoint against which the leader abridged an Exact graph's
	// commit and found its files. The commit counts only directly after that one.
	Basis uint64 `json:"basis,omitempty"`
	// Kept spells out a task's files. Each item is the index of one that it had at
	// Basis, or -1 for the next of those that Tasks gives.
	Kept map[meta.TaskName][]int `json:"kept,omitempty"`
}

// Abridge returns a commit that costs what changed in the state, and the files that
// it names for the first time.
func (t *Topology) Abridge(c Commit) (abridged Commit, added []meta.Hash) {
	abridged = Commit{Owner: c.Owner, Commit: c.Commit, Basis: t.Checkpoint, Kept: make(map[meta.TaskName][]int)}
	abridged.Tasks = maps.Clone(c.Tasks)
	known := make(map[meta.Hash]bool)
	for file := range t.StateFiles() {
		known[file.Hash] = true
	}
	for task, p := range c.Tasks {
		var fresh []meta.StateFile
		for _, file := range p.Files {
			i := slices.Index(t.Progress[task].Files, file)
			if abridged.Kept[task] = append(abridged.Kept[task], i); i < 0 {
				fresh = append(fresh, file)
			}
			if !known[file.Hash] {
				known[file.Hash], added = true, append(added, file.Hash)
			}
		}
		p.Files = fresh
		abridged.Tasks[task] = p
	}
	return abridged, added
}

// unabridged returns a task's files in full.
func (c Commit) unabridged(task meta.TaskName, before []meta.StateFile) ([]meta.StateFile, error) {
	fresh := c.Tasks[task].Files
	var files []meta.StateFile
	for _, i := range c.Kept[task] {
		switch {
		case i >= 0 && i < len(before):
			files = append(files, before[i])
		case i < 0 && len(fresh) > 0:
			files, fresh = append(files, fresh[0]), fresh[1:]
		default:
			return nil, rpc.Errorf(rpc.Invalid, "the commit keeps a file that %s does not have", task)
		}
	}
	return append(files, fresh...), nil
}

// Admits returns the topology that a commit would change. That is nil, with no
// error, if the commit was made before.
func (s *State) Admits(c Commit) (*Topology, error) {
	t, err := s.Owned(c.Owner)
	switch {
	case err != nil || c.Seq <= t.Slots[c.Owner.Slot].Seq:
		return nil, err
	case c.Run != t.Run:
		return nil, rpc.Errorf(rpc.Conflict, "run %d is over: the topology was rewound", c.Run)
	}
	tasks, exact := t.Tasks(), t.Graph.Exact()
	if exact && c.Owner.Slot != 0 || c.Whole && len(c.Tasks) != len(tasks) {
		return nil, rpc.Errorf(rpc.Invalid, "worker %d may not commit %d of the %d tasks", c.Owner.Slot, len(c.Tasks), len(tasks))
	}
	for task := range c.Tasks {
		if slot, ok := tasks[task]; !ok || slot != c.Owner.Slot && !exact {
			return nil, rpc.Errorf(rpc.Invalid, "worker %d committed a task that it does not run", c.Owner.Slot)
		}
	}
	return t, nil
}

func (s *State) commit(c Commit, now time.Time) error {
	t, err := s.Admits(c)
	if t == nil {
		return err
	}
	if t.Run != 0 && c.Basis != t.Checkpoint {
		return rpc.Errorf(rpc.Unavailable, "another checkpoint was committed while this one's files were checked")
	}
	progress := make(map[meta.TaskName]meta.Progress, len(t.Progress))
	for task, p := range t.Progress {
		if _, spout := t.Spouts[task.Component()]; spout || !c.Whole {
			progress[task] = p
		}
	}
	for task, p := range c.Tasks {
		if p.Files, err = c.unabridged(task, t.Progress[task].Files); err != nil {
			return err
		}
		progress[task] = p
	}
	t = s.edit(t)
	t.Slots[c.Owner.Slot].Seq, t.Progress = c.Seq, progress
	s.weigh(t)
	t.Committed, t.CommittedRun = now, t.Run
	if t.Run != 0 {
		t.Checkpoint, t.AsOf = t.Checkpoint+1, c.At
		t.noteCommitted(true)
	}
	t.trimLogs()
	t.addLetters(c.Letters)
	if len(t.Redrive) > 0 && t.Redrive[0].Seq <= c.Redriven {
		t.Redrive = slices.DeleteFunc(slices.Clone(t.Redrive), func(file meta.LetterFile) bool { return file.Seq <= c.Redriven })
		t.PlanVersion++
	}
	return nil
}

// weigh sets Full, in a topology that is being edited.
func (s *State) weigh(t *Topology) {
	var size int64
	counted := make(map[meta.Hash]bool)
	for file := range t.StateFiles() {
		if !counted[file.Hash] {
			counted[file.Hash], size = true, size+file.Size
		}
	}
	if full := t.Graph.DiskLimit > 0 && size >= t.Graph.DiskLimit; full != t.Full {
		t.Full, s.Revision = full, s.Version
		t.PlanVersion++
	}
}

// CheckRoom fails with rpc.Overloaded while the spouts wait for the state to shrink.
func (t *Topology) CheckRoom() error {
	if !t.Full {
		return nil
	}
	return rpc.Errorf(rpc.Overloaded, "the managed state of %s fills its disk limit of %s; submit it with a higher limit", t.Name, humanize.IBytes(uint64(t.Graph.DiskLimit)))
}

// trimLogs lets go of the records that neither the checkpoint nor a rollback would
// replay. It takes a topology that is being edited.
func (t *Topology) trimLogs() {
	point := t.rollbackPoint()
	t.Logs = maps.Clone(t.Logs)
	for task, log := range t.Logs {
		offset := t.Progress[task].Offset
		if point != nil {
			offset = min(offset, point.Progress[task].Offset)
		}
		t.Logs[task] = log.Trim(offset)
	}
}

// StateFiles yields the files of the checkpoint. One that several tasks share
// comes once for each.
func (t *Topology) StateFiles() iter.Seq[meta.StateFile] { return filesOf(t.Progress) }

func filesOf(checkpoint map[meta.TaskName]meta.Progress) iter.Seq[meta.StateFile] {
	return func(yield func(meta.StateFile) bool) {
		for _, p := range checkpoint {
			for _, file := range p.Files {
				if !yield(file) {
					return
				}
			}
		}
	}
}

// BoltFiles returns the files of a bolt's committed state, one task after another.
func (t *Topology) BoltFiles(bolt string) []meta.StateFile {
	whole := meta.Task{Component: &meta.Component{Name: bolt, Parallelism: 1}}
	return meta.Inherit(t.Progress, whole).Files
}

// A StateBlob names a file of managed state within the cluster.
type StateBlob struct {
	Topology meta.TopologyID
	Hash     meta.Hash
}

// StateBlobs returns the files of managed state that must be kept. Those that map
// to false are kept only for a backup or a restore, and may not exist.
func (s *State) StateBlobs() map[StateBlob]bool {
	blobs := make(map[StateBlob]bool)
	add := func(id meta.TopologyID, checkpoint map[meta.TaskName]meta.Progress, needed bool) {
		for file := range filesOf(checkpoint) {
			blobs[StateBlob{id, file.Hash}] = needed
		}
	}
	for t := range s.Holds.Topologies() {
		add(t.ID, t.Progress, false)
	}
	for _, t := range s.Topologies {
		add(t.ID, t.Progress, true)
		if point := t.rollbackPoint(); point != nil {
			add(t.ID, point.Progress, true)
		}
	}
	return blobs
}
