package worker_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/worker"
)

func TestASlowBranchIsWaitedForWhenItsSpoutWakes(t *testing.T) {
	t.Parallel()
	topo := topology.New("test")
	in, open := timed(topo, "in"), make(gate)
	slow := topo.Bolt("slow", open.before(forward)).Emits("n").Shuffle(in)
	var seen atomic.Int64
	topo.Bolt("check", state.Element[bool]{EventTime: true, Execute: func(key *state.Key, _ *bool, in *topology.Tuple, _ *topology.Emitter) error {
		if in.EventTime().Before(key.Watermark()) {
			t.Errorf("%d came from %s at the watermark %d", in.Int("n"), in.Component(), key.Watermark().Unix())
		}
		seen.Add(1)
		return nil
	}}.Keyless()).Global(in).Global(slow)
	k := spatetest.Start(t, topo)
	const burst = 5
	for round := range 10 {
		k.Advance(2 * topology.DefaultIdleAfter)
		for i := range burst {
			k.Feed("in", topology.Int(round*burst+i))
			await(t, "the record has come the fast way", func() bool { return seen.Load() > int64(2*round*burst+i) })
			time.Sleep(flow.Linger) // Watermarks are no more frequent.
		}
		for range burst {
			open <- struct{}{}
		}
		k.Settle()
	}
	k.End()
}

// absentMasters commit nothing in the first run.
type absentMasters struct{ *local.Masters }

func (m absentMasters) Commit(ctx context.Context, c meta.Commit) error {
	if c.Run == 1 {
		<-ctx.Done()
		return ctx.Err()
	}
	return m.Masters.Commit(ctx, c)
}

func TestARewindGetsPastAFullLog(t *testing.T) {
	t.Parallel()
	const records = 100
	topo := topology.New("test").DiskLimit(4 << 20)
	ballast := topology.String(strings.Repeat("x", 64<<10))
	in := topo.Spout("in", topology.Logged(func(_ context.Context, out *topology.Source) (err error) {
		for n := 0; n < records && err == nil; n++ {
			err = out.Emit(topology.Int(n), ballast)
		}
		return err
	})).Emits("n", "ballast")
	topo.Bolt("sum", summing(succeed)).Global(in)
	cfg, masters := local.Config(must(topo.Build()), slog.New(slog.DiscardHandler), nil)
	defer masters.Close()
	cfg.Masters = absentMasters{masters}
	ctx, stop := context.WithCancel(t.Context())
	w, stopped := worker.New(ctx, cfg), make(chan error)
	go func() { stopped <- w.Run() }()
	defer func() {
		stop()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	}()
	await(t, "the log is full", func() bool { return strings.Contains(w.Report().Tasks[0].Spout.Stalled, "disk limit") })
	w.Rewind()
	select {
	case <-w.Finished():
	case <-time.After(20 * time.Second):
		t.Fatal("the topology never went on")
	}
	var rows []string
	if err := masters.Query(ctx, cfg.Program.Graph.Component("sum"), statefile.Query{}, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	wantSum(t, rows, sumOf(records))
}
