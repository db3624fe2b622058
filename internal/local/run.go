package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/worker"
)

var errFinished = errors.New("the input has ended")

// Run runs a program until its input ends or ctx does, and calls stop as soon as
// it begins to stop. It writes dead letters and a closing count to report.
func Run(ctx context.Context, stop context.CancelCauseFunc, program *topology.Program, logger *slog.Logger, report io.Writer) (err error) {
	for _, c := range program.Graph.Components {
		if c.Spout == meta.HTTP {
			return fmt.Errorf("the spout %q takes its records through a cluster's API; start one with `spate dev up`, and use `spate submit`", c.Name)
		}
	}
	rejected := 0
	cfg, masters := Config(program, logger, func(l meta.Letter) {
		rejected++
		fmt.Fprintf(report, "rejected by %s: %q: %s\n", l.Component, l.Error, l.Tuple)
	})
	defer func() { err = errors.Join(err, masters.Close()) }()
	if cfg.Dir, err = os.Getwd(); err != nil {
		return err
	}

	start := time.Now()
	w := worker.New(ctx, cfg)
	go func() {
		if AwaitEnd(w) {
			stop(errFinished)
		}
		stop(context.Cause(w.Stopping()))
	}()
	if err := errors.Join(w.Run(), w.Checkpoint()); err != nil {
		return err
	}
	var read meta.Offset
	for _, task := range w.Report().Tasks {
		if task.Spout != nil {
			read += task.Spout.Accepted
		}
	}
	fmt.Fprintf(report, "%d records read, %d rejected, 0 late, in %s\n", read, rejected, time.Since(start).Round(time.Millisecond))
	if cause := context.Cause(ctx); !errors.Is(cause, errFinished) {
		return fmt.Errorf("stopped before the end of the input: %w", cause)
	}
	return nil
}

// AwaitEnd waits until a topology's only worker has finished and no untracked
// tuple still goes round a cycle. It returns false if the worker stops first.
func AwaitEnd(w *worker.Worker) bool {
	select {
	case <-w.Finished():
	case <-w.Stopping().Done():
	}
	return Await(w.Stopping(), func() bool {
		idle, _ := w.Idle()
		return idle
	})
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
