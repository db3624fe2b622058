package master

import (
	"context"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// A replay is over once its count has stood still for replayLull, and is
	// counted for replayLimit at most.
	replayLull, replayLimit = 2 * time.Second, time.Minute
	// A failover that takes longer than eagerFor is looked at only once a second.
	eagerFor = 20 * time.Second
)

// A bookkeeper completes the receipts of failovers, for one spell as leader.
type bookkeeper struct {
	*Master
	accounts map[meta.TopologyID]*account
}

type account struct {
	event            uint64
	replayed         uint64
	looked, lastRose time.Time
}

func (b bookkeeper) tend(ctx context.Context) error {
	state := b.state()
	for _, t := range state.Topologies {
		if a := b.accounts[t.ID]; t.Failover != 0 && (a == nil || a.event != t.Failover) {
			b.accounts[t.ID] = &account{event: t.Failover}
		}
	}
	for id, a := range b.accounts {
		t := state.TopologyByID(id)
		receipt, kept := state.Receipt(a.event)
		open := t != nil && t.Failover == a.event
		if !open && (!kept || !t.Running() || time.Since(a.lastRose) > replayLull || time.Since(receipt.Resumed) > replayLimit) {
			delete(b.accounts, id)
			continue
		}
		if eager := open && time.Since(receipt.Noticed) < eagerFor; !eager && time.Since(a.looked) < time.Second {
			continue
		}
		a.looked = time.Now()
		sighting := b.cfg.Link.Sight(ctx, state, t)
		replayed := b.cfg.Monitor.Replayed(sighting, receipt.LastSeen)
		if !sighting.Flowing() || !open && replayed <= a.replayed {
			continue
		}
		a.replayed, a.lastRose = replayed, time.Now()
		if _, err := b.propose(ctx, catalog.Command{Resume: &catalog.Resume{Topology: id, Event: a.event, Plan: t.PlanVersion, Replayed: replayed}}); err != nil {
			return err
		}
	}
	return nil
}
