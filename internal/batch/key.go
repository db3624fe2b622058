package batch

import (
	"math"

	"github.com/zeebo/xxh3"
)

// A Key hashes some fields of a tuple. The hash is XXH3 of their encodings in
// order, with whole floats written as integers, so that 3, uint8(3) and 3.0 are
// one key. It is part of the stored format.
type Key struct {
	fields []int
	buf    []byte
}

// NewKey returns the key made of the fields at these positions.
func NewKey(fields []int) Key { return Key{fields: fields} }

// Hash returns the hash of the key of an encoded tuple.
func (k *Key) Hash(values []byte) uint64 {
	buf := k.buf[:0]
	for _, field := range k.fields {
		v := Skip(values, field)
		v = v[:Size(v)]
		switch {
		case v[0] == tagFloat || v[0] == tagList || v[0] == tagMap:
			decoded, _ := Cut(string(v))
			buf = Append(buf, canonical(decoded))
		case len(k.fields) == 1:
			return xxh3.Hash(v)
		default:
			buf = append(buf, v...)
		}
	}
	k.buf = buf
	return xxh3.Hash(buf)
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
	case List, Map:
		var buf []byte
		for item := range Values(v.Str) {
			buf = Append(buf, canonical(item))
		}
		v.Str = string(buf)
	}
	return v
}
