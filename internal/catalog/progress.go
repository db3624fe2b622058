package catalog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

// maxPending bounds a list of what is being waited for.
const maxPending = 10

// A WorkerReport is what a node says of one of its slots.
type WorkerReport struct {
	Topology    meta.TopologyID `json:"topology"`
	Slot        meta.Slot       `json:"slot"`
	Node        meta.NodeName   `json:"node"`
	PID         int             `json:"pid,omitempty"`
	Incarnation meta.Generation `json:"incarnation,omitempty"`
	Restarts    int             `json:"restarts,omitempty"`
	LastExit    string          `json:"last_exit,omitempty"`
	// Revision is that of the placement which the report is of, and Crashes counts
	// the processes that have crashed in a row since it was made.
	Revision uint64        `json:"revision,omitempty"`
	Crashes  int           `json:"crashes,omitempty"`
	Uptime   time.Duration `json:"uptime,omitempty"`
	Report   meta.Report   `json:"report"`
	// Fresh means that the process gave Report when it was asked, and not before.
	Fresh bool `json:"fresh,omitempty"`
}

// A Sighting is a topology together with what its workers said.
type Sighting struct {
	*Topology
	// workers is indexed by slot. A report is kept only if it is from the slot's
	// node, and its tasks only if they are the owner's.
	workers []WorkerReport
	tasks   map[meta.TaskName]meta.TaskReport
}

// Sight joins a topology with reports, which may be of any topology.
func (t *Topology) Sight(reports []WorkerReport) Sighting {
	s := Sighting{t, make([]WorkerReport, len(t.Slots)), make(map[meta.TaskName]meta.TaskReport)}
	for _, r := range reports {
		if r.Topology != t.ID || int(r.Slot) >= len(t.Slots) || r.Node != t.Slots[r.Slot].Node {
			continue
		}
		if r.Incarnation == 0 || r.Incarnation < t.Slots[r.Slot].Owner.Incarnation {
			r.Report, r.Fresh = meta.Report{}, false
		}
		s.workers[r.Slot] = r
		for _, task := range r.Report.Tasks {
			s.tasks[task.Task] = task
		}
	}
	return s
}

// spout returns a spout task's report if it is fresh and knows what was accepted,
// or else says why there is none.
func (s Sighting) spout(task meta.Task) (*meta.SpoutReport, string) {
	slot := s.Placement[task.ID-1]
	w, r := s.workers[slot], s.tasks[task.Name()].Spout
	switch {
	case w.Fresh && r != nil && r.Ready:
		return r, ""
	case s.Slots[slot].Node == "":
		return nil, fmt.Sprintf("worker %d has no node to run on", slot)
	case !w.Fresh && w.LastExit != "":
		return nil, fmt.Sprintf("worker %d on %s is not running: %s", slot, w.Node, firstLine(w.LastExit))
	case !w.Fresh:
		return nil, fmt.Sprintf("worker %d on %s has not answered", slot, s.Slots[slot].Node)
	case r != nil && r.Stalled != "":
		return nil, fmt.Sprintf("%s is stalled: %s", task.Name(), r.Stalled)
	}
	return nil, fmt.Sprintf("%s is starting", task.Name())
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func (s Sighting) unsettled(task meta.TaskName, goal meta.Offset) []string {
	if done := s.Progress[task].Offset; done < goal {
		return []string{fmt.Sprintf("%s has %d records in flight", task, goal-done)}
	}
	return nil
}

// unpublished lists the tasks whose committed state holds output: any at all, or
// only what an earlier checkpoint held too.
func (s Sighting) unpublished(earlier bool) (pending []string) {
	for task, p := range s.Progress {
		if p.Unpublished && (p.Backlog || !earlier) {
			pending = append(pending, fmt.Sprintf("%s has output to publish", task))
		}
	}
	slices.Sort(pending)
	return pending
}

// Worker returns what a slot's node said of it.
func (s Sighting) Worker(slot int) WorkerReport { return s.workers[slot] }

// Task returns a task's report, which is zero if there is none.
func (s Sighting) Task(name meta.TaskName) meta.TaskReport { return s.tasks[name] }

// Ready reports whether a slot's owner answered, and reaches all its peers.
func (s Sighting) Ready(slot int) bool {
	w := s.workers[slot]
	return w.Fresh && w.Incarnation == s.Slots[slot].Owner.Incarnation && len(w.Report.Unlinked) == 0
}

// explain bounds a list of what is pending, and adds the errors that may be why.
func (s Sighting) explain(pending []string) []string {
	if len(pending) == 0 {
		return nil
	}
	var causes []string
	for _, w := range s.workers {
		if !w.Fresh && w.LastExit != "" {
			causes = append(causes, fmt.Sprintf("worker %d on %s is not running: %s", w.Slot, w.Node, firstLine(w.LastExit)))
		}
		for _, task := range w.Report.Tasks {
			if task.Error != nil {
				causes = append(causes, fmt.Sprintf("%s last failed with: %.200s", task.Task, firstLine(task.Error.Message)))
			}
		}
	}
	var unique []string
	for _, line := range slices.Concat(pending[:min(len(pending), maxPending)], causes[:min(len(causes), maxPending)]) {
		if !slices.Contains(unique, line) {
			unique = append(unique, line)
		}
	}
	return unique
}

// Draining lists what keeps an inactive topology from being drained: each spout
// task must have finished or paused, and have committed all that it accepted, and
// held output must be published.
func (s Sighting) Draining() []string {
	var pending []string
	for _, task := range s.Graph.Tasks() {
		if task.Component.Spout == "" || s.Progress[task.Name()].Finished {
			continue
		}
		switch r, why := s.spout(task); {
		case r == nil:
			pending = append(pending, why)
		case !r.Paused || s.workers[s.Placement[task.ID-1]].Report.Plan < s.PlanVersion:
			pending = append(pending, fmt.Sprintf("%s has not paused", task.Name()))
		default:
			pending = append(pending, s.unsettled(task.Name(), r.Accepted)...)
		}
	}
	return s.explain(append(pending, s.unpublished(false)...))
}

// crashLoop is how many restarts show that waiting for a worker is in vain.
const crashLoop = 5

// CrashLooping reports whether a worker keeps ending before it can register.
func (s Sighting) CrashLooping() bool {
	return slices.ContainsFunc(s.workers, func(w WorkerReport) bool {
		return w.PID == 0 && w.Restarts >= crashLoop
	})
}

// A Goal is what a wait is for. Its zero value is ready for use.
type Goal struct {
	// accepted is what each spout task had when the wait began.
	accepted map[meta.TaskName]meta.Offset
	// reached is the time of the first commit that was seen to cover that. A sink
	// that is fed without a break always holds output, but none of it is this
	// commit's once a later one has no backlog.
	reached time.Time
}

// Awaiting lists what a wait is still waiting for, and fills in the goal as
// spouts report.
func (s Sighting) Awaiting(g *Goal) []string {
	if g.accepted == nil {
		g.accepted = make(map[meta.TaskName]meta.Offset)
	}
	goal := g.accepted
	var pending []string
	bounded := !slices.ContainsFunc(s.Graph.Components, func(c meta.Component) bool { return c.Spout != "" && c.Endless })
	var unfinishedBolts []string
	for _, task := range s.Graph.Tasks() {
		name := task.Name()
		if s.Progress[name].Finished {
			continue
		}
		if task.Component.Spout == "" {
			if bounded {
				unfinishedBolts = append(unfinishedBolts, fmt.Sprintf("%s has not finished", name))
			}
			continue
		}
		r, why := s.spout(task)
		// Without a log, a spout that restarts may have accepted less than before.
		if old, known := goal[name]; r != nil && (!known || r.Accepted < old) {
			goal[name] = r.Accepted
		}
		_, known := goal[name]
		unsettled := s.unsettled(name, goal[name])
		pending = append(pending, unsettled...)
		switch {
		case r == nil && (!known || len(unsettled) > 0 || !task.Component.Endless):
			pending = append(pending, why)
		case task.Component.Endless:
		case s.State != client.Active:
			pending = append(pending, fmt.Sprintf("%s has input left, and the topology is %s", name, s.State))
		case s.Full:
			pending = append(pending, s.CheckRoom().Error())
		case r.Stalled != "":
			pending = append(pending, fmt.Sprintf("%s is stalled: %s", name, r.Stalled))
		default:
			pending = append(pending, fmt.Sprintf("%s has not reached the end of its input", name))
		}
	}
	if len(s.Redrive) > 0 {
		pending = append(pending, "dead letters are being redriven")
	}
	if len(pending) == 0 {
		pending = unfinishedBolts
	}
	if len(pending) > 0 {
		g.reached = time.Time{}
		return s.explain(pending)
	}
	if g.reached.IsZero() {
		g.reached = s.Committed
	}
	return s.explain(s.unpublished(!bounded && !s.Committed.Equal(g.reached)))
}

func (s Sighting) accepted(task meta.TaskName) uint64 {
	p := s.Progress[task]
	accepted := max(p.Offset, p.Accepted)
	if r := s.tasks[task].Spout; r != nil {
		accepted = max(accepted, r.Accepted)
	}
	return uint64(accepted)
}

// Ledger accounts for the topology's source records.
func (s Sighting) Ledger() client.Ledger {
	var l client.Ledger
	var settled, redriving uint64
	for task, p := range s.Progress {
		if _, spout := s.Spouts[task.Component()]; spout {
			settled += uint64(p.Offset)
			l.Accepted += s.accepted(task)
		}
		l.Late += p.Late
	}
	for task, r := range s.tasks {
		if _, committed := s.Progress[task]; r.Spout != nil && !committed {
			l.Accepted += s.accepted(task)
		}
	}
	for _, file := range s.Letters {
		l.DeadLettered += uint64(file.Records)
	}
	for _, file := range s.Redrive {
		redriving += uint64(file.Records)
	}
	l.Completed = settled - min(settled, l.DeadLettered+redriving)
	l.Accepted = max(l.Accepted, l.Completed+l.DeadLettered)
	l.InFlight = l.Accepted - l.Completed - l.DeadLettered
	return l
}
