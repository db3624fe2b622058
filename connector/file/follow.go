package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/format"
)

const (
	pollInterval = 100 * time.Millisecond
	// retryAfter is how long a file that cannot be read is left alone.
	retryAfter = 5 * time.Second
	// A file that has been rotated away is closed once it has not grown for linger,
	// or for longLinger while its writer has not begun on a new one.
	linger, longLinger = 3 * time.Second, time.Minute
	// maxRetired is how many closed files are remembered, to know them again.
	maxRetired = 16
)

// following is what a track has only in a follower.
type following struct {
	// departed means that the file no longer matches the path.
	departed bool
	// truncated means that the file with the mark's id no longer has its text.
	truncated bool
	// lostHead is the head that it had, if this task saw it happen.
	lostHead []byte
	// grew is when the scan was last seen to have moved, to the offset seen.
	grew time.Time
	seen int64
	// trouble is why the file could not be read, and retry when to try again.
	trouble string
	retry   time.Time
}

// A follower reads the files that match a pattern for ever.
type follower struct {
	*merge
	pattern string
}

func (f *follower) run(ctx context.Context) error {
	for ctx.Err() == nil {
		var due atomic.Bool
		over := make(chan struct{})
		time.AfterFunc(pollInterval, func() {
			due.Store(true)
			close(over)
		})
		if err := f.poll(); err != nil {
			f.out.Behind()
			return err
		}
		t := f.earliest()
		for more := true; t != nil && more; t, more = f.earliest(), !due.Load() {
			if err := f.emit(t); err != nil {
				return err
			}
			f.advance(t)
		}
		if t != nil {
			f.giveWay(t)
			continue
		}
		if slices.ContainsFunc(f.tracks, func(t *track) bool { return t.trouble != "" }) {
			f.out.Behind()
		} else {
			f.out.CaughtUp()
		}
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// poll looks for new files and new records. A truncation is dealt with at once, so
// that no other file gets ahead of the copy.
func (f *follower) poll() error {
	for again := true; again; {
		if err := f.survey(time.Now()); err != nil {
			return err
		}
		again = false
		for _, t := range f.tracks {
			if t.stream != nil && !t.ready {
				f.advance(t)
				again = again || t.truncated
			}
		}
	}
	return nil
}

// giveWay puts a busy file last, so that it starves no other. One that has been
// rotated away stays ahead of its successor.
func (f *follower) giveWay(t *track) {
	if i := slices.Index(f.tracks, t); !t.departed && i < len(f.tracks)-1 {
		f.tracks, f.encoded = append(slices.Delete(f.tracks, i, i+1), t), nil
	}
}

// advance loads a track's next record, if it has one yet.
func (f *follower) advance(t *track) {
	err := f.load(t)
	switch {
	case err == nil:
		t.trouble = ""
	case errors.Is(err, format.ErrPending), errors.Is(err, io.EOF):
		if at := t.reader.Position(); at != t.at { // Past blank lines, and other tasks' records.
			t.moveTo(at, t.head)
			f.encoded = nil
		}
		if t.trouble = ""; !t.scan.growing {
			f.retire(t)
		}
	case errors.Is(err, errTruncated):
		f.out.Task().Logger().Info("a followed file was truncated", "file", t.name, "after_line", t.at.Lines)
		t.truncated, t.lostHead = true, t.head
		t.release()
	default:
		f.park(t, err)
	}
}

// park leaves a file that cannot be read for later, so that the others go on.
func (f *follower) park(t *track, err error) {
	t.release()
	if errors.Is(err, format.ErrPending) { // It is too short yet to tell its encoding.
		return
	}
	if t.retry = time.Now().Add(retryAfter); t.trouble != err.Error() {
		t.trouble = err.Error()
		f.out.Task().Report(fmt.Errorf("cannot read a followed file, and will keep trying: %w", err))
	}
}

func (f *follower) retire(t *track) {
	t.release()
	t.retired, t.trouble, f.encoded = true, "", nil
}

// forget drops all but the latest retired tracks.
func (f *follower) forget() {
	excess := -maxRetired
	for _, t := range f.tracks {
		if t.retired {
			excess++
		}
	}
	f.tracks = slices.DeleteFunc(f.tracks, func(t *track) bool {
		if !t.retired || excess <= 0 {
			return false
		}
		excess, f.encoded = excess-1, nil
		return true
	})
}
