package worker_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// delayed emits each number once the watermark has reached that second.
var delayed = state.Element[struct{ N int64 }]{
	EventTime: true,
	Execute: func(key *state.Key, v *struct{ N int64 }, in *topology.Tuple, _ *topology.Emitter) error {
		v.N = in.Int("n")
		key.SetTimer(state.EventTime, in.EventTime())
		return nil
	},
	Timer: func(_ *state.Key, v *struct{ N int64 }, _ state.Timer, out *topology.Emitter) error {
		out.Emit(topology.Int(v.N))
		return nil
	},
}.Keyed()

func timed(topo *topology.Topology, name string) *topology.SpoutSpec {
	return topo.Spout(name, topology.HTTP{}).Emits("n").EventTime("n", 0).UnixTime(time.Second)
}

func feed(k *spatetest.Kit, spout string, seconds ...int) {
	for _, n := range seconds {
		k.Feed(spout, topology.Int(n))
	}
	k.Settle()
}

func wantOutput(t *testing.T, k *spatetest.Kit, want ...int64) {
	t.Helper()
	if got := sorted(k.Emitted("delayed")); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestASilentInputHoldsTimeBackUntilItIsIdle(t *testing.T) {
	t.Parallel()
	topo := topology.New("test")
	busy, silent := timed(topo, "busy"), timed(topo, "silent")
	relay := topo.Bolt("relay", forward).Emits("n").Shuffle(silent).Parallelism(2)
	topo.Bolt("delayed", delayed).Emits("n").ByFields(busy, "n").ByFields(relay, "n").Parallelism(2)
	k := spatetest.Start(t, topo)
	feed(k, "busy", 1, 2, 3)
	k.Advance(topology.DefaultIdleAfter / 2)
	feed(k, "busy", 4, 900)
	wantOutput(t, k)
	k.Advance(topology.DefaultIdleAfter / 2)
	wantOutput(t, k, 1, 2, 3, 4)

	feed(k, "silent", 5)
	feed(k, "busy", 5, 6)
	wantOutput(t, k, 1, 2, 3, 4)
	k.End()
	wantOutput(t, k, 1, 2, 3, 4, 5, 6, 900)
}

func TestAWatermarkWaitsForTuplesThatABoltHolds(t *testing.T) {
	t.Parallel()
	topo := topology.New("test")
	slow := topo.Bolt("slow", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		var held []*topology.Tuple
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			if held = append(held, in); in.Int("n") < 5 {
				return
			}
			for _, t := range held {
				out.Emit(t, t.Value("n"))
				out.Ack(t)
			}
		}}, nil
	})).Emits("n").Shuffle(timed(topo, "in"))
	topo.Bolt("check", state.Element[bool]{EventTime: true, Execute: func(key *state.Key, _ *bool, in *topology.Tuple, _ *topology.Emitter) error {
		if in.EventTime().Unix() != in.Int("n") || in.EventTime().Before(key.Watermark()) {
			t.Errorf("%d came with the time %v, at the watermark %v", in.Int("n"), in.EventTime(), key.Watermark())
		}
		return nil
	}}.Keyless()).Global(slow)
	k := spatetest.Start(t, topo)
	feed(k, "in", 1, 2, 3, 4)
	feed(k, "in", 5)
	if k.End(); len(k.Emitted("slow")) != 5 {
		t.Fatalf("%d tuples came through", len(k.Emitted("slow")))
	}
}

func TestARecordWithNoTimeIsADeadLetter(t *testing.T) {
	t.Parallel()
	topo := topology.New("test")
	topo.Bolt("delayed", delayed).Emits("n").ByFields(timed(topo, "in"), "n")
	k := spatetest.Start(t, topo)
	for _, v := range []topology.Value{topology.Null(), topology.String("soon"), topology.Int(1 << 60), topology.Int(7)} {
		k.Feed("in", v)
	}
	k.End()
	wantOutput(t, k, 7)
	for i, want := range []string{"null, which is not a time", `the event time in "n": `, "outside the years"} {
		if got := k.DeadLetters()[i].Error; !strings.Contains(got, want) {
			t.Errorf("letter %d says %q", i, got)
		}
	}
}
