package worker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// pipeline has its spout in slot 0, a relay in slot 1 and a sink in slot 2. The
// sink stops at the 500th tuple until the gate opens.
func pipeline(t *testing.T, spout topology.Spout) (*cluster, *tally, gate) {
	sunk, halfway := &tally{}, make(gate)
	topo := topology.New("test")
	in := topo.Spout("in", spout).Emits("n")
	relay := topo.Bolt("relay", forward).Emits("n").Shuffle(in)
	topo.Bolt("sink", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		gated := must(halfway.before(sunk.sink())(task)).Execute
		return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
			if sunk.count() < 500 {
				return sunk.sink()(in, out)
			}
			return gated(in, out)
		}}, nil
	})).Shuffle(relay)
	c := startCluster(t, topo, 3, map[string]int{"relay": 1, "sink": 2})
	await(t, "the sink is halfway", func() bool { return sunk.count() == 500 })
	return c, sunk, halfway
}

func TestWithoutFaultsEachTupleCrossesOnce(t *testing.T) {
	const records = 50_000
	var sunk tally
	topo := topology.New("test")
	in := topo.Spout("in", topology.Logged(numbers(records))).Emits("n").Parallelism(3)
	relay := topo.Bolt("relay", forward).Emits("n").Shuffle(in).Parallelism(4)
	topo.Bolt("sink", sunk.sink()).ByFields(relay, "n").Parallelism(5)
	startCluster(t, topo, 3, nil).awaitEnd()
	if sunk.count() != records || !slices.Equal(sunk.distinct(), upTo(records)) {
		t.Errorf("%d tuples, %d of them distinct", sunk.count(), len(sunk.distinct()))
	}
}

func TestTheDeathOfAnyWorkerLosesNothing(t *testing.T) {
	const records = 20_000
	for kind, spout := range map[string]topology.Spout{"logged": topology.Logged(numbers(records)), "seekable": topology.Seekable(numbers(records))} {
		for slot := range 3 {
			t.Run(fmt.Sprint(kind, "/", slot), func(t *testing.T) {
				c, sunk, halfway := pipeline(t, spout)
				c.restart(slot)
				close(halfway)
				c.awaitEnd()
				if got := sunk.distinct(); !slices.Equal(got, upTo(records)) || c.progress["in/0"].Offset != records {
					t.Errorf("%d distinct tuples, and the checkpoint %+v", len(got), c.progress["in/0"])
				}
			})
		}
	}
}

// The link that breaks is between two workers that have no spout.
func TestALinkThatBreaksAndHealsLosesNothing(t *testing.T) {
	t.Parallel()
	const records = 20_000
	c, sunk, halfway := pipeline(t, topology.Seekable(numbers(records)))
	c.members[1].relay.cut.Store(true) // Only slot 2 is newer, and dials it.
	close(halfway)
	await(t, "the link is down", func() bool { return slices.Equal(c.members[1].Report().Unlinked, []meta.Slot{2}) })
	c.members[1].relay.cut.Store(false)
	c.awaitEnd()
	if got := sunk.distinct(); !slices.Equal(got, upTo(records)) {
		t.Errorf("%d distinct tuples", len(got))
	}
}

func TestAFinishedTaskDoesNotFinishAgain(t *testing.T) {
	var finishes atomic.Int32
	blocked := make(gate)
	topo, in := numbered(10)
	last := topo.Bolt("last", topology.PerTask(func(*topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: forward, Finish: func(*topology.Emitter) error { finishes.Add(1); return nil }}, nil
	})).Emits("n").Shuffle(in)
	topo.Bolt("slow", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: forward, Finish: func(out *topology.Emitter) error {
			return must(blocked.before(func(*topology.Tuple, *topology.Emitter) error { return nil })(task)).Execute(nil, out)
		}}, nil
	})).Emits("n").Shuffle(last)
	c := startCluster(t, topo, 2, map[string]int{"slow": 1})
	c.await("the first bolt has finished", func() bool { return c.progress["last/0"].Finished })
	c.restart(0)
	c.restart(1) // It has to be told of the end again.
	close(blocked)
	if c.awaitEnd(); finishes.Load() != 1 {
		t.Errorf("Finish was called %d times", finishes.Load())
	}
}

func TestABlockedSinkSlowsTheSourceAndNothingElse(t *testing.T) {
	t.Parallel()
	const timeout = 100 * time.Millisecond
	var sunk, other, ticks tally
	blocked := make(gate)
	topo, in := numbered(1 << 40)
	topo.Timeout(timeout)
	second := topo.Spout("second", topology.Seekable(numbers(5000))).Emits("n")
	relay := topo.Bolt("relay", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			out.Emit(in, in.Value("n"))
			out.Ack(in)
		}}, nil
	})).Emits("n").Shuffle(in)
	topo.Bolt("sink", blocked.before(sunk.sink())).Shuffle(relay)
	topo.Bolt("other", other.sink()).Shuffle(second)
	topo.Bolt("timer", topology.PerTask(func(*topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: forward, Tick: func(*topology.Emitter) error { ticks.add(0); return nil }}, nil
	})).Emits("n").Shuffle(in).Tick(timeout)
	c := startCluster(t, topo, 2, map[string]int{"sink": 1, "other": 1})

	await(t, "the other branch is done, and ten timeouts have passed", func() bool { return other.count() == 5000 && ticks.count() >= 10 })
	if accepted := c.spout().Accepted; accepted > 200_000 {
		t.Errorf("the source ran %d records ahead", accepted)
	}
	c.change(func() { c.plan.Active = false })
	close(blocked)
	c.await("it has drained", func() bool { return c.spout().Paused && c.progress["in/0"].Offset == c.spout().Accepted })
	if report := c.spout(); report.Replayed > 0 || len(c.letters) > 0 || sunk.count() != int(report.Accepted) {
		t.Errorf("%+v, with %d sunk and the letters %v", report, sunk.count(), c.letters)
	}
}

func TestASpoutThatFailsResumesFromItsCursor(t *testing.T) {
	var sunk tally
	runs := 0
	topo := topology.New("test")
	in := topo.Spout("in", topology.Seekable(func(ctx context.Context, out *topology.Source) error {
		if runs++; runs == 1 {
			panic(numbers(10)(ctx, out))
		}
		return numbers(20)(ctx, out)
	})).Emits("n")
	topo.Bolt("sink", sunk.sink()).Shuffle(in)
	c := startCluster(t, topo, 1, nil)
	c.awaitEnd()
	if failure := c.members[0].Report().Tasks[0].Error; sunk.count() != 20 || failure == nil || !strings.Contains(failure.Stack, "link_test.go") {
		t.Errorf("%d sunk, and the error %+v", sunk.count(), failure)
	}
}

func TestDeadLettersAreRedrivenToTheirBoltAlone(t *testing.T) {
	var bystander, sunk tally
	var limit atomic.Int64
	limit.Store(6)
	topo, in := numbered(10)
	topo.Bolt("bystander", bystander.sink()).Shuffle(in)
	topo.Bolt("picky", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
			if task.Index() == 1 && in.Int("n") >= limit.Load() {
				return topology.Reject(errors.New("too high"))
			}
			return sunk.sink()(in, out)
		}}, nil
	})).All(in).Parallelism(2)
	c := startCluster(t, topo, 2, nil)
	c.awaitEnd()

	limit.Store(9)
	c.redrive()
	c.await("the letters are redriven", func() bool { return len(c.plan.Redrive) == 0 })
	if len(c.letters) != 1 || string(c.letters[0].Tuple) != `{"n":9}` || !c.letters[0].Counts || sunk.count() != 19 || bystander.count() != 10 {
		t.Errorf("the letters are %+v, with %d sunk and %d at the bystander", c.letters, sunk.count(), bystander.count())
	}
}
