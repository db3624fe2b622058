package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

func (c *cluster) report(task meta.TaskName) meta.TaskReport {
	for _, r := range c.members[0].Report().Tasks {
		if r.Task == task {
			return r
		}
	}
	c.t.Fatalf("no task %s", task)
	return meta.TaskReport{}
}

func TestReportsPointAtTheTaskThatHoldsTheRestBack(t *testing.T) {
	t.Parallel()
	const records = 20_000
	topo, in := numbered(records)
	skew := topo.Bolt("skew", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		seen := task.Counter("seen")
		return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
			seen.Add(1)
			out.Emit(topology.String("hot"), in.Value("n"), topology.Bytes(make([]byte, 500)))
			return nil
		}}, nil
	})).Emits("key", "n", "padding").Shuffle(in)
	g, got := make(gate), &tally{}
	topo.Bolt("sink", g.before(got.sink())).ByFields(skew, "key")
	c := startCluster(t, topo, 1, nil)
	await(t, "the sink is seen to block its sender", func() bool {
		sender, sink := c.report("skew/0"), c.report("sink/0")
		return sender.BlockedOn == "sink/0" && sender.Blocked > 50*time.Millisecond && sender.Calling == 0 && sink.Calling > 50*time.Millisecond && sink.Queued > 0
	})
	close(g)
	c.awaitEnd()
	var timed uint64
	for _, n := range c.spout().Latency.Buckets {
		timed += n
	}
	sender, sink := c.report("skew/0"), c.report("sink/0")
	if sink.HotKey != `"hot"` || sink.HotShare != 1 || timed != records || sender.Streams["default"] != records || sender.Metrics[0] != (meta.Metric{Name: "seen", Value: records}) {
		t.Fatalf("%d records were timed; sender %+v; sink %+v", timed, sender, sink)
	}
}

func TestASlowSubscriberIsToldWhatItMissed(t *testing.T) {
	t.Parallel()
	const records = 5000
	topo, in := numbered(records)
	g := make(gate)
	topo.Bolt("wide", g.before(func(in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(in.Value("n"), topology.Bytes(make([]byte, 500)))
		return nil
	})).Emits("n", "padding").Shuffle(in)
	c := startCluster(t, topo, 1, nil)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	samples := must(c.members[0].Tail(ctx, "wide", topology.DefaultStream))
	close(g)
	c.awaitEnd()
	for sample := range samples {
		var got uint64
		for object := range sample.Tuples {
			if got++; got == 1 && string(object[:17]) != `{"n":0,"padding":` {
				t.Errorf("the first tuple is %.40s", object)
			}
		}
		if got == 0 || sample.Missed == 0 || got+sample.Missed != records {
			t.Errorf("%d tuples, and %d missed", got, sample.Missed)
		}
		break
	}
}
