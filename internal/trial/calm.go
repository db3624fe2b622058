package trial

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/trial/tap"
)

const (
	// maxEndless bounds what is taken from each task of an endless spout, which has
	// given all that it has once it is quiet for so long.
	maxEndless = 1_000_000
	quiet      = 3 * time.Second
)

// An input is what the calm run read.
type input struct {
	// records counts those of each spout task. An HTTP spout's all count for its first.
	records tap.Quotas
	took    time.Duration
	// cut means that an endless spout had more.
	cut bool
}

func (in input) total() uint64 { return sum(in.records) }

func sum(q tap.Quotas) (n uint64) {
	for _, count := range q {
		n += count
	}
	return n
}

// unbounded returns quotas that hold back only the tasks of endless spouts.
func (r *run) unbounded(limit func(meta.TaskName) uint64) tap.Quotas {
	q := tap.Quotas{}
	for _, t := range r.graph.Tasks() {
		if endless(*t.Component) {
			q[t.Name()] = limit(t.Name())
		} else if t.Component.Spout != "" {
			q[t.Name()] = math.MaxUint64
		}
	}
	return q
}

// calmly takes the topology through its input as fast as it will go.
func (r *run) calmly(ctx context.Context) (in input, err error) {
	if err := r.tap.Allow(r.unbounded(func(meta.TaskName) uint64 { return maxEndless })); err != nil {
		return in, err
	}
	began, fed := time.Now(), r.feed(ctx)
	await := func(done func() bool) error {
		return r.await(ctx, func() (bool, error) {
			for _, w := range r.watch.status().Workers {
				if w.LastExit != "" {
					return false, fmt.Errorf("worker %d ended with no fault to cause it: %s", w.Slot, w.LastExit)
				}
			}
			return done(), nil
		})
	}
	if err := await(func() bool { return fed() && r.drained(ctx) }); err != nil {
		return in, err
	}
	if in.took = time.Since(began); slices.ContainsFunc(r.graph.Components, endless) {
		accepted, grew := uint64(0), time.Now()
		err := await(func() bool {
			if now := r.watch.ledger().Accepted; now != accepted {
				accepted, grew = now, time.Now()
			}
			in.cut = time.Since(grew) < quiet
			return accepted > 0 && !in.cut || time.Since(began) > max(r.Duration, in.took+2*quiet)
		})
		if err != nil {
			return in, err
		}
		if err := r.settle(ctx); err != nil {
			return in, err
		}
	}
	err = await(func() bool {
		if !r.drained(ctx) {
			return false
		}
		s, err := r.api.Status(ctx, r.graph.Name)
		if err != nil || s.Stale {
			return false
		}
		in.records = r.committed(s.Topologies[0].Tasks)
		return in.total() == s.Topologies[0].Ledger.Accepted
	})
	if err != nil {
		return in, err
	} else if in.total() == 0 {
		return in, errors.New("the spouts gave no records, so there is nothing to test")
	}
	for _, t := range r.graph.Tasks() {
		in.cut = in.cut || endless(*t.Component) && in.records[t.Name()] >= maxEndless
	}
	r.Say("  %s records in %s", commas(in.total()), seconds(time.Since(began)))
	return in, nil
}

func (r *run) committed(tasks []client.Task) tap.Quotas {
	counts := tap.Quotas{}
	for _, t := range r.graph.Tasks() {
		i := slices.IndexFunc(tasks, func(seen client.Task) bool { return seen.Name == string(t.Name()) && seen.Spout != nil })
		if t.Component.Spout == meta.HTTP {
			t.Index = 0
		}
		if i >= 0 {
			counts[t.Name()] += tasks[i].Spout.Committed
		}
	}
	return counts
}
