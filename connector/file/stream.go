package file

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

// headSize is how much of the start of its text identifies a file.
const headSize = 4 << 10

// A stream is an open file or pipe, at one of its records.
type stream struct {
	name   string
	scan   *scan // nil for a pipe
	text   text
	reader *format.Reader
	// head is the start of the text, as far as it has been read.
	head []byte

	// The record has values, or else a reason why it is bad.
	values []topology.Value
	bad    error
}

// A turn picks one task's share of a file's records, by their line.
type turn struct{ index, of int64 }

var everyTurn = turn{0, 1}

func (in Input) open(d disk, name string, growing bool) (*stream, error) {
	f, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	bytes := &scan{file: f, growing: growing}
	s, err := in.newStream(name, bytes)
	if err != nil {
		f.Close()
		return nil, err
	}
	s.scan = bytes
	return s, nil
}

func (in Input) newStream(name string, src io.Reader) (s *stream, err error) {
	s = &stream{name: name}
	if s.text, err = newText(src, in.Encoding); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s.reader, err = format.NewReader(s, in.Format, in.Fields)
	return s, err
}

func (s *stream) close() { s.scan.file.Close() }

// Read gives the reader its text, and notes the head.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.text.Read(p)
	s.head = append(s.head, p[:min(n, headSize-len(s.head))]...)
	return n, err
}

// skip passes over n bytes of text.
func (s *stream) skip(n int64) error {
	read := n
	if s.text.plain != nil {
		read = min(n, headSize)
	}
	if _, err := io.CopyN(io.Discard, s, read); errors.Is(err, io.EOF) || errors.Is(err, format.ErrPending) {
		return errTruncated
	} else if err != nil || read == n {
		return err
	}
	buffered, _ := s.text.plain.Discard(int(min(n-read, int64(s.text.plain.Buffered()))))
	return s.scan.skip(n - read - int64(buffered))
}

// next moves to the next record in a task's share. It returns io.EOF or
// format.ErrPending if there is none.
func (s *stream) next(t turn) error {
	for {
		if err := s.reader.Next(); errors.Is(err, io.EOF) || errors.Is(err, format.ErrPending) {
			return err
		} else if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if t.of > 1 && (s.reader.Line()-1)%t.of != t.index {
			continue
		}
		if s.values, s.bad = s.reader.Values(); s.bad == nil || !errors.Is(s.bad, format.ErrSkip) {
			return nil
		}
	}
}

func (s *stream) locate(err error) error {
	return fmt.Errorf("%s:%d: %w", s.name, s.reader.Line(), err)
}

// eventTime returns the record's event time, or the zero time if it has none.
func (s *stream) eventTime(out *topology.Source) time.Time {
	if t, ok := out.EventTime(s.values...); ok {
		return t
	}
	return time.Time{}
}

// emit sends the record, or rejects it with its file and line.
func (s *stream) emit(out *topology.Source, cursor []byte) error {
	if s.bad != nil {
		return out.At(cursor).Reject(s.locate(s.bad), s.reader.Text())
	}
	return out.At(cursor).Emit(s.values...)
}
