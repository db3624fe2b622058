package topology

import (
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/spate-stream/spate/internal/batch"
)

// A Value is one field of a tuple. It is small and immutable, and the zero Value
// is null. Making or reading a scalar or a string allocates nothing.
//
// Reading a value as a kind that it is not panics, like a failed type assertion;
// ask Kind first where that may happen.
type Value batch.Boxed

func box(v batch.Value) Value    { return Value(batch.Box(v)) }
func (v Value) raw() batch.Value { return batch.Boxed(v).Unbox() }

// Kind is the type of a value.
type Kind string

// The kinds of value.
const (
	KindNull   Kind = "null"
	KindBool   Kind = "bool"
	KindInt    Kind = "integer"
	KindFloat  Kind = "float"
	KindTime   Kind = "time"
	KindString Kind = "string"
	KindBytes  Kind = "bytes"
	KindList   Kind = "list"
	KindMap    Kind = "map"
	KindCustom Kind = "custom"
)

var kinds = [...]Kind{
	batch.Null: KindNull, batch.Bool: KindBool, batch.Int: KindInt, batch.Uint: KindInt, batch.Float: KindFloat,
	batch.Time: KindTime, batch.String: KindString, batch.Bytes: KindBytes, batch.List: KindList,
	batch.Map: KindMap, batch.Custom: KindCustom,
}

// Integer is an integer type of any width.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Null returns the null value.
func Null() Value { return Value{} }

// Bool returns b as a value.
func Bool(b bool) Value { return box(batch.BoolValue(b)) }

// Int returns n as a value. Its width is not kept: equal numbers are equal values.
func Int[T Integer](n T) Value {
	if n < 0 {
		return box(batch.IntValue(int64(n)))
	}
	return box(batch.UintValue(uint64(n)))
}

// Float returns f as a value.
func Float[T ~float32 | ~float64](f T) Value { return box(batch.FloatValue(float64(f))) }

// Time returns the instant t as a value, to the nanosecond and without its zone.
func Time(t time.Time) Value { return box(batch.TimeValue(t)) }

// String returns s as a value.
func String(s string) Value { return box(batch.StringValue(s)) }

// Bytes returns a copy of b as a value.
func Bytes(b []byte) Value { return box(batch.Value{Kind: batch.Bytes, Str: string(b)}) }

// List returns a list of values.
func List(items ...Value) Value {
	return box(batch.Value{Kind: batch.List, Str: string(encode(nil, items))})
}

// Map returns a map from strings to values.
func Map(m map[string]Value) Value {
	entries := make([]batch.Entry, 0, len(m))
	for key, value := range m {
		entries = append(entries, batch.Entry{Key: key, Value: value.raw()})
	}
	return box(batch.MapValue(entries))
}

func encode(buf []byte, values []Value) []byte {
	for i := range values {
		buf = batch.Append(buf, values[i].raw())
	}
	return buf
}

// Kind returns the value's type.
func (v Value) Kind() Kind { return kinds[v.raw().Kind] }

// IsNull reports whether the value is null.
func (v Value) IsNull() bool { return v.raw().Kind == batch.Null }

func (v Value) must(kind batch.Kind) {
	if v.raw().Kind != kind {
		v.mismatch(string(kinds[kind]))
	}
}

func (v Value) mismatch(want string) {
	panic(fmt.Sprintf("read the %s %.80s as %s", v.Kind(), v.String(), want))
}

// Bool returns a bool.
func (v Value) Bool() bool {
	v.must(batch.Bool)
	return v.raw().Num == 1
}

// Int returns an integer that fits an int64.
func (v Value) Int() int64 {
	if v.raw().Kind != batch.Int {
		v.mismatch("int64")
	}
	return int64(v.raw().Num)
}

// Uint returns an integer that is not negative.
func (v Value) Uint() uint64 {
	if v.raw().Kind != batch.Uint && (v.raw().Kind != batch.Int || v.raw().Num > math.MaxInt64) {
		v.mismatch("uint64")
	}
	return v.raw().Num
}

// Float returns a float, or the float nearest to an integer.
func (v Value) Float() float64 {
	switch v.raw().Kind {
	case batch.Int:
		return float64(int64(v.raw().Num))
	case batch.Uint:
		return float64(v.raw().Num)
	}
	v.must(batch.Float)
	return v.raw().Float()
}

// Time returns a time, in UTC.
func (v Value) Time() time.Time {
	v.must(batch.Time)
	return v.raw().Time()
}

// Text returns a string. It may be kept for any length of time; while it is, so
// is the batch in which it arrived, unless it is copied with strings.Clone.
func (v Value) Text() string {
	v.must(batch.String)
	return v.raw().Str
}

// Bytes returns a copy of bytes.
func (v Value) Bytes() []byte {
	v.must(batch.Bytes)
	return []byte(v.raw().Str)
}

// List yields the items of a list.
func (v Value) List() iter.Seq[Value] {
	v.must(batch.List)
	return values(v.raw().Str)
}

func values(encoded string) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for item := range batch.Values(encoded) {
			if !yield(box(item)) {
				return
			}
		}
	}
}

// Map yields the keys and values of a map, in key order, or in the field Rest in its record's.
func (v Value) Map() iter.Seq2[string, Value] {
	v.must(batch.Map)
	return func(yield func(string, Value) bool) {
		for key, value := range v.raw().Entries() {
			if !yield(key, box(value)) {
				return
			}
		}
	}
}

// Get returns a map's value for a key, or null.
func (v Value) Get(key string) Value {
	for k, value := range v.Map() {
		if k == key {
			return value
		}
	}
	return Value{}
}

// String formats any value for people: a string as it is, and the rest as JSON.
func (v Value) String() string {
	if v.raw().Kind == batch.String {
		return v.raw().Str
	}
	return string(batch.AppendJSON(nil, v.raw()))
}

// MarshalJSON writes bytes in base64, a time in RFC 3339, and a float that JSON
// has no number for as a string.
func (v Value) MarshalJSON() ([]byte, error) { return batch.AppendJSON(nil, v.raw()), nil }
