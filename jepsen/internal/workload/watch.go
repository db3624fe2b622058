package workload

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/cluster"
	"github.com/spate-stream/spate/jepsen/history"
)

const (
	ledgerInterval = 500 * time.Millisecond
	// A master remembers the hashes of its last few dozen states.
	replicaInterval = 4 * time.Second
	// glance is how long a node that may be frozen or cut off is waited for.
	glance = time.Second
)

// A crew is clients that work in the background.
type crew struct {
	wg    sync.WaitGroup
	stops []context.CancelFunc
}

// every calls step, with a count from 0, until the crew is stopped.
func (c *crew) every(ctx context.Context, interval time.Duration, step func(ctx context.Context, turn int)) {
	ctx, stop := context.WithCancel(ctx)
	c.stops = append(c.stops, stop)
	c.wg.Go(func() {
		for turn := 0; cluster.Sleep(ctx, interval); turn++ {
			step(ctx, turn)
		}
	})
}

func (c *crew) stop() {
	for _, stop := range c.stops {
		stop()
	}
	c.wg.Wait()
}

// watch reads the ledger from one node after another, and the masters' hashes.
func (r *run) watch(ctx context.Context) (stop func()) {
	var c crew
	c.every(ctx, replicaInterval, func(ctx context.Context, _ int) { r.compareReplicas(ctx) })
	c.every(ctx, ledgerInterval, func(ctx context.Context, turn int) {
		ctx, cancel := context.WithTimeout(ctx, glance)
		defer cancel()
		if s, err := r.pinned[turn%len(r.pinned)].Status(ctx, r.name); err == nil && !s.Stale {
			r.note(func(h *history.History) {
				h.Ledgers = append(h.Ledgers, history.Reading{Index: s.Index, Ledger: s.Topologies[0].Ledger})
			})
		}
	})
	return c.stop
}

func (r *run) compareReplicas(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*glance)
	defer cancel()
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, n := range r.cluster.Nodes() {
		if !n.Has(client.RoleMaster) {
			continue
		}
		wg.Go(func() {
			if replica, err := r.pinned[i].Replica(ctx, n.Addr.String()); err == nil {
				r.note(func(h *history.History) { h.Replicas = append(h.Replicas, replica) })
			}
		})
	}
}

// keepStatus saves the status of a cluster that has stalled, if it has one to give.
func (r *run) keepStatus(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*glance)
	defer cancel()
	if status, err := r.api.Status(ctx, ""); err == nil {
		data, _ := json.MarshalIndent(status, "", "  ") // It came from JSON.
		_ = os.WriteFile(filepath.Join(r.cluster.Dir(), "status.json"), data, 0o600)
	}
}
