package aggregate

import (
	"encoding/binary"
	"slices"

	"github.com/axiomhq/hyperloglog"
	"github.com/zeebo/xxh3"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// ExactDistinct is how many different values Distinct counts exactly.
const ExactDistinct = 2048

// An object that is exact while it is small starts with one of these bytes.
const (
	formExact = iota
	formSketch
)

// Distinct counts different values. Past ExactDistinct it is HyperLogLog's
// estimate, which takes 16 KiB and has a standard error of 0.8%.
func Distinct(field string) Func {
	return over("distinct", field).inObject(func() object { return &distinct{} })
}

// A distinct is stored as its form, then each hash in 8 bytes or else the sketch.
type distinct struct {
	// hashes is sorted, and gives way to sketch.
	hashes []uint64
	sketch *hyperloglog.Sketch
}

func (d *distinct) add(v batch.Value, _ meta.Time) {
	if v.Kind == batch.String {
		d.insert(xxh3.HashStringSeed(v.Str, 1))
		return
	}
	var buf [32]byte
	d.insert(xxh3.Hash(appendKey(buf[:0], v)))
}

func (d *distinct) insert(hash uint64) {
	if d.sketch != nil {
		d.sketch.InsertHash(hash)
	} else if i, found := slices.BinarySearch(d.hashes, hash); !found {
		if d.hashes = slices.Insert(d.hashes, i, hash); len(d.hashes) > ExactDistinct {
			d.approximate()
		}
	}
}

func (d *distinct) approximate() {
	if d.sketch == nil {
		d.sketch = hyperloglog.NewNoSparse()
	}
	for _, hash := range d.hashes {
		d.sketch.InsertHash(hash)
	}
	d.hashes = nil
}

func (d *distinct) merge(from object) {
	other := from.(*distinct)
	for _, hash := range other.hashes {
		d.insert(hash)
	}
	if other.sketch != nil {
		d.approximate()
		_ = d.sketch.Merge(other.sketch) // It fails only if the precisions differ.
	}
}

func (d *distinct) result() batch.Value {
	if d.sketch != nil {
		return batch.UintValue(max(d.sketch.Estimate(), ExactDistinct+1))
	}
	return batch.IntValue(int64(len(d.hashes)))
}

func (d *distinct) encode(buf []byte) ([]byte, error) {
	if d.sketch != nil {
		return d.sketch.AppendBinary(append(buf, formSketch))
	}
	return binary.Append(append(buf, formExact), binary.LittleEndian, d.hashes)
}

func (d *distinct) decode(data []byte) (err error) {
	if len(data) == 0 || data[0] != formSketch {
		d.hashes, err = decodeExact[uint64](data)
		return err
	}
	var read hyperloglog.Sketch
	if err := read.UnmarshalBinary(data[1:]); err != nil {
		return err
	}
	d.approximate()
	return d.sketch.Merge(&read)
}

func decodeExact[T uint64 | float64](data []byte) ([]T, error) {
	if len(data)%8 != 1 || data[0] != formExact {
		return nil, errDamaged
	}
	items := make([]T, len(data)/8)
	_, err := binary.Decode(data[1:], binary.LittleEndian, items)
	return items, err
}
