package aggregate

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// Top counts ExactTop different values exactly, and lists at most MaxTop.
const (
	ExactTop = 8192
	MaxTop   = 1000
)

// Top lists the n most frequent values, each as a map of its value and count, the
// most frequent first. Past ExactTop different values it forgets the rare ones, and
// a count may be short by up to 1 in 4096 of all the tuples. To rank tuples by a
// field, see window.Top.
func Top(n int, field string) Func {
	f := over("top", field).weighing().inObject(func() object { return &frequent{n: n, counts: map[string]*uint64{}} })
	if n < 1 || n > MaxTop {
		f.mistake = fmt.Errorf("it lists %d values, and must list from 1 to %d", n, MaxTop)
	}
	return f
}

// frequent is a Misra-Gries summary. It is stored as each value, then its count as a uvarint.
type frequent struct {
	n int
	// counts is by encoded value. A pointer lets a count rise without a copy of its key.
	counts map[string]*uint64
}

func (f *frequent) add(v batch.Value, _ meta.Time) {
	var buf [256]byte
	value := appendKey(buf[:0], v)
	if count := f.counts[string(value)]; count != nil {
		*count++
		return
	}
	f.insert(string(value), 1)
	f.trim()
}

func (f *frequent) insert(value string, n uint64) {
	if count := f.counts[value]; count != nil {
		*count += n
	} else {
		f.counts[value] = new(n)
	}
}

// trim takes the median from every count when there are too many, which drops half.
func (f *frequent) trim() {
	if len(f.counts) <= ExactTop {
		return
	}
	counts := make([]uint64, 0, len(f.counts))
	for _, count := range f.counts {
		counts = append(counts, *count)
	}
	slices.Sort(counts)
	median := counts[len(counts)/2]
	maps.DeleteFunc(f.counts, func(_ string, count *uint64) bool {
		*count -= min(*count, median)
		return *count == 0
	})
}

func (f *frequent) merge(from object) {
	for value, count := range from.(*frequent).counts {
		f.insert(value, *count)
	}
	f.trim()
}

func (f *frequent) result() batch.Value {
	values := slices.SortedFunc(maps.Keys(f.counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(*f.counts[b], *f.counts[a]), strings.Compare(a, b))
	})
	var list []byte
	for _, encoded := range values[:min(f.n, len(values))] {
		value, _ := batch.Cut(encoded)
		list = batch.Append(list, batch.MapValue([]batch.Entry{{Key: "value", Value: value}, {Key: "count", Value: batch.UintValue(*f.counts[encoded])}}))
	}
	return batch.Value{Kind: batch.List, Str: string(list)}
}

func (f *frequent) encode(buf []byte) ([]byte, error) {
	for value, count := range f.counts {
		buf = binary.AppendUvarint(append(buf, value...), *count)
	}
	return buf, nil
}

func (f *frequent) decode(data []byte) error {
	for len(data) > 0 {
		size := batch.Size(data)
		count, n := binary.Uvarint(data[size:])
		if size == 0 || n <= 0 {
			return errDamaged
		}
		f.insert(string(data[:size]), count)
		data = data[size+n:]
	}
	return nil
}
