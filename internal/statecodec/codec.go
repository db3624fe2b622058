package statecodec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
)

// A node is the code for one type. Each reflect.Value that it gets is addressable.
type node struct {
	Shape
	encode func(buf []byte, v reflect.Value) ([]byte, error)
	// decode fills a zero value. parts decode the parts of the stored shape.
	decode func(r *reader, v reflect.Value, parts []decoder)
	parts  []*node
	// field is the node's index in its struct.
	field int
}

// A decoder reads one stored shape into one type.
type decoder struct {
	node  *node
	parts []decoder
}

func (d decoder) read(r *reader, v reflect.Value) { d.node.decode(r, v, d.parts) }

// A Codec encodes values of T. Any goroutine may use it.
type Codec[T any] struct{ root *node }

// For returns the codec of T, or says which parts of T it would lose.
func For[T any]() (Codec[T], error) {
	var c compiler
	t := reflect.TypeFor[T]()
	root := c.compile(t, t.String())
	if len(c.problems) > 0 {
		return Codec[T]{}, errors.New(strings.Join(c.problems, "; "))
	}
	return Codec[T]{root}, nil
}

// Shape describes what Append writes.
func (c Codec[T]) Shape() Shape { return c.root.Shape }

// Append encodes value at the end of buf.
func (c Codec[T]) Append(buf []byte, value *T) ([]byte, error) {
	return c.root.encode(buf, reflect.ValueOf(value).Elem())
}

// Decoder returns a function that reads values of a stored shape into a zero T,
// which then shares nothing with data. Fields that the shape lacks stay zero.
func (c Codec[T]) Decoder(stored Shape) (func(data string, value *T) error, error) {
	d, err := match(c.root, stored, "value")
	if err != nil {
		return nil, err
	}
	return func(data string, value *T) error {
		r := reader{rest: data}
		d.read(&r, reflect.ValueOf(value).Elem())
		return r.end()
	}, nil
}

func match(n *node, stored Shape, path string) (decoder, error) {
	if n.label() != stored.label() {
		return decoder{}, fmt.Errorf("%s is stored as %s, and is now %s", path, stored.label(), n.label())
	}
	d := decoder{node: n}
	for i, part := range stored.Parts {
		at := i
		if stored.Kind == kindStruct {
			if at = slices.IndexFunc(n.parts, func(p *node) bool { return p.Name == part.Name }); at < 0 {
				return decoder{}, fmt.Errorf("%s is stored, and is now missing", stored.partPath(path, i))
			}
		}
		inner, err := match(n.parts[at], part, stored.partPath(path, i))
		if err != nil {
			return decoder{}, err
		}
		d.parts = append(d.parts, inner)
	}
	return d, nil
}

type compiler struct {
	within   []reflect.Type
	problems []string
}

func (c *compiler) refuse(path, problem string) *node {
	c.problems = append(c.problems, path+" "+problem)
	return &node{}
}

func (c *compiler) compile(t reflect.Type, path string) *node {
	if n := leaf(t); n != nil {
		return n
	}
	if slices.Contains(c.within, t) {
		return c.refuse(path, "contains itself")
	}
	c.within = append(c.within, t)
	defer func() { c.within = c.within[:len(c.within)-1] }()

	var n *node
	switch t.Kind() {
	case reflect.Struct:
		n = structNode(c.fields(t, path))
	case reflect.Slice, reflect.Array:
		n = listNode(t, c.compile(t.Elem(), path+"[]"))
	case reflect.Map:
		n = mapNode(t, c.compile(t.Key(), path+"[key]"), c.compile(t.Elem(), path+"[]"))
	case reflect.Pointer:
		n = pointerNode(t, c.compile(t.Elem(), path))
	default:
		return c.refuse(path, "is of kind "+t.Kind().String())
	}
	for _, part := range n.parts {
		n.Parts = append(n.Parts, part.Shape)
	}
	return n
}

func transient(f reflect.StructField) bool { return f.Name == "_" || f.Tag.Get("state") == "-" }

// visible reports whether reflection may set a field, or the fields within it.
func visible(f reflect.StructField) bool {
	return f.IsExported() || f.Anonymous && f.Type.Kind() == reflect.Struct && leaf(f.Type) == nil
}

func (c *compiler) fields(t reflect.Type, path string) (fields []*node) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			name = f.Name
		}
		switch path := path + "." + f.Name; {
		case transient(f):
		case !visible(f):
			c.refuse(path, "is not exported")
		case slices.ContainsFunc(fields, func(n *node) bool { return n.Name == name }):
			c.refuse(path, "has the name of another field")
		default:
			n := c.compile(f.Type, path)
			n.Name, n.field = name, f.Index[0]
			fields = append(fields, n)
		}
	}
	return fields
}

func appendNull(buf []byte) []byte { return batch.Append(buf, batch.Value{}) }

func appendInt(buf []byte, n int) []byte { return batch.Append(buf, batch.IntValue(int64(n))) }

func structNode(fields []*node) *node {
	return &node{
		Shape: Shape{Kind: kindStruct}, parts: fields,
		encode: func(buf []byte, v reflect.Value) (_ []byte, err error) {
			if len(fields) == 0 {
				return appendNull(buf), nil
			}
			for i := 0; i < len(fields) && err == nil; i++ {
				buf, err = fields[i].encode(buf, v.Field(fields[i].field))
			}
			return buf, err
		},
		decode: func(r *reader, v reflect.Value, parts []decoder) {
			if len(parts) == 0 {
				r.take(batch.Null)
			}
			for _, part := range parts {
				part.read(r, v.Field(part.node.field))
			}
		},
	}
}

func listNode(t reflect.Type, item *node) *node {
	slice := t.Kind() == reflect.Slice
	return &node{
		Shape: Shape{Kind: kindList, Detail: arrayLength(t)}, parts: []*node{item},
		encode: func(buf []byte, v reflect.Value) (_ []byte, err error) {
			if slice && v.IsNil() {
				return appendNull(buf), nil
			}
			buf = appendInt(buf, v.Len())
			for i := 0; i < v.Len() && err == nil; i++ {
				buf, err = item.encode(buf, v.Index(i))
			}
			return buf, err
		},
		decode: func(r *reader, v reflect.Value, parts []decoder) {
			n, made := r.count()
			if slice && made {
				v.Set(reflect.MakeSlice(t, n, n))
			}
			if n != v.Len() {
				r.fail(ErrDamaged)
			}
			for i := 0; i < n && r.err == nil; i++ {
				parts[0].read(r, v.Index(i))
			}
		},
	}
}

func arrayLength(t reflect.Type) string {
	if t.Kind() != reflect.Array {
		return ""
	}
	return fmt.Sprint("of ", t.Len())
}

func mapNode(t reflect.Type, key, value *node) *node {
	return &node{
		Shape: Shape{Kind: kindMap}, parts: []*node{key, value},
		encode: func(buf []byte, v reflect.Value) (_ []byte, err error) {
			if v.IsNil() {
				return appendNull(buf), nil
			}
			buf = appendInt(buf, v.Len())
			k, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for it := v.MapRange(); err == nil && it.Next(); {
				k.SetIterKey(it)
				item.SetIterValue(it)
				if buf, err = key.encode(buf, k); err == nil {
					buf, err = value.encode(buf, item)
				}
			}
			return buf, err
		},
		decode: func(r *reader, v reflect.Value, parts []decoder) {
			n, made := r.count()
			if !made {
				return
			}
			v.Set(reflect.MakeMapWithSize(t, n))
			k, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for ; n > 0 && r.err == nil; n-- {
				k.SetZero()
				item.SetZero()
				parts[0].read(r, k)
				parts[1].read(r, item)
				v.SetMapIndex(k, item)
			}
		},
	}
}

func pointerNode(t reflect.Type, target *node) *node {
	return &node{
		Shape: Shape{Kind: kindPointer}, parts: []*node{target},
		encode: func(buf []byte, v reflect.Value) ([]byte, error) {
			if v.IsNil() {
				return appendNull(buf), nil
			}
			return target.encode(batch.Append(buf, batch.BoolValue(true)), v.Elem())
		},
		decode: func(r *reader, v reflect.Value, parts []decoder) {
			if r.take(batch.Bool, batch.Null).Kind == batch.Bool {
				v.Set(reflect.New(t.Elem()))
				parts[0].read(r, v.Elem())
			}
		},
	}
}
