// Package spatetest runs a topology inside a test: feed it tuples, move its clock,
// wait until it has drained, and look at what each stream carried. It is the real
// worker, so groupings, acks, replays and dead letters behave as in production.
package spatetest

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/worker"
)

// Patience is how long a Kit waits for the topology before it fails the test.
const Patience = 30 * time.Second

// A Kit is a running topology. It stops when its test ends. Methods that wait fail
// the test if they cannot go on, so they belong in the test's goroutine.
type Kit struct {
	t       testing.TB
	graph   *meta.Graph
	worker  *worker.Worker
	masters *local.Masters
	clock   *clock
	feeders map[string]*feeder
	// ended is closed to end the input of the spouts that are fed.
	ended   chan struct{}
	endOnce sync.Once

	mu      sync.Mutex
	emitted map[stream][]*topology.Tuple
	letters []DeadLetter
	late    []DeadLetter
	errs    []error
}

type stream struct{ component, name string }

// A DeadLetter is a tuple that a bolt rejected, or kept failing on.
type DeadLetter struct {
	Component string
	Error     string
	Attempts  int
	// Tuple is a JSON object of the tuple's fields.
	Tuple string
}

// Start runs a topology whose spouts are replaced by Feed, all but those named in keep.
func Start(t testing.TB, topo *topology.Topology, keep ...string) *Kit {
	t.Helper()
	return start(t, topo, func(spout string) bool { return slices.Contains(keep, spout) })
}

// Run runs a topology with its own spouts, and returns at the end of their input.
func Run(t testing.TB, topo *topology.Topology) *Kit {
	t.Helper()
	k := start(t, topo, func(string) bool { return true })
	k.End()
	return k
}

func start(t testing.TB, topo *topology.Topology, keep func(spout string) bool) *Kit {
	t.Helper()
	program, err := topo.Build()
	if err != nil {
		t.Fatal(err)
	}
	k := &Kit{
		t: t, graph: &program.Graph, clock: &clock{now: Epoch}, feeders: map[string]*feeder{},
		ended: make(chan struct{}), emitted: map[stream][]*topology.Tuple{},
	}
	for _, name := range slices.Collect(maps.Keys(program.Spouts)) {
		if c := k.graph.Component(name); !keep(name) {
			k.feeders[name] = newFeeder(c.Parallelism, k.ended)
			if c.Spout, program.Spouts[name] = meta.Seekable, k.feeders[name].run; k.graph.Exact() {
				c.Spout = meta.Logged // A rewind replays what was fed.
			}
		}
	}
	cfg, masters := local.Config(program, slog.New(slog.NewTextHandler(t.Output(), nil)), k.noteLetter)
	cfg.Clock, cfg.Tap, cfg.OnError, cfg.Dir = k.clock, k.noteTuple, k.noteError, "."

	ctx, stop := context.WithCancel(context.Background())
	k.worker, k.masters = worker.New(ctx, cfg), masters
	done := make(chan error, 1)
	go func() { done <- k.worker.Run() }()
	t.Cleanup(func() {
		stop()
		select {
		case err := <-done:
			if err != nil && !t.Failed() {
				t.Errorf("the topology failed: %v", err)
			}
		case <-time.After(Patience):
			t.Error("a spout or bolt did not return when its context ended")
		}
		if err := masters.Close(); err != nil {
			t.Error(err)
		}
	})
	return k
}

func (k *Kit) noteTuple(t *topology.Tuple) {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := stream{t.Component(), t.Stream()}
	k.emitted[s] = append(k.emitted[s], t)
}

func (k *Kit) noteLetter(l meta.Letter) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if letter := (DeadLetter{Component: l.Component, Error: l.Error, Attempts: l.Attempts, Tuple: string(l.Tuple)}); l.Late {
		k.late = append(k.late, letter)
	} else {
		k.letters = append(k.letters, letter)
	}
}

func (k *Kit) noteError(_ meta.TaskName, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.errs = append(k.errs, err)
}

// Emitted returns what a component has emitted on its default stream so far,
// replays included. Each task's tuples are in order.
func (k *Kit) Emitted(component string) []*topology.Tuple {
	k.t.Helper()
	return k.EmittedOn(component, topology.DefaultStream)
}

// EmittedOn is Emitted for a named stream.
func (k *Kit) EmittedOn(component, name string) []*topology.Tuple {
	k.t.Helper()
	if c := k.graph.Component(component); c == nil || c.Stream(name) == nil {
		k.t.Fatalf("the topology has no component %q with a stream %q", component, name)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.emitted[stream{component, name}])
}

// DeadLetters returns the tuples set aside up to the last Drain or End.
func (k *Kit) DeadLetters() []DeadLetter {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.letters)
}

// Late returns the tuples that came too late for their windows, up to the last Drain or End.
func (k *Kit) Late() []DeadLetter {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.late)
}

// Query returns a bolt's state as of the last Drain or End, as `spate query --json`
// prints it: a JSON object for each key that starts with the given fields.
func (k *Kit) Query(bolt string, key ...string) (rows []string) {
	k.t.Helper()
	c := k.graph.Component(bolt)
	if c == nil || c.State == "" {
		k.t.Fatalf("the topology has no bolt %q with managed state", bolt)
		return nil
	}
	err := k.masters.Query(k.t.Context(), c, statefile.Query{Key: key}, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	})
	if err != nil {
		k.t.Fatalf("query %s: %v", bolt, err)
	}
	return rows
}

// Errors returns the errors and panics of spouts and bolts so far, but not their rejections.
func (k *Kit) Errors() []error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.errs)
}
