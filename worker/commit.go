package worker

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	checkpointInterval = time.Second
	// maxLoose bounds the bytes of untracked tuples' dead letters that wait for a commit.
	maxLoose = 16 << 20
	// maxReadable bounds the JSON form of a dead letter's tuple.
	maxReadable = 1 << 20
)

// A committer commits the worker's progress.
type committer struct {
	w *Worker
	// hurry asks for a commit before the interval is over.
	hurry    signal
	finished chan struct{}

	// committing is held for a whole commit, and guards the fields up to loose.
	committing sync.Mutex
	seq        uint64
	last       map[meta.TaskName]meta.Progress
	done       bool

	// loose holds the dead letters that belong to no tree.
	loose struct {
		sync.Mutex
		letters []acker.Letter
		bytes   int
		// taken is closed when a commit takes the letters.
		taken chan struct{}
	}
}

func newCommitter(w *Worker) *committer {
	c := &committer{w: w, hurry: newSignal(), finished: make(chan struct{}), last: map[meta.TaskName]meta.Progress{}}
	maps.Copy(c.last, w.cfg.Progress)
	c.loose.taken = make(chan struct{})
	return c
}

func (c *committer) run() {
	ticker := time.NewTicker(checkpointInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.hurry:
		case <-c.w.ctx.Done():
			return
		}
		if err := c.commit(); err != nil {
			c.w.fail(err)
		}
	}
}

func (c *committer) commit() error {
	c.committing.Lock()
	defer c.committing.Unlock()
	commit := meta.Commit{Seq: c.seq + 1, Tasks: map[meta.TaskName]meta.Progress{}}
	var letters []meta.Letter
	var afterwards []func()
	finished := true
	for _, t := range c.w.tasks {
		var p meta.Progress
		if s := c.w.spouts[t.ID]; s != nil {
			var held []acker.Letter
			p, held = s.checkpoint()
			letters = c.w.appendLetters(letters, held)
			afterwards = append(afterwards, func() { s.committed(p, held) })
		} else if b := c.w.bolts[t.ID]; b != nil {
			p.Finished = b.finished.Load() || c.last[t.Name()].Finished
		} else {
			continue
		}
		if was := c.last[t.Name()]; p.Offset != was.Offset || p.Accepted != was.Accepted || p.Finished != was.Finished || !bytes.Equal(p.Cursor, was.Cursor) {
			commit.Tasks[t.Name()] = p
		}
		finished = finished && p.Finished
	}
	letters = c.w.appendLetters(letters, c.takeLoose())
	if c.w.redriver != nil {
		commit.Redriven, letters = c.w.redriver.checkpoint(letters)
	}
	if len(commit.Tasks) > 0 || len(letters) > 0 || commit.Redriven > 0 {
		fault.Point("worker.before-commit")
		if err := c.w.cfg.Masters.Commit(c.w.ctx, commit, letters); err != nil {
			return fmt.Errorf("commit a checkpoint: %w", err)
		}
		fault.Point("worker.after-commit")
		c.seq = commit.Seq
		maps.Copy(c.last, commit.Tasks)
		for _, f := range afterwards {
			f()
		}
	}
	if finished && !c.done {
		c.done = true
		close(c.finished)
	}
	return nil
}

// setAside makes a dead letter of an untracked tuple, which nothing could replay.
// It blocks while too many wait.
func (c *committer) setAside(f *batch.Failure) {
	c.loose.Lock()
	c.loose.letters = append(c.loose.letters, acker.Letter{Failure: *f})
	c.loose.bytes += batchCost + len(f.Values) + len(f.Error)
	full, taken := c.loose.bytes >= maxLoose, c.loose.taken
	c.loose.Unlock()
	if full {
		c.hurry.raise()
		select {
		case <-taken:
		case <-c.w.ctx.Done():
		}
	}
}

func (c *committer) takeLoose() []acker.Letter {
	c.loose.Lock()
	defer c.loose.Unlock()
	letters := c.loose.letters
	close(c.loose.taken)
	c.loose.letters, c.loose.bytes, c.loose.taken = nil, 0, make(chan struct{})
	return letters
}

// appendLetters puts dead letters in the form in which they are stored.
func (w *Worker) appendLetters(stored []meta.Letter, letters []acker.Letter) []meta.Letter {
	for _, l := range letters {
		at := w.tasks[l.Task-1]
		letter := meta.Letter{
			Time: w.cfg.Clock.Now().UTC(), Component: at.Component.Name, Task: at.Index,
			Error: l.Error, Attempts: l.Tries, Counts: l.Counts,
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
