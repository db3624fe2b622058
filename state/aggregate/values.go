package aggregate

import (
	"encoding/binary"
	"fmt"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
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

// Collect lists the values, in no set order. A tuple whose value would take the list
// past MaxCollected is rejected.
func Collect(field string) Func {
	fits := func(v topology.Value) error { return new(collection).admits(raw(v)) }
	return over(collect, field).weighing().taking(fits).inObject(func() object { return &collection{} })
}

const collect = "collect"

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

// A collection is stored as its values. A merge can take it past MaxCollected.
type collection struct{ values []byte }

var errFull = fmt.Errorf("the list would take more than %d MiB; spread it over more keys or windows", MaxCollected>>20)

func (c *collection) admits(v batch.Value) error {
	if !boxed(v).IsNull() && len(c.values)+len(v.Str) >= MaxCollected {
		return errFull
	}
	return nil
}

func (c *collection) add(v batch.Value, _ meta.Time) { c.values = batch.Append(c.values, v) }
func (c *collection) merge(from object)              { c.values = append(c.values, from.(*collection).values...) }
func (c *collection) result() batch.Value {
	return batch.Value{Kind: batch.List, Str: string(c.values)}
}

func (c *collection) encode(buf []byte) ([]byte, error) { return append(buf, c.values...), nil }

func (c *collection) decode(data []byte) error {
	if c.values = data; batch.Count(data) < 0 {
		return errDamaged
	}
	return nil
}
