package worker

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// firstCheckpoint comes early, since held output has waited through a rewind.
	firstCheckpoint = 100 * time.Millisecond
	// soon is the first wait for a checkpoint that only has to see output published.
	soon = 5 * time.Millisecond
	// refreshAfter is how often a checkpoint is committed though nothing has changed,
	// so that queries can say how fresh they are.
	refreshAfter = 5 * time.Second
	// maxWaiting bounds the tasks that a report lists.
	maxWaiting = 32
)

// A coordinator takes one run's barrier checkpoints, one at a time, and commits
// them for every worker.
type coordinator struct {
	w     *wiring
	notes mailbox[note]
	// requests takes channels to close once a later checkpoint is committed and published.
	requests chan chan struct{}

	// mu is held to change the fields that describe reads, which are these.
	mu sync.Mutex
	// parts is nil between checkpoints.
	parts       map[meta.TaskID]meta.Progress
	report      meta.CheckpointReport
	completedAt time.Time

	n       uint64
	begunAt time.Time
	next    *time.Timer
	hurried bool
	// letters are the notes that no commit has covered.
	letters []note
	// waiting are the requests from before the last checkpoint began, and asked the rest.
	waiting, asked []chan struct{}

	last        map[meta.TaskName]meta.Progress
	committedAt time.Time
	// lull counts the checkpoints in a row that passed no records.
	lull int
}

func newCoordinator(w *wiring) *coordinator {
	return &coordinator{w: w, notes: mailbox[note]{ready: newSignal()}, requests: make(chan chan struct{}), last: w.progress, completedAt: time.Now()}
}

func (c *coordinator) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *coordinator) describe() *meta.CheckpointReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	report := c.report
	report.Age, report.Committing = time.Since(c.completedAt), len(c.parts) == int(c.w.redriveTask())
	for _, t := range c.w.tasks {
		if _, heard := c.parts[t.ID]; c.parts != nil && !heard && len(report.Waiting) < maxWaiting {
			report.Waiting = append(report.Waiting, t.Name())
		}
	}
	return &report
}

func (c *coordinator) run() {
	c.next = time.NewTimer(firstCheckpoint)
	defer c.next.Stop()
	for {
		select {
		case <-c.next.C:
			c.hurried = true
		case done := <-c.requests:
			c.asked, c.hurried = append(c.asked, done), true
		case <-c.notes.ready:
			for _, n := range c.notes.takeAll() {
				c.hear(n)
			}
		case <-c.w.ctx.Done():
			return
		}
		if c.hurried && c.parts == nil {
			c.begin()
		}
	}
}

func (c *coordinator) broadcast(n note) {
	for slot := range c.w.links {
		c.w.barriers.tell(meta.Slot(slot), n)
	}
}

func (c *coordinator) begin() {
	c.next.Stop()
	c.n++
	c.change(func() { c.parts = map[meta.TaskID]meta.Progress{} })
	c.begunAt, c.hurried = time.Now(), false
	c.waiting, c.asked = append(c.waiting, c.asked...), nil
	c.broadcast(note{Kind: noteBegin, N: c.n})
}

func (c *coordinator) hear(n note) {
	switch {
	case n.Kind == noteHurry:
		c.hurried = true
	case n.Kind == noteLetters:
		c.letters = append(c.letters, n)
	case n.N != c.n || c.parts == nil:
	case n.Kind == noteDecline:
		c.change(func() { c.parts, c.report.DeclinedBy = nil, c.w.tasks[n.Task-1].Name() })
		c.hurried = false
		c.broadcast(note{Kind: noteAbandoned, N: c.n})
		c.next.Reset(checkpointInterval)
	case n.Kind == notePart:
		if c.change(func() { c.parts[n.Task] = n.Progress }); len(c.parts) == int(c.w.redriveTask()) {
			c.complete()
		}
	}
}

// complete commits the checkpoint, and says when the next is due.
func (c *coordinator) complete() {
	commit := c.assemble()
	moved, finished, unpublished := false, true, false
	for task, p := range commit.Tasks {
		moved, finished, unpublished = moved || p.Offset != c.last[task].Offset, finished && p.Finished, unpublished || p.Unpublished
	}
	if len(commit.Letters) > 0 || commit.Redriven > 0 || !maps.EqualFunc(commit.Tasks, c.last, meta.Progress.Equal) || time.Since(c.committedAt) >= refreshAfter {
		commit.Seq = c.w.seq.Add(1)
		fault.Point("worker.before-commit")
		if err := c.w.cfg.Masters.Commit(c.w.ctx, commit); err != nil {
			c.w.stumble("commit a checkpoint", err)
			return
		}
		fault.Point("worker.after-commit")
		c.last, c.committedAt = commit.Tasks, time.Now()
	}
	c.change(func() {
		c.parts, c.completedAt = nil, time.Now()
		c.report = meta.CheckpointReport{Completed: c.report.Completed + 1, Took: time.Since(c.begunAt)}
	})
	c.broadcast(note{Kind: noteCommitted, N: c.n, Moved: moved})

	wait := checkpointInterval - time.Since(c.begunAt)
	if c.lull++; moved {
		c.lull = 0
	}
	if unpublished && (c.lull > 0 || finished || len(c.waiting) > 0) {
		wait = min(wait, soon<<min(c.lull, 16))
	}
	if c.next.Reset(wait); unpublished {
		return
	}
	for _, done := range c.waiting {
		close(done)
	}
	if c.waiting = nil; finished {
		c.w.finish()
	}
}

func (c *coordinator) assemble() meta.Commit {
	commit := meta.Commit{Run: c.w.run, Whole: true, At: c.begunAt, Tasks: make(map[meta.TaskName]meta.Progress, len(c.w.tasks))}
	for _, t := range c.w.tasks {
		commit.Tasks[t.Name()] = c.parts[t.ID]
	}
	c.letters = slices.DeleteFunc(c.letters, func(n note) bool {
		if n.N <= c.n {
			commit.Letters, commit.Redriven = append(commit.Letters, n.Letters...), max(commit.Redriven, n.Redriven)
		}
		return n.N <= c.n
	})
	return commit
}
