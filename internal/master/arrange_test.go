package master

import (
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/scheduler"
)

func TestANewSlotWaitsBrieflyForANodeThatIsLate(t *testing.T) {
	state := &catalog.State{
		Nodes:      map[meta.NodeName]catalog.Node{"a": {Name: "a", Worker: true, Alive: true}, "b": {Name: "b", Worker: true, Alive: true}},
		Topologies: map[string]*catalog.Topology{"t": {ID: "t", Slots: []catalog.Slot{{Node: "a"}, {}}}},
	}
	a, start := arranger{placement: scheduler.Even{}}, time.Unix(1e9, 0)
	for _, step := range []struct {
		after time.Duration
		fresh bool
		want  meta.NodeName
	}{{0, true, "b"}, {straggle, false, ""}, {straggle + tick, false, "a"}, {straggle + 2*tick, true, "b"}} {
		seen := survey{alive: map[meta.NodeName]bool{"a": true, "b": true}, fresh: map[meta.NodeName]bool{"a": true, "b": step.fresh}}
		var got meta.NodeName
		for _, move := range a.arrange(state, seen, nil, start.Add(step.after)).Moves {
			got = move.To
		}
		if got != step.want {
			t.Errorf("%+v: it went to %q", step, got)
		}
	}
}
