package worker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/watermark"
	"github.com/spate-stream/spate/topology"
)

// An executor is a bolt's user code with its way of settling tuples.
type executor interface {
	execute(origin *flow.Origin, sender meta.TaskID, r *batch.Reader)
	do(chores)
	// advance takes the input's watermark, and returns the output's.
	advance(meta.Time) meta.Time
	// settled reports whether the bolt is done with every tuple so far.
	settled() bool
	snapshot(n uint64, done func(flow.Saved))
	finish() error
	flush() flow.Counts
	mark(m batch.Mark, value uint64)
	close() error
}

// A boltTask runs one task of a bolt.
type boltTask struct {
	*task
	w     *wiring
	out   *flow.Outbox
	from  meta.Progress
	inbox inbox
	// finished is set once Finish has returned and the end has been passed on.
	finished atomic.Bool
	// overdue is set by linger when output has been held back for too long.
	overdue atomic.Bool

	// running is held for every call of user code: by the task's goroutine, or by
	// a sender with the none grouping. It guards the rest.
	running sync.Mutex
	// opened is closed once the bolt is set up, and exec is nil while it is not.
	opened    chan struct{}
	exec      executor
	linger    *time.Timer
	lingering bool
	// unended holds the channels whose end has not come, and ending is true from
	// Finish until the end is passed on.
	unended map[batch.Channel]struct{}
	ending  bool
	// inputs is nil unless the graph has watermarks, and sent is the last passed on.
	inputs *watermark.Inputs[batch.Channel]
	sent   watermark.Mark
	align  alignment
	// merges means that the bolt takes partial results in this run.
	merges bool
}

func newBoltTask(w *wiring, self meta.Task) *boltTask {
	b := &boltTask{
		task: newTask(w.ctx, w.Worker, self), w: w, from: w.from(self), opened: make(chan struct{}), unended: map[batch.Channel]struct{}{},
		inbox: inbox{wake: newSignal(), busy: &w.busy, lanes: map[batch.Channel]*lane{}},
	}
	b.linger = time.AfterFunc(time.Hour, func() { b.overdue.Store(true) })
	b.linger.Stop()
	for i, e := range w.graph.Edges {
		if e.To != self.Component.Name || e.Back {
			continue
		}
		for index, sender := range w.graph.TaskIDs(e.From) {
			if e.Grouping != grouping.None || index == self.Index {
				b.unended[batch.Channel{Edge: i, Sender: sender, Target: self.ID}] = struct{}{}
			}
		}
		b.align.channels++ // The redriver's.
	}
	b.align.channels += len(b.unended)
	if w.graph.Timed() {
		channels := map[batch.Channel][]meta.TaskID{}
		for c := range b.unended {
			channels[c] = w.spoutsOf(w.tasks[c.Sender-1])
		}
		b.inputs = watermark.NewInputs(channels, b.from.Watermark)
	}
	b.inbox.ask(choreFlush) // The worker is not idle until its bolts are set up.
	return b
}

func (b *boltTask) run() {
	if !b.persist(b.open) {
		return
	}
	defer b.close()
	if b.from.Finished {
		b.exec.mark(batch.End, 0)
		b.finished.Store(true)
	}
	b.exec.advance(b.from.Watermark)
	close(b.opened)
	if interval := b.Self.Component.Tick; interval > 0 {
		every(b.Ctx, b.host.cfg.Clock, interval, func() { b.inbox.ask(choreTick) })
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

// enter takes the running lock for user code, and returns the time.
func (b *boltTask) enter() time.Time {
	b.running.Lock()
	now := time.Now()
	b.status.activity.Enter(now)
	return now
}

func (b *boltTask) leave() {
	b.status.activity.Leave()
	b.running.Unlock()
}

func (b *boltTask) open() (err error) {
	b.enter()
	defer b.leave()
	switch bolt := b.host.cfg.Program.Bolts[b.Self.Component.Name].(type) {
	case topology.PerTask:
		b.exec, err = openAuto(b, bolt)
	case topology.Manual:
		b.exec, err = openManual(b, bolt)
	case *topology.Managed:
		b.exec, err = openManaged(b, bolt)
	}
	return err
}

func (b *boltTask) close() {
	b.running.Lock()
	defer b.running.Unlock()
	b.linger.Stop()
	b.publish(b.exec.flush())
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
	case d.Mark != 0:
		b.receive(&d.Message)
	default:
		d.credit(b.process(&d.Message), b.reached())
	}
	return ok
}

func (b *boltTask) do(c chores) {
	b.enter()
	defer b.leave()
	if b.finished.Load() {
		c &^= choreTick
	}
	b.exec.do(c)
	b.hold()
	if c&choreImpatient != 0 {
		b.checkAlignment()
	}
	b.proceed()
}

// tick calls a Tick function, whose failure undoes nothing.
func (b *boltTask) tick(call func() error) {
	if err := flow.Catch(call); err != nil {
		b.report(err)
	}
}

// process executes a batch, and returns how long that took.
func (b *boltTask) process(m *batch.Message) time.Duration {
	entered := b.enter()
	defer b.leave()
	if b.exec == nil {
		return 0
	}
	b.hold()
	origin := &b.w.origins[m.Edge]
	partials, seed, whole := batch.CutPartials(m.Body)
	r := batch.NewReader(whole, m.Seed, len(origin.Fields))
	if managed, ok := b.exec.(*managedBolt); ok && partials != "" {
		managed.merge(origin.Partials(), m.Sender, partials, seed)
	} else {
		b.status.sample(r, origin.Key)
	}
	b.exec.execute(origin, m.Sender, &r)
	if err := r.Err(); err != nil && b.Ctx.Err() == nil {
		b.w.fail(fmt.Errorf("%s got a %w from task %d", b.Self.Name(), err, m.Sender))
	}
	return time.Since(entered)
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
	b.status.activity.Enter(time.Now())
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
	b.passWatermark()
}
