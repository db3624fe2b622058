package master

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/scheduler"
)

const (
	// fetchTimeout is how long an upgrade waits for the nodes to have its code.
	fetchTimeout = 5 * time.Second
	// pauseFor is how long a topology without managed state gets to drain before its
	// workers are replaced. What is left is replayed.
	pauseFor = time.Second
)

// change commits a submit or a rebalance. If that will replace a running topology's
// workers, it first does all that can shorten the pause.
func (m *Master) change(ctx context.Context, state *catalog.State, name string, c catalog.Command) (nodeapi.Applied, error) {
	point, t := "submit", state.Topologies[name]
	if after, _ := catalog.Apply(state, c); t.Running() && after.Topologies[name].Deployed != t.Deployed {
		point = "upgrade"
		m.fetch(ctx, state, after.Topologies[name].Code)
		if !t.Graph.Exact() && t.State == client.Active {
			m.drainBriefly(ctx, t.ID)
		}
	}
	fault.Point(point + ".before-commit")
	applied, err := m.apply(ctx, c)
	fault.Point(point + ".after-commit")
	return applied, err
}

// onWorkers makes a call to every live worker node, and waits for them.
func (m *Master) onWorkers(ctx context.Context, state *catalog.State, timeout time.Duration, call func(context.Context, rpc.Target)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, n := range state.LiveWorkers() {
		wg.Go(func() { call(ctx, m.cfg.Link.Target(n.ID)) })
	}
	wg.Wait()
}

func (m *Master) fetch(ctx context.Context, state *catalog.State, code meta.Hash) {
	m.onWorkers(ctx, state, fetchTimeout, func(ctx context.Context, node rpc.Target) {
		_, _ = nodeapi.Fetch.Call(ctx, node, code) // The node tries again when it needs the code.
	})
}

func (m *Master) drainBriefly(ctx context.Context, id meta.TopologyID) {
	ctx, cancel := context.WithTimeout(ctx, pauseFor)
	defer cancel()
	_, err := m.propose(ctx, catalog.Command{Pause: &catalog.Pause{Topology: id, Until: time.Now().UTC().Add(2 * pauseFor)}})
	for err == nil && uplink.Pause(ctx, tick/2) {
		state := m.state()
		if t := state.TopologyByID(id); !t.Running() || len(m.cfg.Link.Sight(ctx, state, t).Draining()) == 0 {
			return
		}
	}
}

func (m *Master) rebalance(ctx context.Context, r nodeapi.Rebalancing) (nodeapi.Applied, error) {
	// A deposed leader must not refuse on the grounds of an old state.
	if m.group.Barrier(ctx) != nil {
		return nodeapi.Applied{}, uplink.ErrNotLeader
	}
	state := m.state()
	if result, ok := state.Repeated(r.ID); ok {
		return nodeapi.Applied{Result: result, State: state.Shared()}, nil
	}
	t, err := state.Topology(r.Name)
	if err != nil {
		return nodeapi.Applied{}, err
	}
	d, err := t.Resize(r.Tasks)
	if err != nil {
		return nodeapi.Applied{}, rpc.Errorf(rpc.Invalid, "%s cannot be rebalanced so: %v", r.Name, err)
	}
	wanted := r.Workers
	if t.Chosen {
		wanted = cmp.Or(wanted, len(t.Slots))
	}
	slots, err := m.place(state, &d, wanted, t)
	if err != nil {
		return nodeapi.Applied{}, err
	}
	var live []meta.NodeName
	for _, n := range state.SortedNodes(catalog.Node.TakesWork) {
		live = append(live, n.Name)
	}
	c := catalog.Rebalance{Name: r.Name, Deployed: t.Deployed, Deployment: d, Nodes: scheduler.Spread(t.Nodes(), slots, live)}
	return m.change(ctx, state, r.Name, catalog.Command{ID: r.ID, Rebalance: &c})
}

// tendUpgrades judges those that are on trial, and gives up rollback points.
func (m *Master) tendUpgrades(ctx context.Context) error {
	state := m.state()
	for _, t := range state.SortedTopologies() {
		var c catalog.Command
		if !t.PausedUntil.IsZero() && time.Now().After(t.PausedUntil) {
			c.Pause = &catalog.Pause{Topology: t.ID}
		} else if verdict, ok := m.judge(ctx, state, t); ok {
			m.cfg.Log.Info("ruled on an upgrade", "topology", t.Name, "ruling", verdict.Ruling, "reason", verdict.Reason)
			c.Verdict = &verdict
		} else {
			continue
		}
		if _, err := m.propose(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (m *Master) judge(ctx context.Context, state *catalog.State, t *catalog.Topology) (catalog.Verdict, bool) {
	if !t.Running() || t.Upgrade == nil || t.Upgrade.Before == nil {
		return catalog.Verdict{}, false
	}
	settle := catalog.Verdict{Topology: t.ID, Began: t.Upgrade.Began, Ruling: catalog.Settle}
	switch {
	case time.Now().After(t.Upgrade.RollbackUntil):
		settle.Reason = fmt.Sprintf("its upgrade was over %.0f minutes ago", catalog.RollbackWindow.Minutes())
	case t.HoldsLogs() && m.pressed(ctx, state, t.ID):
		settle.Reason = "the records since its upgrade filled half of its disk limit, or most of a disk, and were let go"
	case t.Upgrade.State == client.OnTrial:
		return m.cfg.Link.Sight(ctx, state, t).Judge(time.Now())
	}
	return settle, settle.Reason != ""
}

// pressed reports whether any node is running out of room for a topology's logs.
func (m *Master) pressed(ctx context.Context, state *catalog.State, id meta.TopologyID) bool {
	var anywhere atomic.Bool
	m.onWorkers(ctx, state, lookTimeout/4, func(ctx context.Context, node rpc.Target) {
		if pressed, _ := nodeapi.Pressed.Call(ctx, node, id); pressed {
			anywhere.Store(true)
		}
	})
	return anywhere.Load()
}
