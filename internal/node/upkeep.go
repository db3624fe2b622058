package node

import (
	"context"
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/uplink"
)

// remember keeps the view on disk, so that after a restart the node can find the
// masters, check tokens and give a status even if they have no quorum. It also keeps
// the seeds up with the masters, and the spare credentials with renewals.
func (n *node) remember(ctx context.Context) {
	saved, failing, certified := n.view.State(), false, n.creds.Leaf()
	for self := n.member; ; {
		live := uplink.Tick(ctx, time.Second)
		if masters := n.view.State().Masters(); len(masters) > 0 && !slices.EqualFunc(masters, self.Seeds, sameNode) {
			next := self
			if next.Seeds = masters; save(n.dir, memberFile, next) == nil { // It is tried again.
				self = next
				n.dir.mendIdentity(n.log)
			}
		}
		if leaf := n.creds.Leaf(); leaf != certified {
			certified = leaf
			n.dir.mendIdentity(n.log)
		}
		if state := n.view.State(); state.Revision != saved.Revision || !live && state != saved {
			err := save(n.dir, viewFile, state)
			if err == nil {
				saved = state
			} else if !failing {
				n.log.Warn("cannot save the node's view of the cluster", "error", err)
			}
			failing = err != nil
		}
		if !live {
			return
		}
	}
}

func sameNode(a, b catalog.Node) bool { return a.ID == b.ID && a.Addr == b.Addr }

// renew keeps the node's certificate fresh, and naming its advertised host.
func (n *node) renew(ctx context.Context) {
	sign := func(ctx context.Context, request []byte) (leaf, ca []byte, err error) {
		if n.authority != nil {
			leaf, err = n.authority.Sign(request, nodeapi.Identity(n.Node), pki.NodeLifetime, n.host())
			return leaf, n.authority.Certificate(), err
		}
		signed, err := uplink.Call(ctx, n.link, nodeapi.Sign, nodeapi.Signing{Request: request, Host: n.host()})
		return signed.Leaf, signed.CA, err
	}
	path := n.dir.file(credentialsFile)
	for n.creds.Leaf().VerifyHostname(n.host()) != nil && n.creds.Renew(ctx, sign, path) != nil && uplink.Pause(ctx, time.Second) {
		n.log.Debug("waiting to have the new address certified")
	}
	n.creds.KeepFresh(ctx, sign, path, n.log)
}

// announce passes on the nodes' addresses whenever they change.
func (n *node) announce(ctx context.Context, members func(addrs []string)) {
	var told []string
	for {
		state, changed := n.view.Watch()
		var addrs []string
		for _, other := range state.SortedNodes(nil) {
			addrs = append(addrs, other.Addr)
		}
		if len(addrs) > 0 && !slices.Equal(addrs, told) {
			told = addrs
			members(addrs)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}
