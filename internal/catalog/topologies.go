package catalog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// Submit deploys a topology, or resumes one that was killed.
type Submit struct {
	Name string `json:"name"`
	// ID is used if the name is new.
	ID meta.TopologyID `json:"id"`
	Deployment
	Slots int `json:"slots"`
	// Chosen means that the user chose the number of slots.
	Chosen bool `json:"chosen,omitempty"`
}

func outcome(t *Topology, changed bool) (Result, error) {
	return Result{Outcome: client.Outcome{Topology: t.Summary(), Changed: changed}}, nil
}

func (s *State) submit(c Submit, now time.Time) (Result, error) {
	t := s.Topologies[c.Name]
	switch {
	case t == nil:
		t = &Topology{Name: c.Name, ID: c.ID}
	case t.State == client.Killing:
		return Result{}, rpc.Errorf(rpc.Unavailable, "%s is being killed; submit it again when that is done", c.Name)
	case t.State != client.Killed:
		if differs := t.difference(c); differs != "" {
			return Result{}, rpc.Errorf(rpc.Conflict, "%s is running with %s; run `spate kill %[1]s` first, which keeps its progress, or submit under another name", c.Name, differs)
		}
		return outcome(t, false)
	default:
		if err := t.checkResume(&c.Graph); err != nil {
			return Result{}, rpc.Errorf(rpc.Conflict, "%s cannot resume with this graph: %v; to start afresh, run `spate kill %[1]s --purge` first", c.Name, err)
		}
	}
	t = s.edit(t)
	t.Deployment, t.State, t.Submitted, t.Undrained = c.Deployment, client.Active, now, nil
	t.PlanVersion++
	t.Slots = slices.Repeat([]Slot{{Revision: s.Version}}, c.Slots)
	for _, component := range c.Graph.Components {
		if component.Spout != "" {
			t.Spouts = with(t.Spouts, component.Name, Spout{component.Spout, component.Parallelism})
		}
	}
	kept := make(map[meta.TaskName]meta.Progress)
	for task, p := range t.Progress {
		if _, spout := t.Spouts[task.Component()]; spout {
			p.Finished = false
			kept[task] = p
		}
	}
	t.Progress = kept
	return outcome(t, true)
}

// difference says how the running topology differs from c, or returns "".
func (t *Topology) difference(c Submit) string {
	running, _ := json.Marshal(t.Graph) // Both came from JSON.
	submitted, _ := json.Marshal(c.Graph)
	switch {
	case t.Code != c.Code:
		return "other code"
	case !slices.Equal(t.Args, c.Args):
		return "other arguments"
	case !bytes.Equal(running, submitted):
		return "another graph"
	case t.Dir != c.Dir && len(c.Graph.Files) > 0:
		return "its files under " + t.Dir
	case c.Chosen && c.Slots != len(t.Slots):
		return fmt.Sprintf("%d workers", len(t.Slots))
	}
	return ""
}

// checkResume refuses a graph that would strand or misread what is stored.
func (t *Topology) checkResume(g *meta.Graph) error {
	for _, name := range slices.Sorted(maps.Keys(t.Spouts)) {
		old, next := t.Spouts[name], g.Component(name)
		for i := range old.Parallelism {
			task := meta.NameTask(name, i)
			p, logged := t.Progress[task], t.Logs[task].Last > 0
			inUse := t.Graph.Component(name) != nil
			switch {
			case !logged && p.Accepted == 0:
			case next != nil && next.Spout != old.Kind:
				return fmt.Errorf("%s has the stored progress of a %s spout, and is now something else; give it another name", name, old.Kind)
			case next != nil && next.Spout == meta.HTTP && next.Parallelism != old.Parallelism:
				return fmt.Errorf("the HTTP spout %s must keep its parallelism of %d, because each task remembers its own producers", name, old.Parallelism)
			case logged && inUse && (next == nil || i >= next.Parallelism) && (p.Offset < p.Accepted || len(t.Undrained) > 0):
				return fmt.Errorf("the log of %s may hold records that are not processed, and the graph has no such task; run the earlier graph until it is drained", task)
			}
		}
	}
	return nil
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
	if t.Purge {
		s.Topologies = without(s.Topologies, t.Name)
	}
}

// Redrive queues all of a topology's dead letters.
type Redrive struct {
	Name string `json:"name"`
}

func (s *State) redrive(c Redrive) (Result, error) {
	t, err := s.Topology(c.Name)
	if err != nil || len(t.Letters) == 0 {
		return Result{}, err
	}
	if t.State == client.Killing || t.State == client.Killed {
		return Result{}, rpc.Errorf(rpc.Conflict, "%s was killed; submit it before redriving its dead letters", c.Name)
	}
	t = s.edit(t)
	t.Redrive = slices.Clone(t.Redrive)
	var result Result
	for _, file := range t.Letters {
		t.LastRedrive++
		file.Seq = t.LastRedrive
		t.Redrive = append(t.Redrive, file)
		result.Letters += file.Letters
	}
	t.Letters = nil
	t.PlanVersion++
	return result, nil
}

// Merge replaces a run of dead-letter files with one that holds the same letters.
type Merge struct {
	Topology meta.TopologyID   `json:"topology"`
	At       int               `json:"at"`
	Old      []meta.LetterFile `json:"old"`
	New      meta.LetterFile   `json:"new"`
}

func (s *State) merge(c Merge) error {
	t, end := s.TopologyByID(c.Topology), c.At+len(c.Old)
	if t == nil || c.At < 0 || end > len(t.Letters) || !slices.Equal(t.Letters[c.At:end], c.Old) {
		return rpc.Errorf(rpc.Conflict, "the dead letters changed while they were being merged")
	}
	s.edit(t).Letters = slices.Concat(t.Letters[:c.At], []meta.LetterFile{c.New}, t.Letters[end:])
	return nil
}

const (
	mergedBytes = 8 << 20
	// A run that can still grow is merged once it has this many files, and no
	// merge takes more than maxMerge.
	minMerge, maxMerge = 16, 1024
)

// NextMerge returns a run of dead-letter files that is worth merging, if any.
// Once there is none, any two neighbours but the latest few hold over 8 MiB, so
// the disk limit bounds their number.
func (t *Topology) NextMerge() (Merge, bool) {
	for at := range t.Letters {
		end, size := at, int64(0)
		for end < len(t.Letters) && end-at < maxMerge && size+t.Letters[end].Size <= mergedBytes {
			size += t.Letters[end].Size
			end++
		}
		if n := end - at; n >= minMerge || n >= 2 && end < len(t.Letters) {
			return Merge{Topology: t.ID, At: at, Old: t.Letters[at:end]}, true
		}
	}
	return Merge{}, false
}
