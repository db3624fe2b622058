// Package soak holds a cluster under a long strain, and checks that nothing gives.
package soak

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spate-stream/spate/bench/internal/probe"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/internal/dev"
)

// A Part is one strain.
type Part struct {
	Name   string
	Length time.Duration

	shape dev.Shape
	load  probe.Config
	// strain returns what it measured, with an error if something gave.
	strain func(*session, context.Context, time.Duration) (string, error)
}

// A session is the probe on a cluster of its own.
type session struct {
	cluster *rig.Cluster
	run     *probe.Run
	before  probe.Status
}

// Run applies the strain to a new cluster, whose files go under dir, and returns
// what it measured. Besides the part's own checks, no worker may be replaced, and
// every accepted record must reach a sink exactly once.
func (p Part) Run(ctx context.Context, dir string) (measured string, err error) {
	program, err := rig.Build(ctx, dir, probe.Package, "")
	if err != nil {
		return "", err
	}
	s := &session{}
	if s.cluster, err = rig.Up(ctx, dev.Options{Dir: dir, Shape: p.shape}, ""); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, s.cluster.Close()) }()
	if s.run, err = probe.Start(ctx, s.cluster, program, p.load); err != nil {
		return "", err
	}
	defer s.run.Close()
	if s.before, err = s.run.AwaitReady(ctx); err != nil {
		return "", err
	}
	if measured, err = p.strain(s, ctx, p.Length); err != nil {
		return measured, err
	}
	accepted, err := s.account(ctx)
	if err != nil {
		return measured, err
	}
	return fmt.Sprintf("%s; %d records, each seen once", measured, accepted), nil
}

// account drains the probe, and holds the ledger against what the sinks saw.
func (s *session) account(ctx context.Context) (accepted uint64, err error) {
	after, err := s.run.Drain(ctx)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(after.SameWorkers(s.before), after.NoReplay()); err != nil {
		return 0, err
	}
	accepted = after.Probe.Ledger.Accepted
	// The sinks' last counts come with their next tick.
	err = rig.Await(ctx, "the sinks' counts", func() bool { return s.run.History().Tuples() >= accepted })
	if err == nil {
		err = rig.Sleep(ctx, time.Second/2)
	}
	if seen := s.run.History().Tuples(); seen != accepted {
		return 0, errors.Join(fmt.Errorf("%d records were accepted, and the sinks saw %d", accepted, seen), err)
	}
	return accepted, err
}

// watch calls check four times a second for d, and stops at its first error.
func watch(ctx context.Context, d time.Duration, check func() error) error {
	for start := time.Now(); time.Since(start) < d; {
		if err := check(); err != nil {
			return fmt.Errorf("after %s: %w", time.Since(start).Round(time.Second), err)
		}
		if err := rig.Sleep(ctx, time.Second/4); err != nil {
			return err
		}
	}
	return nil
}

// rate returns the tuples a second that have reached the sinks since start.
func (s *session) rate(start time.Time) float64 {
	now := time.Now()
	return float64(s.run.History().Between(start, now).Tuples()) / now.Sub(start).Seconds()
}

// longestPause returns the longest silence on any lane from start until now.
func (s *session) longestPause(ctx context.Context, start time.Time) (time.Duration, error) {
	end := time.Now()
	_, err := s.run.AwaitFlow(ctx, end, 0) // All earlier beats have then arrived.
	return s.run.History().LongestPause(start, end).Round(time.Millisecond), err
}
