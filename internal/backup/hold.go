package backup

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

var errLapsed = rpc.Errorf(rpc.Unavailable, "the masters gave up waiting for this node; try again")

// A hold is this node's side of a catalog.Hold, and the spoutlog.Masters of its logs.
type hold struct {
	link *uplink.Uplink
	id   catalog.HoldID
	// ctx ends when the hold does.
	ctx    context.Context
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup
}

// begin takes a hold, and renews it until end.
func (n Node) begin(ctx context.Context, step catalog.Step) (*hold, error) {
	h := &hold{link: n.Link, id: catalog.HoldID(rand.Text())}
	h.ctx, h.cancel = context.WithCancelCause(ctx)
	if err := h.step(catalog.Transfer{Step: step}); err != nil {
		h.cancel(err)
		return nil, err
	}
	h.wg.Go(func() {
		for uplink.Pause(h.ctx, catalog.HoldLease/6) {
			if rpc.CodeOf(h.step(catalog.Transfer{Step: catalog.Renew})) == rpc.Conflict {
				h.cancel(errLapsed)
			}
		}
	})
	return h, nil
}

// stopRenewing leaves the hold to its lease.
func (h *hold) stopRenewing() {
	h.cancel(nil)
	h.wg.Wait()
}

func (h *hold) end() {
	h.stopRenewing()
	_ = h.propose(context.WithoutCancel(h.ctx), "", catalog.Transfer{Step: catalog.End}) // Its lease ends it too.
}

func (h *hold) step(t catalog.Transfer) error { return h.propose(h.ctx, "", t) }

func (h *hold) propose(ctx context.Context, request string, t catalog.Transfer) error {
	t.Hold = h.id
	_, err := h.link.Propose(ctx, catalog.Command{ID: request, Transfer: &t})
	return err
}

func (h *hold) writer(log meta.LogID) spoutlog.WriterConfig {
	return spoutlog.WriterConfig{Log: log, Masters: h, Dial: h.link.DialKeeper}
}

func (h *hold) Layout(_ context.Context, log meta.LogID) (logmeta.Layout, error) {
	state := h.link.View.State()
	t := state.TopologyByID(log.Topology)
	if t == nil && state.Holds[h.id].Restoring {
		t = state.Holds[h.id].State().TopologyByID(log.Topology)
	}
	if t == nil {
		return logmeta.Layout{}, rpc.Errorf(rpc.Replaced, "the topology was purged")
	}
	return logmeta.Layout{Cluster: state.Keepers(), State: t.Logs[log.Task]}, nil
}

func (h *hold) Change(ctx context.Context, log meta.LogID, change logmeta.Change) (logmeta.Layout, error) {
	if err := h.propose(ctx, "", catalog.Transfer{Step: catalog.StageLog, Log: log, Change: change}); err != nil {
		return logmeta.Layout{}, err
	}
	return h.Layout(ctx, log)
}
