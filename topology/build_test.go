package topology_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/topology"
)

var (
	spout = topology.Logged(func(context.Context, *topology.Source) error { return nil })
	bolt  = topology.Func(func(*topology.Tuple, *topology.Emitter) error { return nil })
)

func TestBuildReportsEveryMistakeAtOnce(t *testing.T) {
	topo := topology.New("my topology").Timeout(0)
	lines := topo.Spout("lines", spout).Emits("line", "line").EmitsOn("errors", "reason").Parallelism(2)
	topo.Spout("silent", nil)
	words := topo.Bolt("split", bolt).Emits("word").None(lines).Parallelism(3)
	topo.Bolt("count", bolt).ByFields(words, "wrod").Shuffle(lines.Stream("error")).All(topology.From("elsewhere"))
	topo.Bolt("count", topology.Func(nil)).Parallelism(0)
	topo.Bolt("route", bolt).Direct(words).PartialKey(lines).Global(lines)
	topo.Bolt("loop", bolt).Emits("x").Shuffle(lines).None(topology.From("loop"))

	_, err := topo.Build()
	mistakes, ok := errors.AsType[*topology.Mistakes](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	want := []string{
		`the name "my topology" must be`,
		`the timeout is 0s`,
		`spout "lines": the stream "default" has the field "line" twice`,
		`spout "silent": its code is nil`,
		`spout "silent": it declares no stream`,
		`bolt "split": the none grouping needs the parallelism of "lines", 2, and not 3`,
		`bolt "count": "split" has no field "wrod"; did you mean "word"?`,
		`bolt "count": "lines" has no stream "error"; did you mean "errors"?`,
		`bolt "count": there is no component "elsewhere", only lines, silent,`,
		`bolt "count": another component has the same name`,
		`bolt "count": its code is nil`,
		`bolt "count": parallelism is 0`,
		`bolt "count": it has no input`,
		`bolt "route": the direct grouping does not fit "split"`,
		`bolt "route": the partial-key grouping needs at least one field`,
		`bolt "route": it subscribes to "lines" twice`,
		`bolt "loop": the none grouping from "loop" would close a cycle`,
	}
	if !slices.EqualFunc(mistakes.List, want, strings.HasPrefix) {
		t.Errorf("got %v\nwant\n  %s", err, strings.Join(want, "\n  "))
	}
}

func TestBuildRefusesABoltThatNothingFeeds(t *testing.T) {
	topo := topology.New("t")
	topo.Spout("in", spout).Emits("x")
	topo.Bolt("island", bolt).Emits("x").Shuffle(topology.From("island"))
	if _, err := topo.Build(); err == nil || !strings.Contains(err.Error(), `bolt "island": no spout's tuples can reach it`) {
		t.Errorf("got %v", err)
	}
}

func TestBuildFindsChainsAndBackEdges(t *testing.T) {
	topo := topology.New("t")
	topo.Bolt("b", bolt).Emits("x").None(topology.From("a"))
	topo.Bolt("a", bolt).Emits("x").None(topology.From("in")).Shuffle(topology.From("b"))
	topo.Spout("in", spout).Emits("x").Parallelism(3)
	program, err := topo.Build()
	if err != nil {
		t.Fatal(err)
	}
	if b := program.Graph.Component("b"); b.Parallelism != 3 || b.Follows != "a" {
		t.Errorf("b is %+v", b)
	}
	for _, e := range program.Graph.Edges {
		if e.Back != (e.From == "b") {
			t.Errorf("edge %+v", e)
		}
	}
}
