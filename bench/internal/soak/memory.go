package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spate-stream/spate/bench/internal/rig"
)

// A gauge is the resident bytes of some processes together, at even intervals.
type gauge struct {
	name    string
	pids    []int
	samples []uint64
}

// watchMemory returns the peaks of the workers and of the nodes, with an error
// unless both stay level.
func (s *session) watchMemory(ctx context.Context, length time.Duration) (string, error) {
	workers, nodes := &gauge{name: "workers"}, &gauge{name: "nodes"}
	for _, w := range s.before.Probe.Workers {
		workers.pids = append(workers.pids, w.PID)
	}
	for _, n := range s.before.Nodes {
		nodes.pids = append(nodes.pids, n.PID)
	}
	if err := watch(ctx, length, func() error { return errors.Join(workers.sample(ctx), nodes.sample(ctx)) }); err != nil {
		return "", err
	}
	return fmt.Sprintf("memory of %s, of %s", workers, nodes), errors.Join(workers.level(), nodes.level())
}

func (g *gauge) sample(ctx context.Context) error {
	total, err := rig.Resident(ctx, g.pids...)
	if err != nil {
		return fmt.Errorf("the %s: %w", g.name, err)
	}
	g.samples = append(g.samples, total)
	return nil
}

// peaks returns the highest sample of the middle third and of the last. The
// first third is left for the queues to fill.
func (g *gauge) peaks() (middle, last uint64) {
	n := len(g.samples)
	return slices.Max(g.samples[n/3 : 2*n/3+1]), slices.Max(g.samples[2*n/3:])
}

// level allows a tenth, and a little for the garbage collector. Steady growth
// from nothing would add a half.
func (g *gauge) level() error {
	const slack = 8 << 20
	if middle, last := g.peaks(); last > middle+middle/10+slack {
		return fmt.Errorf("the memory of the %s is still growing", g.name)
	}
	return nil
}

func (g *gauge) String() string {
	middle, last := g.peaks()
	return fmt.Sprintf("%s %s then %s", g.name, humanize.IBytes(middle), humanize.IBytes(last))
}
