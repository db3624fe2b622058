package file

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/nodefile"
	"github.com/spate-stream/spate/topology"
)

// A merge is the files that one task has in hand, and the cursor that describes them.
type merge struct {
	in   Input
	disk disk
	// remote is the disk, if it is another node's.
	remote *nodefile.Remote
	out    *topology.Source
	turn   turn
	// timed means that the earliest record of all files goes first.
	timed  bool
	tracks []*track
	cursor cursor
	// encoded is the cursor, or nil once tracks has changed.
	encoded []byte
}

// A track is a file's mark and, while the file is open, its stream.
type track struct {
	mark
	*stream
	// ready means that the stream is at a record that has not been emitted.
	ready bool
	// when is that record's event time, if timed is set.
	when  time.Time
	timed bool
	// slot is where the mark is in the encoded cursor.
	slot int

	following
}

func newMerge(in Input, d disk, out *topology.Source, stored cursor) *merge {
	task := out.Task()
	m := &merge{
		in: in, disk: d, out: out, cursor: stored, timed: task.Self.Component.EventTime != nil,
		turn: turn{int64(task.Index()), int64(task.Parallelism())},
	}
	m.remote, _ = d.(*nodefile.Remote)
	for _, mark := range stored.marks {
		m.tracks = append(m.tracks, &track{mark: mark})
	}
	return m
}

func (m *merge) close() {
	for _, t := range m.tracks {
		t.release()
	}
}

func (t *track) release() {
	if t.stream != nil {
		t.close()
	}
	t.stream, t.ready = nil, false
}

func (m *merge) add(t *track) error {
	if len(m.tracks) >= MaxFiles+maxRetired {
		return fmt.Errorf("%s matches more than %d files that must be open at once; narrow it, or move finished files away", m.in.Path, MaxFiles)
	}
	m.tracks, m.encoded = append(m.tracks, t), nil
	return nil
}

// attach opens a file at a track's mark. It returns errTruncated if that is not
// the file that was marked, or no longer has all that was read.
func (m *merge) attach(t *track, name string) error {
	s, err := m.in.open(m.disk, name, m.in.Follow)
	if err != nil {
		return err
	}
	s.reader.Lend()
	file, err := s.scan.file.Info()
	if err == nil {
		err = s.reader.Resume(t.at, s.skip)
	}
	// A file that has no header, where the marked one had, is another file too.
	if errors.Is(err, io.EOF) || errors.Is(err, format.ErrPending) || !t.fits(s.head) && (err == nil || errors.Is(err, format.ErrHeader)) {
		err = errTruncated
	}
	if err != nil {
		s.close()
		return fmt.Errorf("%s: %w", name, err)
	}
	t.stream, t.id, m.encoded = s, file.ID, nil
	return nil
}

// load makes a track ready, or returns why not, as stream.next does.
func (m *merge) load(t *track) error {
	err := t.next(m.turn)
	t.ready, t.timed = err == nil, false
	return err
}

func (m *merge) timeOf(t *track) time.Time {
	if !t.timed {
		t.when, t.timed = t.eventTime(m.out), true
	}
	return t.when
}

// earliest returns the ready track whose record is next, or nil.
func (m *merge) earliest() (next *track) {
	for _, t := range m.tracks {
		if t.ready && (next == nil || m.timed && m.timeOf(t).Before(m.timeOf(next))) {
			next = t
		}
	}
	return next
}

// emit sends a ready track's record.
func (m *merge) emit(t *track) error {
	// Files seem to go when their node does, and no cursor may record that.
	if m.remote != nil && m.remote.Err() != nil {
		return m.remote.Err()
	}
	if m.encoded == nil {
		m.cursor.marks = m.cursor.marks[:0]
		for i, t := range m.tracks {
			m.cursor.marks, t.slot = append(m.cursor.marks, t.mark), headerSize+i*markSize
		}
		m.encoded = m.cursor.encode()
	}
	t.moveTo(t.reader.Position(), t.head)
	t.put(m.encoded[t.slot:])
	return t.emit(m.out, m.encoded)
}
