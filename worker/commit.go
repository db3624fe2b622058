package worker

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
)

const checkpointInterval = time.Second

// A committer commits one worker's progress in a graph that needs no barriers.
type committer struct {
	w       *wiring
	hurried signal
	loose   *looseLetters

	// committing is held for a whole commit, and guards last.
	committing sync.Mutex
	last       map[meta.TaskName]meta.Progress
}

func newCommitter(w *wiring) *committer {
	c := &committer{w: w, hurried: newSignal(), last: map[meta.TaskName]meta.Progress{}}
	maps.Copy(c.last, w.progress)
	c.loose = newLooseLetters(w.ctx, c.hurry)
	return c
}

func (c *committer) hurry() { c.hurried.raise() }

func (c *committer) setAside(f *batch.Failure, _ *task) { c.loose.add(f, 0) }

func (c *committer) run() {
	ticker := time.NewTicker(checkpointInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.hurried:
		case <-c.w.ctx.Done():
			return
		}
		if err := c.checkpoint(c.w.ctx); err != nil {
			c.w.fail(err)
		}
	}
}

func (c *committer) checkpoint(ctx context.Context) (err error) {
	c.committing.Lock()
	defer c.committing.Unlock()
	commit := meta.Commit{Tasks: map[meta.TaskName]meta.Progress{}}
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
		if !p.Equal(c.last[t.Name()]) {
			commit.Tasks[t.Name()] = p
		}
		finished = finished && p.Finished
	}
	letters = c.w.appendLetters(letters, c.loose.take()[0])
	if r := c.w.redriver; r != nil {
		progress, made := r.spout.checkpoint()
		commit.Redriven, letters = r.settle(progress.Offset, made, letters)
	}
	if len(commit.Tasks) > 0 || len(letters) > 0 || commit.Redriven > 0 {
		if commit.Letters, err = c.w.keep(letters); err != nil {
			return fmt.Errorf("store dead letters: %w", err)
		}
		commit.Seq = c.w.seq.Add(1)
		fault.Point("worker.before-commit")
		if err := c.w.cfg.Masters.Commit(ctx, commit); err != nil {
			return fmt.Errorf("commit a checkpoint: %w", err)
		}
		fault.Point("worker.after-commit")
		maps.Copy(c.last, commit.Tasks)
		for _, f := range afterwards {
			f()
		}
	}
	if finished {
		c.w.finish()
	}
	return nil
}
