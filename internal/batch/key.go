package batch

import (
	"math"

	"github.com/zeebo/xxh3"
)

// A Key picks some fields of a tuple. The key is their encodings in order, with
// whole floats written as integers, so that 3, uint8(3) and 3.0 are one key. Its
// hash is Short.Hash, or for a longer key XXH3. Both are part of the stored format.
type Key struct {
	fields []int
	buf    []byte
}

// NewKey returns the key made of the fields at these positions.
func NewKey(fields []int) Key { return Key{fields: fields} }

// Of returns the key of an encoded tuple, which is valid until the next call and
// for as long as values is.
func (k *Key) Of(values []byte) []byte {
	if key, ok := PlainKey(values, k.fields); ok {
		return key
	}
	k.buf = AppendKey(k.buf[:0], values, k.fields)
	return k.buf
}

// Hash returns the hash of the key of an encoded tuple.
func (k *Key) Hash(values []byte) uint64 { return HashKey(k.Of(values)) }

// HashKey returns the hash of a key.
func HashKey[S Encoded](key S) uint64 {
	if len(key) <= MaxShort {
		return ShortOf(key).Hash()
	}
	if text, ok := any(key).(string); ok {
		return xxh3.HashString(text) // Turning it into bytes would copy it.
	}
	return xxh3.Hash([]byte(key))
}

// PlainKey returns a tuple's key if that is a run of its fields which needs no rewriting.
func PlainKey[S Encoded](values S, fields []int) (key S, ok bool) {
	if len(fields) == 0 {
		return key, false
	}
	if fields[0] > 0 {
		values = Skip(values, fields[0])
	}
	end := 0
	for i, field := range fields {
		size := Size(values[end:])
		if size == 0 || field != fields[0]+i || !isPlain(values[end]) {
			return key, false
		}
		end += size
	}
	return values[:end], true
}

func isPlain(tag byte) bool { return tag != tagFloat && tag != tagList && tag != tagMap }

// AppendKey appends the key that some fields of an encoded tuple make.
func AppendKey[S Encoded](buf []byte, values S, fields []int) []byte {
	for _, field := range fields {
		v := Skip(values, field)
		if v = v[:Size(v)]; isPlain(v[0]) {
			buf = append(buf, v...)
		} else {
			decoded, _ := Cut(string(v))
			buf = Append(buf, canonical(decoded))
		}
	}
	return buf
}

func canonical(v Value) Value {
	switch v.Kind {
	case Float:
		switch f := v.Float(); {
		case math.IsNaN(f):
			return FloatValue(math.NaN())
		case f != math.Trunc(f) || f < math.MinInt64 || f >= 1<<64:
		case f < 0:
			return IntValue(int64(f))
		default:
			return UintValue(uint64(f))
		}
	case Map:
		var entries []Entry
		for key, item := range v.Entries() {
			entries = append(entries, Entry{key, canonical(item)})
		}
		return MapValue(entries)
	case List:
		var buf []byte
		for item := range Values(v.Str) {
			buf = Append(buf, canonical(item))
		}
		v.Str = string(buf)
	}
	return v
}
