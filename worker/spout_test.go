package worker_test

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestALoggedSpoutIsAckedBeforeItsRecordsAreProcessed(t *testing.T) {
	var acked, sunk tally
	blocked := make(gate)
	topo := topology.New("test")
	in := topo.Spout("in", topology.Logged(func(_ context.Context, out *topology.Source) error {
		out.OnAck(func(id uint64) { acked.add(int64(id)) })
		for n := range uint64(10) {
			if err := out.ID(n).Emit(topology.Int(n)); err != nil {
				return err
			}
		}
		return nil
	})).Emits("n")
	topo.Bolt("sink", blocked.before(sunk.sink())).Shuffle(in)

	kit := spatetest.Start(t, topo, "in")
	await(t, "the first record is acked", func() bool { return acked.count() > 0 })
	close(blocked)
	kit.End()
	if !slices.Equal(acked.distinct(), upTo(10)) || acked.count() != 10 || sunk.count() != 10 {
		t.Errorf("%d acked and %d sunk", acked.count(), sunk.count())
	}
}

func TestASelfReplayingSpoutEmitsAgainWhatFailed(t *testing.T) {
	var acked, calls tally
	topo := topology.New("test")
	in := topo.Spout("in", topology.SelfReplaying(func(_ context.Context, out *topology.Source) error {
		emit := func(id uint64) {
			if err := out.ID(id).Emit(topology.Int(id)); err != nil {
				t.Error(err)
			}
		}
		out.OnAck(func(id uint64) { acked.add(int64(id)) })
		out.OnFail(emit)
		for id := range uint64(100) {
			emit(id)
		}
		return nil
	})).Emits("n")
	topo.Bolt("sink", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			if n := in.Int("n"); calls.add(n) <= int(n%3) {
				out.Fail(in, errDown)
			}
			out.Ack(in)
		}}, nil
	})).Shuffle(in)

	spatetest.Run(t, topo)
	if !slices.Equal(acked.distinct(), upTo(100)) || acked.count() != 100 || calls.count() != 199 {
		t.Errorf("%d acked, after %d calls", acked.count(), calls.count())
	}
}

func TestASpoutThatWaitsForDataHoldsUpNothing(t *testing.T) {
	var sunk tally
	topo, in := numbered(1000)
	waiting := topo.Spout("waiting", topology.Seekable(func(ctx context.Context, out *topology.Source) error {
		err := out.At([]byte("x")).Emit(topology.Int(1000))
		<-ctx.Done()
		return err
	})).Emits("n").Endless()
	topo.Bolt("sink", sunk.sink()).Shuffle(in).Shuffle(waiting)

	kit := spatetest.Start(t, topo, "in", "waiting")
	await(t, "all is sunk", func() bool { return sunk.count() == 1001 })
	kit.Drain()
}

func run(t *testing.T, topo *topology.Topology) (string, error) {
	ctx, stop := context.WithCancelCause(t.Context())
	defer stop(nil)
	var report strings.Builder
	err := local.Run(ctx, stop, must(topo.Build()), slog.New(slog.NewTextHandler(t.Output(), nil)), &report)
	return report.String(), err
}

func TestALocalRunEndsWhenASpoutFails(t *testing.T) {
	for want, spout := range map[string]topology.Spout{
		"in/0: the database is down":       topology.Logged(func(context.Context, *topology.Source) error { return errDown }),
		"spout_test.go":                    topology.Unreliable(func(context.Context, *topology.Source) error { panic("boom") }),
		"must give each record's position": topology.Seekable(func(_ context.Context, out *topology.Source) error { return out.Emit(topology.Null()) }),
		"must give each record an ID":      topology.SelfReplaying(func(_ context.Context, out *topology.Source) error { return out.Emit(topology.Null()) }),
		"use `spate submit`":               topology.HTTP{},
	} {
		topo := topology.New("test")
		topo.Spout("in", spout).Emits("n")
		if _, err := run(t, topo); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTicksAndFinishComeInOrder(t *testing.T) {
	topo, in := numbered(0)
	closed := false
	t.Cleanup(func() {
		if !closed {
			t.Error("Close was not called")
		}
	})
	stamps := topo.Bolt("stamps", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		stamp := func(out *topology.Emitter) error {
			out.Emit(topology.Int(task.Now().Sub(spatetest.Epoch) / time.Second))
			return nil
		}
		return topology.Handler{Execute: forward, Tick: stamp, Finish: stamp, Close: func() error { closed = true; return nil }}, nil
	})).Emits("n").Shuffle(in).Tick(10 * time.Second)
	topo.Bolt("after", forward).Emits("n").Shuffle(stamps)

	kit := spatetest.Start(t, topo)
	kit.Advance(35 * time.Second)
	kit.End()
	kit.Advance(time.Minute)
	if got := sorted(kit.Emitted("after")); !slices.Equal(got, []int64{10, 20, 30, 35}) {
		t.Errorf("got %v", got)
	}
}

func TestTheDataPathAllocatesNothingPerTuple(t *testing.T) {
	const records = 500_000
	topo, in := numbered(records)
	split := topo.Bolt("split", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(topology.String("some text"), in.Value("n"))
		return nil
	})).Emits("text", "n").None(in)
	relay := topo.Bolt("relay", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			out.Emit(in, in.Value("text"))
			out.Ack(in)
		}}, nil
	})).Emits("text").ByFields(split, "n").Parallelism(2)
	topo.Bolt("sink", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		in.String("text")
		return nil
	})).Shuffle(relay).Parallelism(2)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	report, err := run(t, topo)
	runtime.ReadMemStats(&after)
	if allocations := after.Mallocs - before.Mallocs; err != nil || !strings.HasPrefix(report, "500000 records read, 0 rejected") || allocations > records/10 {
		t.Errorf("%d allocations for three hops of %d records: %s, %v", allocations, records, report, err)
	}
}
