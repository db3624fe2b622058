package batch

import (
	"encoding/binary"

	"github.com/spate-stream/spate/internal/meta"
)

// A decoder reads fields in order. After the first that is not whole it has no
// rest and returns zeros, so a caller checks once, at the end.
type decoder[S Encoded] struct {
	rest   S
	failed bool
}

func (d *decoder[S]) take(n uint64) S {
	if n > uint64(len(d.rest)) {
		d.rest, d.failed, n = d.rest[:0], true, 0
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder[S]) uvarint() uint64 {
	num, n := uvarint(d.rest)
	if n == 0 {
		d.rest, d.failed = d.rest[:0], true
	}
	d.rest = d.rest[n:]
	return num
}

func (d *decoder[S]) uint64() uint64 {
	if b := d.take(8); len(b) == 8 {
		return binary.LittleEndian.Uint64([]byte(b))
	}
	return 0
}

func (d *decoder[S]) counted() S { return d.take(d.uvarint()) }

func (d *decoder[S]) root() Root {
	return Root{Spout: meta.TaskID(d.uvarint()), Try: Try(d.uvarint()), Offset: meta.Offset(d.uvarint())}
}

func (d *decoder[S]) err() error {
	if d.failed {
		return ErrDamaged
	}
	return nil
}

func appendUvarints(buf []byte, nums ...uint64) []byte {
	for _, n := range nums {
		buf = binary.AppendUvarint(buf, n)
	}
	return buf
}

func appendCounted[S Encoded](buf []byte, s S) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(s))), s...)
}
