// Package workload puts a topology, its clients and a schedule of faults together
// on one cluster, and returns the history.
package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/program"
	"github.com/spate-stream/spate/jepsen/cluster"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/jepsen/nemesis"
	"github.com/spate-stream/spate/jepsen/schedule"
)

const poll = 100 * time.Millisecond

// Config describes a run.
type Config struct {
	Cluster cluster.Options
	// Program is the built topology.
	Program string
	// Schedule is given the names of the nodes.
	Schedule func(masters, workers []string) schedule.Schedule
	// Seed drives the clients' choices.
	Seed uint64
	// Patience is how long anything may take that a majority should get done.
	Patience time.Duration
}

// A Workload is a topology with its clients. Run calls its steps in this order.
type Workload interface {
	// deploy submits the topology, and returns its name.
	deploy(ctx context.Context, r *run) (string, error)
	// drive plays the faults with the clients at work, and drains the topology.
	drive(ctx context.Context, s schedule.Schedule) error
	// act is nemesis.Config.Act.
	act(ctx context.Context, action string) bool
	// collect reads the results, after a stall too.
	collect(ctx context.Context) error
}

// A stall is a failure of the cluster to get something done, and not of the harness.
type stall struct{ error }

type run struct {
	Config
	cluster *cluster.Cluster
	nemesis *nemesis.Nemesis
	// api tries every node, and each of pinned tries one.
	api    *client.Client
	pinned []*client.Client
	name   string

	mu      sync.Mutex
	history history.History
}

// Run returns an error only if the run could not be made.
func Run(ctx context.Context, cfg Config, w Workload) (_ *history.History, err error) {
	r := &run{Config: cfg}
	if r.cluster, err = cluster.Up(ctx, cfg.Cluster); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.cluster.Close()) }()
	nodes := len(r.cluster.Nodes())
	if r.api, err = r.cluster.Client(0, nodes); err != nil {
		return nil, err
	}
	defer r.api.Close()
	for i := range nodes {
		pinned, err := r.cluster.Client(i, 1, client.WithPatience(0))
		if err != nil {
			return nil, err
		}
		defer pinned.Close()
		r.pinned = append(r.pinned, pinned)
	}
	if r.nemesis, err = nemesis.New(nemesis.Config{Cluster: r.cluster, Patience: cfg.Patience, Text: history.Text, Act: w.act}); err != nil {
		return nil, err
	}

	playing, stop := context.WithCancel(ctx)
	err = r.noteStall(r.play(playing, w))
	stop()
	r.history.Faults = r.nemesis.Close()
	if err == nil && r.name != "" {
		err = r.noteStall(w.collect(ctx))
	}
	r.compareReplicas(ctx)
	return &r.history, errors.Join(err, r.findPanics(), ctx.Err())
}

func (r *run) play(ctx context.Context, w Workload) (err error) {
	s := r.Schedule(r.cluster.Names(client.RoleMaster), r.cluster.Names(client.RoleWorker))
	if err := r.nemesis.Strike(ctx, s.Opening); err != nil {
		return err
	}
	if r.name, err = w.deploy(ctx, r); err != nil {
		return err
	}
	if err := r.awaitWorkers(ctx); err != nil {
		return err
	}
	if err := r.nemesis.Heal(ctx); err != nil {
		return err
	}
	defer r.watch(ctx)()
	if err := w.drive(ctx, s); err != nil {
		r.keepStatus(ctx)
		return errors.Join(r.noteStall(err), r.nemesis.Heal(ctx))
	}
	if err := r.nemesis.Heal(ctx); err != nil {
		return err
	}
	return r.nemesis.AwaitWhole(ctx)
}

// noteStall moves an error into the history if it is the cluster's fault.
func (r *run) noteStall(err error) error {
	if _, stalled := errors.AsType[stall](err); !stalled && !errors.Is(err, nemesis.ErrNotWhole) {
		return err
	}
	r.note(func(h *history.History) { h.Stalls = append(h.Stalls, err.Error()) })
	return nil
}

func (r *run) note(edit func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.history)
}

// await repeats try until it succeeds. When patience runs out, that is a stall.
func (r *run) await(ctx context.Context, what string, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	var last error
	for {
		err := try(limited)
		if last == nil || limited.Err() == nil {
			last = err
		}
		switch {
		case err == nil:
			return nil
		case !cluster.Sleep(limited, poll) && ctx.Err() != nil:
			return ctx.Err()
		case limited.Err() != nil:
			return stall{fmt.Errorf("waited %s for %s: %w", r.Patience, what, last)}
		}
	}
}

// prepare does what `spate submit` does, short of submitting.
func (r *run) prepare(ctx context.Context, args ...string) (s client.Submission, err error) {
	p, err := program.Open(ctx, r.Program, nil)
	if err != nil {
		return s, err
	}
	defer p.Close()
	d, err := p.Describe(ctx, args)
	if err != nil {
		return s, err
	}
	s = client.Submission{Name: d.Graph.Name, Protocol: d.Protocol, Graph: d.Graph, Args: args, Dir: r.cluster.Dir()}
	err = r.await(ctx, "the upload", func(ctx context.Context) (err error) {
		s.Code, err = r.api.Upload(ctx, p.Path)
		return err
	})
	return s, err
}

func (r *run) submit(ctx context.Context, s client.Submission) error {
	return r.await(ctx, "the submit", func(ctx context.Context) error {
		_, err := r.api.Submit(ctx, s)
		return err
	})
}

func (r *run) awaitWorkers(ctx context.Context) error {
	return r.await(ctx, "the workers to start", func(ctx context.Context) error {
		status, err := r.api.Status(ctx, r.name)
		if err != nil {
			return err
		}
		for _, w := range status.Topologies[0].Workers {
			if !w.Ready {
				return fmt.Errorf("worker %d is not ready: %s", w.Slot, w.LastExit)
			}
		}
		return nil
	})
}

// drain waits as `spate wait` does, and notes the ledger.
func (r *run) drain(ctx context.Context) error {
	return r.await(ctx, "the topology to drain", func(ctx context.Context) error {
		waited, err := r.api.Wait(ctx, r.name, min(r.Patience/3, 5*time.Second))
		if err == nil && !waited.Done {
			err = fmt.Errorf("%q", waited.Pending)
		} else if err == nil {
			r.note(func(h *history.History) { h.Ledger = &waited.Ledger })
		}
		return err
	})
}

var panicked = regexp.MustCompile(`panic:|panic serving|fatal error:|DATA RACE`)

func (r *run) findPanics() error {
	for _, path := range r.cluster.Logs() {
		log, err := fs.ReadFile(os.DirFS(r.cluster.Dir()), path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for line := range bytes.Lines(log) {
			if panicked.Match(line) {
				r.history.Panics = append(r.history.Panics, fmt.Sprintf("%s: %.300s", path, bytes.TrimSpace(line)))
			}
		}
	}
	return nil
}
