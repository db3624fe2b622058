// Package topology is what a Spate program is written against: spouts that bring
// records in, bolts that process them, and the streams of tuples between them.
//
// Declare a topology with New, and hand it to spate.Main.
package topology

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
)

// The settings of a topology that sets none.
const (
	DefaultTimeout     = 30 * time.Second
	DefaultIdleAfter   = 10 * time.Second
	DefaultMemoryLimit = 4 << 30
	DefaultDiskLimit   = 8 << 30
)

// DefaultStream is the stream that Emits declares.
const DefaultStream = meta.DefaultStream

// Rest names a field that holds, as a map, the members of a record that have no
// field of their own. Readers fill it, and writers spread it out again: in the
// order of the record, and without the fields that it lacked and that are still null.
const Rest = meta.Rest

// A Topology is a graph of spouts and bolts being declared. Declaring never
// fails: Build reports every mistake at once.
type Topology struct {
	graph      meta.Graph
	components []*component
	include    []meta.Include
}

type component struct {
	meta.Component
	// parallelismSet is false while Parallelism is the default.
	parallelismSet bool
	isSpout        bool
	spout          runFunc
	bolt           Bolt
	inputs         []input
	files          []meta.File
}

type input struct {
	meta.Edge
	custom CustomGrouping
}

// New starts a topology. The name is the default for `spate submit`.
func New(name string) *Topology {
	return &Topology{graph: meta.Graph{Name: name, Timeout: DefaultTimeout, MemoryLimit: DefaultMemoryLimit, DiskLimit: DefaultDiskLimit}}
}

// Workers sets the number of worker processes. The default is one for each worker node.
func (t *Topology) Workers(n int) *Topology {
	t.graph.Workers = n
	return t
}

// Timeout sets how long a Manual bolt may leave a tuple unsettled. The time does
// not run while the bolt is in a call or held back by the bolts after it.
func (t *Topology) Timeout(d time.Duration) *Topology {
	t.graph.Timeout = d
	return t
}

// MemoryLimit sets the resident bytes above which a worker process is restarted.
func (t *Topology) MemoryLimit(bytes int64) *Topology {
	t.graph.MemoryLimit = bytes
	return t
}

// DiskLimit sets the bytes that the topology's logs may take on each node, and
// that its dead letters may take. At the limit its spouts wait.
func (t *Topology) DiskLimit(bytes int64) *Topology {
	t.graph.DiskLimit = bytes
	return t
}

// Include has `spate submit` upload files or folders with the program, such as
// scripts and tables. The paths are relative to the working directory and within
// it. On a cluster the workers' working directory is then a copy of them.
func (t *Topology) Include(paths ...string) *Topology {
	for _, path := range paths {
		t.include = append(t.include, meta.Include{Name: filepath.ToSlash(path), Path: path})
	}
	return t
}

// A Declarer is a spout or bolt that declares things about itself, as a
// connector does for its fields and files. S is *SpoutSpec or *BoltSpec.
type Declarer[S any] interface {
	Declare(S)
}

func (t *Topology) add(name string) *component {
	c := &component{Component: meta.Component{Name: name, Parallelism: 1}}
	t.components = append(t.components, c)
	return c
}

// Spout adds a spout.
func (t *Topology) Spout(name string, spout Spout) *SpoutSpec {
	s := &SpoutSpec{}
	s.c, s.self = t.add(name), s
	s.c.isSpout = true
	if spout != nil {
		s.c.Spout, s.c.spout = spout.spout()
		s.c.Endless = s.c.Spout == meta.HTTP
	}
	if d, ok := spout.(Declarer[*SpoutSpec]); ok {
		d.Declare(s)
	}
	return s
}

// Bolt adds a bolt.
func (t *Topology) Bolt(name string, bolt Bolt) *BoltSpec {
	b := &BoltSpec{}
	b.c, b.self = t.add(name), b
	if bolt != nil {
		b.c.bolt = bolt.bolt()
	}
	if m, ok := b.c.bolt.(*Managed); ok {
		b.c.State, b.c.Schema = m.Kind, m.Schema
	}
	if d, ok := bolt.(Declarer[*BoltSpec]); ok {
		d.Declare(b)
	}
	return b
}

// An Output is a stream to subscribe to: a component, which stands for its
// default stream, or a Stream.
type Output interface {
	output() Stream
}

// A Stream is a reference to one stream of a component.
type Stream struct{ component, name string }

func (s Stream) output() Stream { return s }

// From refers to a component's default stream by name, so that a cycle can
// subscribe to a bolt that is declared later.
func From(component string) Stream { return Stream{component, DefaultStream} }

// Stream refers to another stream of the same component.
func (s Stream) Stream(name string) Stream { return Stream{s.component, name} }

// spec is what spouts and bolts declare alike. Its methods return the spec that embeds it.
type spec[S any] struct {
	c    *component
	self S
}

func (s *spec[S]) output() Stream { return From(s.c.Name) }

// Stream refers to one of the component's named streams.
func (s *spec[S]) Stream(name string) Stream { return Stream{s.c.Name, name} }

// Emits declares the fields of the default stream.
func (s *spec[S]) Emits(fields ...string) S { return s.EmitsOn(DefaultStream, fields...) }

// EmitsOn declares a named stream and its fields.
func (s *spec[S]) EmitsOn(stream string, fields ...string) S {
	s.c.Streams = append(s.c.Streams, meta.Stream{Name: stream, Fields: slices.Clone(fields)})
	return s.self
}

// Declared reports whether the component has declared a stream.
func (s *spec[S]) Declared() bool { return len(s.c.Streams) > 0 }

// Parallelism sets the number of tasks. The default is 1.
func (s *spec[S]) Parallelism(tasks int) S {
	s.c.Parallelism, s.c.parallelismSet = tasks, true
	return s.self
}

// Reads declares a file that the component opens through Task.Path, so that
// `spate submit` can check that every worker node sees it.
func (s *spec[S]) Reads(path string) S {
	s.c.files = append(s.c.files, meta.File{Component: s.c.Name, Path: path})
	return s.self
}

// Writes is Reads for a file that the component makes.
func (s *spec[S]) Writes(path string) S {
	s.c.files = append(s.c.files, meta.File{Component: s.c.Name, Path: path, Write: true})
	return s.self
}

// OnNode ties the files declared so far to a worker node, which serves them to the
// component's tasks wherever they run. It is for package file, which reaches them so.
func (s *spec[S]) OnNode(node string) S {
	for i := range s.c.files {
		s.c.files[i].Node = meta.NodeName(node)
	}
	return s.self
}

// A SpoutSpec declares a spout's streams and settings.
type SpoutSpec struct{ spec[*SpoutSpec] }

// Endless says that the spout's input has no end, so that `spate wait` waits only
// for what it has accepted so far.
func (s *SpoutSpec) Endless() *SpoutSpec {
	s.c.Endless = true
	return s
}

// EventTime names the field that says when each record happened: a time, or a
// date as text. Tuples inherit it, and windows and timers go by it. A record
// is never late if it is at most outOfOrder behind the latest of its task.
func (s *SpoutSpec) EventTime(field string, outOfOrder time.Duration) *SpoutSpec {
	s.eventTime().Field, s.eventTime().OutOfOrder = field, outOfOrder
	return s
}

// UnixTime lets the event time be a number of these units since 1970.
func (s *SpoutSpec) UnixTime(unit time.Duration) *SpoutSpec {
	s.eventTime().Unit = unit
	return s
}

// IdleAfter sets how long a task that has caught up with its source must be silent
// before windows stop waiting for it; see Source.CaughtUp.
func (s *SpoutSpec) IdleAfter(d time.Duration) *SpoutSpec {
	s.eventTime().IdleAfter = d
	return s
}

func (s *SpoutSpec) eventTime() *meta.EventTime {
	if s.c.EventTime == nil {
		s.c.EventTime = &meta.EventTime{IdleAfter: DefaultIdleAfter}
	}
	return s.c.EventTime
}

// Inexact lets a self-replaying or unreliable spout feed managed state, which may
// then count a record twice, or miss it, after a crash.
func (s *SpoutSpec) Inexact() *SpoutSpec {
	s.c.Inexact = true
	return s
}

// Asked says that the spout takes requests; see Source.OnAsk.
func (s *SpoutSpec) Asked() *SpoutSpec {
	s.c.Asked = true
	return s
}

// A BoltSpec declares a bolt's inputs, streams and settings.
type BoltSpec struct{ spec[*BoltSpec] }

// Tick has each task's Tick function called at this interval.
func (b *BoltSpec) Tick(every time.Duration) *BoltSpec {
	b.c.Tick = every
	return b
}

// Answers gives the bolt one task in the process of each task of a spout that is Asked.
func (b *BoltSpec) Answers(spout string) *BoltSpec {
	b.c.Answers = spout
	return b
}

func (b *BoltSpec) subscribe(from Output, kind grouping.Kind, fields []string, custom CustomGrouping) *BoltSpec {
	var s Stream
	if from != nil {
		s = from.output()
	}
	edge := meta.Edge{From: s.component, Stream: s.name, To: b.c.Name, Grouping: kind, Fields: slices.Clone(fields)}
	b.c.inputs = append(b.c.inputs, input{edge, custom})
	return b
}

// Shuffle subscribes to a stream whose tuples are dealt evenly among the tasks.
func (b *BoltSpec) Shuffle(from Output) *BoltSpec {
	return b.subscribe(from, grouping.Shuffle, nil, nil)
}

// LocalOrShuffle is Shuffle among the tasks in the sender's process, if it has any.
func (b *BoltSpec) LocalOrShuffle(from Output) *BoltSpec {
	return b.subscribe(from, grouping.LocalOrShuffle, nil, nil)
}

// ByFields subscribes to a stream whose tuples go to the same task when these
// fields are equal.
func (b *BoltSpec) ByFields(from Output, fields ...string) *BoltSpec {
	return b.subscribe(from, grouping.Fields, fields, nil)
}

// PartialKey is ByFields with two tasks for each key, of which the sender picks
// the one that it has used less. A later bolt has to merge their results.
func (b *BoltSpec) PartialKey(from Output, fields ...string) *BoltSpec {
	return b.subscribe(from, grouping.PartialKey, fields, nil)
}

// All subscribes every task to every tuple of a stream.
func (b *BoltSpec) All(from Output) *BoltSpec { return b.subscribe(from, grouping.All, nil, nil) }

// Global subscribes the first task to the whole of a stream.
func (b *BoltSpec) Global(from Output) *BoltSpec { return b.subscribe(from, grouping.Global, nil, nil) }

// None subscribes to a stream without moving its tuples: the bolt has one task
// for each of the sender's, and runs in the sender's goroutine.
func (b *BoltSpec) None(from Output) *BoltSpec { return b.subscribe(from, grouping.None, nil, nil) }

// Direct subscribes to a stream whose sender names the task for each tuple.
func (b *BoltSpec) Direct(from Output) *BoltSpec { return b.subscribe(from, grouping.Direct, nil, nil) }

// A CustomGrouping is called once for each sending task, with the subscriber's
// tasks. It returns the function that picks none, one or more of those for each
// tuple, and may reuse the slice that it returns.
type CustomGrouping func(sender *Task, targets []TaskID) func(*Tuple) []TaskID

// Custom subscribes to a stream with a grouping of your own.
func (b *BoltSpec) Custom(from Output, custom CustomGrouping) *BoltSpec {
	return b.subscribe(from, grouping.Custom, nil, custom)
}
