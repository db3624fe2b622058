// Package join matches the tuples of several streams by key. Its bolts have managed
// state, so each match is emitted exactly once, and they declare their own fields.
//
//	t.Bolt("served", join.Left(join.Between(0, 10*time.Minute))).
//		ByFields(serves, "id").ByFields(clicks, "serve_id")
//
// The first input is the left one. As in SQL, a key with a null in it matches nothing.
package join

import (
	"fmt"
	"slices"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

// Fields returns the fields of a join's results: those of the first input, and then
// those of each other input but for its key. A name that is taken gets its
// component's name in front, as in clicks_time.
func Fields(inputs []topology.Input) []string { return layOut(inputs).fields }

// A layout says where the fields of a result come from.
type layout struct {
	inputs []topology.Input
	fields []string
	// columns is those of each input that a result has.
	columns [][]int
}

func layOut(inputs []topology.Input) layout {
	l := layout{inputs: inputs}
	for i, in := range inputs {
		var repeated []string
		if i > 0 {
			repeated = in.Key
		}
		columns, names := timeline.Without(in.Fields, repeated)
		for _, name := range names {
			if slices.Contains(l.fields, name) {
				name = in.Component + "_" + name
			}
			l.fields = append(l.fields, name)
		}
		l.columns = append(l.columns, columns)
	}
	return l
}

// side returns which input a tuple came from.
func (l *layout) side(in *topology.Tuple) int {
	return slices.IndexFunc(l.inputs, func(from topology.Input) bool {
		return from.Component == in.Component() && from.Stream == in.Stream()
	})
}

// encode puts the result of a row from each input in the emitter's Scratch. An empty row gives nulls.
func (l *layout) encode(out *topology.Emitter, rows ...timeline.Row) {
	out.Scratch = append(out.Scratch[:0], rows[0]...)
	for i := 1; i < len(rows); i++ {
		out.Scratch = rows[i].AppendColumns(out.Scratch, l.columns[i])
	}
}

func (l *layout) emit(out *topology.Emitter, rows ...timeline.Row) {
	l.encode(out, rows...)
	timeline.Emit(out, len(l.fields))
}

// settings ties stored rows, which go by column, to the fields that they were stored with.
func (l *layout) settings(kind string) map[string]string {
	settings := map[string]string{"join": kind}
	for i, in := range l.inputs {
		settings[fmt.Sprintf("input %d", i+1)] = fmt.Sprintf("%q", in.Fields)
	}
	return settings
}

// hasNull reports whether a key matches nothing. No such key is kept, so it is always new.
func hasNull(key *state.Key) bool {
	return key.New() && slices.ContainsFunc(key.Values(), topology.Value.IsNull)
}
