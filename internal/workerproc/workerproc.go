// Package workerproc is a user's program as a node runs it: it registers for its
// slot, follows the plan, and answers its node, around one worker.Worker.
package workerproc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/trial/tap"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/transport"
	"github.com/spate-stream/spate/worker"
)

var errNodeGone = errors.New("the worker's node has gone")

// Run serves as a worker until ctx ends, the node goes, or the worker is replaced
// or fails. It calls stop as soon as it begins to stop.
func Run(ctx context.Context, stop context.CancelCauseFunc, program *topology.Program, logger *slog.Logger) error {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer stop(nil)

	calls, err := workerapi.Inherited(workerapi.NodeFD)
	if err != nil {
		return err
	}
	served, err := workerapi.Inherited(workerapi.WorkerFD)
	if err != nil {
		return err
	}
	caller, err := workerapi.NewCaller(calls)
	if err != nil {
		return err
	}
	defer caller.Close()
	server := newServer()
	goroutines.Go(func() {
		workerapi.Serve(ctx, served, server)
		stop(errNodeGone)
	})

	if err := tap.Install(program); err != nil {
		return err
	}
	n := newNode(caller.Target, logger)
	cfg, err := n.join(ctx, program)
	if cfg.Endpoint != nil {
		defer cfg.Endpoint.Close()
	}
	if err != nil {
		return outcome(ctx, err)
	}
	w := worker.New(ctx, cfg)
	server.worker.Store(w)
	logger.Info("worker started", "slot", cfg.Slot, "generation", cfg.Incarnation)
	goroutines.Go(func() { n.credentials.KeepFresh(ctx, n.certify, "", logger) })
	goroutines.Go(func() { stop(n.follow(ctx, w, cfg.Plan.Version)) })
	context.AfterFunc(w.Stopping(), func() { stop(context.Cause(w.Stopping())) })
	return outcome(ctx, w.Run())
}

// outcome turns the reason for stopping into the process's result.
func outcome(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, spoutlog.ErrFenced):
		return rpc.Errorf(rpc.Replaced, "%v", err)
	}
	return err
}

// join gets the worker its credentials, its port and its slot.
func (n *node) join(ctx context.Context, program *topology.Program) (cfg worker.Config, err error) {
	if n.setup, err = call(ctx, n, workerapi.Hello, workerapi.Description{Protocol: workerapi.Protocol, Graph: program.Graph}); err != nil {
		return cfg, err
	}
	if !sameGraph(program.Graph, n.setup.Graph) {
		return cfg, errors.New("the program declares another topology here than when it was submitted; it must depend on its arguments alone, and not on the environment or the machine")
	}
	program.Graph = n.setup.Graph
	if n.credentials, err = pki.NewCredentials(); err != nil {
		return cfg, err
	}
	if err := n.credentials.Renew(ctx, n.certify, ""); err != nil {
		return cfg, fmt.Errorf("get a certificate: %w", err)
	}
	ports, err := transport.ParsePorts(os.Getenv(workerapi.EnvPorts))
	if err != nil {
		return cfg, err
	}
	peers := pki.WorkersOf(n.setup.Topology)
	if cfg.Endpoint, err = ports.Listen(n.setup.BindHost, n.credentials.ServerConfig(peers), n.credentials.ClientConfig(peers)); err != nil {
		return cfg, err
	}
	start, err := call(ctx, n, workerapi.Register, workerapi.Registration{Port: cfg.Endpoint.Addr().Port})
	if err != nil {
		return cfg, fmt.Errorf("register: %w", err)
	}
	return worker.Config{
		Topology: n.setup.Topology, Program: program, Slots: start.Slots, Slot: n.setup.Slot, Incarnation: start.Incarnation,
		Progress: start.Progress, Plan: start.Plan, Masters: n, Node: n.target, Endpoint: cfg.Endpoint,
		Logger: n.logger, Clock: worker.SystemClock{}, Dir: n.setup.SubmitDir, ScratchDir: n.setup.ScratchDir,
	}, nil
}

// sameGraph compares all that a submit or a rebalance cannot override.
func sameGraph(a, b meta.Graph) bool {
	a.Name, a.Workers, a.Components = b.Name, b.Workers, slices.Clone(a.Components)
	for i, c := range a.Components {
		if other := b.Component(c.Name); other != nil && c.Spout == "" {
			a.Components[i].Parallelism = other.Parallelism
		}
	}
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

// follow gives the worker each new plan, and returns why it no longer can.
func (n *node) follow(ctx context.Context, w *worker.Worker, version uint64) error {
	for {
		plan, err := call(ctx, n, workerapi.Watch, version)
		if err != nil {
			return err
		}
		w.Follow(plan)
		version = plan.Version
	}
}
