package master

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/consensus"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/uplink"
)

// lead does the leader's work until ctx ends. Each job has a goroutine, so that
// none delays a failover. Each command names what it expects to find, so one that
// is committed late, after another spell as leader, does no harm.
func (m *Master) lead(ctx context.Context) {
	m.cfg.Log.Info("leading the cluster")
	defer m.cfg.Log.Info("no longer leading the cluster")
	m.leads.Store(true)
	defer context.AfterFunc(ctx, func() { m.leads.Store(false) })()
	defer m.leads.Store(false)

	var wg sync.WaitGroup
	defer wg.Wait()
	every := func(interval time.Duration, job string, do func(context.Context) error) {
		wg.Go(func() {
			for uplink.Tick(ctx, interval) {
				if err := do(ctx); err != nil && ctx.Err() == nil {
					m.cfg.Log.Warn("could not "+job, "error", err)
				}
			}
		})
	}
	every(tick, "change the masters", m.seatMasters)
	every(tick, "finish a kill", m.finishKills)
	every(4*tick, "rule on an upgrade", m.tendUpgrades)
	every(time.Second, "give up a backup or a restore", m.endLapsedHolds)
	every(time.Second, "merge dead letters", m.mergeLetters)
	every(tick, "complete a receipt", bookkeeper{m, make(map[meta.TopologyID]*account)}.tend)
	wg.Go(func() {
		_, _ = m.propose(ctx, catalog.Command{Lead: &catalog.Lead{Node: m.cfg.Link.Self}}) // It fails only if the spell is over.
	})

	arranger := arranger{placement: m.cfg.Placement}
	for {
		state := m.state()
		if change := arranger.arrange(state, m.survey(state), m.group.Members(), time.Now()); len(change.Findings)+len(change.Moves) > 0 {
			if _, err := m.propose(ctx, catalog.Command{Arrange: &change}); err == nil {
				m.announce(state, change)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-time.After(uplink.UntilTick(tick)):
		}
	}
}

func (m *Master) announce(before *catalog.State, change catalog.Arrange) {
	for _, f := range change.Findings {
		switch n, _ := before.NodeByID(f.Node); {
		case n.Alive && !f.Alive:
			m.cfg.Log.Warn("a node is down", "name", n.Name)
		case f.Alive && (!n.Alive || n.Boot != f.Presence.Boot):
			m.cfg.Log.Info("a node is up", "name", n.Name, "release", f.Presence.Release)
		}
	}
	for _, move := range change.Moves {
		t := before.TopologyByID(move.Topology)
		m.cfg.Log.Info("placed a worker", "topology", t.Name, "slot", move.Slot, "from", t.Slots[move.Slot].Node, "to", move.To)
	}
}

// seatMasters takes one step towards Raft's members being the catalog's masters.
// A master is never dropped for being down, only for being removed or rebuilt.
func (m *Master) seatMasters(ctx context.Context) error {
	state, members := m.state(), m.group.Members()
	seated := make(map[catalog.NodeID]bool)
	for id := range members {
		n, ok := state.NodeByID(catalog.NodeID(id.Name()))
		rebuilt := n.Raft != "" && n.Raft != string(id) && id != m.group.ID()
		if !ok || n.Leaving || rebuilt {
			m.cfg.Log.Info("taking a master out of Raft", "name", n.Name, "member", id)
			return m.group.Remove(ctx, id)
		}
		seated[n.ID] = true
	}
	seen := m.survey(state)
	for _, n := range state.SortedNodes(nil) {
		id := consensus.ID(n.Raft)
		switch votes, member := members[id]; {
		case n.Leaving:
			_, err := m.propose(ctx, catalog.Command{Expel: &catalog.Expel{Node: n.ID}})
			return err
		case !n.Master || id == "":
		case !seated[n.ID]:
			return m.group.Add(ctx, id)
		case member && !votes && seen.caughtUp(n, state):
			m.cfg.Log.Info("giving a master its vote", "name", n.Name)
			return m.group.Promote(ctx, id)
		}
	}
	return nil
}

func (m *Master) endLapsedHolds(ctx context.Context) error {
	if !m.state().Holds.Lapsed(time.Now()) {
		return nil
	}
	_, err := m.propose(ctx, catalog.Command{Transfer: &catalog.Transfer{Step: catalog.End}})
	return err
}

func (m *Master) finishKills(ctx context.Context) error {
	state := m.state()
	for _, t := range state.SortedTopologies() {
		if t.State != client.Killing {
			continue
		}
		sighting := m.cfg.Link.Sight(ctx, state, t)
		pending := sighting.Draining()
		if len(pending) > 0 && time.Now().Before(t.StopBy) && !sighting.CrashLooping() {
			continue
		}
		if _, err := m.propose(ctx, catalog.Command{Stop: &catalog.Stop{Topology: t.ID, Submitted: t.Submitted, Undrained: pending}}); err != nil {
			return err
		}
	}
	return nil
}

func (m *Master) mergeLetters(ctx context.Context) error {
	for _, t := range m.state().SortedTopologies() {
		merge, ok := t.NextMerge()
		if !ok {
			continue
		}
		var all []meta.Letter
		for _, file := range merge.Old {
			letters, err := m.cfg.Depot.Letters(ctx, file)
			if err != nil {
				return err
			}
			all = append(all, letters...)
		}
		data, file, err := meta.EncodeLetters(all)
		if err != nil {
			return err
		}
		if err := m.cfg.Depot.Put(ctx, file.Hash, bytes.NewReader(data)); err != nil {
			return err
		}
		merge.New = file
		if _, err := m.propose(ctx, catalog.Command{Merge: &merge}); err != nil {
			return err
		}
	}
	return nil
}
