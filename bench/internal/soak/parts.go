package soak

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/bench/internal/probe"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

const (
	steadyRate     = 50_000
	sinkCapacity   = 20_000
	overloadFactor = 5
	// longestFlowingPause is the longest silence that still counts as flowing.
	longestFlowingPause = time.Second
	// adoption is how long returning masters are given to do any harm.
	adoption = 5 * time.Second
)

// Lengths say how long each part lasts.
type Lengths struct {
	Saturate, Outage, Overload time.Duration
	// Timeout is the message timeout. The sink is blocked for three of them.
	Timeout time.Duration
}

// Parts lists the strains.
func Parts(l Lengths) []Part {
	trio := dev.Shape{Nodes: 3}
	return []Part{
		{"saturate", l.Saturate, trio, probe.Config{}, (*session).saturate},
		{"outage", l.Outage, dev.DefaultShape, probe.Config{Rate: steadyRate}, (*session).outage},
		{"overload", l.Overload, trio, probe.Config{Rate: overloadFactor * sinkCapacity, Capacity: sinkCapacity, Timeout: l.Timeout}, (*session).overload},
		{"blocked", 3 * l.Timeout, trio, probe.Config{Rate: steadyRate, Timeout: l.Timeout}, (*session).blocked},
	}
}

// saturate spins on every core beside a probe that runs flat out.
func (s *session) saturate(ctx context.Context, length time.Duration) (string, error) {
	spin, stop := context.WithCancel(ctx)
	var spinners sync.WaitGroup
	defer spinners.Wait()
	defer stop()
	for range runtime.NumCPU() {
		spinners.Go(func() {
			for spin.Err() == nil { //nolint:revive // Spinning is the work.
			}
		})
	}
	start := time.Now()
	err := watch(ctx, length, func() error {
		now, err := s.run.Status(ctx)
		if err != nil {
			return err
		}
		return undisturbed(s.before, now)
	})
	if err != nil {
		return "", err
	}
	pause, err := s.longestPause(ctx, start)
	return fmt.Sprintf("same leader, generation and workers; %.0f records/s, longest pause %s", s.rate(start), pause), err
}

// undisturbed returns an error if the cluster shows any sign of a failover.
func undisturbed(before, now probe.Status) error {
	if now.Stale || now.Leader != before.Leader {
		return fmt.Errorf("the leader was %s, and is %q (stale: %t)", before.Leader, now.Leader, now.Stale)
	}
	if i := slices.IndexFunc(now.Nodes, func(n client.Node) bool { return !n.Alive }); i >= 0 {
		return fmt.Errorf("%s is taken for dead", now.Nodes[i].Name)
	}
	return now.SameWorkers(before)
}

// outage kills every master, and starts them again afterwards.
func (s *session) outage(ctx context.Context, length time.Duration) (string, error) {
	start := time.Now()
	if err := s.eachMaster(s.cluster.Kill); err != nil {
		return "", err
	}
	if err := rig.Sleep(ctx, length); err != nil {
		return "", err
	}
	rate := s.rate(start)
	if err := s.eachMaster(func(name string) error { return s.cluster.Start(ctx, name) }); err != nil {
		return "", err
	}
	if err := s.cluster.AwaitReady(ctx); err != nil {
		return "", err
	}
	if err := rig.Sleep(ctx, adoption); err != nil {
		return "", err
	}
	pause, err := s.longestPause(ctx, start)
	if err == nil && pause > longestFlowingPause {
		err = fmt.Errorf("tuples stopped for more than %s", longestFlowingPause)
	}
	return fmt.Sprintf("%.0f records/s without masters, longest pause %s", rate, pause), err
}

func (s *session) eachMaster(do func(name string) error) (err error) {
	for _, n := range s.cluster.Nodes() {
		if n.Has(client.RoleMaster) {
			err = errors.Join(err, do(n.Name))
		}
	}
	return err
}

// overload offers more than the sinks can take.
func (s *session) overload(ctx context.Context, length time.Duration) (string, error) {
	start := time.Now()
	memory, err := s.watchMemory(ctx, length)
	rate := s.rate(start)
	if err == nil && rate < sinkCapacity/2 {
		err = fmt.Errorf("the sinks got less than half of the %d records/s that they can take", sinkCapacity)
	}
	return fmt.Sprintf("%d records/s offered, %.0f taken; %s", overloadFactor*sinkCapacity, rate, memory), err
}

// blocked holds one sink task in a call.
func (s *session) blocked(ctx context.Context, length time.Duration) (string, error) {
	start := time.Now()
	if err := s.run.Block(); err != nil {
		return "", err
	}
	// The extra second is for the sink to notice.
	memory, err := s.watchMemory(ctx, length+time.Second)
	if err := errors.Join(err, s.run.Unblock()); err != nil {
		return memory, err
	}
	pause, err := s.longestPause(ctx, start)
	if err == nil && pause < length {
		err = fmt.Errorf("the sink was to be blocked for %s", length)
	}
	return fmt.Sprintf("blocked for %s; %s", pause, memory), err
}
