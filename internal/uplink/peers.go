package uplink

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/membership"
	"github.com/spate-stream/spate/internal/mesh"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// inspectTimeout keeps a frozen node from holding up a status.
const inspectTimeout = time.Second

// Peers reaches other nodes by id, wherever they are.
type Peers struct {
	Self   catalog.NodeID
	View   *View
	port   *mesh.Port
	creds  *pki.Credentials
	seeds  []catalog.Node
	gossip func() map[string]membership.Member
	// Streams have connections of their own, so that they hold up no heartbeat.
	calls, streams *http.Client
}

// NewPeers returns the peers of the node that creds name. Seeds are the masters
// to try while the view is empty.
func NewPeers(port *mesh.Port, creds *pki.Credentials, view *View, seeds []catalog.Node, gossip func() map[string]membership.Member) *Peers {
	p := &Peers{Self: catalog.NodeID(creds.Identity().Disk), View: view, port: port, creds: creds, seeds: seeds, gossip: gossip}
	dial := func(ctx context.Context, addr string) (*tls.Conn, error) {
		id, _, _ := net.SplitHostPort(addr)
		return p.Dial(ctx, catalog.NodeID(id), mesh.HTTP)
	}
	p.calls, p.streams = mesh.HTTPClient(dial), mesh.HTTPClient(dial)
	return p
}

// Close drops idle connections.
func (p *Peers) Close() {
	p.calls.CloseIdleConnections()
	p.streams.CloseIdleConnections()
}

// Gossip returns what gossip says of the nodes, by id.
func (p *Peers) Gossip() map[string]membership.Member { return p.gossip() }

// Nodes returns the cluster's nodes as far as they are known, by name.
func (p *Peers) Nodes() []catalog.Node {
	if nodes := p.View.State().SortedNodes(nil); len(nodes) > 0 {
		return nodes
	}
	return p.seeds
}

// addr prefers gossip, because a change of address may be what keeps Raft from
// recording it.
func (p *Peers) addr(id catalog.NodeID) string {
	if own := p.port.Addr(); id == p.Self && own.IP.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(own.Port))
	} else if id == p.Self {
		return own.String()
	}
	member := p.gossip()[string(id)]
	for _, n := range p.Nodes() {
		if n.ID == id && !member.Alive {
			return n.Addr
		}
	}
	return member.Addr
}

// Dial connects to a node's service, and checks that it is that node.
func (p *Peers) Dial(ctx context.Context, id catalog.NodeID, service mesh.Service) (*tls.Conn, error) {
	addr := p.addr(id)
	if addr == "" {
		return nil, rpc.Errorf(rpc.Unavailable, "the address of node %s is not known", id)
	}
	return p.port.Dial(ctx, addr, service, p.creds.ClientConfig(func(found pki.Identity) error {
		if !found.IsNode() || found.Disk != string(id) {
			return fmt.Errorf("the node that was there is gone, and %s answers in its place", found)
		}
		return nil
	}))
}

// DialKeeper is a spoutlog.Dialer.
func (p *Peers) DialKeeper(ctx context.Context, to logmeta.Member) (net.Conn, error) {
	conn, err := p.Dial(ctx, p.View.State().Nodes[to.Node].ID, mesh.Keeper)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Target returns a node to call.
func (p *Peers) Target(id catalog.NodeID) rpc.Target {
	return rpc.Target{Client: p.calls, URL: "https://" + string(id)}
}

// Stream makes a request whose body or reply may be long. The caller closes the reply.
func (p *Peers) Stream(ctx context.Context, id catalog.NodeID, method, path string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+string(id)+path, body)
	if err != nil {
		return nil, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	resp, err := p.streams.Do(req)
	if err != nil {
		return nil, plain(err)
	}
	if err := rpc.ReadError(resp); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp.Body, nil
}

// Inspect asks the given nodes about their slots of one topology, or of all for
// "". A node that does not answer promptly is left out.
func (p *Peers) Inspect(ctx context.Context, nodes []catalog.Node, topology meta.TopologyID) []catalog.WorkerReport {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var (
		mu  sync.Mutex
		all []catalog.WorkerReport
		wg  sync.WaitGroup
	)
	for _, n := range nodes {
		wg.Go(func() {
			reports, _ := nodeapi.Inspect.Call(ctx, p.Target(n.ID), topology)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, reports...)
		})
	}
	wg.Wait()
	return all
}

// Sight asks a topology's workers how they are.
func (p *Peers) Sight(ctx context.Context, state *catalog.State, t *catalog.Topology) catalog.Sighting {
	hosts := make(map[meta.NodeName]bool)
	for _, slot := range t.Slots {
		hosts[slot.Node] = true
	}
	return t.Sight(p.Inspect(ctx, state.SortedNodes(func(n catalog.Node) bool { return n.Alive && hosts[n.Name] }), t.ID))
}
