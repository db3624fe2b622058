package why

import (
	"fmt"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
)

// A call is a pause once it has lasted callPause, and a wait for a commit once it has
// lasted commitPause, which is two checkpoints. Each must also be twice as long as usual.
const callPause, commitPause = time.Second, 2 * time.Second

// pause finds the start of what may be a stall. Most pauses end by themselves, and
// so call for nobody, but a topology is not healthy during one.
func (w *Watch) pause() []client.Finding {
	if !w.started {
		return nil
	}
	for _, ask := range []func() (client.Finding, bool){w.missing, w.pausedTask, w.lateCommit} {
		if f, found := ask(); found {
			f.Health, f.Remedy = client.Degraded, "that may pass by itself, so ask again in a few seconds"
			return []client.Finding{f}
		}
	}
	return nil
}

// missing finds a leader, a worker or a link that is.
func (w *Watch) missing() (client.Finding, bool) {
	now := w.now()
	if !now.Led {
		return client.Finding{Cause: client.NoQuorum, Problem: "The masters have lost their leader, and nothing is committed until they have one"}, true
	}
	for i, slot := range now.Slots {
		f := client.Finding{Task: w.firstTask(i), Node: string(slot.Node)}
		if !now.Worker(i).Fresh {
			f.Cause, f.Problem = client.WorkerDown, fmt.Sprintf("Worker %d, with %s, does not answer", i, f.Task)
			return f, true
		}
	}
	for i, slot := range now.Slots {
		f := client.Finding{Task: w.firstTask(i), Node: string(slot.Node)}
		if unlinked := now.Worker(i).Report.Unlinked; len(unlinked) > 0 {
			f.Cause, f.Problem = client.BrokenLink, fmt.Sprintf("Worker %d, with %s, has no connection to worker %d", i, f.Task, unlinked[0])
			return f, true
		}
	}
	return client.Finding{}, false
}

func (w *Watch) pausedTask() (client.Finding, bool) {
	now, awaited := w.now(), false
	for _, past := range w.tasks {
		awaited = awaited || !past.stuck.IsZero()
	}
	for _, task := range now.Graph.Tasks() {
		switch r := now.Task(task.Name()); {
		case r.Spout != nil && r.Spout.Stalled != "" && !strings.Contains(r.Spout.Stalled, logsFull):
			f := w.at(task, client.StalledSource, client.Degraded)
			f.Problem = fmt.Sprintf("%s accepts no records: %s", task.Name(), quote(r.Spout.Stalled))
			return f, true
		case awaited && r.Calling >= max(callPause, 2*w.tasks[task.Name()].calls.length):
			f := w.blocked(task)
			f.Problem = notReturned(r)
			return f, true
		}
	}
	return client.Finding{}, false
}

func (w *Watch) lateCommit() (client.Finding, bool) {
	spout, stuck := w.stuckFor()
	if stuck < max(commitPause, w.tickPatience()) || stuck < 2*w.tasks[spout].commits.length {
		return client.Finding{}, false
	}
	return w.noProgress(spout, stuck), true
}
