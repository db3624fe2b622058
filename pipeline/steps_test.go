package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/pipeline"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func load(t *testing.T, r *pipeline.Registry, source string) *topology.Topology {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.yaml")
	if err := os.WriteFile(path, []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	p, err := r.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return p.Topology
}

func expectTuples(t *testing.T, tuples []*topology.Tuple, want string) {
	t.Helper()
	if got, err := json.Marshal(tuples); string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestTheGroupingFollowsFromTheStep(t *testing.T) {
	program, err := load(t, pipeline.NewRegistry(), `
spouts: {in: {http: {}, parallelism: 2}}
bolts:
  chained: {from: in, filter: n > 0}
  wider: {from: chained, parallelism: 3, map: {m: n * 2}}
  named: {from: chained, grouping: {partial_key: k}, select: n}
  totals: {from: wider, aggregate: {by: k, compute: {m: sum(m)}}}
  ordered: {from: totals, parallelism: 2, filter: m > 9}
  overall: {from: ordered, aggregate: {compute: {most: max(m)}}}
`).Build()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range program.Graph.Edges {
		got = append(got, fmt.Sprint(e.To, " ", e.Grouping, e.Fields, program.Graph.Component(e.From).Streams[0].Fields))
	}
	want := []string{
		"chained none[] [k n]", "wider shuffle[] [k n]", "named partial-key[k] [k n]",
		"totals fields[k] [k m]", "ordered fields[k] [k m]", "overall global[] [m]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLateTuplesHaveAStream(t *testing.T) {
	kit := spatetest.Start(t, load(t, pipeline.NewRegistry(), `
spouts:
  in: {http: {}, fields: [at, note], event_time: {field: at, unit: s}}
bolts:
  minutes: {from: in, aggregate: {window: {tumbling: 1m}, compute: {n: count()}}}
  stragglers: {from: minutes.late, map: {note: tuple.note}}
`))
	for range 3 { // It takes several records to move event time far.
		kit.Feed("in", topology.Int(600), topology.String("on time"))
	}
	kit.Drain()
	kit.Feed("in", topology.Int(1), topology.String("slow"))
	kit.End()
	expectTuples(t, kit.Emitted("stragglers"), `[{"tuple":{"at":1,"note":"slow"},"note":"slow"}]`)
}

func TestARankingFollowsRunningTotals(t *testing.T) {
	kit := spatetest.Start(t, load(t, pipeline.NewRegistry(), `
spouts: {in: {http: {}}}
bolts:
  totals: {from: in, aggregate: {by: k, compute: {n: sum(n)}}}
  lowest: {from: totals, top: {n: 1, by: n, lowest: true}}
`))
	kit.Feed("in", topology.String("a"), topology.Int(1))
	kit.Feed("in", topology.String("b"), topology.Int(5))
	kit.Advance(3 * time.Second)
	kit.Feed("in", topology.String("a"), topology.Int(9))
	kit.End()
	ranks := kit.Emitted("lowest")
	expectTuples(t, []*topology.Tuple{ranks[0], ranks[len(ranks)-1]}, `[{"rank":1,"k":"a","n":1},{"rank":1,"k":"b","n":5}]`)
}

func TestSpoutsAndFormatsOfYourOwn(t *testing.T) {
	type repeat struct {
		Text  string `yaml:"text,required" doc:"What to say."`
		Times int    `yaml:"times" doc:"How often."`
	}
	r := pipeline.NewRegistry()
	pipeline.AddSpout(r, "repeat", "Repeats a line.", func(_ *pipeline.Step, c *repeat) pipeline.Spout {
		return pipeline.Spout{Output: pipeline.Output{Fields: []string{"line"}}, New: func([]string) topology.Spout {
			return topology.Logged(func(_ context.Context, out *topology.Source) (err error) {
				for i := 0; i < c.Times && err == nil; i++ {
					err = out.Emit(topology.String(c.Text))
				}
				return err
			})
		}}
	})
	pipeline.AddFormat(r, "point", "Two numbers.", func(*pipeline.Step, *struct{}) format.Format {
		return format.CSV{Delimiter: '@', Columns: []string{"x", "y"}}
	})
	kit := spatetest.Run(t, load(t, r, `
spouts: {in: {repeat: {text: 1@2, times: 2}}}
bolts: {points: {from: in, parse: point}}
`))
	expectTuples(t, kit.Emitted("points"), `[{"x":1,"y":2},{"x":1,"y":2}]`)
	if schema := string(r.Schema()); !strings.Contains(schema, "How often.") || !strings.Contains(schema, `"point"`) {
		t.Error("the schema lacks them")
	}
}

func TestAHeaderMustHaveTheColumnsThatStepsRead(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("in.csv", []byte("name,amount\nann,1\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	program, err := load(t, pipeline.NewRegistry(), `
spouts: {in: {file: {path: in.csv, format: csv}}}
bolts:
  named: {from: in, filter: name != ""}
  totals: {from: named, aggregate: {compute: {total: sum(amont)}}}
`).Build()
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancelCause(t.Context())
	defer stop(nil)
	err = local.Run(ctx, stop, program, slog.New(slog.DiscardHandler), io.Discard)
	if !strings.Contains(fmt.Sprint(err), `the header has no column "amont"; did you mean "amount"?`) {
		t.Errorf("got %v", err)
	}
}

func TestADeadLetterOfAWholeSpoutHasTheWholeRecord(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("in.jsonl", []byte(`{"id": 7, "n": 1, "level": "high"}`), 0o644); err != nil {
		t.Fatal(err)
	}
	kit := spatetest.Run(t, load(t, pipeline.NewRegistry(), `
spouts: {in: {file: {path: in.jsonl, format: jsonl}, fields: "*"}}
bolts:
  some: {from: in, filter: n > 0}
  totals: {from: some, aggregate: {compute: {total: sum(level)}}}
`))
	if letters := kit.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Tuple, `"id":7`) {
		t.Errorf("got %v", letters)
	}
}

func TestAShellSpout(t *testing.T) {
	t.Setenv("PYTHON", testenv.Pystorm(t))
	for _, replays := range []bool{false, true} {
		kit := spatetest.Start(t, load(t, pipeline.NewRegistry(), fmt.Sprintf(`
spouts:
  in:
    shell:
      command:
        - ${PYTHON}
        - -c
        - |
          import pystorm
          class Numbers(pystorm.Spout):
              def initialize(self, conf, context):
                  self.left = list(range(conf["count"]))
              def next_tuple(self):
                  if self.left:
                      self.emit([self.left[-1], "odd" if self.left[-1] & 1 else "even"], tup_id=self.left.pop() + 1)
          Numbers().run()
      emits: [n, kind]
      conf: {count: 10}
      replays: %t
bolts:
  totals: {from: in, aggregate: {by: kind, compute: {n: sum(n)}}}
`, replays)), "in")
		testenv.Await(t, "the numbers", func() bool { return len(kit.Emitted("in")) >= 10 })
		if kit.Drain(); !strings.Contains(fmt.Sprint(kit.Query("totals", "odd")), `"n":25`) {
			t.Errorf("got %v", kit.Query("totals"))
		}
	}
}

func TestAFieldThatTheFirstRecordsLackIsDoubted(t *testing.T) {
	t.Chdir(t.TempDir())
	err := txtar.Write(txtar.Parse([]byte(`
-- in.jsonl --
{"user": {"id": 1}, "amount": 2}
{"user": {"id": 2}, "rare": null}
-- p.yaml --
spouts: {in: {file: {path: "*.jsonl", format: jsonl}}}
bolts:
  made: {from: in, map: {twice: amont * 2, odd: rare}}
  totals: {from: made, aggregate: {by: [user.id, user.ib], compute: {total: sum(twice)}}}
`)), ".")
	p, loadErr := pipeline.NewRegistry().Load("p.yaml")
	if err != nil || loadErr != nil {
		t.Fatal(err, loadErr)
	}
	want := []string{
		`p.yaml:3:33: the first records of "in" have no field "amont"; did you mean "amount"?`,
		`p.yaml:4:50: the first records of "in" have no field "user.ib"; did you mean "user.id"?`,
	}
	if got := p.Warnings(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
