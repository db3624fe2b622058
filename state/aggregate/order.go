package aggregate

import (
	"cmp"
	"fmt"
	"math"
	"math/big"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// Min is the least number or the earliest time, or null if there is none.
func Min(field string) Func { return over("min", field).taking(Ordered).inWords(2, extreme(-1)) }

// Max is the greatest number or the latest time, or null if there is none.
func Max(field string) Func { return over("max", field).taking(Ordered).inWords(2, extreme(+1)) }

// Ordered returns an error unless v is a finite number or a time.
func Ordered(v topology.Value) error {
	if !isNumber(raw(v)) && raw(v).Kind != batch.Time {
		return fmt.Errorf("the %s %.80s is neither a finite number nor a time", v.Kind(), v.String())
	}
	return nil
}

// Compare compares Ordered values exactly, as cmp.Compare does. Numbers come before times.
func Compare(a, b topology.Value) int {
	x, y := raw(a), raw(b)
	switch {
	case x.Kind == y.Kind && (x.Kind == batch.Int || x.Kind == batch.Time):
		return cmp.Or(cmp.Compare(int64(x.Num), int64(y.Num)), cmp.Compare(x.Nsec, y.Nsec))
	case x.Kind == batch.Time:
		return +1
	case y.Kind == batch.Time:
		return -1
	case a.Float() != b.Float() || math.Abs(a.Float()) < 1<<53:
		return cmp.Compare(a.Float(), b.Float())
	}
	return exact(x).Cmp(exact(y))
}

func exact(v batch.Value) *big.Float {
	switch v.Kind {
	case batch.Int:
		return new(big.Float).SetInt64(int64(v.Num))
	case batch.Uint:
		return new(big.Float).SetUint64(v.Num)
	}
	return big.NewFloat(v.Float())
}

// An extreme keeps the value that compares this way with all others: its kind and
// nanoseconds in one word, and its number in the next.
type extreme int

func (e extreme) add(w []uint64, v batch.Value) {
	if w[0] == 0 || Compare(boxed(v), boxed(e.result(w))) == int(e) {
		w[0], w[1] = uint64(v.Nsec)<<8|uint64(v.Kind), v.Num
	}
}

func (e extreme) merge(into, from []uint64) {
	if v := e.result(from); v.Kind != batch.Null {
		e.add(into, v)
	}
}

func (extreme) result(w []uint64) batch.Value {
	if kind := batch.Kind(w[0]); kind >= batch.Int && kind <= batch.Time {
		return batch.Value{Kind: kind, Nsec: uint32(w[0] >> 8), Num: w[1]}
	}
	return batch.Value{}
}
