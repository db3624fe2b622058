package aggregate

import (
	"encoding/binary"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// MaxCollected is the most bytes of values that Collect lists.
const MaxCollected = 4 << 20

// First is the value with the earliest event time, or null if there is none. Of
// those with the same time, or with no time, it is the first to arrive.
func First(field string) Func {
	return over("first", field).inObject(func() object { return &edge{} })
}

// Last is the opposite of First.
func Last(field string) Func {
	return over("last", field).inObject(func() object { return &edge{last: true} })
}

// Collect lists the values, in no set order. Past MaxCollected it is null, rather
// than a list with some missing.
func Collect(field string) Func {
	return over("collect", field).inObject(func() object { return &collection{} })
}

// An edge is stored as its time in 8 bytes, then its value if it has one.
type edge struct {
	last  bool
	at    meta.Time
	value []byte
}

func (e *edge) yieldsTo(at meta.Time) bool { return len(e.value) == 0 || (at >= e.at) == e.last }

func (e *edge) add(v batch.Value, at meta.Time) {
	if e.yieldsTo(at) {
		e.at, e.value = at, batch.Append(e.value[:0], v)
	}
}

func (e *edge) merge(from object) {
	if other := from.(*edge); len(other.value) > 0 && e.yieldsTo(other.at) {
		e.at, e.value = other.at, append(e.value[:0], other.value...)
	}
}

func (e *edge) result() batch.Value {
	v, _ := batch.Cut(string(e.value))
	return v
}

func (e *edge) encode(buf []byte) ([]byte, error) {
	return append(binary.LittleEndian.AppendUint64(buf, uint64(e.at)), e.value...), nil
}

func (e *edge) decode(data []byte) error {
	if len(data) < 8 || batch.Size(data[8:]) != len(data)-8 {
		return errDamaged
	}
	e.at, e.value = meta.Time(binary.LittleEndian.Uint64(data)), data[8:]
	return nil
}

// A collection is stored as a byte that is 1 if it overflowed, then its values.
type collection struct {
	overflowed bool
	values     []byte
}

func (c *collection) keep(values []byte, overflowed bool) {
	if c.values = values; c.overflowed || overflowed || len(values) > MaxCollected {
		c.values, c.overflowed = nil, true
	}
}

func (c *collection) add(v batch.Value, _ meta.Time) {
	if !c.overflowed {
		c.keep(batch.Append(c.values, v), false)
	}
}

func (c *collection) merge(from object) {
	other := from.(*collection)
	c.keep(append(c.values, other.values...), other.overflowed)
}

func (c *collection) result() batch.Value {
	if c.overflowed {
		return batch.Value{}
	}
	return batch.Value{Kind: batch.List, Str: string(c.values)}
}

func (c *collection) encode(buf []byte) ([]byte, error) {
	if c.overflowed {
		return append(buf, 1), nil
	}
	return append(append(buf, 0), c.values...), nil
}

func (c *collection) decode(data []byte) error {
	if len(data) == 0 || data[0] > 1 || batch.Count(data[1:]) < 0 {
		return errDamaged
	}
	c.keep(data[1:], data[0] == 1)
	return nil
}
