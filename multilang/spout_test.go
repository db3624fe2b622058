package multilang_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

// failOnce fails the numbers 0 and 1, the first time that each comes.
var failOnce = topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
	failed := map[int64]bool{}
	return topology.ManualHandler{Execute: func(in *topology.Tuple) {
		if n := in.Int("n"); n < 2 && !failed[n] {
			failed[n] = true
			out.Fail(in, errors.New("not yet"))
		}
		out.Ack(in)
	}}, nil
})

func numbers(t *testing.T, spout topology.Spout, bolt topology.Bolt) *spatetest.Kit {
	topo := topology.New("test")
	topo.Bolt("bolt", bolt).Shuffle(topo.Spout("numbers", spout).Emits("n").EmitsOn("notes", "kind", "value"))
	return spatetest.Start(t, topo, "numbers")
}

func TestASpoutHearsOfItsRecordsByItsOwnIDs(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]struct {
		spout func(multilang.Command) topology.Spout
		fails []string
	}{
		"self-replaying": {multilang.Spout, []string{`"1"`, `0`}},
		"logged":         {multilang.LoggedSpout, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 5000
			c := pystorm(t, "spout.py")
			c.Conf["count"] = topology.Int(count)
			k := numbers(t, kind.spout(c), failOnce)
			testenv.Await(t, "every ack", func() bool { return len(notes(k, "numbers", "ack")) >= count })
			acks := slices.Sorted(slices.Values(notes(k, "numbers", "ack")))
			if len(acks) != count || len(slices.Compact(acks)) != count || !slices.Contains(acks, `0`) || !slices.Contains(acks, `"1"`) {
				t.Errorf("got %d acks, which start with %v", len(acks), acks[:5])
			}
			if got := slices.Sorted(slices.Values(notes(k, "numbers", "fail"))); !slices.Equal(got, kind.fails) {
				t.Errorf("got the fails %v, want %v", got, kind.fails)
			}
		})
	}
}

func TestASpoutsRecordMayHave8MiB(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "spout.py")
	c.Conf["count"], c.Conf["sizes"] = topology.Int(2), topology.List(topology.Int(9<<20), topology.Int(8<<20))
	k := numbers(t, multilang.LoggedSpout(c), discard)
	testenv.Await(t, "both acks", func() bool { return len(notes(k, "numbers", "ack")) == 2 })
	k.Drain()
	if got := k.Emitted("numbers"); len(got) != 1 || len(got[0].String("n")) != 8<<20 {
		t.Errorf("got %d records", len(got))
	}
	if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "8 MiB") {
		t.Errorf("got the dead letters %.300v", letters)
	}
}

func TestASpoutIsStartedAgain(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "spout.py")
	c.Conf["count"], c.Conf["crash.at"] = topology.Int(100), topology.Int(50)
	k := numbers(t, multilang.Spout(c), discard)
	testenv.Await(t, "the last ack", func() bool { return slices.Contains(notes(k, "numbers", "ack"), `"99"`) })
	if got := len(k.Emitted("numbers")); got != 150 {
		t.Errorf("got %d numbers, want 50 from the first child and 100 from the second", got)
	}
	wantError(t, k, "exit status 3")
}

func TestABusySpoutHearsOfDeactivation(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "spout.py")
	c.Conf["count"] = topology.Int(1 << 40)
	intakes := make(chan *flow.Intake, 1)
	k := numbers(t, topology.SelfReplaying(func(ctx context.Context, out *topology.Source) error {
		intakes <- (*flow.Intake)(out)
		return multilang.RunSpout(c, ctx, out)
	}), discard)
	intake := <-intakes
	testenv.Await(t, "a record", func() bool { return len(k.Emitted("numbers")) > 0 })
	for i, want := range []string{"activate\ndeactivate\n", "activate\ndeactivate\nactivate\n"} {
		intake.Pause(i == 0)
		testenv.Await(t, want, func() bool {
			heard, _ := os.ReadFile(filepath.Join(c.Env["SCRATCH"], "heard"))
			return string(heard) == want
		})
	}
	wantNoTrouble(t, k)
}

func TestMaxSpoutPending(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "spout.py")
	c.Conf["count"], c.Conf["topology.max.spout.pending"] = topology.Int(300), topology.Int(10)
	k := numbers(t, multilang.Spout(c), discard)
	testenv.Await(t, "every ack", func() bool { return len(notes(k, "numbers", "ack")) == 300 })
	for _, pending := range notes(k, "numbers", "pending") {
		t.Errorf("%s records were pending", pending)
	}
}

func TestStormsOwnAdapters(t *testing.T) {
	t.Parallel()
	for program, script := range map[string]string{"python3": "adapted.py", "ruby": "adapted.rb", "node": "adapted.js"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			const count = 500
			adapters := testenv.StormAdapters(t)
			c := multilang.Command{
				Dir: "testdata", Conf: map[string]topology.Value{"count": topology.Int(count)},
				Env: map[string]string{"PYTHONPATH": adapters, "RUBYLIB": adapters, "NODE_PATH": adapters},
			}
			topo := topology.New("test")
			c.Args = []string{testenv.Program(t, program), script, "spout"}
			lines := topo.Spout("lines", multilang.Spout(c)).Emits("line").EmitsOn("notes", "kind", "value")
			c.Args = []string{program, script, "bolt"}
			topo.Bolt("sink", discard).Shuffle(topo.Bolt("split", multilang.Bolt(c)).Emits("word").Shuffle(lines))
			k := spatetest.Start(t, topo, "lines")
			testenv.Await(t, "every ack", func() bool { return len(notes(k, "lines", "ack")) == count })
			if got := words(k); !maps.Equal(got, map[string]int{"naïve": count, "café": count}) {
				t.Errorf("got %v", got)
			}
			if len(notes(k, "lines", "early")) != 1 {
				t.Error("the emit before the first command is missing")
			}
			wantNoTrouble(t, k)
		})
	}
}
