// Package aggregate has the functions that package window computes: Count, Sum,
// Quantile and the like, and Custom for your own. Each takes one tuple at a time,
// and can merge what it has taken with another's.
//
// As in SQL, nulls are skipped. A value of the wrong kind rejects its tuple, and
// none of the functions then sees it.
package aggregate

import (
	"fmt"
	"math"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// A Func computes one field of a result from many tuples.
type Func struct {
	name string
	// kind and shape say what is stored, so that an upgrade cannot misread it.
	kind, shape string
	// The argument is what eval returns, or else the field.
	field string
	eval  func(*topology.Tuple) (topology.Value, error)
	// check refuses arguments, and may be nil.
	check   func(topology.Value) error
	mistake error
	// weighs means that a value counts for more by coming twice.
	weighs bool

	// The accumulator is either so many words, or an object.
	fold  wordFold
	words int
	fresh func() object
}

// A wordFold is a function whose accumulator is a few words, all zero at first.
type wordFold interface {
	add(w []uint64, v batch.Value)
	merge(into, from []uint64)
	result(w []uint64) batch.Value
}

// An object is an accumulator that grows. It copies what it keeps.
type object interface {
	add(v batch.Value, at meta.Time)
	// merge takes an object of the same type, whose tuples came later.
	merge(from object)
	result() batch.Value
	encode(buf []byte) ([]byte, error)
	decode(data []byte) error
}

func over(kind, field string) Func { return Func{name: kind + "_" + field, kind: kind, field: field} }

func (f Func) inWords(n int, fold wordFold) Func {
	f.words, f.fold = n, fold
	return f
}

func (f Func) inObject(fresh func() object) Func {
	f.fresh = fresh
	return f
}

func (f Func) weighing() Func {
	f.weighs = true
	return f
}

func (f Func) taking(check func(topology.Value) error) Func {
	f.check = check
	return f
}

// As names the result's field. The default is the function's name and its field's,
// as in sum_bytes.
func (f Func) As(name string) Func {
	f.name = name
	return f
}

// Of has the function take what eval returns, so that its field is only a label.
// Tasks call eval at the same time. An error rejects the tuple.
func (f Func) Of(eval func(*topology.Tuple) (topology.Value, error)) Func {
	f.eval, f.weighs = eval, false // It may tell a repeat from the rest.
	return f
}

func (f *Func) argument(in *topology.Tuple) (v topology.Value, err error) {
	if f.eval == nil {
		v = in.Value(f.field)
	} else if v, err = f.eval(in); err != nil {
		return v, err
	}
	if f.check != nil && !v.IsNull() {
		err = f.check(v)
	}
	return v, err
}

func raw(v topology.Value) batch.Value   { return batch.Boxed(v).Unbox() }
func boxed(v batch.Value) topology.Value { return topology.Value(batch.Box(v)) }

func isNumber(v batch.Value) bool {
	return v.Kind == batch.Int || v.Kind == batch.Uint || v.Kind == batch.Float && math.Abs(v.Float()) <= math.MaxFloat64
}

func needNumber(v topology.Value) error {
	if !isNumber(raw(v)) {
		return fmt.Errorf("the %s %.80s is not a finite number", v.Kind(), v.String())
	}
	return nil
}

// appendKey appends the encoding that equal values share, as 3 and 3.0 do.
func appendKey(buf []byte, v batch.Value) []byte {
	whole := v.Kind == batch.Float && !(math.Trunc(v.Float()) < v.Float() || math.Trunc(v.Float()) > v.Float())
	if !whole && v.Kind != batch.List && v.Kind != batch.Map {
		return batch.Append(buf, v)
	}
	return batch.AppendKey(buf, batch.Append(nil, v), []int{0})
}
