package format

import (
	"errors"
	"unicode/utf8"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

var (
	errTooLong = errors.New("the record is longer than 8 MiB")
	errNotUTF8 = errors.New("the record is not UTF-8; save it as that, or give its encoding")
)

// A Decoder parses records that come one by one, as messages do, and keeps them
// within the limits of a tuple.
type Decoder struct {
	parser Parser
	values []topology.Value
}

// NewDecoder returns a decoder for a format that needs no header.
func NewDecoder(f Format, fields []string) (*Decoder, error) {
	d, err := newDecoder(f, fields)
	if h, ok := d.parser.(Headed); ok && err == nil && h.WantsHeader() {
		err = errors.New("single records have no header, so the format must be given its columns")
	}
	return d, err
}

func newDecoder(f Format, fields []string) (*Decoder, error) {
	parser, err := f.NewParser(fields)
	return &Decoder{parser: parser, values: make([]topology.Value, len(fields))}, err
}

// Decode returns a record's values, in a slice that the next call reuses. The
// error is ErrSkip, or says why the record is a dead letter.
func (d *Decoder) Decode(record string) ([]topology.Value, error) {
	if len(record) > MaxRecord {
		return nil, errTooLong
	}
	if _, checks := d.parser.(*jsonParser); !checks && !utf8.ValidString(record) {
		return nil, errNotUTF8
	}
	clear(d.values)
	if err := d.parser.Parse(record, d.values); err != nil {
		if !utf8.ValidString(record) {
			err = errNotUTF8
		}
		return nil, err
	}
	if !Fits(d.values) {
		return nil, errors.New("the record's values take more than 8 MiB")
	}
	return d.values, nil
}

// Fits reports whether one tuple is sure to hold these values.
func Fits(values []topology.Value) bool {
	const overhead = 16 // The most that a value takes beside its text.
	size := 0
	for i := range values {
		size += overhead + len(unbox(values[i]).Str)
	}
	return size <= batch.MaxTuple
}
