package aggregate

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// ExactQuantile is how many numbers Quantile keeps as they are.
const ExactQuantile = 1024

// bins gives each number a bin whose middle is within 1% of it.
var bins, _ = mapping.NewLogarithmicMapping(0.01)

// Quantile is the least number that a share q of the numbers are at or below, as a
// float, or null if there are none. Past ExactQuantile numbers it comes from a
// DDSketch, and is within 1%. Its field is named as in p99_latency.
func Quantile(q float64, field string) Func {
	f := over("quantile", field).weighing().taking(needNumber).inObject(func() object { return &quantile{q: q} })
	if !(q >= 0 && q <= 1) {
		f.mistake = fmt.Errorf("the quantile is %v, and must be from 0 to 1", q)
		return f
	}
	return f.As(strings.ReplaceAll(fmt.Sprintf("p%.6g", q*100), ".", "_") + "_" + field)
}

// A quantile is stored as its form, then each number in 8 bytes or else the sketch.
type quantile struct {
	q float64
	// numbers gives way to sketch.
	numbers []float64
	sketch  *ddsketch.DDSketch
}

func (q *quantile) add(v batch.Value, _ meta.Time) { q.insert(boxed(v).Float()) }

func (q *quantile) insert(x float64) {
	if q.sketch != nil {
		limit := bins.MaxIndexableValue()
		_ = q.sketch.Add(min(max(x, -limit), limit)) // It fails only outside the limits.
	} else if q.numbers = append(q.numbers, x); len(q.numbers) > ExactQuantile {
		q.approximate()
	}
}

func (q *quantile) approximate() {
	if q.sketch == nil {
		q.sketch = ddsketch.NewDDSketchFromStoreProvider(bins, store.DefaultProvider)
	}
	for _, x := range q.numbers {
		q.insert(x)
	}
	q.numbers = nil
}

func (q *quantile) merge(from object) {
	other := from.(*quantile)
	for _, x := range other.numbers {
		q.insert(x)
	}
	if other.sketch != nil {
		q.approximate()
		_ = q.sketch.MergeWith(other.sketch) // It fails only if the bins differ.
	}
}

// rank returns the quantile's position among n sorted numbers. The slack keeps
// 0.07 of 100 from rounding up to 8.
func (q *quantile) rank(n float64) float64 { return max(math.Ceil(q.q*n*(1-1e-14))-1, 0) }

func (q *quantile) result() batch.Value {
	if q.sketch != nil {
		n := q.sketch.GetCount()
		if x, err := q.sketch.GetValueAtQuantile(q.rank(n) / (n - 1)); err == nil {
			return batch.FloatValue(x)
		}
	}
	if len(q.numbers) == 0 {
		return batch.Value{}
	}
	slices.Sort(q.numbers)
	return batch.FloatValue(q.numbers[int(q.rank(float64(len(q.numbers))))])
}

func (q *quantile) encode(buf []byte) ([]byte, error) {
	if q.sketch != nil {
		buf = append(buf, formSketch)
		q.sketch.Encode(&buf, true)
		return buf, nil
	}
	return binary.Append(append(buf, formExact), binary.LittleEndian, q.numbers)
}

func (q *quantile) decode(data []byte) (err error) {
	if len(data) == 0 || data[0] != formSketch {
		q.numbers, err = decodeExact[float64](data)
		return err
	}
	// The usual store takes room for the whole range of its bins, so that is checked first.
	read, err := ddsketch.DecodeDDSketch(data[1:], store.SparseStoreConstructor, bins)
	if err != nil {
		return err
	}
	limit := bins.Index(bins.MaxIndexableValue()) + 1
	for _, half := range []store.Store{read.GetPositiveValueStore(), read.GetNegativeValueStore()} {
		half.ForEach(func(bin int, count float64) bool {
			if bin < -limit || bin > limit || !(count >= 1) {
				err = errDamaged
			}
			return err != nil
		})
	}
	if err != nil {
		return err
	}
	q.approximate()
	return q.sketch.MergeWith(read)
}
