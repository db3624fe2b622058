package statefile

import (
	"encoding/binary"
	"math/bits"

	"github.com/spate-stream/spate/internal/batch"
)

// A record is a byte of flags, and then the parts that they name, in order, each
// as a uvarint length and its bytes. A part that is empty is left out. A block
// holds a key at most once.
const (
	hasKey = 1 << iota
	hasValue
	hasTimers
	hasView
	isTombstone
)

// MaxRecord bounds what is stored for one key.
const MaxRecord = 48 << 20

// A Record is the state of one key. It replaces the key's records in older files.
type Record[S batch.Encoded] struct {
	Key, Value, Timers S
	// View is the values of the rows that queries show, one row after another.
	View    S
	Deleted bool
}

// Append encodes the record at the end of buf.
func (r *Record[S]) Append(buf []byte) []byte {
	flags := len(buf)
	buf = append(buf, 0)
	for i, part := range [...]S{r.Key, r.Value, r.Timers, r.View} {
		if len(part) > 0 {
			buf[flags] |= 1 << i
			buf = AppendCounted(buf, part)
		}
	}
	if r.Deleted {
		buf[flags] |= isTombstone
	}
	return buf
}

// AppendCounted appends the length of s, as a uvarint, and then s.
func AppendCounted[S batch.Encoded](buf []byte, s S) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(s))), s...)
}

// CutCounted undoes AppendCounted.
func CutCounted[S batch.Encoded](s S) (part, rest S, ok bool) {
	var length uint64
	for i := range min(len(s), binary.MaxVarintLen32) {
		length |= uint64(s[i]&0x7f) << (7 * i)
		if rest = s[i+1:]; s[i] < 0x80 {
			if length > uint64(len(rest)) {
				break
			}
			return rest[:length], rest[length:], true
		}
	}
	return s[:0], s[:0], false
}

// A Stored is a record that was read from a file. Its strings are parts of a
// whole block, so they should be copied to be kept.
type Stored struct {
	Record[string]
	// Raw is the whole record, encoded.
	Raw string
}

// cut reads the first record of a block that is not empty.
func (s *Stored) cut(block string) (rest string, ok bool) {
	flags, rest := block[0], block[1:]
	var parts [4]string
	for left := flags & (hasKey | hasValue | hasTimers | hasView); left != 0; left &= left - 1 {
		if parts[bits.TrailingZeros8(left)], rest, ok = CutCounted(rest); !ok {
			return "", false
		}
	}
	s.Record = Record[string]{Key: parts[0], Value: parts[1], Timers: parts[2], View: parts[3], Deleted: flags&isTombstone != 0}
	s.Raw = block[:len(block)-len(rest)]
	return rest, flags < isTombstone<<1
}
