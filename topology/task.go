package topology

import (
	"context"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
)

// TaskID numbers a topology's tasks from 1. A component's ids are consecutive.
type TaskID = meta.TaskID

// A Task is one running instance of a spout or bolt. Any goroutine may use it.
type Task flow.Task

// ID returns the task's id.
func (t *Task) ID() TaskID { return t.Self.ID }

// Topology returns an id for the topology's stored data. It stays the same through
// upgrades and kills, and differs after a purge and in each local run.
func (t *Task) Topology() string { return string(t.TopologyID) }

// Component returns the name of the task's spout or bolt.
func (t *Task) Component() string { return t.Self.Component.Name }

// Index returns which of its component's tasks this is, from 0.
func (t *Task) Index() int { return t.Self.Index }

// Parallelism returns how many tasks the component has.
func (t *Task) Parallelism() int { return t.Self.Component.Parallelism }

// Tasks returns the ids of a component's tasks, or nil if there is no such component.
func (t *Task) Tasks(component string) []TaskID { return t.Graph.TaskIDs(component) }

// Targets returns the ids of the tasks that subscribe to one of this task's streams.
func (t *Task) Targets(stream string) []TaskID {
	var targets []TaskID
	for _, e := range t.Graph.Edges {
		if e.From == t.Component() && e.Stream == stream {
			targets = append(targets, t.Tasks(e.To)...)
		}
	}
	return targets
}

// Context ends when the task is stopped. Calls that may block should heed it.
func (t *Task) Context() context.Context { return t.Ctx }

// Logger writes to the log that `spate logs` shows, naming the task.
func (t *Task) Logger() *slog.Logger { return t.Log }

// Report records an error that the task gets over by itself. It fails no tuple.
func (t *Task) Report(err error) { t.OnError(err) }

// Now returns the time, which in a test is the test's clock.
func (t *Task) Now() time.Time { return t.Clock() }

// Path resolves a path against the folder in which the topology was run or submitted.
func (t *Task) Path(path string) string {
	if diverted, ok := t.Diverted[path]; ok {
		return diverted
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(t.Dir, path)
}
