package join

import (
	"fmt"
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

// Latest returns S4's join, of two inputs or more. It keeps the last tuple to
// arrive from each input for each key. Once it has one from all, it emits them
// together, and does so again with every later tuple.
//
// A key is forgotten when it has had no tuple for ttl in processing time, or never if that is 0.
func Latest(ttl time.Duration) topology.Bolt {
	return topology.Derived(func(inputs []topology.Input) topology.Derivation {
		l := layOut(inputs)
		mistakes := timeline.Mistakes(timeline.CheckLength("time to live", ttl, 0))
		if len(inputs) < 2 {
			mistakes = append(mistakes, fmt.Errorf("a join needs two inputs or more, and it has only %q", inputs[0].Component))
		}
		element := state.Element[[]timeline.Row]{Execute: l.keepLatest, ExpireAfter: ttl, Settings: l.settings("latest")}
		return topology.Derivation{Bolt: element.Keyed(), Emits: l.fields, Mistakes: mistakes}
	})
}

func (l *layout) keepLatest(key *state.Key, rows *[]timeline.Row, in *topology.Tuple, out *topology.Emitter) error {
	if hasNull(key) {
		key.Delete()
		return nil
	}
	if missing := len(l.inputs) - len(*rows); missing > 0 {
		*rows = append(*rows, make([]timeline.Row, missing)...)
	}
	side := l.side(in)
	was := (*rows)[side]
	if (*rows)[side] = timeline.RowOf(in); slices.Contains(*rows, "") {
		return nil
	}
	if l.encode(out, *rows...); len(out.Scratch) > batch.MaxTuple {
		(*rows)[side] = was
		return topology.Reject(fmt.Errorf("joined with the latest of the other inputs it takes %.1f MiB, and a tuple holds at most 8", float64(len(out.Scratch))/(1<<20)))
	}
	timeline.Emit(out, len(l.fields))
	return nil
}
