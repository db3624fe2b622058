package worker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// An executor is a bolt's user code with its way of settling tuples.
type executor interface {
	execute(origin *flow.Origin, sender meta.TaskID, r *batch.Reader)
	tick() error
	sweep()
	finish() error
	flush() flow.Counts
	mark(batch.Mark)
	close() error
}

// A boltTask runs one task of a bolt.
type boltTask struct {
	*task
	inbox inbox
	// finished is set once Finish has returned and the end has been passed on.
	finished atomic.Bool
	// overdue is set by linger when output has been held back for too long.
	overdue atomic.Bool

	// running is held for every call of user code: by the task's goroutine, or by
	// a sender with the none grouping. It is held from the start until the bolt is set up.
	running sync.Mutex
	// exec is nil while the bolt is not set up.
	exec      executor
	linger    *time.Timer
	lingering bool
	// unended holds the channels whose end has not come.
	unended map[batch.Channel]struct{}
}

func newBoltTask(w *Worker, self meta.Task) *boltTask {
	b := &boltTask{task: newTask(w, self), inbox: inbox{wake: newSignal(), busy: &w.busy}, unended: map[batch.Channel]struct{}{}}
	b.linger = time.AfterFunc(time.Hour, func() { b.overdue.Store(true) })
	b.linger.Stop()
	for i, e := range w.graph.Edges {
		if e.To == self.Component.Name && !e.Back {
			for _, sender := range w.graph.TaskIDs(e.From) {
				b.unended[batch.Channel{Edge: i, Sender: sender, Target: self.ID}] = struct{}{}
			}
		}
	}
	b.inbox.ask(choreFlush) // The worker is not idle until its bolts are set up.
	b.running.Lock()
	return b
}

func (b *boltTask) run() {
	ok := b.persist(b.open)
	if ok && b.w.cfg.Progress[b.Self.Name()].Finished {
		b.exec.mark(batch.End)
		b.finished.Store(true)
	}
	b.running.Unlock()
	if !ok {
		return
	}
	defer b.close()
	if every := b.Self.Component.Tick; every > 0 {
		b.w.cfg.Clock.Every(b.Ctx, every, func() { b.inbox.ask(choreTick) })
	}
	for b.Ctx.Err() == nil {
		if b.step() {
			continue
		}
		if b.flush(); b.inbox.rest() {
			select {
			case <-b.inbox.wake:
			case <-b.Ctx.Done():
			}
		}
	}
}

func (b *boltTask) open() (err error) {
	switch bolt := b.w.cfg.Program.Bolts[b.Self.Component.Name].(type) {
	case topology.PerTask:
		b.exec, err = openAuto(b, bolt)
	case topology.Manual:
		b.exec, err = openManual(b, bolt)
	}
	return err
}

func (b *boltTask) close() {
	b.running.Lock()
	defer b.running.Unlock()
	b.linger.Stop()
	if err := flow.Catch(b.exec.close); err != nil {
		b.Log.Error("close failed", "error", err)
	}
	b.exec = nil
}

// step does the chores that are due and takes one message, and reports whether
// there was one.
func (b *boltTask) step() bool {
	chores, d, ok := b.inbox.take()
	if chores != 0 {
		b.do(chores)
	}
	switch {
	case !ok:
	case d.Mark == batch.End:
		b.end(d.Channel)
	default:
		d.credit(b.process(&d.Message))
	}
	return ok
}

func (b *boltTask) do(c chores) {
	b.running.Lock()
	defer b.running.Unlock()
	if c&choreTick != 0 && !b.finished.Load() {
		if err := flow.Catch(b.exec.tick); err != nil {
			b.report(err)
		}
	}
	if c&choreSweep != 0 {
		b.exec.sweep()
	}
	b.hold()
}

// process executes a batch, and returns how long that took.
func (b *boltTask) process(m *batch.Message) time.Duration {
	b.running.Lock()
	defer b.running.Unlock()
	if b.exec == nil {
		return 0
	}
	start := time.Now()
	b.hold()
	origin := &b.w.origins[m.Edge]
	r := batch.NewReader(m.Body, m.Seed, len(origin.Fields))
	b.exec.execute(origin, m.Sender, &r)
	if err := r.Err(); err != nil && b.Ctx.Err() == nil {
		b.w.fail(fmt.Errorf("%s got a %w from task %d", b.Self.Name(), err, m.Sender))
	}
	return time.Since(start)
}

// hold lets output wait for more, but not past the linger time.
func (b *boltTask) hold() {
	if b.overdue.Load() {
		b.flushLocked()
	}
	if !b.lingering {
		b.lingering = true
		b.linger.Reset(flow.Linger)
	}
}

// breathe is called between tuples, and reports whether to go on with the batch.
func (b *boltTask) breathe() bool { return !b.overdue.Load() || b.catchUp() }

func (b *boltTask) catchUp() bool {
	b.hold()
	return b.Ctx.Err() == nil
}

func (b *boltTask) flush() {
	b.running.Lock()
	defer b.running.Unlock()
	if b.exec != nil {
		b.flushLocked()
	}
}

func (b *boltTask) flushLocked() {
	b.linger.Stop()
	b.lingering = false
	b.overdue.Store(false)
	b.publish(b.exec.flush())
}

// end notes the end of one channel, and finishes the task after the last.
func (b *boltTask) end(c batch.Channel) {
	b.running.Lock()
	defer b.running.Unlock()
	if delete(b.unended, c); len(b.unended) > 0 || b.finished.Load() || !b.persist(b.exec.finish) {
		return
	}
	b.exec.mark(batch.End)
	b.finished.Store(true)
	b.w.committer.hurry.raise()
}
