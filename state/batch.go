package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/internal/statefile"
)

// A batch is stored as a record whose key is its ID. The value is counted strings:
//
//	its State
//	for each row: the row; its tuple's origin, as "component/stream" or empty if
//	that is the last row's; and its tuple's values
//
// The last two are empty in a sink without Rejects.

// A source is the tuple that a row was made from.
type source struct{ origin, values string }

type rejection struct {
	source
	reason error
}

func batchID(lane string, seq uint64) string { return lane + "-" + strconv.FormatUint(seq, 10) }

// Reject makes a row a dead letter, provided that Publish then returns nil. If the
// batch is repeated, the row must be rejected again. The sink must have Rejects.
func (b *Batch) Reject(row int, reason error) {
	if b.refusals == nil {
		panic("a sink needs Rejects to reject a row, and can do so only in Publish")
	}
	b.refusals[row] = reason
}

func appendRow(buf, row []byte, from source) []byte {
	return statefile.AppendCounted(statefile.AppendCounted(statefile.AppendCounted(buf, row), from.origin), from.values)
}

// decodeRows fills in the batch's rows, which point into data, and returns their sources if wanted.
func (b *Batch) decodeRows(data []byte, wanted bool) (sources []source, ok bool) {
	var origin string
	for len(data) > 0 {
		var parts [3][]byte
		for i := range parts {
			if parts[i], data, ok = statefile.CutCounted(data); !ok {
				return nil, false
			}
		}
		b.Rows = append(b.Rows, slices.Clip(parts[0]))
		if len(parts[1]) > 0 {
			origin = string(parts[1])
		}
		if wanted {
			sources = append(sources, source{origin, string(parts[2])})
		}
	}
	return sources, ok
}

func decodeBatch(r statefile.Record[string], withSources bool) (b *Batch, sources []source, err error) {
	b = &Batch{ID: strings.Clone(r.Key)}
	lane, seq, _ := strings.Cut(b.ID, "-")
	b.Lane = lane
	b.Seq, err = strconv.ParseUint(seq, 10, 64)
	state, rows, ok := statefile.CutCounted([]byte(r.Value))
	if len(state) > 0 {
		b.State = slices.Clip(state)
	}
	if ok {
		sources, ok = b.decodeRows(rows, withSources)
	}
	if err != nil || !ok {
		return nil, nil, statefile.ErrDamaged
	}
	return b, sources, nil
}
