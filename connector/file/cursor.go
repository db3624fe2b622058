package file

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/spate-stream/spate/format"
)

// A task's cursor is a header and a mark for each file that it has in hand. All
// numbers are big-endian, and hashes are XXH3.
//
//	header  format (1), tasks (4), hash of the path (8), marks (2)
//	mark    offset (8), lines (8), hash of the head (8), file id (8), hash of the name (8), retired (1)
//	then    the last file that a bounded input has begun: its first event time in
//	        seconds (8) and nanoseconds (4), and its name
//
// Marks have a fixed size, so that a record changes the cursor in place.
const (
	cursorFormat = 1
	headerSize   = 1 + 4 + 8 + 2
	markSize     = 5*8 + 1
	timeSize     = 8 + 4
	// MaxFiles bounds the files that a task follows, or merges by event time, at once.
	MaxFiles = 1000
)

var errCursor = errors.New("the spout's stored position is damaged, or is not that of a file spout; give the spout another name to start afresh")

type cursor struct {
	tasks int
	path  uint64
	marks []mark
	begun place
}

// A mark says how far one file has been emitted.
type mark struct {
	at format.Position
	// headHash is that of the text before at, or of its first headSize bytes.
	headHash uint64
	id       fileID
	// nameHash is that of the file's name; when following, of its stem.
	nameHash uint64
	// retired means that the file has been rotated away and read to its end.
	retired bool
}

// A place orders the files of a bounded input.
type place struct {
	first time.Time
	name  string
}

func (p place) compare(q place) int {
	return cmp.Or(p.first.Compare(q.first), cmp.Compare(p.name, q.name))
}

// moveTo moves the mark, given the head of its file.
func (m *mark) moveTo(at format.Position, head []byte) {
	if m.at.Offset < headSize {
		m.headHash = xxh3.Hash(head[:min(at.Offset, headSize)])
	}
	m.at = at
}

// fits reports whether a file with this head starts as the marked one did.
func (m *mark) fits(head []byte) bool {
	n := min(m.at.Offset, headSize)
	return n == 0 || int64(len(head)) >= n && xxh3.Hash(head[:n]) == m.headHash
}

// put writes the part of the mark that a record changes.
func (m *mark) put(b []byte) {
	binary.BigEndian.PutUint64(b, uint64(m.at.Offset))
	binary.BigEndian.PutUint64(b[8:], uint64(m.at.Lines))
	binary.BigEndian.PutUint64(b[16:], m.headHash)
}

func (c *cursor) encode() []byte {
	b := binary.BigEndian.AppendUint32([]byte{cursorFormat}, uint32(c.tasks))
	b = binary.BigEndian.AppendUint64(b, c.path)
	b = binary.BigEndian.AppendUint16(b, uint16(len(c.marks)))
	for _, m := range c.marks {
		var e [markSize]byte
		m.put(e[:])
		binary.BigEndian.PutUint64(e[24:], uint64(m.id))
		binary.BigEndian.PutUint64(e[32:], m.nameHash)
		if m.retired {
			e[40] = 1
		}
		b = append(b, e[:]...)
	}
	b = binary.BigEndian.AppendUint64(b, uint64(c.begun.first.Unix()))
	return append(binary.BigEndian.AppendUint32(b, uint32(c.begun.first.Nanosecond())), c.begun.name...)
}

func decodeCursor(b []byte) (c cursor, err error) {
	if len(b) < headerSize {
		return c, errCursor
	}
	if b[0] != cursorFormat {
		return c, fmt.Errorf("it has format %d: %w", b[0], errCursor)
	}
	u64 := binary.BigEndian.Uint64
	c.tasks, c.path = int(binary.BigEndian.Uint32(b[1:])), u64(b[5:])
	marks, b := int(binary.BigEndian.Uint16(b[13:])), b[headerSize:]
	if len(b) < marks*markSize+timeSize {
		return c, errCursor
	}
	for range marks {
		m := mark{format.Position{Offset: int64(u64(b)), Lines: int64(u64(b[8:]))}, u64(b[16:]), fileID(u64(b[24:])), u64(b[32:]), b[40] == 1}
		if m.at.Offset < 0 || m.at.Lines < 0 {
			return c, errCursor
		}
		c.marks, b = append(c.marks, m), b[markSize:]
	}
	c.begun = place{time.Unix(int64(u64(b)), int64(binary.BigEndian.Uint32(b[8:]))), string(b[timeSize:])}
	return c, nil
}
