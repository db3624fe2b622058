package batch

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
)

// A spout's output is kept, and logged, in chunks:
//
//	format (1)
//	for each record: counted stream name, uvarint direct task, counted values
//
// A stream goes by name, empty for the default, so that a log still makes sense
// to a program that has gained streams.
const chunkFormat = 1

// A Record is one emit of a spout.
type Record struct {
	Stream []byte
	// Direct is the task that the spout named, or 0.
	Direct meta.TaskID
	Values []byte
}

// AppendRecord appends a record to a chunk, which may be empty.
func AppendRecord(chunk []byte, stream string, direct meta.TaskID, values []byte) []byte {
	chunk = BeginRecord(chunk, stream, direct)
	return EndRecord(append(chunk, values...), len(chunk))
}

// BeginRecord appends what comes before a record's values, which can then be encoded in place.
func BeginRecord(chunk []byte, stream string, direct meta.TaskID) []byte {
	if len(chunk) == 0 {
		chunk = append(chunk, chunkFormat)
	}
	if stream == "" && direct == 0 {
		return append(chunk, 0, 0, 0)
	}
	return append(appendUvarints(appendCounted(chunk, stream), uint64(direct)), 0)
}

// EndRecord fills in the length of the values that began at start.
func EndRecord(chunk []byte, start int) []byte {
	size := len(chunk) - start
	if size < 0x80 {
		chunk[start-1] = byte(size)
		return chunk
	}
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(chunk, start-1, start, binary.AppendUvarint(length[:0], uint64(size))...)
}

// DecodeRecords appends a chunk's records, which point into it, to records.
func DecodeRecords(records []Record, chunk []byte) ([]Record, error) {
	if len(chunk) == 0 {
		return records, ErrDamaged
	}
	if chunk[0] != chunkFormat {
		return records, fmt.Errorf("records have format %d, and this release reads format %d", chunk[0], chunkFormat)
	}
	d := decoder[[]byte]{rest: chunk[1:]}
	for len(d.rest) > 0 {
		// Most are short, and on the default stream.
		if s := d.rest; len(s) > 2 && s[0]|s[1] == 0 && s[2] < 0x80 && 3+int(s[2]) <= len(s) {
			records = append(records, Record{})
			r, end := &records[len(records)-1], 3+int(s[2])
			r.Stream, r.Values, d.rest = s[:0], s[3:end], s[end:]
			continue
		}
		records = append(records, Record{Stream: d.counted(), Direct: meta.TaskID(d.uvarint()), Values: d.counted()})
	}
	return records, d.err()
}
