package workload

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/spate-stream/spate/client"
)

const (
	rescale, upgrade = "rescale", "upgrade"
	// resubmit kills the topology, with little time to drain, and submits it again.
	resubmit = "resubmit"
	// drainNode drains a worker node, and then lets it work again.
	drainNode = "drain-node"
)

// Actions are what an operator does to Stateless and Exact.
var Actions = []string{rescale, upgrade, resubmit, drainNode}

// act does not mind if a fault keeps an action from starting, but one that has
// started must be brought to its end.
func (w *ids) act(ctx context.Context, action string) (changed bool) {
	w.actions++
	choice := rand.New(rand.NewPCG(w.Seed, w.actions))
	wait := time.Duration(choice.IntN(3)) * 500 * time.Millisecond
	var outcome client.Outcome
	switch action {
	case rescale:
		r := client.Rebalance{Workers: 2 + choice.IntN(3), Tasks: map[string]int{}}
		for _, c := range w.submission.Graph.Components {
			if c.Spout == "" {
				r.Tasks[c.Name] = 1 + choice.IntN(4)
			}
		}
		outcome, _ = w.api.Rebalance(ctx, w.name, r)
	case upgrade:
		next := w.subject
		next.Version = int(w.actions)
		if s, err := w.describe(ctx, next); err == nil {
			outcome, _ = w.api.Submit(ctx, s)
		}
	case resubmit:
		outcome, _ = w.api.Kill(ctx, w.name, wait)
		_ = w.noteStall(w.submit(ctx, w.submission)) // Otherwise the run is over.
	case drainNode:
		workers := w.cluster.Names(client.RoleWorker)
		node := workers[choice.IntN(len(workers))]
		_, err := w.api.DrainNode(ctx, node, wait)
		outcome.Changed = err == nil
		_ = w.noteStall(w.await(ctx, "an undrain", func(ctx context.Context) error { return w.api.UndrainNode(ctx, node) }))
	}
	return outcome.Changed
}
