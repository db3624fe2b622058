package multilang_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestEveryTupleGoesThroughOnce(t *testing.T) {
	t.Parallel()
	topo, split := splitter(pystorm(t, "bolt.py"))
	split.Parallelism(2)
	k := spatetest.Start(t, topo)
	lines := append(numbered(0, 10_000), strings.Repeat("é", 4<<20))
	feed(k, lines...)
	k.End()
	got := words(k)
	for _, line := range lines {
		if got[line] != 1 {
			t.Fatalf("%.20q came %d times", line, got[line])
		}
	}
	wantNoTrouble(t, k)
}

func TestAnEmitPast8MiBSetsItsTupleAside(t *testing.T) {
	t.Parallel()
	topo, _ := splitter(pystorm(t, "bolt.py"))
	k := spatetest.Start(t, topo)
	feed(k, "before", fmt.Sprint("!grow ", 9<<20), "after")
	k.End()
	if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "8 MiB") {
		t.Errorf("got the dead letters %v", letters)
	}
	if got := words(k); len(got) != 2 || got["before"] != 1 || got["after"] != 1 {
		t.Errorf("got %.20v", got)
	}
}

func TestValuesKeepTheirTypes(t *testing.T) {
	t.Parallel()
	topo, _ := splitter(pystorm(t, "bolt.py"))
	k := spatetest.Start(t, topo)
	values := []topology.Value{
		topology.Null(), topology.Bool(true), topology.Int(math.MinInt64), topology.Int(uint64(math.MaxUint64)), topology.Float(2.0),
		topology.List(topology.String("a\nend\n\"😀"), topology.Float(0.1)), topology.Map(map[string]topology.Value{"k": topology.List()}),
	}
	for _, v := range values {
		k.Feed("lines", v)
	}
	k.Drain()
	var got []topology.Value
	for _, note := range k.EmittedOn("split", "notes") {
		got = append(got, note.Value("value"))
	}
	if !slices.Equal(got, values) {
		t.Errorf("got %v, want %v", got, values)
	}
}

func TestHandshakeTaskIDsAndDirectEmits(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "bolt.py")
	c.Env["PLAIN"], c.Conf["colour"] = "$HOME; x", topology.String("red")
	c.Secrets = map[string]func() (string, error){"SECRET": func() (string, error) { return "hush", nil }}
	topo, split := splitter(c)
	split.EmitsOn("picked", "word")
	topo.Bolt("all", discard).All(split).Parallelism(2)
	topo.Bolt("first", discard).Global(split)
	topo.Bolt("picker", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: func(_ *topology.Tuple, out *topology.Emitter) error {
			out.Emit(topology.Int(task.ID()))
			return nil
		}}, nil
	})).Emits("task").Direct(split.Stream("picked")).Parallelism(2)
	k := spatetest.Start(t, topo)
	feed(k, "!describe", "!route 7")
	k.Drain()

	dir, _ := filepath.Abs("testdata")
	dir, _ = filepath.EvalSymlinks(dir)
	for kind, want := range map[string]string{
		"tasks": `[3,4,5]`,
		"env":   `["$HOME; x","hush","` + dir + `"]`,
		"conf":  `{"colour":"red","topology.debug":false,"topology.message.timeout.secs":30,"topology.name":"test","topology.subprocess.timeout.secs":30}`,
		"context": `{"componentid":"split","source->stream->fields":{"lines":{"default":["line"]}},` +
			`"source->stream->grouping":{"lines":{"default":{"type":"SHUFFLE"}}},` +
			`"stream->outputfields":{"default":["word"],"notes":["kind","value"],"picked":["word"]},` +
			`"stream->target->grouping":{"default":{"all":{"type":"ALL"},"first":{"fields":[],"type":"FIELDS"}},"picked":{"picker":{"type":"DIRECT"}}},` +
			`"streams":["default","notes","picked"],` +
			`"task->component":{"1":"lines","2":"split","3":"all","4":"all","5":"first","6":"picker","7":"picker"},"taskid":2}`,
	} {
		if got := notes(k, "split", kind); !slices.Equal(got, []string{want}) {
			t.Errorf("%s:\n got %s\nwant %s", kind, got, want)
		}
	}
	if got := k.Emitted("picker"); len(got) != 1 || got[0].Int("task") != 7 {
		t.Errorf("the direct emit went to %v", got)
	}
	wantNoTrouble(t, k)
}

func TestTicks(t *testing.T) {
	t.Parallel()
	topo, split := splitter(pystorm(t, "bolt.py"))
	split.Tick(5 * time.Second)
	k := spatetest.Start(t, topo)
	k.Advance(10 * time.Second)
	k.End()
	if got := notes(k, "split", "tick"); !slices.Equal(got, []string{"5", "5", "5"}) {
		t.Errorf("got the ticks %v, want two and a last one", got)
	}
	wantNoTrouble(t, k)
}

func TestABatchingBoltMayHoldMoreThanTheWindow(t *testing.T) {
	t.Parallel()
	topo, split := splitter(pystorm(t, "bolt.py", "batches"))
	split.Tick(time.Second)
	k := spatetest.Start(t, topo)
	feed(k, numbered(0, 10_000)...)
	k.Advance(2 * time.Second)
	k.Drain()
	if got := words(k); len(got) != 1 || got["10000"] != 1 {
		t.Errorf("got batches of %v", got)
	}
	wantNoTrouble(t, k)
}

func TestFinishWaitsForUntrackedTuples(t *testing.T) {
	t.Parallel()
	topo := topology.New("test")
	lines := topo.Spout("lines", topology.HTTP{}).Emits("line")
	topo.Bolt("last", topology.PerTask(func(*topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: discard, Finish: func(out *topology.Emitter) error {
			for _, line := range numbered(0, 100) {
				out.Emit(topology.String(line))
			}
			return nil
		}}, nil
	})).Emits("line").Shuffle(lines)
	topo.Bolt("split", multilang.Bolt(pystorm(t, "bolt.py", "batches"))).Emits("word").Shuffle(topology.From("last")).Tick(20 * time.Millisecond)
	k := spatetest.Start(t, topo)
	k.End()
	if got := words(k); got["100"] != 1 {
		t.Errorf("got batches of %v", got)
	}
}

func TestABrokenChildIsReplacedAndNothingIsLost(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string][]string{
		"exit":    {"exit status 3", "the last words"},
		"raise":   {"exit status 1", "ValueError: no good"},
		"rubbish": {`printed "hello there" on stdout`},
		"hang":    {"silent and idle for 1s"},
		"spin":    {"busy but silent for 2s"},
		"stray":   {`the stream "nowhere"`},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			c := pystorm(t, "bolt.py")
			c.Timeout, c.BusyTimeout = time.Second, 2*time.Second
			topo, _ := splitter(c)
			k := spatetest.Start(t, topo)
			feed(k, slices.Concat(numbered(0, 500), []string{"!" + fault + "_once"}, numbered(500, 1000))...)
			k.End()
			got := words(k)
			for _, word := range numbered(0, 1000) {
				if got[word] != 1 {
					t.Fatalf("%s came %d times", word, got[word])
				}
			}
			wantError(t, k, want...)
			if letters := k.DeadLetters(); len(letters) > 0 {
				t.Errorf("dead letters: %v", letters)
			}
		})
	}
}

func TestOnlyTheTupleThatKillsAChildIsSetAside(t *testing.T) {
	t.Parallel()
	for _, poison := range []string{"!exit", "!raise", "!reject"} {
		t.Run(poison, func(t *testing.T) {
			t.Parallel()
			topo, _ := splitter(pystorm(t, "bolt.py"))
			k := spatetest.Start(t, topo)
			feed(k, slices.Concat(numbered(0, 50), []string{poison}, numbered(50, 1000))...)
			k.End()
			if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Tuple, poison) {
				t.Errorf("dead letters: %v", letters)
			}
			if got := len(words(k)); got != 1000 {
				t.Errorf("got %d words", got)
			}
		})
	}
}

func TestASlowChildIsLeftAlone(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "bolt.py")
	c.Timeout, c.Conf["start.delay"] = time.Second, topology.Float(1.5)
	topo, _ := splitter(c)
	k := spatetest.Start(t, topo)
	feed(k, "!spin 2", "!sleep 0.4", "!sleep 0.4", "!sleep 0.4", "done")
	k.End()
	wantNoTrouble(t, k)
}

func TestBackPressureIsNotAHang(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "bolt.py")
	c.Timeout = time.Second
	topo, split := splitter(c)
	stalled := false
	topo.Bolt("slow", topology.Func(func(*topology.Tuple, *topology.Emitter) error {
		if !stalled {
			stalled = true
			time.Sleep(2 * c.Timeout)
		}
		return nil
	})).Shuffle(split)
	k := spatetest.Start(t, topo)
	feed(k, slices.Repeat([]string{strings.Repeat("x", 64<<10)}, 200)...)
	k.End()
	wantNoTrouble(t, k)
}

func TestAChildThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	slow := pystorm(t, "-c", "import time; time.sleep(60)")
	slow.StartTimeout = 100 * time.Millisecond
	misplaced := pystorm(t, "bolt.py")
	misplaced.Dir = "absent"
	for want, c := range map[string]multilang.Command{
		"No module named 'absent'":     pystorm(t, "-c", "import absent"),
		"executable file not found":    {Args: []string{"no-such-program"}},
		"names no program":             {},
		"did not start within 100ms":   slow,
		"stat absent: no such file or": misplaced,
	} {
		topo := topology.New("test")
		topo.Bolt("split", multilang.Bolt(c)).Shuffle(topo.Spout("lines", file.Lines("testdata/bolt.py")))
		if err := run(t.Context(), topo, t.Output()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
