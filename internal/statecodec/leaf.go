package statecodec

import (
	"encoding"
	"reflect"
	"strings"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

var (
	timeType  = reflect.TypeFor[time.Time]()
	valueType = reflect.TypeFor[topology.Value]()
)

// leaf returns the node of a type that is stored whole, or else nil.
func leaf(t reflect.Type) *node {
	switch t {
	case timeType:
		return timeNode()
	case valueType:
		return single("any",
			func(v reflect.Value) batch.Value { return batch.Boxed(*as[*topology.Value](v)).Unbox() },
			func(r *reader, v reflect.Value) { *as[*topology.Value](v) = own(r.next()) })
	}
	if n := marshaler(t); n != nil {
		return n
	}
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case kind == reflect.Bool:
		return single(kind.String(),
			func(v reflect.Value) batch.Value { return batch.BoolValue(v.Bool()) },
			func(r *reader, v reflect.Value) { v.SetBool(r.take(batch.Bool).Num == 1) })
	case zero.CanInt():
		return single(kind.String(),
			func(v reflect.Value) batch.Value { return batch.IntValue(v.Int()) },
			func(r *reader, v reflect.Value) { v.SetInt(int64(r.take(batch.Int).Num)) })
	case zero.CanUint() && kind != reflect.Uintptr:
		return single(kind.String(),
			func(v reflect.Value) batch.Value { return batch.UintValue(v.Uint()) },
			func(r *reader, v reflect.Value) { v.SetUint(r.take(batch.Int, batch.Uint).Num) })
	case zero.CanFloat():
		return single(kind.String(),
			func(v reflect.Value) batch.Value { return batch.FloatValue(v.Float()) },
			func(r *reader, v reflect.Value) { v.SetFloat(r.take(batch.Float).Float()) })
	case kind == reflect.String:
		return single(kind.String(),
			func(v reflect.Value) batch.Value { return batch.StringValue(v.String()) },
			func(r *reader, v reflect.Value) { v.SetString(strings.Clone(r.take(batch.String).Str)) })
	case (kind == reflect.Slice || kind == reflect.Array) && t.Elem().Kind() == reflect.Uint8:
		return bytesNode(t)
	}
	return nil
}

// as returns the address of v as a P, which it is known to be.
func as[P any](v reflect.Value) P {
	p, _ := reflect.TypeAssert[P](v.Addr())
	return p
}

// own returns a copy of v that points into no batch or file.
func own(v batch.Value) topology.Value {
	v.Str = strings.Clone(v.Str)
	return topology.Value(batch.Box(v))
}

func single(kind string, get func(reflect.Value) batch.Value, set func(*reader, reflect.Value)) *node {
	return &node{
		Shape:  Shape{Kind: kind},
		encode: func(buf []byte, v reflect.Value) ([]byte, error) { return batch.Append(buf, get(v)), nil },
		decode: func(r *reader, v reflect.Value, _ []decoder) { set(r, v) },
	}
}

func bytesNode(t reflect.Type) *node {
	array := t.Kind() == reflect.Array
	n := single("bytes",
		func(v reflect.Value) batch.Value {
			if !array && v.IsNil() {
				return batch.Value{}
			}
			return batch.Value{Kind: batch.Bytes, Str: string(v.Bytes())}
		},
		func(r *reader, v reflect.Value) {
			switch data := r.take(batch.Bytes, batch.Null); {
			case array && len(data.Str) != t.Len():
				r.fail(ErrDamaged)
			case array:
				copy(v.Bytes(), data.Str)
			case data.Kind == batch.Bytes:
				v.SetBytes([]byte(data.Str))
			}
		})
	n.Detail = arrayLength(t)
	return n
}

func timeNode() *node {
	return &node{
		Shape: Shape{Kind: kindTime},
		encode: func(buf []byte, v reflect.Value) ([]byte, error) {
			t := as[*time.Time](v)
			_, offset := t.Zone()
			return appendInt(batch.Append(buf, batch.TimeValue(*t)), offset), nil
		},
		decode: func(r *reader, v reflect.Value, _ []decoder) {
			t := r.take(batch.Time).Time()
			if offset := int(r.take(batch.Int).Num); offset != 0 {
				t = t.In(time.FixedZone("", offset))
			}
			*as[*time.Time](v) = t
		},
	}
}

// marshaler returns the node of a type that encodes itself, or else nil.
func marshaler(t reflect.Type) *node {
	switch {
	case has[encoding.BinaryUnmarshaler](t) && has[encoding.BinaryMarshaler](t):
		return marshaled("binary", batch.Bytes, encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary)
	case has[encoding.BinaryUnmarshaler](t) && has[encoding.BinaryAppender](t):
		marshal := func(a encoding.BinaryAppender) ([]byte, error) { return a.AppendBinary(nil) }
		return marshaled("binary", batch.Bytes, marshal, encoding.BinaryUnmarshaler.UnmarshalBinary)
	case has[encoding.TextUnmarshaler](t) && has[encoding.TextMarshaler](t):
		return marshaled("text", batch.String, encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText)
	}
	return nil
}

// has reports whether *t implements I for the whole of t. A method that may have
// been promoted from an embedded field would lose the fields beside that one.
func has[I any](t reflect.Type) bool {
	i := reflect.TypeFor[I]()
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(i) || reflect.PointerTo(f.Type).Implements(i)) {
				return false
			}
		}
	}
	return reflect.PointerTo(t).Implements(i)
}

func marshaled[M, U any](name string, kind batch.Kind, marshal func(M) ([]byte, error), unmarshal func(U, []byte) error) *node {
	return &node{
		Shape: Shape{Kind: name},
		encode: func(buf []byte, v reflect.Value) ([]byte, error) {
			data, err := marshal(as[M](v))
			return batch.Append(buf, batch.Value{Kind: kind, Str: string(data)}), err
		},
		decode: func(r *reader, v reflect.Value, _ []decoder) {
			if data := r.take(kind); r.err == nil {
				if err := unmarshal(as[U](v), []byte(data.Str)); err != nil {
					r.fail(err)
				}
			}
		},
	}
}
