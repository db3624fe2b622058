package spatetest

import (
	"context"
	"sync/atomic"

	"github.com/spate-stream/spate/topology"
)

// A feeder stands in for a spout, and lends its tasks' sources to Feed.
type feeder struct {
	sources []atomic.Pointer[topology.Source]
	fed     int
	ended   <-chan struct{}
}

func newFeeder(tasks int, ended <-chan struct{}) *feeder {
	return &feeder{sources: make([]atomic.Pointer[topology.Source], tasks), ended: ended}
}

func (f *feeder) run(ctx context.Context, out *topology.Source) error {
	out.CaughtUp()
	f.sources[out.Task().Index()].Store(out)
	select {
	case <-f.ended:
	case <-ctx.Done():
	}
	return nil
}

// Feed emits a record on a spout's default stream, from each of its tasks in turn.
func (k *Kit) Feed(spout string, values ...topology.Value) {
	k.t.Helper()
	k.FeedOn(spout, topology.DefaultStream, values...)
}

// FeedOn is Feed for a named stream.
func (k *Kit) FeedOn(spout, stream string, values ...topology.Value) {
	k.t.Helper()
	f := k.feeders[spout]
	if f == nil {
		k.t.Fatalf("the topology has no spout %q that can be fed", spout)
		return
	}
	source := &f.sources[f.fed%len(f.sources)]
	f.fed++
	if source.Load() == nil {
		k.await("start", func() bool { return source.Load() != nil })
	}
	if err := source.Load().Stream(stream).At([]byte{0}).Emit(values...); err != nil {
		k.t.Fatalf("feed %s: %v", spout, err)
	}
	source.Load().CaughtUp()
}
