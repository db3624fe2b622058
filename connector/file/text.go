package file

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spate-stream/spate/format"
)

// errTruncated means that a file no longer has the bytes that were read from it.
var errTruncated = errors.New("the file was truncated or rewritten while it was being read")

// tailSize is how many of the bytes that were read last are checked to be still there.
const tailSize = 1 << 10

// A scan reads the bytes of a file in order.
type scan struct {
	file   handle
	offset int64
	// growing turns the end of the file into format.ErrPending.
	growing     bool
	tail, check []byte
}

// Read looks back after it has read, since a file may be truncated and grow past
// the offset again at any moment.
func (s *scan) Read(p []byte) (int, error) {
	n, err := s.file.ReadAt(p, s.offset)
	if err := s.verify(); err != nil {
		return 0, err
	}
	if n > 0 {
		s.offset += int64(n)
		s.tail = append(s.tail, p[max(0, n-tailSize):n]...)
		s.tail = append(s.tail[:0], s.tail[max(0, len(s.tail)-tailSize):]...)
		return n, nil
	}
	if s.growing && errors.Is(err, io.EOF) {
		err = format.ErrPending
	}
	return 0, err
}

func (s *scan) verify() error {
	s.check = append(s.check[:0], s.tail...)
	return s.readBack(s.check, func() bool { return bytes.Equal(s.check, s.tail) })
}

func (s *scan) skip(n int64) error {
	s.offset += n
	s.tail = make([]byte, min(s.offset, tailSize))
	return s.readBack(s.tail, func() bool { return true })
}

// readBack fills p with the bytes before the offset.
func (s *scan) readBack(p []byte, expected func() bool) error {
	n, err := s.file.ReadAt(p, s.offset-int64(len(p)))
	if n < len(p) && !errors.Is(err, io.EOF) {
		return err
	}
	if n < len(p) || !expected() {
		return errTruncated
	}
	return nil
}

// text is the content of a file or a pipe as UTF-8.
type text struct {
	io.Reader
	// plain is set if the bytes are the text, and is then the Reader.
	plain *bufio.Reader
}

func newText(src io.Reader, enc encoding.Encoding) (text, error) {
	buffered := bufio.NewReaderSize(src, 16)
	start, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return text{}, err
	}
	switch string(start) {
	case "\x1f\x8b":
		unzipped, err := gzip.NewReader(whole{buffered})
		if err != nil {
			return text{}, err
		}
		t, err := newText(unzipped, enc)
		return text{Reader: t.Reader}, err
	case "\xff\xfe", "\xfe\xff":
		enc = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	}
	if enc == nil || enc == unicode.UTF8 {
		return text{buffered, buffered}, nil
	}
	return text{Reader: &transcoder{src: buffered, to: unicode.BOMOverride(enc.NewDecoder())}}, nil
}

// whole reads a file that makes sense only when it is complete.
type whole struct{ io.Reader }

func (w whole) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if errors.Is(err, format.ErrPending) {
		err = io.EOF
	}
	return n, err
}

// A transcoder is a transform.Reader that can go on after format.ErrPending.
type transcoder struct {
	src           io.Reader
	to            transform.Transformer
	in, out       []byte
	inBuf, outBuf [8 << 10]byte
}

func (t *transcoder) Read(p []byte) (int, error) {
	for ended, starved := false, false; len(t.out) == 0; starved = true {
		if ended {
			return 0, io.EOF
		}
		if starved {
			kept := copy(t.inBuf[:], t.in)
			n, err := t.src.Read(t.inBuf[kept:])
			if t.in, ended = t.inBuf[:kept+n], n == 0 && errors.Is(err, io.EOF); n == 0 && err != nil && !ended {
				return 0, err
			}
		}
		made, used, err := t.to.Transform(t.outBuf[:], t.in, ended)
		if err != nil && !errors.Is(err, transform.ErrShortDst) && !errors.Is(err, transform.ErrShortSrc) {
			return 0, err
		}
		t.in, t.out = t.in[used:], t.outBuf[:made]
	}
	n := copy(p, t.out)
	t.out = t.out[n:]
	return n, nil
}
