package worker_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

func TestCombinedTotalsAreExactThroughCrashes(t *testing.T) {
	t.Parallel()
	const records = 100_000
	var seen, merges atomic.Int64
	topo := topology.New("test")
	in := topo.Spout("in", topology.Seekable(numbers(records))).Emits("n").Parallelism(2)
	slow := topo.Bolt("slow", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		if seen.Add(1)%500 == 0 {
			time.Sleep(time.Millisecond) // Keeps the run going through the faults.
		}
		return forward(in, out)
	})).Emits("n").None(in)
	squares := aggregate.Custom("n", aggregate.Fold[int64]{
		Name: "squares", Add: func(acc *int64, v topology.Value) { *acc += v.Int() * v.Int() },
		Merge:  func(into, from *int64) { *into += *from; merges.Add(1) },
		Result: func(acc *int64) topology.Value { return topology.Int(*acc) },
	})
	topo.Bolt("totals", window.Aggregate(window.Running(), aggregate.Count().As("Count"), aggregate.Sum("n").As("Total"), squares.As("Squares"))).Global(slow)

	c := startCluster(t, topo, 3, map[string]int{"totals": 2})
	for _, slot := range []int{2, 0} {
		for until := seen.Load() + records/5; seen.Load() < until && !c.finished(); {
			_ = c.members[0].Checkpoint(t.Context()) // A rewind may cut it short.
		}
		c.restart(slot)
	}
	c.awaitEnd()
	if wantSum(t, c.query("totals"), sumOf(records)); merges.Load() == 0 {
		t.Error("nothing was combined")
	}
}
