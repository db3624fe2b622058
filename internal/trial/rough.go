package trial

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/trial/tap"
	"github.com/spate-stream/spate/jepsen/cluster"
	"github.com/spate-stream/spate/jepsen/nemesis"
	"github.com/spate-stream/spate/jepsen/schedule"
)

const (
	// Each fault gets a slice of the input, which should last so long and have so many records.
	sliceTime, sliceRecords = 4 * time.Second, 4
	// lead is the part of its slice that comes before a fault.
	lead = 0.35
)

// A valve releases a steadily rising share of the input, up to a limit.
type valve struct {
	mu           sync.Mutex
	share, limit float64
}

func (v *valve) openTo(limit float64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.limit = limit
}

func (v *valve) advance(by float64) float64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.share = min(v.share+by, v.limit)
	return v.share
}

func (in input) upTo(share float64) tap.Quotas {
	q := tap.Quotas{}
	for task, n := range in.records {
		q[task] = uint64(share * float64(n))
	}
	return q
}

// release turns the valve's share into quotas, until that is the whole.
func (r *run) release(ctx context.Context, v *valve, in input, over time.Duration) error {
	for last := time.Now(); cluster.Sleep(ctx, tap.Beat); {
		share := v.advance(float64(time.Since(last)) / float64(over))
		last = time.Now()
		quotas := in.upTo(share)
		if r.watch.release(sum(quotas)); share == 1 {
			return r.tap.Allow(r.unbounded(func(t meta.TaskName) uint64 { return in.records[t] }))
		}
		if err := r.tap.Allow(quotas); err != nil {
			return err
		}
	}
	return nil
}

// aim moves a fault from a node that has no worker, as after a failover, to one that has.
func aim(f *schedule.Fault, workers []client.Worker) {
	meets := func(w client.Worker) bool { return slices.Contains(f.Nodes, w.Node) }
	if !slices.Contains(f.Nodes, schedule.Leader) && !slices.ContainsFunc(workers, meets) && workers[0].Node != "" {
		f.Nodes = []string{workers[0].Node}
	}
}

// roughly takes the topology through the same input under faults. The input is held
// back for each, so that it strikes after a new checkpoint and while records flow,
// however fast or slow the machine.
func (r *run) roughly(ctx context.Context, in input, report *Report) error {
	n, err := nemesis.New(nemesis.Config{Cluster: r.cluster, Patience: patience})
	if err != nil {
		return err
	}
	defer n.Close()
	count := max(1, min(int(r.Duration/sliceTime), int(in.total()/sliceRecords)))
	episodes := schedule.Plain(r.Seed, schedule.Options{
		Masters: r.cluster.Names(client.RoleMaster), Workers: r.cluster.Names(client.RoleWorker), Episodes: count,
	}).Episodes
	v, fed := &valve{}, r.feed(ctx)
	r.group.Go(func() error { return r.release(ctx, v, in, max(r.Duration, sliceTime, in.took)) })
	defer func() { report.timeline, report.ended = r.watch.timeline(), time.Now() }()

	await := func(done func() bool) error { return r.await(ctx, func() (bool, error) { return done(), nil }) }
	reach := func(records uint64) error { return await(func() bool { return settled(r.watch.ledger()) >= records }) }
	// The last part of the input follows every fault.
	after := func(parts float64) float64 { return parts / (float64(count) + lead) }
	if err := await(r.watch.ready); err != nil {
		return err
	}
	for i, e := range episodes {
		// What was released for the last fault must be committed, and a little more.
		v.openTo(after(float64(i) + lead))
		if err := reach(sum(in.upTo(after(float64(i) + lead/4)))); err != nil {
			return err
		}
		aim(&e.Faults[0], r.watch.status().Workers)
		v.openTo(after(float64(i + 1)))
		if err := n.Play(ctx, []schedule.Episode{e}); err != nil {
			return err
		}
		report.Faults = append(report.Faults, Fault{Record: n.Last(), Leader: e.Faults[0].Nodes[0] == schedule.Leader})
		f := &report.Faults[i]
		line := r.watch.timeline()
		f.Committed = line.committed.at(f.Began)
		f.MidFlow = f.Fired && f.Committed > 0 && f.Committed < in.total()
		if fresh := line.released.at(f.Began) + 1; fresh <= sum(in.upTo(after(float64(i+1)))) {
			if err := reach(fresh); err != nil {
				return err
			}
			f.Recovery = r.watch.timeline().committed.reached(fresh).Sub(f.Began)
		}
		r.Say("  fault %d of %d, after %s of %s records: %s; %s", i+1, count, commas(f.Committed), commas(in.total()), f.What(), f.Outcome())
		if err := n.AwaitWhole(ctx); errors.Is(err, nemesis.ErrNotWhole) {
			return stall{err}
		} else if err != nil {
			return err
		}
	}
	v.openTo(1)
	mayEnd := func() bool {
		return !slices.ContainsFunc(r.graph.Components, endless) || r.watch.ledger().Accepted >= in.total()
	}
	return await(func() bool { return v.advance(0) == 1 && fed() && mayEnd() && r.drained(ctx) })
}
