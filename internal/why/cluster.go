package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// A worker is in a loop once it has crashed loopCrashes times in a row, until it
	// has stayed up for steady.
	loopCrashes = 3
	steady      = 10 * time.Second
)

func (w *Watch) noQuorum() []client.Finding {
	if w.age(w.leaderless) < settling {
		return nil
	}
	var names []string
	for _, n := range w.now().Cluster.Masters() {
		names = append(names, string(n.Name))
	}
	return []client.Finding{{
		Cause: client.NoQuorum, Health: client.Stalled,
		Problem: "The masters have no quorum, so nothing is committed and no worker can be replaced",
		Remedy: fmt.Sprintf("bring back or reconnect at least %d of %s, or run `spate cluster recover` if they are lost for good",
			len(names)/2+1, strings.Join(names, ", ")),
	}}
}

// firstTask returns the task by which to name a slot: one that has failed, or else its first.
func (w *Watch) firstTask(slot int) string {
	now := w.now()
	for _, r := range now.Worker(slot).Report.Tasks {
		if r.Error != nil {
			return string(r.Task)
		}
	}
	if i := slices.Index(now.Placement, meta.Slot(slot)); i >= 0 {
		return string(now.Graph.Tasks()[i].Name())
	}
	return ""
}

func (w *Watch) lostWorkers() (findings []client.Finding) {
	now := w.now()
	room := len(now.Cluster.SortedNodes(catalog.Node.TakesWork)) > 0
	for i, slot := range now.Slots {
		worker, silent := now.Worker(i), w.age(w.slots[i].silent)
		f := client.Finding{Health: client.Stalled, Task: w.firstTask(i), Node: string(slot.Node)}
		switch {
		case !room && !now.Cluster.Nodes[slot.Node].Alive:
			f.Cause, f.Node = client.NoRoom, ""
			f.Problem = fmt.Sprintf("Worker %d, with %s, has nowhere to run: every worker node is down or draining", i, f.Task)
			f.Remedy = "start or undrain one, or join a new one"
			return []client.Finding{f}
		case worker.Crashes >= loopCrashes && worker.Uptime < steady:
			f.Cause = client.CrashLoop
			f.Problem = fmt.Sprintf("Worker %d on %s, with %s, has crashed %d times in a row (%s)", i, slot.Node, f.Task, worker.Crashes, quote(worker.LastExit))
			f.Remedy = fmt.Sprintf("read `spate logs %s`, and submit a fix or roll back", now.Name)
		case silent < settling, !w.started && w.Span() < startPatience && (worker.Node != "" || slot.Owner.Incarnation == 0):
			continue
		case worker.Node == "":
			f.Cause = client.WorkerDown
			f.Problem = fmt.Sprintf("The node of worker %d, which has %s, has not answered for %s", i, f.Task, about(silent))
			f.Remedy = "the leader moves the worker once it finds the node down, so check `spate status`"
		default:
			f.Cause = client.WorkerDown
			f.Problem = fmt.Sprintf("Worker %d on %s, with %s, has not started or answered for %s", i, slot.Node, f.Task, about(silent))
			f.Remedy = fmt.Sprintf("read `spate logs %s`, and check that the node has CPU and memory to spare", now.Name)
		}
		findings = append(findings, f)
	}
	return findings
}

func (w *Watch) brokenLinks() (findings []client.Finding) {
	now := w.now()
	told := make(map[[2]int]bool)
	for i, slot := range now.Slots {
		if w.age(w.slots[i].unlinked) < settling {
			continue
		}
		for _, peer := range now.Worker(i).Report.Unlinked {
			j := int(peer)
			if j < 0 || j >= len(now.Slots) || !now.Worker(j).Fresh || told[[2]int{j, i}] {
				continue
			}
			told[[2]int{i, j}] = true
			findings = append(findings, client.Finding{
				Cause: client.BrokenLink, Health: client.Stalled, Task: w.firstTask(i), Node: string(slot.Node),
				Problem: fmt.Sprintf("Worker %d on %s, with %s, cannot reach worker %d on %s, though both are running", i, slot.Node, w.firstTask(i), j, now.Slots[j].Node),
				Remedy:  fmt.Sprintf("let UDP pass between them, to %s and to any other port that `spate node --worker-ports` allows", now.Slots[j].Owner.Addr),
			})
		}
	}
	return findings
}

// A spout gives its reason for stalling as a sentence, which may come from another
// node. These are the words by which the keepers and the masters speak of room.
const diskFull, lettersFull, logsFull = "disk is full", "dead letters of", "logs fill its disk limit"

// stalledBy returns a finding for each spout that has stalled with one of the phrases.
func (w *Watch) stalledBy(cause client.Cause, remedy string, phrases ...string) []client.Finding {
	return w.perComponent(func(task meta.Task, r meta.TaskReport, past *taskPast) (client.Finding, bool) {
		if r.Spout == nil || r.Spout.Stalled == "" || w.age(past.stalled) < settling ||
			!slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(r.Spout.Stalled, phrase) }) {
			return client.Finding{}, false
		}
		f := w.at(task, cause, client.Stalled)
		f.Problem, f.Remedy = fmt.Sprintf("%s is stalled: %s", task.Name(), quote(r.Spout.Stalled)), remedy
		return f, true
	})
}

func (w *Watch) fullDisks() []client.Finding {
	if w.now().CheckRoom() != nil {
		return []client.Finding{{
			Cause: client.FullDisk, Health: client.Stalled,
			Problem: "The spouts wait, because the files of managed state fill the topology's disk limit", Remedy: "submit it with a higher disk limit",
		}}
	}
	return w.stalledBy(client.FullDisk, "it goes on by itself once there is room", diskFull, lettersFull)
}

// stalledSources leaves out logs at their limit, which only slow a source to the
// pace of the bolts.
func (w *Watch) stalledSources() []client.Finding {
	return w.perComponent(func(task meta.Task, r meta.TaskReport, past *taskPast) (client.Finding, bool) {
		f := w.at(task, client.StalledSource, client.Stalled)
		switch age := w.age(past.stalled); {
		case r.Spout == nil || age < settling || strings.Contains(r.Spout.Stalled, logsFull):
			return f, false
		case r.Spout.Stalled == "":
			f.Problem, f.Remedy = fmt.Sprintf("%s has been opening its log for %s", task.Name(), about(age)), "check in `spate status` that its keepers are up"
			return f, age >= Patience
		}
		f.Problem, f.Remedy = fmt.Sprintf("%s accepts no records: %s", task.Name(), quote(r.Spout.Stalled)), "bring back the nodes that keep its log, or join new ones"
		return f, true
	})
}
