package batch

import (
	"iter"
	"slices"
	"strings"
)

// An Entry is one key of a map, with its value.
type Entry struct {
	Key   string
	Value Value
}

// MapValue returns a map of entries, whose keys must differ. It sorts entries.
func MapValue(entries []Entry) Value {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	var buf []byte
	for _, e := range entries {
		buf = Append(Append(buf, StringValue(e.Key)), e.Value)
	}
	return Value{Kind: Map, Str: string(buf)}
}

// CustomValue returns the bytes that the named codec made, as a value.
func CustomValue(codec string, data []byte) Value {
	return Value{Kind: Custom, Str: string(append(Append(nil, StringValue(codec)), data...))}
}

// Custom returns a Custom's codec name and bytes.
func (v Value) Custom() (codec, data string) {
	name, data := Cut(v.Str)
	return name.Str, data
}

// Values yields the values in s, which is a tuple or the content of a List.
func Values(s string) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := s; rest != ""; {
			var v Value
			if v, rest = Cut(rest); !yield(v) {
				return
			}
		}
	}
}

// Entries yields a Map's keys and values: in key order, or as record.go describes.
func (v Value) Entries() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for key, value := range v.pairs {
			if key.Kind == String && !yield(key.Str, value) {
				return
			}
		}
	}
}
