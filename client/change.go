package client

import (
	"context"
	"net/http"
	"time"

	"github.com/spate-stream/spate/internal/rpc"
)

// An UpgradeState says what has come of an upgrade.
type UpgradeState string

// The states of an upgrade.
const (
	OnTrial    UpgradeState = "on-trial" // it is rolled back if it fails to start
	Kept       UpgradeState = "kept"
	RolledBack UpgradeState = "rolled-back"
)

// An Upgrade is a submit under the name of a running topology.
type Upgrade struct {
	State UpgradeState `json:"state"`
	// Reason says why it was rolled back, or why it no longer can be, or else why one
	// that was kept failed its trial.
	Reason string `json:"reason,omitempty"`
	// RollbackUntil is zero once it cannot be rolled back.
	RollbackUntil time.Time `json:"rollback_until,omitzero"`
}

// AwaitUpgrade returns the topology once no upgrade of it is on trial.
func (c *Client) AwaitUpgrade(ctx context.Context, name string) (Topology, error) {
	for {
		t, err := c.Topology(ctx, name)
		if err != nil || t.Upgrade.State != OnTrial {
			return t, err
		}
		select {
		case <-ctx.Done():
			return t, ctx.Err()
		case <-time.After(longestPause):
		}
	}
}

// Rollback returns a topology to the code and checkpoint from before its last
// upgrade, and replays what it has accepted since. It fails with Conflict if
// those are no longer kept.
func (c *Client) Rollback(ctx context.Context, name string) (Outcome, error) {
	return change[Outcome](ctx, c, http.MethodPost, topologyPath(name)+"/rollback", "", rpc.Empty{})
}

// A Rebalance is a new size for a running topology.
type Rebalance struct {
	// Workers is the number of worker processes. With 0 it stays as it was chosen,
	// or if it never was, there is one for each live worker node.
	Workers int `json:"workers,omitempty"`
	// Tasks gives bolts new numbers of tasks.
	Tasks map[string]int `json:"tasks,omitempty"`
}

// Rebalance resizes a topology, and spreads its workers over the live nodes.
// State follows its keys. It returns once the masters have recorded the change.
func (c *Client) Rebalance(ctx context.Context, name string, r Rebalance) (Outcome, error) {
	return change[Outcome](ctx, c, http.MethodPost, topologyPath(name)+"/rebalance", "", r)
}
