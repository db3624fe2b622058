package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/worker"
)

// drainPatience is how long a run that is interrupted has to finish what it has read.
const drainPatience = 2 * time.Second

var errFinished = errors.New("the input has ended")

// Run runs a program until its input ends or ctx does, and calls stop as soon as
// it begins to stop. It writes dead letters and a closing count to report.
func Run(ctx context.Context, stop context.CancelCauseFunc, program *topology.Program, logger *slog.Logger, report io.Writer) (err error) {
	for _, c := range program.Graph.Components {
		if c.Spout == meta.HTTP {
			return fmt.Errorf("the spout %q takes its records through a cluster's API; start one with `spate dev up`, and use `spate submit`", c.Name)
		}
	}
	rejected, late := 0, 0
	cfg, masters := Config(program, logger, func(l meta.Letter) {
		if l.Late {
			late++
			return
		}
		rejected++
		fmt.Fprintf(report, "rejected by %s: %q: %s\n", l.Component, l.Error, l.Tuple)
	})
	defer func() { err = errors.Join(err, masters.Close()) }()
	if cfg.Dir, err = os.Getwd(); err != nil {
		return err
	}

	start := time.Now()
	running, halt := context.WithCancel(context.WithoutCancel(ctx))
	w := worker.New(running, cfg)
	context.AfterFunc(w.Stopping(), func() { stop(context.Cause(w.Stopping())) })
	go func() {
		defer halt()
		if awaitEnd(ctx, w) {
			stop(errFinished)
		}
		w.Follow(masters.Deactivate())
		draining, cancel := context.WithTimeout(w.Stopping(), drainPatience)
		defer cancel()
		if err := Drain(draining, w); err != nil && w.Stopping().Err() == nil {
			logger.Warn("stopped with records in flight")
		}
	}()
	if f, ok := report.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		go showProgress(w, report)
	}
	if err := w.Run(); err != nil {
		return err
	}
	fmt.Fprintf(report, "%d records read, %d rejected, %d late, in %s\n", recordsRead(w), rejected, late, time.Since(start).Round(time.Millisecond))
	if cause := context.Cause(ctx); !errors.Is(cause, errFinished) {
		return fmt.Errorf("stopped before the end of the input: %w", cause)
	}
	return nil
}

func recordsRead(w *worker.Worker) (read meta.Offset) {
	for _, task := range w.Report().Tasks {
		if task.Spout != nil {
			read += task.Spout.Accepted
		}
	}
	return read
}

// showProgress says how far a long run has come. It writes whole lines, since
// results may share the terminal.
func showProgress(w *worker.Worker, report io.Writer) {
	const interval = 2 * time.Second
	var before meta.Offset
	for ticks := time.Tick(interval); ; {
		select {
		case <-w.Stopping().Done():
			return
		case <-ticks:
		}
		if read := recordsRead(w); read > before {
			fmt.Fprintf(report, "%d records read so far, %.0f a second\n", read, float64(read-before)/interval.Seconds())
			before = read
		}
	}
}

// awaitEnd waits until a topology's only worker has finished and no untracked
// tuple still goes round a cycle. It returns false if ctx ends first.
func awaitEnd(ctx context.Context, w *worker.Worker) bool {
	select {
	case <-w.Finished():
	case <-ctx.Done():
	}
	return Await(ctx, func() bool {
		idle, _ := w.Idle()
		return idle
	})
}

// Drain waits until a topology's only worker has processed and committed all that it has taken.
func Drain(ctx context.Context, w *worker.Worker) error {
	drained := func() bool {
		_, drained := w.Idle()
		return drained
	}
	for Await(ctx, drained) {
		if err := w.Checkpoint(ctx); !errors.Is(err, worker.ErrRewound) {
			return err
		}
	}
	return context.Cause(ctx)
}

// Await polls until the condition holds, or returns false when ctx ends.
func Await(ctx context.Context, condition func() bool) bool {
	for wait := 20 * time.Microsecond; ctx.Err() == nil; wait = min(2*wait, 5*time.Millisecond) {
		if condition() {
			return true
		}
		time.Sleep(wait)
	}
	return false
}
