package topology_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/topology"
)

// plus emits the fields of its input, and one more.
func plus(field string) topology.Derived {
	return func(inputs []topology.Input) topology.Derivation {
		return topology.Derivation{
			Bolt:  topology.Func(func(*topology.Tuple, *topology.Emitter) error { return nil }),
			Emits: append(slices.Clone(inputs[0].Fields), field),
		}
	}
}

func TestDerivedBoltsFollowTheirInputs(t *testing.T) {
	topo := topology.New("derived")
	topo.Bolt("second", plus("c")).Shuffle(topology.From("first"))
	topo.Bolt("first", plus("b")).Shuffle(topo.Spout("in", topology.HTTP{}).Emits("a"))
	for range 2 {
		program, err := topo.Build()
		if err != nil {
			t.Fatal(err)
		}
		if got := program.Graph.Component("second").Stream(topology.DefaultStream).Fields; !slices.Equal(got, []string{"a", "b", "c"}) {
			t.Errorf("the fields are %v", got)
		}
	}

	topo.Bolt("loop", plus("x")).Shuffle(topology.From("loop"))
	topo.Bolt("lost", plus("x")).Shuffle(topology.From("frist"))
	_, err := topo.Build()
	for _, want := range []string{`"loop" has no stream`, `did you mean "first"?`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
