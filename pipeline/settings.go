package pipeline

import (
	"errors"
	"math"
	"reflect"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/pipeline/internal/expression"
	"github.com/spate-stream/spate/topology"
)

// Named is a mapping whose keys the file chooses, in the file's order.
type Named[T any] []Entry[T]

// An Entry is one key of a Named, with its value.
type Entry[T any] struct {
	Name  string
	Value T
}

// Names returns the keys.
func (m Named[T]) Names() (names []string) {
	for _, e := range m {
		names = append(names, e.Name)
	}
	return names
}

// Get returns the value for a key.
func (m Named[T]) Get(name string) (value T, ok bool) {
	for _, e := range m {
		if e.Name == name {
			return e.Value, true
		}
	}
	return value, false
}

func (m *Named[T]) add(name string, value T) { *m = append(*m, Entry[T]{name, value}) }

func (m *Named[T]) decode(d *decoder, n *yaml.Node) {
	*m = make(Named[T], 0, len(n.Content)/2) // Entries must not move once their places are noted.
	d.pairs(n, func(key, value *yaml.Node) {
		*m = append(*m, Entry[T]{Name: key.Value})
		e := &(*m)[len(*m)-1]
		d.places[&e.Name] = placeOf(key)
		d.decode(value, reflect.ValueOf(&e.Value).Elem(), "")
	})
}

func (*Named[T]) schema() object {
	return object{"type": "object", "additionalProperties": schemaOf(reflect.TypeFor[T](), "")}
}

// An Expr is an expression on the fields of a step's input; see Step.Evaluate.
type Expr struct{ compiled *expression.Expression }

// Bind returns the expression as a function of rows that have the given fields. The
// function is for one goroutine, and its errors are reasons to reject a tuple.
func (e Expr) Bind(fields []string) func(row []topology.Value) (topology.Value, error) {
	return e.compiled.Bind(fields)
}

func (e *Expr) decode(d *decoder, n *yaml.Node) {
	source, ok := d.text(n, inExpression)
	if !ok {
		return
	}
	var err error
	e.compiled, err = expression.Compile(source)
	if mistake, ok := errors.AsType[*expression.Error](err); ok {
		if source != n.Value {
			mistake.Offset = 0
		}
		d.mistakes.add(within(n, mistake.Offset), "%s", mistake.Message)
	}
}

func (*Expr) schema() object { return object{"type": scalarTypes} }

// A Size is a number of bytes, such as 512MiB.
type Size int64

func (s *Size) decode(d *decoder, n *yaml.Node) {
	if text, ok := d.text(n, verbatim); ok {
		bytes, err := humanize.ParseBytes(text)
		if *s = Size(bytes); err != nil || bytes > math.MaxInt64 {
			d.fail(n, "%q is not a size, such as 512MiB or 4GiB", text)
		}
	}
}

func (*Size) schema() object { return object{"type": []string{"string", "integer"}} }

// A Literal is any value, written out in YAML.
type Literal struct{ topology.Value }

func (l *Literal) decode(d *decoder, n *yaml.Node) { l.Value = d.literal(n) }

func (*Literal) schema() object { return object{} }

func (d *decoder) literal(n *yaml.Node) (v topology.Value) {
	switch {
	case n.Kind == yaml.SequenceNode:
		items := make([]topology.Value, len(n.Content))
		for i, item := range n.Content {
			items[i] = d.literal(item)
		}
		return topology.List(items...)
	case n.Kind == yaml.MappingNode:
		entries := map[string]topology.Value{}
		d.pairs(n, func(key, value *yaml.Node) { entries[key.Value] = d.literal(value) })
		return topology.Map(entries)
	case n.Tag == "!!str":
		text, _ := d.text(n, verbatim)
		return topology.String(text)
	}
	var scalar any
	err := n.Decode(&scalar)
	if err == nil {
		v, err = expression.FromGo(scalar)
	}
	if err != nil {
		d.fail(n, "%v", err)
	}
	return v
}
