package worker_test

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

// byTask returns the numbers that each task of a bolt passed on.
func byTask(kit *spatetest.Kit, bolt string) [][]int64 {
	seen := map[topology.TaskID][]*topology.Tuple{}
	for _, t := range kit.Emitted(bolt) {
		seen[t.Sender()] = append(seen[t.Sender()], t)
	}
	var tasks [][]int64
	for _, id := range slices.Sorted(maps.Keys(seen)) {
		tasks = append(tasks, sorted(seen[id]))
	}
	return tasks
}

func TestGroupings(t *testing.T) {
	topo, in := numbered(6)
	bolt := func(name string) *topology.BoltSpec { return topo.Bolt(name, forward).Emits("n").Parallelism(3) }
	bolt("shuffle").Shuffle(in)
	bolt("local").LocalOrShuffle(in)
	bolt("all").All(in)
	bolt("global").Global(in)
	bolt("custom").Custom(in, func(_ *topology.Task, targets []topology.TaskID) func(*topology.Tuple) []topology.TaskID {
		return func(t *topology.Tuple) []topology.TaskID { return targets[:t.Int("n")/2] }
	})
	router := topo.Bolt("router", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		targets := task.Targets("aimed")
		return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
			target, went := targets[in.Int("n")/2], []topology.TaskID(nil)
			out.Stream("aimed").Direct(target).Noting(&went).Emit(in.Value("n"))
			if !slices.Equal(went, []topology.TaskID{target}) || in.Sender() != task.Tasks("in")[0] || in.Component() != "in" {
				t.Errorf("a tuple from task %d of %s went to %v, not %d", in.Sender(), in.Component(), went, target)
			}
			return nil
		}}, nil
	})).EmitsOn("aimed", "n").Shuffle(in)
	bolt("direct").Direct(router.Stream("aimed"))

	kit := spatetest.Run(t, topo)
	for name, want := range map[string][][]int64{
		"shuffle": {{0, 3}, {1, 4}, {2, 5}},
		"local":   {{0, 3}, {1, 4}, {2, 5}},
		"all":     {upTo(6), upTo(6), upTo(6)},
		"global":  {upTo(6)},
		"custom":  {{2, 3, 4, 5}, {4, 5}},
		"direct":  {{0, 1}, {2, 3}, {4, 5}},
	} {
		if got := byTask(kit, name); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestKeyedGroupingsAgreeAcrossSenders(t *testing.T) {
	topo, in := numbered(4000)
	keys := topo.Bolt("keys", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(in.Value("n"), topology.Int(in.Int("n")%101))
		return nil
	})).Emits("ignored", "n").Shuffle(in).Parallelism(3)
	topo.Bolt("fields", forward).Emits("n").ByFields(keys, "n").Parallelism(5)
	topo.Bolt("partial", forward).Emits("n").PartialKey(keys, "n").Parallelism(5)

	kit := spatetest.Run(t, topo)
	for bolt, want := range map[string]int{"fields": 1, "partial": 2} {
		tasks, owners := byTask(kit, bolt), make([]int, 101)
		for _, keys := range tasks {
			for _, key := range slices.Compact(keys) {
				owners[key]++
			}
		}
		if len(tasks) != 5 || slices.Min(owners) == 0 || slices.Max(owners) != want {
			t.Errorf("%s: %d tasks are used, and keys have %v owners", bolt, len(tasks), owners)
		}
	}
}

func TestTheNoneGroupingRunsInTheSendersGoroutine(t *testing.T) {
	goroutine := func() topology.Value {
		buf := make([]byte, 32)
		return topology.String(strings.Fields(string(buf[:runtime.Stack(buf, false)]))[1])
	}
	topo, in := numbered(1000)
	first := topo.Bolt("first", topology.Func(func(_ *topology.Tuple, out *topology.Emitter) error {
		out.Emit(goroutine())
		return nil
	})).Emits("goroutine").Shuffle(in).Parallelism(3)
	topo.Bolt("second", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(topology.Bool(in.Value("goroutine") == goroutine()))
		return nil
	})).Emits("same").None(first)

	tuples := spatetest.Run(t, topo).Emitted("second")
	if len(tuples) != 1000 || slices.ContainsFunc(tuples, func(t *topology.Tuple) bool { return !t.Bool("same") }) {
		t.Errorf("of %d tuples, some changed goroutine", len(tuples))
	}
}

func TestACycleRunsToItsEnd(t *testing.T) {
	for _, anchored := range []bool{true, false} {
		var done tally
		topo, in := numbered(400)
		down := topo.Bolt("down", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
			emit := out.Stream(topology.DefaultStream)
			if !anchored {
				emit = out.Unanchored()
			}
			if n := in.Int("n"); n > 0 {
				emit.Emit(topology.Int(n - 1))
			} else {
				done.add(0)
			}
			return nil
		})).Emits("n").Shuffle(in).Shuffle(topology.From("around")).Parallelism(2)
		topo.Bolt("around", forward).Emits("n").Shuffle(down).Parallelism(2)

		if kit := spatetest.Run(t, topo); done.count() != 400 || len(kit.DeadLetters()) > 0 {
			t.Errorf("anchored %t: %d came out, with the dead letters %v", anchored, done.count(), kit.DeadLetters())
		}
	}
}

func TestAnOverflowingCycleMakesDeadLettersAndNoDeadlock(t *testing.T) {
	const copies = 40
	var back tally
	topo, in := numbered(1)
	topo.Bolt("burst", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		if in.Component() == "burst" {
			back.add(0)
			return nil
		}
		for range copies {
			out.Emit(topology.String(strings.Repeat("x", 1<<20)))
		}
		return nil
	})).Emits("text").Shuffle(in).Shuffle(topology.From("burst"))

	letters := spatetest.Run(t, topo).DeadLetters()
	if len(letters) == 0 || back.count()+len(letters) != copies || !strings.Contains(letters[0].Error, "queue to this bolt is full") {
		t.Errorf("%d came back and %d were set aside", back.count(), len(letters))
	}
}
