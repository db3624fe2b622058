package pipeline

import (
	"slices"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// A Layout gives the fields of a bolt, once the whole file has been read.
type Layout struct {
	// In is what the bolt reads and passes on. Its tuples have at least these.
	In []string
	// Out is what it must emit.
	Out []string

	made []string
}

// A RowFunc is given the values of Layout.In, and those of Layout.Out with the kept
// ones filled in. It fills in the others and emits them, as often as it likes. Both
// slices are used again for the next tuple. Its error is as a topology.Func's.
type RowFunc func(in, out []topology.Value, emitter *topology.Emitter) error

// Rows returns a bolt that works on values by their positions. It calls start once
// for each task.
func (l Layout) Rows(start func() RowFunc) topology.Bolt {
	type move struct{ from, to int }
	var kept []move
	for to, name := range l.Out {
		if from := slices.Index(l.In, name); from >= 0 && !slices.Contains(l.made, name) {
			kept = append(kept, move{from, to})
		}
	}
	rest, replaced := slices.Index(l.Out, topology.Rest), without(l.made, l.In)
	if len(replaced) == 0 || slices.Contains(l.made, topology.Rest) {
		rest = -1
	}
	return topology.PerTask(func(*topology.Task) (topology.Handler, error) {
		f, reader, out := start(), newRowReader(l.In), make([]topology.Value, len(l.Out))
		return topology.Handler{Execute: func(tuple *topology.Tuple, emitter *topology.Emitter) error {
			in := reader.read(tuple)
			for _, m := range kept {
				out[m.to] = in[m.from]
			}
			if rest >= 0 {
				out[rest] = withoutMembers(out[rest], replaced)
			}
			return f(in, out, emitter)
		}}, nil
	})
}

// withoutMembers keeps a record's rest from holding what a step replaces.
func withoutMembers(rest topology.Value, names []string) topology.Value {
	if rest.IsNull() {
		return rest
	}
	return topology.Value(batch.Box(batch.Boxed(rest).Unbox().Marking(names)))
}

// A rowReader takes some fields out of tuples, in one pass over each.
type rowReader struct {
	fields []string
	row    []topology.Value
	// places has the place in row, or -1, for each field of the last tuple up to the
	// last that is wanted. Tuples of one stream share their slice of fields.
	places []int
	stream *string
}

func newRowReader(fields []string) *rowReader {
	return &rowReader{fields: fields, row: make([]topology.Value, len(fields))}
}

// read returns a row that is valid until the next call.
func (r *rowReader) read(tuple *topology.Tuple) []topology.Value {
	if has := tuple.Fields(); &has[0] != r.stream {
		r.follow(has)
	}
	i := 0
	for value := range tuple.Values() {
		if i == len(r.places) {
			break
		}
		if place := r.places[i]; place >= 0 {
			r.row[place] = value
		}
		i++
	}
	return r.row
}

func (r *rowReader) follow(has []string) {
	clear(r.row)
	r.stream, r.places = &has[0], r.places[:0]
	for _, name := range has {
		r.places = append(r.places, slices.Index(r.fields, name))
	}
	for len(r.places) > 0 && r.places[len(r.places)-1] < 0 {
		r.places = r.places[:len(r.places)-1]
	}
}
