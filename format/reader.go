package format

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

const (
	// Blocks start small, since a task may follow many files that hardly grow.
	minBlock, maxBlock = 4 << 10, 64 << 10
	// maxText is the longest record with its line ending.
	maxText = MaxRecord + len("\r\n")
	// maxExcerpt bounds what is kept of a record that is too long.
	maxExcerpt = 1 << 10
)

// ErrPending is what the source of a Reader returns in place of io.EOF while it
// may yet grow. The reader passes it on, and keeps a half-written record for later.
var ErrPending = errors.New("no more input yet")

// ErrHeader is in the error of an input whose header cannot be read.
var ErrHeader = errors.New("bad header")

// A Position is a place between records: the bytes and the lines before it.
type Position struct{ Offset, Lines int64 }

// A Reader cuts UTF-8 text into records. It allocates once for each block that it
// reads, and never holds much more than one record.
type Reader struct {
	src      io.Reader
	decoder  *Decoder
	splitter Splitter
	headed   Headed

	block []byte
	lends bool
	// text is the end of block, and starts at the position at.
	text string
	at   Position
	// ended means that nothing follows text.
	ended bool
	// dropped counts the bytes so far of a record that is too long, and excerpt is its start.
	dropped int64
	excerpt string

	record  string
	line    int64
	tooLong bool
}

// NewReader returns a reader of src from its start.
func NewReader(src io.Reader, f Format, fields []string) (*Reader, error) {
	decoder, err := newDecoder(f, fields)
	r := &Reader{src: src, decoder: decoder}
	r.splitter, _ = decoder.parser.(Splitter)
	r.headed, _ = decoder.parser.(Headed)
	return r, err
}

// Lend lets the reader use its memory again, which is faster: the values and the text
// of a record then hold only until the next call of Next. That suits a caller which
// emits them at once. It does nothing for a format from another package.
func (r *Reader) Lend() {
	switch r.decoder.parser.(type) {
	case lineParser, *jsonParser, *csvParser, logfmtParser, *accessParser: // They keep no record.
		r.lends = true
	}
}

// Position returns the place after the current record.
func (r *Reader) Position() Position { return r.at }

// Resume moves a new reader to a position that an earlier one gave. It reads the
// header if there is one, and then calls skip to pass over n more bytes of src.
func (r *Reader) Resume(at Position, skip func(n int64) error) error {
	if at.Offset == 0 {
		return nil
	}
	if err := r.readHeader(); err != nil {
		return err
	}
	n := at.Offset - r.at.Offset
	if n < 0 {
		return fmt.Errorf("%w: it reaches past the position to resume from", ErrHeader)
	}
	buffered := min(n, int64(len(r.text)))
	r.text, r.at = r.text[buffered:], at
	return skip(n - buffered)
}

// Next moves to the next record, without parsing it. It returns io.EOF after the
// last one, and otherwise the source's error or the header's.
func (r *Reader) Next() error {
	if r.headed != nil {
		if err := r.readHeader(); err != nil {
			return err
		}
	}
	return r.cut()
}

// Values parses the current record; see Decoder.Decode.
func (r *Reader) Values() ([]topology.Value, error) {
	if r.tooLong {
		return nil, errTooLong
	}
	return r.decoder.Decode(r.record)
}

// Text returns the current record, or the start of one that is too long.
func (r *Reader) Text() string { return r.record }

// Line returns the number, from 1, of the line on which the current record starts.
func (r *Reader) Line() int64 { return r.line }

func (r *Reader) readHeader() error {
	for r.headed != nil && r.headed.WantsHeader() {
		err := r.cut()
		if p, ok := r.headed.(*csvParser); ok && errors.Is(err, io.EOF) && p.noHeader() != nil {
			return fmt.Errorf("%w: %w", ErrHeader, p.noHeader())
		}
		switch {
		case err != nil:
			return err
		case r.tooLong:
			err = errTooLong
		case !utf8.ValidString(r.record):
			err = errNotUTF8
		default:
			err = r.headed.Header(strings.Clone(r.record))
		}
		if err != nil {
			return fmt.Errorf("%w by line %d: %w", ErrHeader, r.line, err)
		}
	}
	r.headed = nil
	return nil
}

func (r *Reader) cut() error {
	for {
		r.skipMarks()
		n := r.split()
		if n == 0 && r.ended {
			if n = len(r.text); n == 0 && r.dropped == 0 {
				return io.EOF
			}
		} else if n == 0 {
			if err := r.fill(); err != nil {
				return err
			}
			continue
		}
		r.take(n)
		return nil
	}
}

// skipMarks passes over a byte-order mark, which files that were joined have in
// the middle too, and the zeros that a file has when it was truncated under its writer.
func (r *Reader) skipMarks() {
	if r.text != "" && (r.text[0] == 0 || r.text[0] == "\ufeff"[0]) {
		rest := strings.TrimLeft(r.text, "\x00\ufeff")
		r.at.Offset += int64(len(r.text) - len(rest))
		r.text = rest
	}
}

func (r *Reader) split() int {
	if r.splitter == nil || r.dropped > 0 || r.text == "" {
		return strings.IndexByte(r.text, '\n') + 1
	}
	return r.splitter.Split(r.text[:min(len(r.text), maxText)], r.ended || len(r.text) >= maxText)
}

func (r *Reader) take(n int) {
	record := r.text[:n]
	r.text, r.line = r.text[n:], r.at.Lines+1
	r.at.Offset += r.dropped + int64(n)
	r.record = strings.TrimSuffix(strings.TrimSuffix(record, "\n"), "\r")
	if r.at.Lines++; r.splitter != nil {
		r.at.Lines += int64(strings.Count(r.record, "\n"))
	}
	if r.tooLong = r.dropped > 0 || len(r.record) > MaxRecord; r.dropped > 0 {
		r.record, r.dropped = r.excerpt, 0
	} else if r.tooLong {
		r.record = r.record[:maxExcerpt]
	}
}

// fill reads on, when text holds no whole record. Long text is doubled before it
// is looked at again, so that the work stays linear.
func (r *Reader) fill() (err error) {
	if r.dropped > 0 || len(r.text) >= maxText {
		if r.dropped == 0 {
			r.excerpt = strings.Clone(r.text[:maxExcerpt])
		}
		r.text, r.dropped = "", r.dropped+int64(len(r.text))
	}
	before, goal := len(r.text), min(2*len(r.text), maxText)
	r.makeRoom(max(goal, before+minBlock))
	for start, more := len(r.block)-before, true; more; {
		var n int
		room := r.block[len(r.block):min(cap(r.block), len(r.block)+maxBlock)]
		n, err = r.src.Read(room)
		r.block = r.block[:len(r.block)+n]
		r.text = batch.View(r.block[start:])
		// A line break may end the record, and the next read may block.
		more = err == nil && len(r.text) < goal && (n == len(room) || !slices.Contains(room[:n], '\n'))
	}
	if r.ended = errors.Is(err, io.EOF); r.ended || len(r.text) > before && errors.Is(err, ErrPending) {
		return nil
	}
	return err
}

// makeRoom lets text grow to a length. Only a reader that lends writes over what it has read.
func (r *Reader) makeRoom(length int) {
	if len(r.text)+cap(r.block)-len(r.block) >= length {
		return
	}
	size := max(length, min(2*cap(r.block), maxBlock))
	if !r.lends || cap(r.block) < size || cap(r.block) > 4*size {
		r.block = make([]byte, 0, size)
	}
	r.block = append(r.block[:0], r.text...)
}
