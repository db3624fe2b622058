package aggregate

import (
	"math"
	"math/big"
	"math/bits"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// Count counts tuples. Its field is named count.
func Count() Func {
	return CountOf("").As("count").Of(func(*topology.Tuple) (topology.Value, error) { return topology.Bool(true), nil }).weighing()
}

// CountOf counts the tuples in which a field is not null.
func CountOf(field string) Func { return over("count", field).weighing().inWords(1, count{}) }

// Sum adds numbers, and is 0 if there are none. A sum of integers is exact: one
// that 64 bits cannot hold is a string of its digits. With floats it is a float.
func Sum(field string) Func {
	return over("sum", field).weighing().taking(needNumber).inWords(sumWords, sum{})
}

// Mean is the mean of numbers, as a float, or null if there are none.
func Mean(field string) Func {
	return over("mean", field).weighing().taking(needNumber).inWords(sumWords+1, mean{})
}

type count struct{}

func (count) add(w []uint64, _ batch.Value) { w[0]++ }
func (count) merge(into, from []uint64)     { into[0] += from[0] }
func (count) result(w []uint64) batch.Value { return batch.UintValue(w[0]) }

// A sum keeps its integers in 128 bits, so that no order of adding or merging
// overflows, and its floats with what rounding has lost (Neumaier's method).
type sum struct{}

const (
	low = iota
	high
	floats
	lost
	sumWords
)

func (sum) add(w []uint64, v batch.Value) {
	switch v.Kind {
	case batch.Int:
		addInteger(w, v.Num, uint64(int64(v.Num)>>63))
	case batch.Uint:
		addInteger(w, v.Num, 0)
	default:
		addFloat(w, v.Float(), 0)
	}
}

func (sum) merge(into, from []uint64) {
	addInteger(into, from[low], from[high])
	addFloat(into, math.Float64frombits(from[floats]), math.Float64frombits(from[lost]))
}

func addInteger(w []uint64, lo, hi uint64) {
	var carry uint64
	w[low], carry = bits.Add64(w[low], lo, 0)
	w[high] += hi + carry
}

func addFloat(w []uint64, x, xLost float64) {
	large, small := math.Float64frombits(w[floats]), x
	if math.Abs(large) < math.Abs(small) {
		large, small = small, large
	}
	total := large + small
	w[floats] = math.Float64bits(total)
	if !math.IsInf(total, 0) {
		w[lost] = math.Float64bits(math.Float64frombits(w[lost]) + xLost + (large - total + small))
	}
}

func (sum) result(w []uint64) batch.Value {
	if w[floats] != 0 || w[lost] != 0 {
		return batch.FloatValue(sumAsFloat(w))
	}
	if n, ok := narrow(w); ok {
		return n
	}
	return batch.StringValue(wide(w).String())
}

// narrow returns the sum of the integers, if it fits a value.
func narrow(w []uint64) (batch.Value, bool) {
	if w[high] == 0 {
		return batch.UintValue(w[low]), true
	}
	return batch.IntValue(int64(w[low])), int64(w[high]) == -1 && int64(w[low]) < 0
}

func wide(w []uint64) *big.Int {
	n := big.NewInt(int64(w[high]))
	return n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(w[low]))
}

func sumAsFloat(w []uint64) float64 {
	var integers float64
	if n, ok := narrow(w); ok {
		integers = boxed(n).Float()
	} else {
		integers, _ = wide(w).Float64()
	}
	return integers + math.Float64frombits(w[floats]) + math.Float64frombits(w[lost])
}

// A mean is a sum, and then a count.
type mean struct{}

func (mean) add(w []uint64, v batch.Value) {
	sum{}.add(w, v)
	w[sumWords]++
}

func (mean) merge(into, from []uint64) {
	sum{}.merge(into, from)
	into[sumWords] += from[sumWords]
}

func (mean) result(w []uint64) batch.Value {
	if w[sumWords] == 0 {
		return batch.Value{}
	}
	return batch.FloatValue(sumAsFloat(w) / float64(w[sumWords]))
}
