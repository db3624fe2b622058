package format

import (
	"slices"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/topology"
)

// A Writer turns tuples into records, for one goroutine.
type Writer struct {
	format      Writable
	fields      []string
	all, picked []Member
}

// NewWriter returns a writer. If there are fields, it writes those members only,
// in that order, and a missing one as null.
func NewWriter(f Writable, fields []string) *Writer { return &Writer{format: f, fields: fields} }

// Append appends a tuple's record, with no line ending. After an error, which
// means that the tuple can never be written, buf is as it was.
func (w *Writer) Append(buf []byte, in *topology.Tuple) ([]byte, error) {
	return w.AppendMembers(buf, w.Members(in))
}

// Members returns a tuple's fields, with topology.Rest spread out as it describes.
// The next call reuses the slice.
func (w *Writer) Members(in *topology.Tuple) []Member {
	w.all = recycle(w.all)
	for name, v := range batch.Members(in.Fields(), (*flow.Tuple)(in).Values()) {
		w.all = append(w.all, Member{name, box(v)})
	}
	return w.all
}

// AppendMembers is Append for what Members returned.
func (w *Writer) AppendMembers(buf []byte, record []Member) ([]byte, error) {
	if len(w.fields) > 0 {
		record = w.pick(record)
	}
	longer, err := w.format.AppendRecord(buf, record)
	if err != nil {
		return buf, err
	}
	return longer, nil
}

func (w *Writer) pick(all []Member) []Member {
	w.picked = w.picked[:0]
	for i, name := range w.fields {
		if i >= len(all) || all[i].Name != name {
			i = slices.IndexFunc(all, func(m Member) bool { return m.Name == name })
		}
		m := Member{Name: name}
		if i >= 0 {
			m = all[i]
		}
		w.picked = append(w.picked, m)
	}
	return w.picked
}
