package multilang_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func pystorm(t testing.TB, args ...string) multilang.Command {
	t.Helper()
	return multilang.Command{
		Args: append([]string{testenv.Pystorm(t)}, args...), Dir: "testdata",
		Env: map[string]string{"SCRATCH": t.TempDir()}, Conf: map[string]topology.Value{},
	}
}

// splitter declares lines, which are fed, and the bolt that splits them.
func splitter(c multilang.Command) (*topology.Topology, *topology.BoltSpec) {
	topo := topology.New("test")
	lines := topo.Spout("lines", topology.HTTP{}).Emits("line")
	return topo, topo.Bolt("split", multilang.Bolt(c)).Emits("word").EmitsOn("notes", "kind", "value").Shuffle(lines)
}

var discard = topology.Func(func(*topology.Tuple, *topology.Emitter) error { return nil })

func feed(k *spatetest.Kit, lines ...string) {
	for _, line := range lines {
		k.Feed("lines", topology.String(line))
	}
}

func numbered(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprint("w", i))
	}
	return lines
}

func words(k *spatetest.Kit) map[string]int {
	counts := map[string]int{}
	for _, t := range k.Emitted("split") {
		counts[t.Value("word").String()]++
	}
	return counts
}

// notes returns the values of one kind on a component's stream of notes, as JSON.
func notes(k *spatetest.Kit, component, kind string) (values []string) {
	for _, t := range k.EmittedOn(component, "notes") {
		if t.String("kind") == kind {
			text, _ := t.Value("value").MarshalJSON()
			values = append(values, string(text))
		}
	}
	return values
}

func wantError(t *testing.T, k *spatetest.Kit, parts ...string) {
	t.Helper()
	all := fmt.Sprint(k.Errors())
	for _, part := range parts {
		if !strings.Contains(all, part) {
			t.Errorf("no error has %q: %s", part, all)
		}
	}
}

func wantNoTrouble(t *testing.T, k *spatetest.Kit) {
	t.Helper()
	if errs, letters := k.Errors(), k.DeadLetters(); len(errs)+len(letters) > 0 {
		t.Errorf("errors %v and dead letters %v", errs, letters)
	}
}

// run runs a topology as `spate run` does.
func run(ctx context.Context, topo *topology.Topology, log io.Writer) error {
	program, err := topo.Build()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	return local.Run(ctx, stop, program, slog.New(slog.NewTextHandler(log, nil)), log)
}
