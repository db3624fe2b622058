package file

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spate-stream/spate/topology"
)

// MaxLine bounds a line, in bytes.
const MaxLine = 8 << 20

// Lines returns a logged spout that emits each line of a UTF-8 text file in the
// field "line", without its LF or CRLF. With several tasks, each takes its turn.
func Lines(path string) topology.Spout {
	return lines{path: path, Logged: func(_ context.Context, out *topology.Source) error { return readLines(out.Task().Path(path), out) }}
}

type lines struct {
	topology.Logged
	path string
}

func (l lines) Declare(s *topology.SpoutSpec) { s.Emits("line").Reads(l.path) }

// A position is a cursor: the bytes and the lines read so far, 8 bytes each.
type position struct{ offset, line uint64 }

func readLines(path string, out *topology.Source) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var at position
	if cursor := out.Cursor(); len(cursor) == 16 {
		at = position{binary.BigEndian.Uint64(cursor), binary.BigEndian.Uint64(cursor[8:])}
		if _, err := f.Seek(int64(at.offset), io.SeekStart); err != nil {
			return err
		}
	}
	scanner := bufio.NewScanner(f)
	scanner.Buffer(make([]byte, 64<<10), MaxLine+len("\r\n"))
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		at.offset += uint64(advance)
		return advance, line, err
	})
	var cursor [16]byte
	for task := out.Task(); scanner.Scan(); {
		line := scanner.Bytes()
		if at.line++; at.line == 1 {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		if (at.line-1)%uint64(task.Parallelism()) != uint64(task.Index()) {
			continue
		}
		binary.BigEndian.PutUint64(cursor[:], at.offset)
		binary.BigEndian.PutUint64(cursor[8:], at.line)
		if err := out.At(cursor[:]).Emit(topology.String(string(line))); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is longer than 8 MiB", path, at.line+1)
	}
	return scanner.Err()
}
