package master

import (
	"context"
	"net"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

func (m *Master) admit(ctx context.Context, a nodeapi.Application) (nodeapi.Admission, error) {
	var none nodeapi.Admission
	state := m.state()
	if err := state.Authorize(a.Token, client.ScopeJoin, time.Now()); err != nil {
		return none, err
	}
	n := catalog.Node{Name: a.Node.Name, ID: a.Node.ID, Master: a.Node.Master, Worker: a.Node.Worker, Presence: a.Node.Presence}
	host, _, err := net.SplitHostPort(n.Addr)
	if err != nil || meta.CheckName(string(n.Name)) != nil || meta.CheckName(string(n.ID)) != nil {
		return none, rpc.Errorf(rpc.Invalid, "a node needs a name, an id and an address")
	}
	if other, taken := state.NodeByID(n.ID); taken && other.Name != n.Name {
		return none, rpc.Errorf(rpc.Invalid, "that is the id of the node %s", other.Name)
	}
	// A bad request must be found before the node is recorded.
	if _, err := m.cfg.Authority.Sign(a.Request, nodeapi.Identity(n), pki.NodeLifetime, host); err != nil {
		return none, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	admit := catalog.Admit{Node: n}
	if old, taken := state.Nodes[n.Name]; taken && m.watch.silent(old.ID, time.Now()) {
		admit.Replaces = old.ID
	}
	m.watch.expect(n.ID, time.Now())
	result, err := m.propose(ctx, catalog.Command{Admit: &admit})
	if err == nil {
		err = result.Err()
	}
	if err != nil {
		return none, err
	}

	state = m.state()
	n, ok := state.NodeByID(n.ID)
	if !ok {
		return none, rpc.Errorf(rpc.Conflict, "the node was removed while it was joining")
	}
	m.cfg.Log.Info("a node joined", "name", n.Name, "roles", n.Roles(), "addr", n.Addr)
	admission := nodeapi.Admission{GossipKey: m.cfg.GossipKey, State: state.Shared()}
	admission.Certificate, err = m.certify(a.Request, nodeapi.Identity(n), pki.NodeLifetime, host)
	if err == nil && n.Master {
		admission.Authority, err = m.cfg.Authority.Marshal()
	}
	return admission, err
}

// sign renews the caller's certificate, or gives one to a worker that it runs.
func (m *Master) sign(ctx context.Context, s nodeapi.Signing) (workerapi.Certificate, error) {
	caller := nodeapi.Caller(ctx)
	if s.Worker == nil {
		return m.certify(s.Request, caller, pki.NodeLifetime, s.Host)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	state, err := m.cfg.Link.View.Await(ctx, func(state *catalog.State) bool { return state.Version >= s.Revision })
	if err != nil {
		return workerapi.Certificate{}, rpc.Errorf(rpc.Unavailable, "this master has not heard of the worker yet")
	}
	t, slot := state.TopologyByID(s.Worker.Topology), int(s.Worker.Slot)
	if t == nil || slot < 0 || slot >= len(t.Slots) || t.Slots[slot].Node != caller.Node {
		return workerapi.Certificate{}, rpc.Errorf(rpc.Replaced, "slot %d no longer runs on %s", slot, caller.Node)
	}
	return m.certify(s.Request, pki.Identity{Topology: t.ID, Slot: s.Worker.Slot}, pki.WorkerLifetime)
}

func (m *Master) certify(request []byte, id pki.Identity, lifetime time.Duration, hosts ...string) (workerapi.Certificate, error) {
	leaf, err := m.cfg.Authority.Sign(request, id, lifetime, hosts...)
	if err != nil {
		return workerapi.Certificate{}, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	return workerapi.Certificate{Leaf: leaf, CA: m.cfg.Authority.Certificate()}, nil
}
