package drpc_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/spate-stream/spate/drpc"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func doubling(t *testing.T) *spatetest.Kit {
	topo := topology.New("t")
	f := drpc.New(topo, "double", "n")
	f.Parallelism(3)
	f.Answer(topo.Bolt("times", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(topology.Int(2*in.Int("n")), in.Value(drpc.Request), topology.Bool(true))
		out.Emit(topology.Int(0), in.Value(drpc.Request), topology.Bool(false))
		return nil
	})).Shuffle(f).Emits("n", drpc.Request, "first").Parallelism(2))
	return spatetest.Start(t, topo, "double")
}

func TestEachRequestGetsItsOwnFirstAnswer(t *testing.T) {
	kit := doubling(t)
	var askers sync.WaitGroup
	for n := range 50 {
		askers.Go(func() {
			if got, err := kit.Ask("double", fmt.Sprintf(`{"n": %d, "request": "0-1"}`, n)); got != fmt.Sprintf(`{"n":%d,"first":true}`, 2*n) {
				t.Errorf("%d: got %s, %v", n, got, err)
			}
		})
	}
	askers.Wait()
}

func TestBadRequestsAreRefused(t *testing.T) {
	kit := doubling(t)
	for request, want := range map[string]string{
		``: `has no "n"`, `{"m": 1}`: `has no "n"`, `{"n": 1} {"n": 2}`: "one JSON object", `7`: "must be a JSON object", `{"n":`: "unexpected EOF",
	} {
		if _, err := kit.Ask("double", request); rpc.CodeOf(err) != rpc.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", request, err, want)
		}
	}
}

func TestMistakesAreFoundWhenBuilding(t *testing.T) {
	topo := topology.New("t")
	drpc.New(topo, "unanswered", "n")
	f := drpc.New(topo, "f", "n")
	f.Answer(topo.Bolt("drops", topology.Func(func(*topology.Tuple, *topology.Emitter) error { return nil })).Shuffle(f).Emits("n"))
	_, err := topo.Build()
	for _, want := range []string{`"unanswered": it takes requests, and no bolt answers them`, `"drops" has no field "request"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
