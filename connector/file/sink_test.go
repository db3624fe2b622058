package file_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func contents(t *testing.T, pattern string) (all string) {
	t.Helper()
	names, _ := filepath.Glob(pattern)
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		all += string(text)
	}
	return all
}

func TestSinkWritesATable(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "out.csv")
	topo := topology.New("test")
	in := topo.Spout("in", topology.HTTP{}).Emits("id", topology.Rest)
	topo.Bolt("out", file.Sink(file.Output{Path: path, Format: format.CSV{}})).Shuffle(in)
	k := spatetest.Start(t, topo)
	feed := func(id int, name, text string) {
		k.Feed("in", topology.Int(id), topology.Map(map[string]topology.Value{name: topology.String(text)}))
	}
	feed(1, "note", "=1+1")
	k.Drain()
	feed(2, "surprise", "x")
	k.Feed("in", topology.Int(3), topology.Null())
	k.End()
	if got, want := contents(t, path), "id,note\n1,'=1+1\n3,\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, `no column "surprise"`) {
		t.Errorf("got the dead letters %v", letters)
	}
}

func TestWholeRecordsAreCopiedAsTheyCame(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", file.MaxLine-len(`{"z":""}`))
	var wide strings.Builder
	for n := 40; n > 0; n-- {
		fmt.Fprintf(&wide, `"m%d":%[1]d,`, n)
	}
	for _, c := range []struct {
		format interface {
			format.Format
			format.Writable
		}
		in, want string
	}{
		{format: format.JSONL{}, in: `{"z":1,"id":2,"a":null}` + "\n{}\n" + `{"y":[1],"id":null}` + "\n" + `{"z":"` + large + "\"}\n"},
		{format.JSONL{}, `{"z":1,"id":1,"a":1,"z":2,"id":2}` + "\n", `{"z":2,"id":2,"a":1}` + "\n"},
		{format.JSONL{}, `{"z":1,` + wide.String() + `"id":1,"z":2,"id":2}` + "\n", `{"z":2,` + wide.String() + `"id":2}` + "\n"},
		{format.CSV{}, "z,ID,a\n1,2,\n3,4," + large + "\n", "z,id,a\n1,2,\n3,4," + large + "\n"},
	} {
		in, out := filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out")
		if err := os.WriteFile(in, []byte(c.in), 0o600); err != nil {
			t.Fatal(err)
		}
		topo := topology.New("test")
		records := topo.Spout("in", file.Spout(file.Input{Path: in, Format: c.format, Fields: []string{"id", "lacking", topology.Rest}}))
		topo.Bolt("out", file.Sink(file.Output{Path: out, Format: c.format})).Shuffle(records)
		spatetest.Run(t, topo)
		if got, want := contents(t, out), cmp.Or(c.want, c.in); got != want {
			t.Errorf("got %d bytes, %.200q; want %d, %.200q", len(got), got, len(want), want)
		}
	}
}

func TestSinkIsExactThroughRewindsAndASecondRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, run := range []struct{ tasks, records int }{{3, 300}, {1, 200}, {1, 0}} {
		var calls atomic.Int64
		topo := topology.New("test")
		in := topo.Spout("in", topology.HTTP{}).Emits("n")
		flaky := topo.Bolt("flaky", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
			if out.Emit(in.Value("n")); calls.Add(1)%130 == 0 {
				return errors.New("after its emit")
			}
			return nil
		})).Emits("n").Shuffle(in)
		topo.Bolt("out", file.Sink(file.Output{Path: filepath.Join(dir, "out.txt"), Format: format.Lines{}})).Shuffle(flaky).Parallelism(run.tasks)
		k := spatetest.Start(t, topo)
		var want []string
		for n := range run.records {
			k.Feed("in", topology.Int(n))
			if want = append(want, fmt.Sprint(n)); n%50 == 49 {
				k.Drain()
			}
		}
		k.End()
		got := strings.Fields(contents(t, filepath.Join(dir, "out*")))
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) || run.records > 0 && len(k.Errors()) == 0 {
			t.Fatalf("%+v: got %d lines after %d errors", run, len(got), len(k.Errors()))
		}
	}
}

func TestTwoSinksCannotShareAFile(t *testing.T) {
	for second, allowed := range map[[2]string]bool{{"./out.txt", ""}: false, {"out.txt", "a"}: true, {"other.txt", ""}: true} {
		topo := topology.New("t")
		in := topo.Spout("in", file.Lines("in.txt"))
		topo.Bolt("first", file.Sink(file.Output{Path: "out.txt"})).Shuffle(in)
		topo.Bolt("second", file.Sink(file.Output{Path: second[0], Node: second[1]})).Shuffle(in)
		if _, err := topo.Build(); (err == nil) != allowed {
			t.Errorf("%q: got %v", second, err)
		}
	}
}
