package catalog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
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

// unpublished lists the tasks whose committed state holds output.
func (s Sighting) unpublished() (pending []string) {
	for task, p := range s.Progress {
		if p.Unpublished {
			pending = append(pending, fmt.Sprintf("%s has output to publish", task))
		}
	}
	slices.Sort(pending)
	return pending
}

func (s Sighting) ready(slot int) bool {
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
	return s.explain(append(pending, s.unpublished()...))
}

// crashLoop is how many restarts show that waiting for a worker is in vain.
const crashLoop = 5

// CrashLooping reports whether a worker keeps ending before it can register.
func (s Sighting) CrashLooping() bool {
	return slices.ContainsFunc(s.workers, func(w WorkerReport) bool {
		return w.PID == 0 && w.Restarts >= crashLoop
	})
}

// A Goal is what each spout task had accepted when a wait began.
type Goal map[meta.TaskName]meta.Offset

// Awaiting lists what a wait is still waiting for, and fills in the goal as
// spouts report.
func (s Sighting) Awaiting(goal Goal) []string {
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
	if len(pending) == 0 {
		pending = s.unpublished()
	}
	return s.explain(pending)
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

// Status returns the topology as the API shows it.
func (s Sighting) Status(keepers logmeta.Cluster) client.TopologyStatus {
	status := client.TopologyStatus{
		Topology: s.Summary(), Graph: s.Graph, Ledger: s.Ledger(), Checkpoint: s.LastCheckpoint(),
		Workers: []client.Worker{}, Tasks: []client.Task{}, Logs: []client.Log{},
	}
	for i, slot := range s.Slots {
		w := s.workers[i]
		status.Workers = append(status.Workers, client.Worker{
			Slot: i, Node: string(slot.Node), PID: w.PID, Incarnation: uint64(w.Incarnation),
			Ready:    s.ready(i),
			Restarts: w.Restarts, LastExit: w.LastExit,
			Rewinds: w.Report.Rewinds, Rewound: w.Report.Rewound,
		})
	}
	for _, task := range s.Graph.Tasks() {
		name := task.Name()
		r, p := s.tasks[name], s.Progress[name]
		described := client.Task{
			Name: string(name), Slot: int(s.Placement[task.ID-1]), Finished: p.Finished,
			Executed: r.Executed, Emitted: r.Emitted, Failed: r.Failed, Error: r.Error,
			Streams: r.Streams, BusySeconds: (r.Busy + r.Calling).Seconds(), WaitedSeconds: (r.Waited + r.Blocked).Seconds(),
			BlockedOn: string(r.BlockedOn), Queued: r.Queued, Unsettled: r.Unsettled, HotKey: r.HotKey, HotShare: r.HotShare,
			Watermark: r.Watermark.Std(), Idle: r.Idle, StateBytes: stateBytes(p), Metrics: r.Metrics,
		}
		if task.Component.Spout != "" {
			described.Spout = &client.Spout{Accepted: s.accepted(name), Committed: uint64(p.Offset)}
		}
		if described.Spout != nil && r.Spout != nil {
			described.Spout.Replayed, described.Spout.Paused, described.Spout.Stalled = r.Spout.Replayed, r.Spout.Paused, r.Spout.Stalled
			described.Spout.Open = r.Spout.Open
		}
		status.Tasks = append(status.Tasks, described)
	}
	for task, log := range s.usedLogs() {
		status.Logs = append(status.Logs, describeLog(task, log, keepers))
	}
	return status
}

// LastCheckpoint describes the latest commit.
func (s Sighting) LastCheckpoint() client.Checkpoint {
	last := client.Checkpoint{Time: s.Committed}
	for _, p := range s.Progress {
		last.Bytes += stateBytes(p)
	}
	if len(s.workers) > 0 && s.workers[0].Report.Checkpoints != nil {
		last.Seconds = s.workers[0].Report.Checkpoints.Took.Seconds()
	}
	return last
}

func stateBytes(p meta.Progress) (size int64) {
	for _, file := range p.Files {
		size += file.Size
	}
	return size
}

func describeLog(task meta.TaskName, log logmeta.State, keepers logmeta.Cluster) client.Log {
	described := client.Log{Task: string(task), Segments: len(log.Segments), Copies: keepers.Copies, Keepers: []string{}}
	for _, segment := range log.Segments {
		live := 0
		described.Keepers = described.Keepers[:0]
		for _, k := range segment.Keepers {
			described.Keepers = append(described.Keepers, string(k.Node))
			if m, ok := keepers.Member(k.Node); ok && m.Disk == k.Disk {
				live++
			}
		}
		described.Copies = min(described.Copies, live)
	}
	return described
}
