package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

const (
	// logInterval is the least time between two errors in one task's log.
	logInterval = time.Second
	maxBackoff  = time.Second
)

// backoff returns the wait after so many failures in a row: none after the first,
// then a millisecond, and twice as long each time.
func backoff(failures int) time.Duration {
	return min(time.Millisecond<<min(failures, 16)/4, maxBackoff).Truncate(time.Millisecond)
}

// A task is what spout and bolt tasks have in common.
type task struct {
	flow.Task
	host   *Worker
	status *status
	// failed means that the task has failed in this run of an Exact graph, so that
	// it must pass on no mark.
	failed atomic.Bool
	// passed is the last barrier that it has passed on.
	passed atomic.Uint64
}

func newTask(ctx context.Context, w *Worker, self meta.Task) *task {
	t := &task{host: w, status: &w.statuses[self.ID], Task: flow.Task{
		TopologyID: w.cfg.Topology, Self: self, Graph: w.graph, Ctx: ctx, Clock: w.cfg.Clock.Now, Dir: w.cfg.Dir, Node: w.cfg.Node,
		Log: w.cfg.Logger.With("component", self.Component.Name, "task", self.Index),
	}}
	t.OnError, t.Metrics = t.report, &t.status.metrics
	return t
}

func (t *task) user() *topology.Task { return (*topology.Task)(&t.Task) }

// report records a failure in user code, unless the task's stopping explains it.
func (t *task) report(err error) {
	if t.Ctx.Err() != nil {
		return
	}
	if t.host.cfg.OnError != nil {
		t.host.cfg.OnError(t.Self.Name(), err)
	}
	failure := &meta.TaskError{Time: time.Now(), Message: fmt.Sprintf("%.4096s", err), Stack: stackOf(err)}
	t.status.Lock()
	t.status.err = failure
	unlogged, quiet := t.status.unlogged, failure.Time.Sub(t.status.logged) < logInterval
	if t.status.unlogged++; !quiet {
		t.status.logged, t.status.unlogged = failure.Time, 0
	}
	t.status.Unlock()
	if quiet {
		return
	}
	attrs := []slog.Attr{slog.String("error", failure.Message)}
	if unlogged > 0 {
		attrs = append(attrs, slog.Int("more_since_last", unlogged))
	}
	if failure.Stack != "" {
		attrs = append(attrs, slog.String("stack", failure.Stack))
	}
	t.Log.LogAttrs(t.Ctx, slog.LevelError, "task failed", attrs...)
}

// blame records a failure that no tuple explains, which stops a worker that fails fast.
func (t *task) blame(err error) {
	if t.host.cfg.FailFast && t.Ctx.Err() == nil {
		if stack := stackOf(err); stack != "" {
			err = fmt.Errorf("%w\n%s", err, stack)
		}
		t.host.fail(fmt.Errorf("%s: %w", t.Self.Name(), err))
	}
	t.report(err)
}

func stackOf(err error) string {
	if p, ok := errors.AsType[*flow.Panic](err); ok {
		return p.Stack
	}
	return ""
}

// persist calls user code until it succeeds, and reports whether it did before
// the task stopped.
func (t *task) persist(call func() error) bool {
	for failures := 1; ; failures++ {
		start := time.Now()
		err := flow.Catch(call)
		if err == nil {
			return true
		}
		if time.Since(start) > 10*maxBackoff {
			failures = 1
		}
		if t.blame(err); !sleep(t.Ctx, backoff(failures+6)) {
			return false
		}
	}
}
