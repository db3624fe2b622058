package spatetest

import (
	"context"

	"github.com/spate-stream/spate/internal/local"
)

// Settle waits until no task has anything to do. Unlike Drain, it lets a Manual
// bolt go on holding tuples.
func (k *Kit) Settle() {
	k.t.Helper()
	k.await("settle", func() bool {
		idle, _ := k.worker.Idle()
		return idle
	})
}

// Drain waits until every record so far is fully processed, or is a dead letter.
// Managed state is then committed, and held output published.
func (k *Kit) Drain() {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.worker.Stopping(), Patience)
	defer cancel()
	if err := local.Drain(ctx, k.worker); err != nil {
		k.t.Fatalf("the topology did not drain: %v", err)
	}
}

// Rewind does to a topology with managed state what a crash would: its bolts are
// made anew from the last checkpoint, and later records are replayed.
func (k *Kit) Rewind() {
	k.t.Helper()
	if !k.graph.Exact() {
		k.t.Fatal("only a topology with managed state rewinds")
	}
	k.worker.Rewind()
	k.Settle()
}

// End ends the input of the spouts that are fed, and waits until every bolt has finished.
func (k *Kit) End() {
	k.t.Helper()
	k.endOnce.Do(func() { close(k.ended) })
	k.await("finish", func() bool {
		select {
		case <-k.worker.Finished():
			return true
		default:
			return false
		}
	})
	k.Drain()
}

func (k *Kit) await(goal string, reached func() bool) {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.worker.Stopping(), Patience)
	defer cancel()
	if !local.Await(ctx, reached) {
		k.t.Fatalf("the topology did not %s: %v", goal, context.Cause(ctx))
	}
	if k.graph.Exact() { // Its checkpoints wait for the tuples that bolts hold.
		return
	}
	if err := k.worker.Checkpoint(ctx); err != nil {
		k.t.Fatal(err)
	}
}
