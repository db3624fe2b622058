package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// maxLoose bounds the bytes of untracked tuples that wait to be stored.
	maxLoose = 16 << 20
	// maxReadable bounds the JSON form of a dead letter's tuple.
	maxReadable = 1 << 20
	// letterFileBytes is about the most that goes into one file.
	letterFileBytes = 2 << 20
)

// looseLetters holds the dead letters and late tuples that belong to no tree.
type looseLetters struct {
	ctx context.Context
	// full asks for take to be called.
	full func()

	mu sync.Mutex
	// letters are by the first checkpoint that they belong to.
	letters map[uint64][]acker.Letter
	bytes   int
	// taken is closed by take.
	taken chan struct{}
}

func newLooseLetters(ctx context.Context, full func()) *looseLetters {
	return &looseLetters{ctx: ctx, full: full, letters: map[uint64][]acker.Letter{}, taken: make(chan struct{})}
}

// add blocks while too many wait.
func (l *looseLetters) add(f *batch.Failure, checkpoint uint64) {
	l.mu.Lock()
	l.letters[checkpoint] = append(l.letters[checkpoint], acker.Letter{Failure: *f})
	l.bytes += batchCost + len(f.Values) + len(f.Error)
	full, taken := l.bytes >= maxLoose, l.taken
	l.mu.Unlock()
	if full {
		l.full()
		select {
		case <-taken:
		case <-l.ctx.Done():
		}
	}
}

func (l *looseLetters) take() (letters map[uint64][]acker.Letter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes > 0 {
		close(l.taken)
		letters, l.letters, l.bytes, l.taken = l.letters, map[uint64][]acker.Letter{}, 0, make(chan struct{})
	}
	return letters
}

// keep stores letters in files, with late tuples apart from the rest.
func (w *wiring) keep(letters []meta.Letter) (files []meta.LetterFile, err error) {
	for _, late := range []bool{false, true} {
		rest := slices.DeleteFunc(slices.Clone(letters), func(l meta.Letter) bool { return l.Late != late })
		for len(rest) > 0 {
			count := 0
			for size := 0; count < len(rest) && size < letterFileBytes; count++ {
				size += len(rest[count].Encoded) + len(rest[count].Tuple) + len(rest[count].Error) + 200
			}
			file, err := w.cfg.Masters.Keep(w.ctx, rest[:count])
			if err != nil {
				return nil, err
			}
			file.Late = late
			files, rest = append(files, file), rest[count:]
		}
	}
	return files, nil
}

// appendLetters puts dead letters in the form in which they are stored.
func (w *wiring) appendLetters(stored []meta.Letter, letters []acker.Letter) []meta.Letter {
	for _, l := range letters {
		at := w.tasks[l.Task-1]
		letter := meta.Letter{
			Time: w.cfg.Clock.Now().UTC(), Component: at.Component.Name, Task: at.Index,
			Error: l.Error, Attempts: l.Tries, Counts: l.Counts, EventTime: l.Time, Late: l.Cause == batch.Late,
		}
		var fields []string
		if l.Edge == batch.NoEdge {
			var stream batch.Value
			stream, l.Values = batch.Cut(l.Values)
			letter.From, letter.Stream = at.Component.Name, cmp.Or(stream.Str, meta.DefaultStream)
			if s := at.Component.Stream(letter.Stream); s != nil {
				fields = s.Fields
			} else if letter.Stream == flow.Unreadable {
				fields = []string{"text"}
			}
		} else {
			origin := &w.origins[l.Edge]
			letter.From, letter.Stream, fields = origin.Component, origin.Stream, origin.Fields
		}
		letter.Encoded, letter.Tuple = []byte(l.Values), readable(fields, l.Values)
		stored = append(stored, letter)
	}
	return stored
}

func readable(fields []string, values string) []byte {
	if len(values) > maxReadable {
		return fmt.Appendf(nil, `{"…":"%d bytes, too long to show"}`, len(values))
	}
	if len(fields) != batch.Count(values) {
		return batch.AppendJSON(nil, batch.MapValue([]batch.Entry{{Key: "values", Value: batch.Value{Kind: batch.List, Str: values}}}))
	}
	return batch.AppendObject(nil, fields, values)
}
