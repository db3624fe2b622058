package workload

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/history"
)

const (
	operators     = 2
	writeInterval = 300 * time.Millisecond
	// Each node is read this often.
	readInterval = 500 * time.Millisecond
)

// mostOps are drawn from while the topology runs. Each submit starts a process, so
// kills are rare.
var mostOps = []history.Op{
	history.Activate, history.Activate, history.Activate, history.Activate, history.Activate,
	history.Deactivate, history.Deactivate, history.Deactivate, history.Deactivate, history.Deactivate,
	history.Submit, history.Submit, history.Submit, history.Submit, history.Kill, history.Purge,
}

// A control is operators who race to change one topology, and readers of every node.
type control struct {
	*run
	idle  client.Submission
	began time.Time
}

func (c *control) start(ctx context.Context, crew *crew) error {
	for i := range operators {
		api, err := c.cluster.Client(2*i+1, len(c.pinned))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, api.Close)
		choice := rand.New(rand.NewPCG(c.Seed, uint64(i)))
		crew.every(ctx, writeInterval, func(ctx context.Context, _ int) { _ = c.call(ctx, api, mostOps[choice.IntN(len(mostOps))]) })
	}
	for _, api := range c.pinned {
		crew.every(ctx, readInterval, func(ctx context.Context, _ int) { _ = c.call(ctx, api, history.Read) })
	}
	return nil
}

// call makes a call, and notes it whatever comes of it.
func (c *control) call(ctx context.Context, api *client.Client, op history.Op) (err error) {
	call, name := history.Call{Op: op, Start: time.Since(c.began)}, c.idle.Name
	var outcome client.Outcome
	switch op {
	case history.Read:
		var t client.Topology
		t, err = api.Topology(ctx, name)
		if call.State = t.State; client.CodeOf(err) == client.NotFound {
			call.State, err = history.Absent, nil
		}
	case history.Submit:
		outcome, err = api.Submit(ctx, c.idle)
	case history.Activate:
		outcome, err = api.Activate(ctx, name)
	case history.Deactivate:
		outcome, err = api.Deactivate(ctx, name, 0)
	case history.Kill:
		outcome, err = api.Kill(ctx, name, 0)
	case history.Purge:
		outcome, err = api.Purge(ctx, name, 0)
	}
	call.End, call.Code, call.Changed = time.Since(c.began), client.CodeOf(err), outcome.Changed
	if err != nil {
		call.Error = err.Error()
	}
	c.note(func(h *history.History) { h.Calls = append(h.Calls, call) })
	return err
}
