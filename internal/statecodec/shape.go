// Package statecodec is the default encoding of managed state. An encoded value
// names none of its parts; its Shape does, once for a whole file, so that a node
// can show values without the program that wrote them.
package statecodec

import (
	"errors"
	"slices"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// A value is a run of batch values, as its shape calls for:
//
//	struct   its fields in order, or null if it has none
//	list     null for nil, or a count and then the items
//	map      null for nil, or a count and then each key and its value
//	pointer  null for nil, or true and then what it points to
//	time     the instant, and its zone's offset in seconds
//	opaque   whatever a user's codec wrote, which is never part of another shape
//	others   one value
const (
	kindStruct  = "struct"
	kindList    = "list"
	kindMap     = "map"
	kindPointer = "pointer"
	kindTime    = "time"
	kindOpaque  = "opaque"
)

// ErrDamaged means that bytes do not have the shape that they should.
var ErrDamaged = errors.New("a stored value is damaged")

// A Shape describes an encoded value.
type Shape struct {
	// Name is set for the field of a struct.
	Name string `json:"name,omitempty"`
	Kind string `json:"kind"`
	// Detail tells apart shapes of one kind that cannot read each other.
	Detail string `json:"detail,omitempty"`
	// Parts are a struct's fields, a map's key and value, or what a list or pointer holds.
	Parts []Shape `json:"parts,omitempty"`
}

// Opaque returns the shape of what the named codec writes.
func Opaque(codec string) Shape { return Shape{Kind: kindOpaque, Detail: codec} }

// Equal reports whether two shapes are the same.
func (s Shape) Equal(t Shape) bool {
	return s.Name == t.Name && s.label() == t.label() && slices.EqualFunc(s.Parts, t.Parts, Shape.Equal)
}

func (s Shape) label() string {
	if s.Detail == "" {
		return s.Kind
	}
	return s.Kind + " " + s.Detail
}

// Check reports whether a shape that was read from a file is well formed.
func (s Shape) Check() error {
	want := map[string]int{kindStruct: len(s.Parts), kindList: 1, kindPointer: 1, kindMap: 2}[s.Kind]
	if len(s.Parts) != want {
		return ErrDamaged
	}
	for _, part := range s.Parts {
		if part.Kind == kindOpaque || part.Check() != nil {
			return ErrDamaged
		}
	}
	return nil
}

// Describe adds the shape to a schema, under path.
func (s Shape) Describe(schema meta.Schema, path string) {
	schema[path] = s.label()
	for i, part := range s.Parts {
		part.Describe(schema, s.partPath(path, i))
	}
}

func (s Shape) partPath(path string, i int) string {
	switch {
	case s.Kind == kindStruct:
		return path + "." + s.Parts[i].Name
	case s.Kind == kindPointer:
		return path + "*"
	case s.Kind == kindMap && i == 0:
		return path + "[key]"
	}
	return path + "[]"
}

// columns returns the parts of a value that are shown side by side.
func (s Shape) columns() []Shape {
	if s.Kind == kindStruct && len(s.Parts) > 0 {
		return s.Parts
	}
	s.Name = "value"
	return []Shape{s}
}

// Columns names what AppendRow appends: a struct's fields, or else "value".
func (s Shape) Columns() []string {
	var names []string
	for _, column := range s.columns() {
		names = append(names, column.Name)
	}
	return names
}

// AppendRow appends one batch value for each column of an encoded value.
func (s Shape) AppendRow(buf []byte, data string) ([]byte, error) {
	r := reader{rest: data}
	for _, column := range s.columns() {
		buf = batch.Append(buf, r.show(column))
	}
	return buf, r.end()
}

// A reader takes values in order. After an error it returns nulls, so a caller
// checks once, at the end.
type reader struct {
	rest string
	err  error
}

func (r *reader) fail(err error) {
	if r.rest = ""; r.err == nil {
		r.err = err
	}
}

func (r *reader) end() error {
	if r.rest != "" {
		return ErrDamaged
	}
	return r.err
}

func (r *reader) next() (v batch.Value) {
	if batch.Size(r.rest) == 0 {
		r.fail(ErrDamaged)
	}
	v, r.rest = batch.Cut(r.rest)
	return v
}

// take returns the next value, which must be of one of the kinds.
func (r *reader) take(kinds ...batch.Kind) batch.Value {
	v := r.next()
	if !slices.Contains(kinds, v.Kind) {
		r.fail(ErrDamaged)
		return batch.Value{}
	}
	return v
}

// count returns the length of a list or map, and whether it is not nil.
func (r *reader) count() (int, bool) {
	v := r.take(batch.Int, batch.Null)
	if v.Num > uint64(len(r.rest)) {
		r.fail(ErrDamaged)
		return 0, false
	}
	return int(v.Num), v.Kind == batch.Int
}

// show reads a value of the shape, as one batch value.
func (r *reader) show(s Shape) batch.Value {
	switch s.Kind {
	case kindStruct:
		if len(s.Parts) == 0 {
			r.take(batch.Null)
		}
		var fields []batch.Entry
		for _, part := range s.Parts {
			fields = append(fields, batch.Entry{Key: part.Name, Value: r.show(part)})
		}
		return batch.MapValue(fields)
	case kindList:
		var items []byte
		for n, _ := r.count(); n > 0 && r.err == nil; n-- {
			items = batch.Append(items, r.show(s.Parts[0]))
		}
		return batch.Value{Kind: batch.List, Str: string(items)}
	case kindMap:
		var entries []batch.Entry
		for n, _ := r.count(); n > 0 && r.err == nil; n-- {
			entries = append(entries, batch.Entry{Key: Text(r.show(s.Parts[0])), Value: r.show(s.Parts[1])})
		}
		return batch.MapValue(entries)
	case kindPointer:
		if r.take(batch.Bool, batch.Null).Kind == batch.Null {
			return batch.Value{}
		}
		return r.show(s.Parts[0])
	case kindTime:
		instant := r.take(batch.Time)
		r.take(batch.Int)
		return instant
	case kindOpaque:
		data := r.rest
		r.rest = ""
		return batch.Value{Kind: batch.Bytes, Str: data}
	}
	return r.next()
}

// Text returns a string as it is, and another value as JSON without outer quotes.
func Text(v batch.Value) string {
	if v.Kind == batch.String {
		return v.Str
	}
	text := batch.AppendJSON(nil, v)
	if text[0] == '"' {
		text = text[1 : len(text)-1]
	}
	return string(text)
}
