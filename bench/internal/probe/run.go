package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/client"
)

// Package is where the probe's command is, for rig.Build.
const Package = "bench/internal/cmd/probe"

const drainTimeout = 2 * time.Minute

// A Run is the probe, deployed on a cluster.
type Run struct {
	*monitor
	cluster    *rig.Cluster
	name, gate string
}

// Start submits the built probe, and returns once every lane carries records.
// It sets cfg.Monitor and cfg.Gate itself.
func Start(ctx context.Context, c *rig.Cluster, program string, cfg Config) (_ *Run, err error) {
	r := &Run{cluster: c, gate: filepath.Join(c.Dir(), "gate")}
	if r.monitor, err = listen(); err != nil {
		return nil, err
	}
	cfg.Monitor, cfg.Gate = r.listener.Addr().String(), r.gate
	if err := r.deploy(ctx, program, cfg); err != nil {
		r.Close()
		return nil, fmt.Errorf("start the probe: %w", err)
	}
	return r, nil
}

func (r *Run) deploy(ctx context.Context, program string, cfg Config) error {
	arg, err := json.Marshal(cfg)
	if err != nil {
		return err
	}
	submission, err := r.cluster.Upload(ctx, program, Tasks, string(arg))
	if err != nil {
		return err
	}
	r.name = submission.Name
	if _, err := r.cluster.API.Submit(ctx, submission); err != nil {
		return err
	}
	if _, err := r.AwaitFlow(ctx, time.Now(), 0); err != nil {
		return err
	}
	_, err = r.AwaitReady(ctx)
	return err
}

// AwaitFlow waits until History.Resumed has an answer.
func (r *Run) AwaitFlow(ctx context.Context, since time.Time, lost int) (took time.Duration, err error) {
	err = rig.Await(ctx, "output on every lane", func() (ok bool) {
		took, ok = r.History().Resumed(since, lost)
		return ok
	})
	return took, err
}

// Status asks the cluster. The answer may be stale.
func (r *Run) Status(ctx context.Context) (Status, error) {
	s, err := r.cluster.API.Status(ctx, r.name)
	if err != nil {
		return Status{}, err
	}
	if len(s.Topologies) != 1 {
		return Status{}, errors.New("the probe is missing from the status")
	}
	return Status{s, s.Topologies[0]}, nil
}

// AwaitReady returns the first fresh status in which every worker is ready.
func (r *Run) AwaitReady(ctx context.Context) (s Status, err error) {
	waited := rig.Await(ctx, "ready workers", func() bool {
		s, err = r.Status(ctx)
		return err == nil && !s.Stale && !slices.ContainsFunc(s.Probe.Workers, func(w client.Worker) bool { return !w.Ready })
	})
	return s, errors.Join(waited, err)
}

// Block holds the first sink task in a call, until Unblock.
func (r *Run) Block() error { return os.WriteFile(r.gate, nil, 0o600) }

// Unblock lets the sink go on.
func (r *Run) Unblock() error { return os.Remove(r.gate) }

// Drain stops the spouts, and fails unless all that they accepted is then completed.
func (r *Run) Drain(ctx context.Context) (Status, error) {
	outcome, err := r.cluster.API.Deactivate(ctx, r.name, drainTimeout)
	if err != nil {
		return Status{}, fmt.Errorf("deactivate: %w", err)
	}
	s, err := r.AwaitReady(ctx)
	if err != nil {
		return s, err
	}
	if ledger := s.Probe.Ledger; len(outcome.Pending) > 0 || ledger.Completed != ledger.Accepted {
		return s, fmt.Errorf("after a drain the ledger is %+v, waiting for %q", ledger, outcome.Pending)
	}
	return s, nil
}

// Purge removes the probe from the cluster.
func (r *Run) Purge(ctx context.Context) error {
	_, err := r.cluster.API.Purge(ctx, r.name, 0)
	return err
}
