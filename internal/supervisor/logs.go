package supervisor

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// MaxTail bounds the old lines that Logs returns.
const MaxTail = 10_000

const followInterval = 100 * time.Millisecond

// A Line is one line of a worker's output. Its text is the user's, as written.
type Line struct {
	Time time.Time `json:"time"`
	Slot meta.Slot `json:"slot"`
	Text string    `json:"text"`
}

// Logs passes emit the last tail lines that a topology's workers wrote on this
// node, oldest first. With follow it then passes new ones until ctx ends. A
// follower that falls two files behind misses lines.
func (s *Supervisor) Logs(ctx context.Context, topology meta.TopologyID, tail int, follow bool, emit func(Line) error) error {
	f := follower{Supervisor: s, topology: topology, readers: map[meta.Slot]*lineReader{}}
	defer f.close()

	tail = min(max(tail, 0), MaxTail)
	var last []Line
	trim := func() {
		slices.SortStableFunc(last, func(a, b Line) int { return a.Time.Compare(b.Time) })
		last = slices.Delete(last, 0, max(0, len(last)-tail))
	}
	err := f.poll(func(line Line) error {
		if last = append(last, line); len(last) > 2*tail {
			trim()
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	trim()
	for _, line := range last {
		if err := emit(line); err != nil {
			return err
		}
	}
	for follow {
		select {
		case <-ctx.Done():
			return nil
		case <-s.ctx.Done():
			return nil
		case <-time.After(followInterval):
		}
		if err := f.poll(emit); err != nil {
			return err
		}
	}
	return nil
}

// A follower reads the output of each slot that a topology has had here.
type follower struct {
	*Supervisor
	topology meta.TopologyID
	readers  map[meta.Slot]*lineReader
}

// poll passes on all that was written since the last poll.
func (f *follower) poll(emit func(Line) error) error {
	entries, err := os.ReadDir(f.path(outputDir, string(f.topology)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		n, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".log"))
		if err != nil {
			continue
		}
		slot := meta.Slot(n)
		if f.readers[slot] == nil {
			f.readers[slot] = &lineReader{slot: slot, path: f.outputPath(Key{f.topology, slot})}
		}
		if err := f.readers[slot].read(emit); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) close() {
	for _, r := range f.readers {
		r.file.Close()
	}
}

// A lineReader reads one slot's output across rotations.
type lineReader struct {
	slot    meta.Slot
	path    string
	file    *os.File
	lines   *bufio.Reader
	partial string // a line whose end is not written yet
}

func (r *lineReader) read(emit func(Line) error) error {
	if !r.at(r.path) {
		// Finish the file that was rotated away, and then the one between, if any.
		if err := r.drain(emit); err != nil {
			return err
		}
		if !r.at(r.path+olderSuffix) && r.open(r.path+olderSuffix) {
			if err := r.drain(emit); err != nil {
				return err
			}
		}
		r.open(r.path)
	}
	return r.drain(emit)
}

// at reports whether the open file is the one that has this path now.
func (r *lineReader) at(path string) bool {
	open, err1 := r.file.Stat()
	named, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(open, named)
}

func (r *lineReader) open(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	r.file.Close()
	r.file, r.lines, r.partial = file, bufio.NewReader(file), ""
	return true
}

func (r *lineReader) drain(emit func(Line) error) error {
	for r.file != nil {
		text, err := r.lines.ReadString('\n')
		if r.partial += text; err != nil {
			break
		}
		stamp, text, _ := strings.Cut(strings.TrimSuffix(r.partial, "\n"), " ")
		r.partial = ""
		at, err := time.Parse(timeLayout, stamp)
		if err != nil {
			continue // A full disk or a power cut tore the line.
		}
		if err := emit(Line{Time: at, Slot: r.slot, Text: text}); err != nil {
			return err
		}
	}
	return nil
}
