// Package membership says which nodes seem alive, by gossip with serf. It is a
// hint: only Raft decides.
//
// Probes are UDP, encrypted with a key that the cluster shares. Streams are the
// caller's, and so can be authenticated node by node.
package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"
)

const (
	// A dead node is reported in five to eight times this.
	probeInterval  = 200 * time.Millisecond
	rejoinInterval = 500 * time.Millisecond
	resolveTimeout = 5 * time.Second
	addrTag        = "addr"
)

// KeySize is the length of Config.Key.
const KeySize = 32

// Config describes one member.
type Config struct {
	// ID is never used by another member.
	ID string
	// Addr is the advertised HOST:PORT of both Packets and Listener.
	Addr    string
	Key     []byte
	Packets net.PacketConn
	// Listener and Dial carry streams, and must authenticate both ends.
	Listener net.Listener
	Dial     func(ctx context.Context, addr string) (net.Conn, error)
	// Known maps the members that there should be to their addresses. Those that
	// do not seem alive are called again and again.
	Known func() map[string]string
	// Barred reports whether a member has been expelled.
	Barred func(id string) bool
	// Resolve finds a HOST:PORT. It defaults to the system's resolver.
	Resolve func(ctx context.Context, addr string) (netip.AddrPort, error)
	Log     *slog.Logger
}

func resolve(ctx context.Context, addr string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.AddrPort{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.AddrPort{}, err
	}
	// IPv4 comes first, as it does where a name is bound.
	ip := ips[max(0, slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() }))]
	return netip.ParseAddrPort(net.JoinHostPort(ip.Unmap().String(), port))
}

// A Member is another's view of a node.
type Member struct {
	// Addr is what it advertises.
	Addr  string
	Alive bool
}

// A Gossip is one member's view of the others.
type Gossip struct {
	serf   *serf.Serf
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

// Start begins to gossip. It takes over cfg.Packets and cfg.Listener.
func Start(cfg Config) (*Gossip, error) {
	if cfg.Resolve == nil {
		cfg.Resolve = resolve
	}
	advertised, err := cfg.Resolve(context.Background(), cfg.Addr)
	if err != nil {
		return nil, fmt.Errorf("resolve the advertised address: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gossip{cancel: cancel}
	links := newTransport(ctx, cfg, advertised)
	g.wg.Go(links.readPackets)
	g.wg.Go(links.acceptStreams)

	logger := slog.NewLogLogger(cfg.Log.Handler(), slog.LevelDebug)
	list := memberlist.DefaultLANConfig()
	list.Transport, list.SecretKey, list.Logger = links, cfg.Key, logger
	list.ProbeInterval, list.ProbeTimeout = probeInterval, probeInterval/2
	list.SuspicionMult, list.SuspicionMaxTimeoutMult, list.AwarenessMaxMultiplier = 3, 2, 2
	list.GossipInterval = probeInterval / 2
	list.TCPTimeout = time.Second
	list.DeadNodeReclaimTime = time.Millisecond // A node may restart at a new address.
	list.EnableCompression = false

	conf := serf.DefaultConfig()
	conf.NodeName, conf.Tags = cfg.ID, map[string]string{addrTag: cfg.Addr}
	conf.MemberlistConfig, conf.Logger = list, logger
	conf.EnableNameConflictResolution, conf.DisableCoordinates = false, true
	conf.ReconnectTimeout = time.Hour
	conf.Merge = gate(cfg.Barred)
	if g.serf, err = serf.Create(conf); err != nil {
		cancel()
		err = errors.Join(fmt.Errorf("start gossip: %w", err), links.Shutdown())
		g.wg.Wait()
		return nil, err
	}
	g.wg.Go(func() { g.rejoin(ctx, links) })
	return g, nil
}

// Members returns, by id, every node that this one has seen lately.
func (g *Gossip) Members() map[string]Member {
	members := make(map[string]Member)
	for _, m := range g.serf.Members() {
		members[m.Name] = Member{Addr: m.Tags[addrTag], Alive: m.Status == serf.StatusAlive}
	}
	return members
}

// rejoin heals partitions, and finds the cluster in the first place.
func (g *Gossip) rejoin(ctx context.Context, links *transport) {
	for {
		seen, members := g.Members(), make(map[string]Member)
		var round sync.WaitGroup
		for id, addr := range links.cfg.Known() {
			// What a member last said of itself may be news that Raft cannot record yet.
			members[id] = cmp.Or(seen[id], Member{Addr: addr})
			if seen[id].Alive {
				continue
			}
			round.Go(func() {
				// Resolved here, because memberlist would ask DNS servers by itself.
				if to, err := links.cfg.Resolve(ctx, addr); err == nil {
					_, _ = g.serf.Join([]string{to.String()}, true) // The next round tries again.
				}
			})
		}
		links.lookUp(members)
		round.Wait()
		select {
		case <-ctx.Done():
			return
		case <-time.After(rejoinInterval):
		}
	}
}

// Close stops gossiping. The others see that as a failure.
func (g *Gossip) Close() error {
	g.cancel()
	err := g.serf.Shutdown()
	g.wg.Wait()
	return err
}

// A gate keeps barred members out.
type gate func(id string) bool

// NotifyMerge is called with a peer's whole list, and again with each member that
// is said to be alive. Refusing the list would shut out the peer.
func (barred gate) NotifyMerge(members []*serf.Member) error {
	if len(members) == 1 && barred(members[0].Name) {
		return fmt.Errorf("%s was removed from the cluster", members[0].Name)
	}
	return nil
}
