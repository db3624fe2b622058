// Package spate turns a topology into a program. Package topology is where one is
// declared, and package spatetest where it is tested.
package spate

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/internal/workerproc"
	"github.com/spate-stream/spate/topology"
)

// stopGrace is how long user code has to return once the program is told to stop.
const stopGrace = 3 * time.Second

// ballast is memory that is never touched, and so never resident. Batches are
// garbage at once, and with a small heap the collector would run all the time.
const ballast = 16 << 20

// Main runs the topology and exits. Started by hand or by `spate run`, the program
// runs it locally until its input ends. `spate check` and `spate submit` start the
// same program to have it describe itself, and a node starts it as a worker, so
// given the same arguments it must always declare the same topology.
func Main(t *topology.Topology) {
	err := serve(t)
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprintln(os.Stderr, "spate:", err)
	if rpc.CodeOf(err) == rpc.Replaced {
		os.Exit(workerapi.ExitReplaced)
	}
	os.Exit(1)
}

func serve(t *topology.Topology) error {
	program, err := t.Build()
	if err != nil {
		return err
	}
	mode := os.Getenv(workerapi.EnvMode)
	os.Unsetenv(workerapi.EnvMode) // It is not meant for the program's own children.
	if mode == workerapi.ModeDescribe {
		return json.NewEncoder(os.NewFile(workerapi.DescribeFD, "description")).Encode(workerapi.Description{Protocol: workerapi.Protocol, Graph: program.Graph, Include: program.Include})
	}

	defer runtime.KeepAlive(make([]byte, ballast))
	interrupted, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	ctx, stop := context.WithCancelCause(interrupted)
	defer stop(nil)
	done := make(chan error, 1)
	go func() {
		if mode == workerapi.ModeWorker {
			done <- workerproc.Run(ctx, stop, program, newLogger(os.Stderr))
		} else {
			done <- local.Run(ctx, stop, program, newLogger(os.Stderr), os.Stderr)
		}
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(stopGrace):
		return fmt.Errorf("%w, and a spout or bolt did not return within %s", context.Cause(ctx), stopGrace)
	}
}
