package worker

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/topology"
)

const (
	// tailBytes bounds the tuples that wait for one subscriber, beside one of any size.
	tailBytes = 1 << 20
	maxTails  = 64
)

// A Sample is what a subscriber is given at a time.
type Sample struct {
	// Missed counts the tuples after these for which it had no room.
	Missed uint64
	// Tuples are JSON objects.
	Tuples iter.Seq[[]byte]
}

// A tail is one subscriber to a stream.
type tail struct {
	wake signal

	mu sync.Mutex
	// values holds the tuples one after another.
	values []byte
	missed uint64
}

func (t *tail) add(values []byte) {
	t.mu.Lock()
	if len(t.values) < tailBytes {
		t.values = append(t.values, values...)
	} else {
		t.missed++
	}
	t.mu.Unlock()
	t.wake.raise()
}

func (t *tail) take(fields []string) Sample {
	t.mu.Lock()
	defer t.mu.Unlock()
	values, missed := string(t.values), t.missed
	t.values, t.missed = t.values[:0], 0
	return Sample{Missed: missed, Tuples: func(yield func([]byte) bool) {
		var object []byte
		for rest := values; rest != ""; rest = batch.Skip(rest, len(fields)) {
			if object = batch.AppendObject(object[:0], fields, rest); !yield(object) {
				return
			}
		}
	}}
}

// An outlet is where one stream of a component can be watched, over all tasks and runs.
type outlet struct {
	// tap is nil while nobody watches, so that an emit pays only for the load.
	tap    atomic.Pointer[flow.Tap]
	origin flow.Origin
	// always is Config.Tap.
	always func(*topology.Tuple)

	mu    sync.Mutex
	tails []*tail
}

type streamName struct{ component, stream string }

func (w *Worker) openOutlets() {
	w.outlets = map[streamName]*outlet{}
	for _, c := range w.graph.Components {
		for _, s := range c.Streams {
			o := &outlet{origin: flow.Origin{Component: c.Name, Stream: s.Name, Fields: s.Fields}, always: w.cfg.Tap}
			o.change(func() {})
			w.outlets[streamName{c.Name, s.Name}] = o
		}
	}
}

func (o *outlet) change(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f()
	tails := slices.Clone(o.tails)
	if len(tails) == 0 && o.always == nil {
		o.tap.Store(nil)
		return
	}
	o.tap.Store(new(flow.Tap(func(sender meta.TaskID, values []byte, at meta.Time) {
		for _, t := range tails {
			t.add(values)
		}
		if o.always != nil {
			o.always((*topology.Tuple)(flow.NewTuple(&o.origin, sender, string(values)).At(at)))
		}
	})))
}

// Tail subscribes to what this worker's tasks emit on a stream from now on, replays
// included, until ctx ends or the worker stops. A subscriber that is slow misses
// tuples, and slows nobody. Its errors carry an rpc.Code.
func (w *Worker) Tail(ctx context.Context, component, stream string) (iter.Seq[Sample], error) {
	o := w.outlets[streamName{component, stream}]
	if o == nil {
		return nil, rpc.Errorf(rpc.NotFound, "the topology has no component %q with a stream %q", component, stream)
	}
	if w.tails.Add(1) > maxTails {
		w.tails.Add(-1)
		return nil, rpc.Errorf(rpc.Overloaded, "a worker has at most %d subscribers", maxTails)
	}
	t := &tail{wake: newSignal()}
	o.change(func() { o.tails = append(o.tails, t) })
	context.AfterFunc(ctx, func() {
		o.change(func() { o.tails = slices.DeleteFunc(o.tails, func(other *tail) bool { return other == t }) })
		w.tails.Add(-1)
	})
	return func(yield func(Sample) bool) {
		for {
			select {
			case <-t.wake:
			case <-ctx.Done():
				return
			case <-w.ctx.Done():
				return
			}
			if !yield(t.take(o.origin.Fields)) {
				return
			}
		}
	}, nil
}
