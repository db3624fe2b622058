package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// A task is busy if it spends this share of its time in its own code. Some task
	// always is at full speed, so it is slow only if a tuple takes it slowTuple.
	busy      = 0.8
	slowTuple = 500 * time.Microsecond
	// A busy task has a hot key if that is hotShare of its input, and it gets
	// hotSkew times the input of its peers.
	hotShare, hotSkew = 0.3, 2
	// A task that only fails is failing until it has not for errorMemory, which
	// outlasts the pause between its attempts.
	errorMemory = 35 * time.Second
	// timedOut is in the error of a tuple that its bolt never settled.
	timedOut = "neither acked nor failed"
)

func (w *Watch) isSink(c *meta.Component) bool {
	return c.Spout == "" && !slices.ContainsFunc(w.now().Graph.Edges, func(e meta.Edge) bool { return e.From == c.Name })
}

// erredWithin reports whether a task's latest error was seen to happen that recently.
func (w *Watch) erredWithin(r meta.TaskReport, past *taskPast, d time.Duration) bool {
	return r.Error != nil && !past.erred.IsZero() && w.age(spell{past.erred}) <= d
}

// blocked returns a finding about a task that waits for something outside, but for its Problem.
func (w *Watch) blocked(task meta.Task) client.Finding {
	f := w.at(task, client.BlockedBolt, client.Stalled)
	f.Remedy = fmt.Sprintf("see what it waits for with `spate profile %s --worker %d goroutine`, and give that call a timeout", w.now().Name, w.now().Placement[task.ID-1])
	if w.isSink(task.Component) {
		f.Cause, f.Remedy = client.BlockedSink, "check the system that it writes to"
	}
	return f
}

func notReturned(r meta.TaskReport) string {
	return fmt.Sprintf("%s has not returned from its work for %s", r.Task, about(r.Calling))
}

func (w *Watch) blockedTasks() []client.Finding {
	return w.perComponent(func(task meta.Task, r meta.TaskReport, past *taskPast) (client.Finding, bool) {
		f := w.blocked(task)
		switch backlog := w.age(past.unpublished); {
		case r.Calling >= max(callPatience, 2*past.longest):
			f.Problem = notReturned(r)
		case backlog >= Patience:
			f.Problem = fmt.Sprintf("%s has been behind in publishing its output for %s", task.Name(), about(backlog))
		default:
			return f, false
		}
		if w.erredWithin(r, past, errorMemory) {
			f.Problem += fmt.Sprintf(" (last error: %s)", quote(r.Error.Message))
		}
		return f, true
	})
}

func (w *Watch) forgottenAcks() []client.Finding {
	now := w.now()
	_, stuck := w.stuckFor()
	return w.perComponent(func(task meta.Task, r meta.TaskReport, past *taskPast) (client.Finding, bool) {
		f := w.at(task, client.ForgottenAck, client.Stalled)
		// A bolt may well keep tuples until its next tick.
		patience, held := max(Patience, min(2*task.Component.Tick, now.Graph.Timeout)), w.age(past.holding)
		switch {
		case r.Blocked >= time.Second:
			return f, false
		case r.Unsettled > 0 && (r.UnsettledFor >= patience || min(held, stuck) >= patience):
			f.Problem = fmt.Sprintf("%s has neither acked nor failed %d of its tuples for %s", task.Name(), r.Unsettled, about(max(r.UnsettledFor, min(held, stuck))))
		case w.erredWithin(r, past, 2*Patience) && strings.Contains(r.Error.Message, timedOut):
			f.Problem = fmt.Sprintf("%s neither acks nor fails some tuples, so they time out after %s", task.Name(), now.Graph.Timeout)
		default:
			return f, false
		}
		f.Remedy = "ack or fail every tuple, and if the bolt needs later input before it can, keep what it waits with in managed state"
		if now.Graph.Exact() {
			f.Cause, f.Problem = client.StuckCheckpoint, "No checkpoint can complete, because "+f.Problem
		}
		return f, true
	})
}

func (w *Watch) failingTasks() []client.Finding {
	now := w.now()
	_, stuck := w.stuckFor()
	return w.perComponent(func(task meta.Task, r meta.TaskReport, past *taskPast) (client.Finding, bool) {
		// A task that keeps rewinding the topology does get somewhere each time.
		if !w.erredWithin(r, past, errorMemory) || past.errors < 2 && (stuck < Patience || !w.erredWithin(r, past, stuck) || r.Spout != nil) {
			return client.Finding{}, false
		}
		f := w.at(task, client.FailingTask, client.Stalled)
		f.Problem = fmt.Sprintf("%s keeps failing: %s", task.Name(), quote(r.Error.Message))
		f.Remedy = fmt.Sprintf("remove the cause, which `spate logs %s` shows in full, or reject input that can never succeed", now.Name)
		switch {
		case r.Spout != nil:
			f.Remedy = "check the system that it reads from"
		case w.isSink(task.Component) && r.Error.Stack == "":
			f.Cause, f.Remedy = client.BlockedSink, "check the system that it writes to"
		}
		return f, true
	})
}

func (w *Watch) bottlenecks() []client.Finding {
	now := w.now()
	inputs := make(map[string]uint64)
	for _, task := range now.Graph.Tasks() {
		inputs[task.Component.Name] += w.loadOf(task.Name()).executed
	}
	return w.perComponent(func(task meta.Task, r meta.TaskReport, _ *taskPast) (client.Finding, bool) {
		f, l, c := w.at(task, client.SlowBolt, client.Degraded), w.loadOf(task.Name()), task.Component
		peers := uint64(c.Parallelism - 1)
		switch {
		case l.share < busy || !w.awaited(task.Name()):
			return f, false
		case peers > 0 && r.HotShare >= hotShare && l.executed*peers >= hotSkew*(inputs[c.Name]-l.executed):
			f.Cause, f.Key = client.HotKey, r.HotKey
			f.Problem = fmt.Sprintf("The key %s is %.0f%% of the input of %s, which cannot keep up while its peers can", quote(r.HotKey), 100*r.HotShare, task.Name())
			f.Remedy = "more tasks will not help, so spread the key with PartialKey or a finer key, and merge the results downstream"
		case l.perTuple >= slowTuple:
			f.Problem = fmt.Sprintf("%s takes %s for each tuple, and holds back the rest", task.Name(), about(l.perTuple))
			f.Remedy = fmt.Sprintf("make it faster, or give it more tasks with `spate rebalance %s %s=%d`", now.Name, c.Name, 2*c.Parallelism)
			if c.State == meta.Keyless || c.Follows != "" {
				f.Remedy = "make it faster, or share its work among more tasks"
			}
		default:
			return f, false
		}
		return f, true
	})
}

// awaited reports whether input has been seen waiting for a task.
func (w *Watch) awaited(name meta.TaskName) bool {
	return slices.ContainsFunc(w.looks, func(look Look) bool {
		for i := range look.Slots {
			if slices.ContainsFunc(look.Worker(i).Report.Tasks, func(r meta.TaskReport) bool { return r.BlockedOn == name }) {
				return true
			}
		}
		return look.Task(name).Queued > 0
	})
}

// tickPatience is how long the bolts that now hold tuples may keep them for a tick.
func (w *Watch) tickPatience() (patience time.Duration) {
	now := w.now()
	for _, task := range now.Graph.Tasks() {
		if now.Task(task.Name()).Unsettled > 0 {
			patience = max(patience, min(2*task.Component.Tick, now.Graph.Timeout))
		}
	}
	return patience
}

// stuckCommits is for when no task is to blame.
func (w *Watch) stuckCommits() []client.Finding {
	now := w.now()
	spout, stuck := w.stuckFor()
	patience := max(Patience, w.tickPatience())
	var checkpoints *meta.CheckpointReport
	if len(now.Slots) > 0 {
		checkpoints = now.Worker(0).Report.Checkpoints
	}
	if checkpoints != nil && checkpoints.Age >= max(patience, 2*checkpoints.Took) && !w.finished() {
		return []client.Finding{w.stuckCheckpoint(checkpoints)}
	}
	if checkpoints != nil {
		patience = max(patience, 2*checkpoints.Took)
	}
	if full := w.stalledBy(client.FullDisk, "submit it with a higher disk limit", logsFull); len(full) > 0 && (stuck >= patience || !w.moved()) {
		return full
	}
	if stuck < patience {
		return nil
	}
	return []client.Finding{w.noProgress(spout, stuck)}
}

func (w *Watch) noProgress(spout meta.TaskName, stuck time.Duration) client.Finding {
	return client.Finding{
		Cause: client.NoProgress, Health: client.Stalled, Task: string(spout),
		Problem: fmt.Sprintf("%s has records in flight, and none has been committed for %s", spout, about(stuck)),
		Remedy:  fmt.Sprintf("look for errors in `spate status %s` and in the nodes' logs", w.now().Name),
	}
}

func (w *Watch) stuckCheckpoint(c *meta.CheckpointReport) client.Finding {
	f := client.Finding{Cause: client.StuckCheckpoint, Health: client.Stalled, Task: string(c.DeclinedBy)}
	f.Problem = fmt.Sprintf("No checkpoint has completed for %s", about(c.Age))
	f.Remedy = "give it more tasks or less work, so that barriers reach it sooner and its state is written faster"
	if f.Task == "" && len(c.Waiting) > 0 {
		f.Task = string(c.Waiting[0])
	}
	if c.Committing || f.Task == "" {
		f.Task, f.Problem, f.Remedy = "", f.Problem+", because the masters have not stored it", "check the masters' disks and logs"
	} else {
		f.Problem += ", because it waits for " + f.Task
	}
	return f
}
