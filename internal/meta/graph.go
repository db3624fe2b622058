package meta

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/spate-stream/spate/grouping"
)

// MaxTasks bounds the tasks of one topology.
const MaxTasks = 10_000

// A Graph is a validated topology without its code.
type Graph struct {
	Name string `json:"name"`
	// Workers is the number of worker processes; 0 leaves it to the cluster.
	Workers int           `json:"workers,omitempty"`
	Timeout time.Duration `json:"timeout"`
	// MemoryLimit bounds the resident bytes of each worker process.
	MemoryLimit int64 `json:"memory_limit"`
	// DiskLimit bounds the bytes of the topology's logs on each node, and of
	// its dead letters.
	DiskLimit  int64       `json:"disk_limit"`
	Components []Component `json:"components"`
	Edges      []Edge      `json:"edges"`
	// Files are the paths that components read and write.
	Files []File `json:"files,omitempty"`
}

// SpoutKind says where a spout's records are replayed from.
type SpoutKind string

// The kinds of spout. A bolt has none.
const (
	Logged        SpoutKind = "logged"
	HTTP          SpoutKind = "http" // logged, and fed through the API
	Seekable      SpoutKind = "seekable"
	SelfReplaying SpoutKind = "self-replaying"
	Unreliable    SpoutKind = "unreliable"
)

// HasLog reports whether records go through a spout log.
func (k SpoutKind) HasLog() bool { return k == Logged || k == HTTP }

// A Component is a spout or a bolt.
type Component struct {
	Name  string    `json:"name"`
	Spout SpoutKind `json:"spout,omitempty"`
	// Endless marks a spout whose input has no end to wait for.
	Endless     bool          `json:"endless,omitempty"`
	Parallelism int           `json:"parallelism"`
	Streams     []Stream      `json:"streams,omitempty"`
	Tick        time.Duration `json:"tick,omitempty"`
	// Follows names the component in whose goroutines this bolt runs. Both have
	// the same parallelism, and tasks of equal index must share a slot.
	Follows string `json:"follows,omitempty"`

	// Asked marks a spout that takes requests, and Answers names it in the bolt that
	// answers them. That bolt Follows it, though in goroutines of its own.
	Asked   bool   `json:"asked,omitempty"`
	Answers string `json:"answers,omitempty"`

	// EventTime is set for a spout whose records have event times.
	EventTime *EventTime `json:"event_time,omitempty"`
	// Inexact lets a spout that Spate cannot replay feed managed state.
	Inexact bool `json:"inexact,omitempty"`
	// State and Schema are set for a bolt with managed state.
	State  StateKind `json:"state,omitempty"`
	Schema Schema    `json:"schema,omitempty"`
}

// EventTime says where a spout's records have their times.
type EventTime struct {
	Field string `json:"field"`
	// Unit is what a number in the field counts since 1970; 0 refuses numbers.
	Unit time.Duration `json:"unit,omitempty"`
	// OutOfOrder is how far the watermark stays behind the latest record.
	OutOfOrder time.Duration `json:"out_of_order"`
	// IdleAfter is how long a task that has caught up is silent before it is idle.
	IdleAfter time.Duration `json:"idle_after"`
}

// DefaultStream is the stream that an emit uses unless it names another.
const DefaultStream = "default"

// Rest names the field that holds, as a map, the members of a record that have no
// field of their own.
const Rest = "*"

// A Stream is one named output of a component.
type Stream struct {
	Name   string   `json:"name"`
	Fields []string `json:"fields"`
}

// An Edge subscribes a bolt to a stream.
type Edge struct {
	From     string        `json:"from"`
	Stream   string        `json:"stream"`
	To       string        `json:"to"`
	Grouping grouping.Kind `json:"grouping"`
	Fields   []string      `json:"fields,omitempty"`
	// Back marks an edge that closes a cycle.
	Back bool `json:"back,omitempty"`
}

// A File is a path that a component reads or writes. A relative path starts at
// the folder from which the topology was submitted.
type File struct {
	Component string `json:"component"`
	Path      string `json:"path"`
	// Write means that only the folder has to exist.
	Write bool `json:"write,omitempty"`
	// Node, if set, is the one node that has the file, and serves it to the workers.
	Node NodeName `json:"node,omitempty"`
}

// Abs returns the file's path, given the folder from which it was submitted.
func (f File) Abs(dir string) string {
	if filepath.IsAbs(f.Path) {
		return filepath.Clean(f.Path)
	}
	return filepath.Join(dir, f.Path)
}

// An Include is a file or folder that is uploaded with a program.
type Include struct {
	// Name is its place in the workers' working directory, with slashes.
	Name string `json:"name"`
	// Path is where it is on the submitting machine. Without one, Data is the file.
	Path string `json:"path,omitempty"`
	Data []byte `json:"data,omitempty"`
}

// A Task is one running instance of a component.
type Task struct {
	ID        TaskID
	Component *Component
	Index     int
}

// Name returns the name under which the task's data is stored.
func (t Task) Name() TaskName { return NameTask(t.Component.Name, t.Index) }

// Tasks lists every task; the one with id n is at index n-1.
func (g *Graph) Tasks() []Task {
	var tasks []Task
	for c := range g.Components {
		for i := range g.Components[c].Parallelism {
			tasks = append(tasks, Task{ID: TaskID(len(tasks) + 1), Component: &g.Components[c], Index: i})
		}
	}
	return tasks
}

// TaskIDs returns the ids of a component's tasks, in order.
func (g *Graph) TaskIDs(component string) []TaskID {
	next := TaskID(1)
	for _, c := range g.Components {
		if c.Name == component {
			ids := make([]TaskID, c.Parallelism)
			for i := range ids {
				ids[i] = next + TaskID(i)
			}
			return ids
		}
		next += TaskID(c.Parallelism)
	}
	return nil
}

// Component returns the component of that name, or nil.
func (g *Graph) Component(name string) *Component {
	if i := slices.IndexFunc(g.Components, func(c Component) bool { return c.Name == name }); i >= 0 {
		return &g.Components[i]
	}
	return nil
}

// Stream returns the stream of that name, or nil.
func (c *Component) Stream(name string) *Stream {
	if i := slices.IndexFunc(c.Streams, func(s Stream) bool { return s.Name == name }); i >= 0 {
		return &c.Streams[i]
	}
	return nil
}
