// Package record encodes the log's unit of storage. The same bytes go from the
// writer over the wire into bbolt and back, under one checksum.
//
//	0   crc      u32  CRC-32C of all that follows
//	4   size     u32  of the whole record
//	8   format   u8   1
//	9   kind     u8   1 a group, 2 a base
//	10  offset   u64  \ the position at which
//	18  seq      u64  / the record starts
//	26  count    u64  source records in the entries
//	34  cursors  u32  bytes of cursors
//	38  cursor...     uvarint length, name, uvarint length+1 (0 deletes), value
//	    entry...      uvarint count, uvarint length, data
//
// Integers are big-endian. A group is one append. A base has no entries, and
// holds every cursor that is live at its position.
package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// MaxSize bounds an encoded record.
const MaxSize = 64 << 20

const (
	format     = 1
	kindGroup  = 1
	kindBase   = 2
	headerSize = 38
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An Entry is Count source records, at least one, in bytes that the log does
// not look into.
type Entry struct {
	Count int
	Data  []byte
}

// Cursors are a spout's positions in its source, by name.
type Cursors = map[string][]byte

// A Record is the bytes of a well-formed group or base.
type Record []byte

// Group encodes an append. A nil cursor is a deletion.
func Group(start logmeta.Position, entries []Entry, cursors Cursors) (Record, error) {
	size := Size(cursors)
	for _, e := range entries {
		if e.Count < 1 || e.Count > math.MaxInt32 {
			return nil, fmt.Errorf("an entry holds 1 to %d records, not %d", math.MaxInt32, e.Count)
		}
		size += uvarintSize(e.Count) + uvarintSize(len(e.Data)) + len(e.Data)
	}
	if size > MaxSize {
		return nil, fmt.Errorf("an append of %d bytes is past the limit of %d", size, MaxSize)
	}
	return encode(kindGroup, start, entries, cursors, size), nil
}

// Base encodes the cursors that are live at a position.
func Base(at logmeta.Position, cursors Cursors) Record {
	return encode(kindBase, at, nil, cursors, Size(cursors))
}

// Size returns the size of a record that holds only these cursors.
func Size(cursors Cursors) int {
	size := headerSize
	for name, value := range cursors {
		size += CursorSize(name, value)
	}
	return size
}

// CursorSize returns what one cursor adds to a record.
func CursorSize(name string, value []byte) int {
	return uvarintSize(len(name)) + len(name) + uvarintSize(len(value)+1) + len(value)
}

func uvarintSize(n int) int {
	var buf [binary.MaxVarintLen64]byte
	return binary.PutUvarint(buf[:], uint64(n))
}

func encode(kind byte, start logmeta.Position, entries []Entry, cursors Cursors, size int) Record {
	b := make([]byte, headerSize, size)
	for name, value := range cursors {
		b = append(binary.AppendUvarint(b, uint64(len(name))), name...)
		if value == nil {
			b = append(b, 0)
		} else {
			b = append(binary.AppendUvarint(b, uint64(len(value))+1), value...)
		}
	}
	binary.BigEndian.PutUint32(b[34:], uint32(len(b)-headerSize))
	var count uint64
	for _, e := range entries {
		count += uint64(e.Count)
		b = binary.AppendUvarint(b, uint64(e.Count))
		b = append(binary.AppendUvarint(b, uint64(len(e.Data))), e.Data...)
	}
	binary.BigEndian.PutUint32(b[4:], uint32(len(b)))
	b[8], b[9] = format, kind
	binary.BigEndian.PutUint64(b[10:], uint64(start.Offset))
	binary.BigEndian.PutUint64(b[18:], start.Seq)
	binary.BigEndian.PutUint64(b[26:], count)
	binary.BigEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	return b
}

// Parse checks that b is exactly one record, and returns it without copying.
func Parse(b []byte) (Record, error) {
	switch {
	case len(b) < headerSize || int64(binary.BigEndian.Uint32(b[4:])) != int64(len(b)):
		return nil, errors.New("a record has the wrong length")
	case binary.BigEndian.Uint32(b) != crc32.Checksum(b[4:], castagnoli) && !fault.Off(fault.LogChecksum):
		return nil, errors.New("a record fails its checksum")
	case b[8] != format:
		return nil, fmt.Errorf("a record has format %d, and this release reads format %d", b[8], format)
	case !Record(b).wellFormed():
		return nil, errors.New("a record is malformed")
	}
	return b, nil
}

// Split parses records that lie end to end.
func Split(b []byte) ([]Record, error) {
	var records []Record
	for len(b) > 0 {
		size := len(b)
		if size >= headerSize {
			size = int(min(int64(size), int64(binary.BigEndian.Uint32(b[4:]))))
		}
		r, err := Parse(b[:size:size])
		if err != nil {
			return nil, err
		}
		records, b = append(records, r), b[size:]
	}
	return records, nil
}

func (r Record) wellFormed() bool {
	if int64(binary.BigEndian.Uint32(r[34:])) > int64(len(r)-headerSize) {
		return false
	}
	cursors, entries := r.sections()
	for len(cursors.rest) > 0 {
		cursors.cursor()
	}
	var count uint64
	for len(entries.rest) > 0 {
		count += uint64(entries.entry().Count)
	}
	if cursors.bad || entries.bad || count != binary.BigEndian.Uint64(r[26:]) || r.Start().Seq == 0 {
		return false
	}
	if r.IsBase() {
		return count == 0
	}
	return r[9] == kindGroup && r.Start().Before(r.End()) && r.End().Seq != 0
}

// IsBase reports whether r is a base.
func (r Record) IsBase() bool { return r[9] == kindBase }

// Start returns the position before r.
func (r Record) Start() logmeta.Position {
	return logmeta.Position{Offset: meta.Offset(binary.BigEndian.Uint64(r[10:])), Seq: binary.BigEndian.Uint64(r[18:])}
}

// End returns the position after r. A base ends where it starts.
func (r Record) End() logmeta.Position {
	p := r.Start()
	if !r.IsBase() {
		p.Offset += meta.Offset(binary.BigEndian.Uint64(r[26:]))
		p.Seq++
	}
	return p
}

// Entries yields each entry, whose Data points into r, after its offset.
func (r Record) Entries() iter.Seq2[meta.Offset, Entry] {
	return func(yield func(meta.Offset, Entry) bool) {
		_, entries := r.sections()
		for offset := r.Start().Offset; len(entries.rest) > 0; {
			e := entries.entry()
			if !yield(offset, e) {
				return
			}
			offset += meta.Offset(e.Count)
		}
	}
}

// Update turns the cursors before r into those after it. It copies what it keeps.
func (r Record) Update(live Cursors) {
	if r.IsBase() {
		clear(live)
	}
	for cursors, _ := r.sections(); len(cursors.rest) > 0; {
		if name, value := cursors.cursor(); value == nil {
			delete(live, string(name))
		} else {
			live[string(name)] = bytes.Clone(value)
		}
	}
}

func (r Record) sections() (cursors, entries decoder) {
	split := headerSize + int(binary.BigEndian.Uint32(r[34:]))
	return decoder{rest: r[headerSize:split]}, decoder{rest: r[split:]}
}

// A decoder that meets bad input drops the rest of it, and sets bad.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) fail() { d.rest, d.bad = nil, true }

func (d *decoder) uvarint() int {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > math.MaxInt32 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return int(v)
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) cursor() (name, value []byte) {
	name = d.take(d.uvarint())
	if n := d.uvarint(); n > 0 {
		value = d.take(n - 1)
	}
	return name, value
}

func (d *decoder) entry() Entry {
	count := d.uvarint()
	if count == 0 {
		d.fail()
	}
	return Entry{Count: count, Data: d.take(d.uvarint())}
}

// Bytes returns the size of the records together.
func Bytes(records []Record) int {
	size := 0
	for _, r := range records {
		size += len(r)
	}
	return size
}
