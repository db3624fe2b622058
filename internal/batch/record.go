package batch

import (
	"iter"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
)

// The map that a reader puts in the field meta.Rest is in its record's order. It also
// has a mark for each member that went to a field of its own, so that the record can be
// written as it came. A mark is no entry: its key is Bytes, and its value is a Bool.
//
//	true   the record had the member here
//	false  the record lacked it

// AppendMark appends a mark to the content of a map.
func AppendMark(buf []byte, name string, had bool) []byte {
	return Append(Append(buf, Value{Kind: Bytes, Str: name}), BoolValue(had))
}

// pairs yields a Map's entries and marks.
func (v Value) pairs(yield func(key, value Value) bool) {
	for rest := v.Str; rest != ""; {
		var key, value Value
		key, rest = Cut(rest)
		if value, rest = Cut(rest); !yield(key, value) {
			return
		}
	}
}

// Marking returns a map with marks in place of its entries of these names.
func (v Value) Marking(names []string) Value {
	named := func(key Value) bool { return key.Kind == String && slices.Contains(names, key.Str) }
	for key := range v.pairs {
		if !named(key) {
			continue
		}
		buf := make([]byte, 0, len(v.Str)+len(names))
		for key, value := range v.pairs {
			if named(key) {
				buf = AppendMark(buf, key.Str, true)
			} else {
				buf = Append(Append(buf, key), value)
			}
		}
		return Value{Kind: Map, Str: string(buf)}
	}
	return v
}

// Members yields a tuple as a record. The entries of a map in the field meta.Rest become
// members, unless a field has the same name. A field with a mark goes where that is, and
// is left out if the record lacked it and it is still null.
func Members(fields []string, values string) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		var rest Value
		restAt := slices.Index(fields, meta.Rest)
		if restAt >= 0 {
			if rest, _ = Cut(Skip(values, restAt)); rest.Kind != Map && rest.Kind != Null {
				rest, restAt = Value{}, -1
			}
		}
		var placed []bool
		if rest.Str != "" && len(fields) > 1 {
			placed = make([]bool, len(fields))
			for key := range rest.pairs {
				if key.Kind != Bytes {
					continue
				}
				if i := slices.Index(fields, key.Str); i >= 0 {
					placed[i] = true
				}
			}
		}
		left := values
		for i, name := range fields {
			var v Value
			if v, left = Cut(left); i == restAt {
				if !spread(rest, fields, values, yield) {
					return
				}
			} else if (placed == nil || !placed[i]) && !yield(name, v) {
				return
			}
		}
	}
}

func spread(rest Value, fields []string, values string, yield func(string, Value) bool) bool {
	for key, v := range rest.pairs {
		keep := key.Kind == String
		if i := slices.Index(fields, key.Str); i >= 0 && key.Str != meta.Rest {
			had := v == BoolValue(true)
			v, _ = Cut(Skip(values, i))
			keep = key.Kind == Bytes && (had || v.Kind != Null)
		}
		if keep && !yield(key.Str, v) {
			return false
		}
	}
	return true
}
