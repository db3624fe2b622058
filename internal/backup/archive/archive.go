// Package archive is the container of a backup: a run of items, each of any
// length, that is written and read as a stream.
//
//	file    "spate backup 1\n" | gzip of item... , with its CRC-32 and length
//	item    piece... | 0: 4
//	piece   length: 4 | bytes
//
// Lengths are big-endian. In place of one, 0xFFFFFFFF says that the writer failed,
// and is followed by its reason.
package archive

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

const (
	magic, version = "spate backup ", "1\n"
	aborted        = math.MaxUint32
	maxPiece       = 1 << 20
	maxReason      = 4 << 10
)

// ErrDamaged is wrapped by every error that an archive's bytes cause.
var ErrDamaged = errors.New("the backup is damaged or incomplete")

// A Writer writes an archive. Its Write adds to the present item.
type Writer struct {
	out *bufio.Writer
	zip *gzip.Writer
}

// NewWriter starts an archive.
func NewWriter(w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.WriteString(magic + version)            // It fits in the buffer.
	zip, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // The level is valid.
	return &Writer{out, zip}
}

func (w *Writer) length(n uint32) error { return binary.Write(w.zip, binary.BigEndian, n) }

func (w *Writer) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		piece := p[done:min(len(p), done+maxPiece)]
		if err := w.length(uint32(len(piece))); err != nil {
			return done, err
		}
		if _, err := w.zip.Write(piece); err != nil {
			return done, err
		}
		done += len(piece)
	}
	return len(p), nil
}

// EndItem ends the present item.
func (w *Writer) EndItem() error { return w.length(0) }

// Item writes a whole item.
func (w *Writer) Item(data []byte) error {
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.EndItem()
}

// Close ends the archive. If failure is not nil, readers get its text as an error.
func (w *Writer) Close(failure error) error {
	if failure != nil {
		// Both errors are sticky, and come back from Close.
		_ = w.length(aborted)
		_, _ = io.WriteString(w.zip, failure.Error())
	}
	return errors.Join(w.zip.Close(), w.out.Flush())
}

// A Reader reads an archive. Its Read returns the present item, and then io.EOF.
// What it returns is known to be sound only once Next has reported the end.
type Reader struct {
	in   *bufio.Reader
	left uint32 // of the present piece
	open bool   // an item has begun, and not ended
	err  error
}

// NewReader checks the start of an archive.
func NewReader(r io.Reader) (*Reader, error) {
	head := make([]byte, len(magic+version))
	n, err := io.ReadFull(r, head)
	switch found, ours := strings.CutPrefix(string(head[:n]), magic); {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return nil, err
	case !ours:
		return nil, errors.New("this is not a Spate backup")
	case err == nil && found != version:
		return nil, fmt.Errorf("the backup has format %q, and this release reads format %s", strings.TrimSpace(found), strings.TrimSpace(version))
	}
	zip, err := gzip.NewReader(r)
	if err != nil {
		return nil, damaged(err)
	}
	return &Reader{in: bufio.NewReader(zip)}, nil
}

func damaged(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("%w: %w", ErrDamaged, cause)
}

// Next skips to the next item. It returns false at the end, or after an error.
func (r *Reader) Next() bool {
	if _, err := io.Copy(io.Discard, r); err != nil {
		return false
	}
	_, err := r.in.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = damaged(err)
	}
	r.open = err == nil
	return r.open
}

// Err returns the first error that the archive caused.
func (r *Reader) Err() error { return r.err }

func (r *Reader) Read(p []byte) (int, error) {
	if r.err == nil && r.open && r.left == 0 {
		r.err = r.nextPiece()
	}
	if r.err != nil {
		return 0, r.err
	}
	if !r.open {
		return 0, io.EOF
	}
	n, err := r.in.Read(p[:min(len(p), int(r.left))])
	if r.left -= uint32(n); err != nil {
		r.err = damaged(err)
	}
	return n, r.err
}

func (r *Reader) nextPiece() error {
	if err := binary.Read(r.in, binary.BigEndian, &r.left); err != nil {
		return damaged(err)
	}
	switch {
	case r.left == aborted:
		reason, err := io.ReadAll(io.LimitReader(r.in, maxReason))
		if err != nil {
			return damaged(err)
		}
		return fmt.Errorf("the backup failed: %s", reason)
	case r.left > maxPiece:
		return damaged(errors.New("a piece is too long"))
	}
	r.open = r.left > 0
	return nil
}

// Begin is Next for an item that must be there.
func (r *Reader) Begin() error {
	if !r.Next() && r.err == nil {
		r.err = damaged(io.EOF)
	}
	return r.err
}

// Item returns the whole of the next item, which has at most limit bytes.
func (r *Reader) Item(limit int) ([]byte, error) {
	if err := r.Begin(); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err == nil && len(data) > limit {
		r.err = damaged(errors.New("an item is too long"))
	}
	return data, r.err
}

// Verify reads an archive to its end.
func Verify(in io.Reader) error {
	r, err := NewReader(in)
	if err != nil {
		return err
	}
	for r.Next() {
	}
	return r.Err()
}
