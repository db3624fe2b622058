package file

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

// readAll reads a bounded input. Files are begun in order of their first event time
// and their name, each only when the merge reaches it. So few are open at once,
// and the cursor need not list those that are done.
func readAll(m *merge, pattern string) error {
	queue, err := queueFiles(m, pattern)
	if err != nil {
		return err
	}
	for _, t := range slices.Clone(m.tracks) {
		i := slices.IndexFunc(queue, func(p place) bool { return hashName(p.name) == t.nameHash })
		if i < 0 {
			return fmt.Errorf("a file of %s has gone after %d of its lines were read", pattern, t.at.Lines)
		}
		if err := begin(m, t, queue[i].name); err != nil {
			return err
		}
	}
	if begun := m.cursor.begun; begun.name != "" {
		queue = slices.DeleteFunc(queue, func(p place) bool { return p.compare(begun) <= 0 })
	}
	for {
		t := m.earliest()
		switch {
		case len(queue) > 0 && (t == nil || m.timed && queue[0].first.Before(m.timeOf(t))):
			m.cursor.begun, queue = queue[0], queue[1:]
			t = &track{mark: mark{nameHash: hashName(m.cursor.begun.name)}}
			if err = m.add(t); err == nil {
				err = begin(m, t, m.cursor.begun.name)
			}
		case t == nil:
			return nil
		default:
			if err = m.emit(t); err == nil {
				err = advance(m, t)
			}
		}
		if err != nil {
			return err
		}
	}
}

func hashName(name string) uint64 { return xxh3.HashString(filepath.Clean(name)) }

func begin(m *merge, t *track, name string) error {
	if err := m.attach(t, name); err != nil {
		return err
	}
	return advance(m, t)
}

// advance loads a track's next record, or drops the track at its end.
func advance(m *merge, t *track) error {
	err := m.load(t)
	if err != nil && errors.Is(err, io.EOF) {
		t.release()
		m.tracks, m.encoded = slices.DeleteFunc(m.tracks, func(other *track) bool { return other == t }), nil
		return nil
	}
	return err
}

// queueFiles returns the task's files in order. A file goes to a task by the hash
// of its name, so that one which appears later moves no other.
func queueFiles(m *merge, pattern string) ([]place, error) {
	files, err := find(m.disk, pattern)
	if err != nil {
		return nil, err
	}
	if !isPattern(m.in.Path) {
		return []place{{name: files[0].Name}}, nil
	}
	var queue []place
	for _, file := range files {
		if hashName(file.Name)%uint64(m.turn.of) != uint64(m.turn.index) {
			continue
		}
		p := place{name: file.Name}
		if m.timed {
			if p.first, err = firstTime(m, file.Name); err != nil {
				return nil, err
			}
		}
		queue = append(queue, p)
	}
	m.turn = everyTurn
	slices.SortFunc(queue, place.compare)
	return queue, nil
}

func firstTime(m *merge, name string) (first time.Time, err error) {
	s, err := m.in.open(m.disk, name, false)
	if err != nil {
		return first, err
	}
	defer s.close()
	for first.IsZero() {
		if err := s.next(everyTurn); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return first, err
		}
		first = s.eventTime(m.out)
	}
	return first, nil
}
