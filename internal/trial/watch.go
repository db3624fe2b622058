package trial

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/cluster"
)

// A curve is a count that rises with time. It has a step for each rise.
type curve []step

type step struct {
	time  time.Time
	count uint64
}

func (c *curve) raise(count uint64) {
	if now := time.Now(); count > c.at(now) {
		*c = append(*c, step{now, count})
	}
}

func (c curve) at(t time.Time) uint64 {
	if i := sort.Search(len(c), func(i int) bool { return c[i].time.After(t) }); i > 0 {
		return c[i-1].count
	}
	return 0
}

// reached returns when the curve came to a count, or else its last time. It must have a step.
func (c curve) reached(count uint64) time.Time {
	return c[sort.Search(len(c)-1, func(i int) bool { return c[i].count >= count })].time
}

// A timeline counts the records that spouts were allowed, and those that were committed.
type timeline struct{ released, committed curve }

// A watch keeps what the nodes last said of the topology. It is safe for concurrent use.
type watch struct {
	mu     sync.Mutex
	line   timeline
	index  uint64
	latest client.TopologyStatus
}

// follow asks one node until ctx ends, so that a node which is frozen hides nothing.
func (w *watch) follow(ctx context.Context, c *cluster.Cluster, node int, name string) error {
	api, err := c.Client(node, 1, client.WithPatience(0))
	if err != nil {
		return err
	}
	defer api.Close()
	for cluster.Sleep(ctx, poll) {
		call, cancel := context.WithTimeout(ctx, 2*time.Second)
		if s, err := api.Status(call, name); err == nil && !s.Stale && len(s.Topologies) == 1 {
			w.note(s)
		}
		cancel()
	}
	return nil
}

func (w *watch) note(s client.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.Index >= w.index {
		w.index, w.latest = s.Index, s.Topologies[0]
		w.line.committed.raise(settled(w.latest.Ledger))
	}
}

func (w *watch) release(records uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.line.released.raise(records)
}

func (w *watch) timeline() timeline {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.line
}

func (w *watch) status() client.TopologyStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

func (w *watch) ledger() client.Ledger { return w.status().Ledger }

func (w *watch) ready() bool {
	workers := w.status().Workers
	return len(workers) > 0 && !slices.ContainsFunc(workers, func(w client.Worker) bool { return !w.Ready })
}

func settled(l client.Ledger) uint64 { return l.Completed + l.DeadLettered }
