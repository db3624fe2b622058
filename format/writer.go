package format

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// A Writer turns tuples into records, for one goroutine. A record's members are the
// tuple's fields, with the entries of topology.Rest in place of that one.
type Writer struct {
	format Writable
	fields []string
	// columns are those of a Tabular format that was given no fields.
	columns     []string
	all, picked []Member
}

// NewWriter returns a writer. If there are fields, it writes those members only,
// in that order, and a missing one as null.
func NewWriter(f Writable, fields []string) *Writer { return &Writer{format: f, fields: fields} }

// Columns returns the columns of a Tabular format: the writer's fields, or else
// the members of the first record. It is nil until they are known.
func (w *Writer) Columns() []string {
	if _, ok := w.format.(Tabular); ok && len(w.fields) > 0 {
		return w.fields
	}
	return w.columns
}

// SetColumns makes the writer go on with the columns that another has begun with.
func (w *Writer) SetColumns(columns []string) { w.columns = columns }

// Append appends a tuple's record, with no line ending. After an error, which
// means that the tuple can never be written, buf is as it was.
func (w *Writer) Append(buf []byte, in *topology.Tuple) ([]byte, error) {
	record, err := w.arrange(in)
	if err != nil {
		return buf, err
	}
	longer, err := w.format.AppendRecord(buf, record)
	if err != nil {
		return buf, err
	}
	return longer, nil
}

func (w *Writer) arrange(in *topology.Tuple) ([]Member, error) {
	if w.gather(in); len(w.fields) > 0 {
		w.pick(w.fields)
		return w.picked, nil
	}
	if _, ok := w.format.(Tabular); !ok {
		return w.all, nil
	}
	if w.columns == nil {
		for _, m := range w.all {
			w.columns = append(w.columns, strings.Clone(m.Name))
		}
	}
	if w.pick(w.columns) == len(w.all) {
		return w.picked, nil
	}
	for _, m := range w.all {
		if !m.Value.IsNull() && !slices.Contains(w.columns, m.Name) {
			return nil, fmt.Errorf("there is no column for %q, since the first record had none; list the fields to write", m.Name)
		}
	}
	return w.picked, nil
}

// gather sets all to the members of a tuple.
func (w *Writer) gather(in *topology.Tuple) {
	fields, i := in.Fields(), 0
	w.all = recycle(w.all)
	for v := range in.Values() {
		name, raw := fields[i], unbox(v)
		if i++; name != topology.Rest || raw.Kind != batch.Map && raw.Kind != batch.Null {
			w.all = append(w.all, Member{name, v})
			continue
		}
		for key, item := range raw.Entries() {
			if key == name || !slices.Contains(fields, key) {
				w.all = append(w.all, Member{key, box(item)})
			}
		}
	}
}

// pick sets picked to the named members, and returns how many of them all has.
func (w *Writer) pick(names []string) (found int) {
	w.picked = w.picked[:0]
	for i, name := range names {
		if i >= len(w.all) || w.all[i].Name != name {
			i = slices.IndexFunc(w.all, func(m Member) bool { return m.Name == name })
		}
		m := Member{Name: name}
		if i >= 0 {
			m, found = w.all[i], found+1
		}
		w.picked = append(w.picked, m)
	}
	return found
}
