package state

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
)

// crew is an operator's goroutines.
type crew struct {
	ctx    context.Context
	cancel context.CancelFunc
	abort  func(error)
	group  sync.WaitGroup
}

func newCrew(env flow.Env) *crew {
	c := &crew{abort: env.Abort}
	c.ctx, c.cancel = context.WithCancel(env.Task.Ctx)
	return c
}

// start runs f, whose error rewinds the topology unless the task is stopping.
func (c *crew) start(f func() error) {
	c.group.Go(func() {
		if err := flow.Catch(f); err != nil && c.ctx.Err() == nil {
			c.abort(err)
		}
	})
}

func (c *crew) close() {
	c.cancel()
	c.group.Wait()
}

// A checkpoint ends the records of one delta.
type checkpoint struct {
	// written is the size of the delta's records other than tombstones, and replaced
	// is the size of those that the same keys had before.
	written, replaced int64
	late              uint64
	done              func(flow.Saved)
}

// A delivery is the records of one shard, or else a checkpoint.
type delivery struct {
	shard      grouping.Shard
	chunks     [][]byte
	checkpoint *checkpoint
}

// maxWaiting bounds the bytes of the records that wait for the archive, beyond one shard's.
const maxWaiting = 8 << 20

// An archive stores a task's deltas as runs of files, and merges those runs. Both
// happen off the task's goroutine, and a merge holds up no checkpoint unless the
// merges have fallen behind.
type archive struct {
	*crew
	store  flow.Store
	header statefile.Header
	shards meta.Shards
	wake   func()

	deliveries chan delivery
	waiting    atomic.Int64
	// refused means that the task waits to be woken when there is room.
	refused atomic.Bool

	// The rest belongs to the goroutine of run.
	runs []statefile.Run
	// live is the size of the records in runs that no later one replaces.
	live  int64
	merge *merge
}

// A merge is to replace the runs from one index up to another.
type merge struct {
	from, to int
	// cancel stops it, and lets the store remove those of its files that no checkpoint names.
	cancel context.CancelFunc
	// done is closed once run and err are set.
	done chan struct{}
	run  statefile.Run
	err  error
}

// offer passes a delivery on, unless there is no room.
func (a *archive) offer(d delivery) bool {
	a.refused.Store(true)
	if a.waiting.Load() > maxWaiting || len(a.deliveries) == cap(a.deliveries) {
		return false
	}
	a.refused.Store(false)
	for _, chunk := range d.chunks {
		a.waiting.Add(int64(len(chunk)))
	}
	a.deliveries <- d
	return true
}

func (a *archive) newWriter() *statefile.Writer {
	return statefile.NewWriter(a.putBriefly, a.header, a.shards)
}

// putBriefly stores a file that the next checkpoint will name, or else none will.
func (a *archive) putBriefly(ctx context.Context, data []byte) (meta.Hash, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return a.store.Put(ctx, data)
}

func (a *archive) run() error {
	for w := a.newWriter(); ; {
		var d delivery
		select {
		case <-a.ctx.Done():
			return nil
		case d = <-a.deliveries:
		}
		for _, chunk := range d.chunks {
			if err := statefile.Add(a.ctx, w, d.shard, chunk); err != nil {
				return err
			}
			a.waiting.Add(-int64(len(chunk)))
		}
		if a.refused.Swap(false) {
			a.wake()
		}
		if d.checkpoint != nil {
			if err := a.save(w, d.checkpoint); err != nil {
				return err
			}
			w = a.newWriter()
		}
	}
}

func (a *archive) save(w *statefile.Writer, c *checkpoint) error {
	if a.live -= c.replaced; a.live == 0 {
		// The delta replaces all that came before, as it does when few keys change often.
		if a.runs = nil; a.merge != nil {
			a.merge.cancel()
			a.merge = nil
		}
	}
	if a.live += c.written; a.live > 0 {
		run, err := w.Close(a.ctx)
		if err != nil {
			return err
		}
		if len(run) > 0 {
			a.runs = append(a.runs, run)
		}
	}
	if err := a.endMerge(); err != nil {
		return err
	}
	c.done(flow.Saved{Files: statefile.Names(slices.Concat(a.runs...)), Late: c.late})
	if from, ok := statefile.Plan(a.runs, a.live); ok && a.merge == nil {
		a.beginMerge(from)
	}
	return nil
}

func (a *archive) beginMerge(from int) {
	ctx, cancel := context.WithCancel(a.ctx)
	m, runs := &merge{from: from, to: len(a.runs), cancel: cancel, done: make(chan struct{})}, slices.Clone(a.runs[from:])
	a.merge = m
	a.group.Go(func() {
		defer close(m.done)
		m.run, m.err = statefile.NewWriter(a.store.Put, a.header, a.shards).Merge(ctx, a.store.Read, runs, from == 0)
	})
}

// endMerge puts the result of a merge in place, if it is done or must be waited for.
func (a *archive) endMerge() error {
	m := a.merge
	if m == nil {
		return nil
	}
	select {
	case <-m.done:
	default:
		if !statefile.Behind(a.runs, a.live) {
			return nil
		}
		<-m.done
	}
	m.cancel()
	if a.merge = nil; m.err != nil {
		return m.err
	}
	a.runs = slices.Replace(a.runs, m.from, m.to, m.run)
	a.runs = slices.DeleteFunc(a.runs, func(r statefile.Run) bool { return len(r) == 0 })
	return nil
}
