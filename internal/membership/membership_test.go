package membership_test

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/membership"
	"github.com/spate-stream/spate/internal/mesh"
)

// A network is members on loopback. Each is named by its id, which on its own
// machine resolves to an address that is of no use to the others.
type network struct {
	t *testing.T
	// useless is a port that nothing reads.
	useless netip.AddrPort

	mu    sync.Mutex
	addrs map[string]netip.AddrPort
}

type member struct {
	*membership.Gossip
	stop func()
	// cut drops all that it sends and receives.
	cut     atomic.Bool
	packets atomic.Int64 // received
}

type cuttable struct {
	net.PacketConn
	m *member
}

func (c cuttable) ReadFrom(p []byte) (int, net.Addr, error) {
	n, from, err := c.PacketConn.ReadFrom(p)
	if c.m.packets.Add(1); c.m.cut.Load() {
		n = 0
	}
	return n, from, err
}

func (c cuttable) WriteTo(p []byte, to net.Addr) (int, error) {
	if c.m.cut.Load() {
		return len(p), nil
	}
	return c.PacketConn.WriteTo(p, to)
}

type cuttableListener struct {
	net.Listener
	m *member
}

func (l cuttableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && l.m.cut.Load() {
		conn.Close()
	}
	return conn, err
}

func newNetwork(t *testing.T) *network {
	t.Parallel()
	port, err := mesh.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(port.Close)
	return &network{t: t, useless: port.Addr().AddrPort(), addrs: map[string]netip.AddrPort{}}
}

func (n *network) listen() (net.Listener, net.PacketConn) {
	for {
		streams, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			n.t.Fatal(err)
		}
		if packets, err := net.ListenPacket("udp4", streams.Addr().String()); err == nil {
			return streams, packets
		}
		streams.Close()
	}
}

func (n *network) start(id string, key byte, barred string) *member {
	streams, packets := n.listen()
	n.mu.Lock()
	n.addrs[id] = streams.Addr().(*net.TCPAddr).AddrPort()
	n.mu.Unlock()
	addrs := func() map[string]netip.AddrPort {
		n.mu.Lock()
		defer n.mu.Unlock()
		return maps.Clone(n.addrs)
	}
	m := &member{}
	var err error
	m.Gossip, err = membership.Start(membership.Config{
		ID: id, Addr: id + ":1", Key: bytes.Repeat([]byte{key}, membership.KeySize), Log: slog.New(slog.DiscardHandler),
		Packets: cuttable{packets, m}, Listener: cuttableListener{streams, m},
		Barred: func(other string) bool { return other == barred },
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			if m.cut.Load() {
				return nil, net.ErrClosed
			}
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		},
		Known: func() map[string]string {
			known := make(map[string]string)
			for other := range addrs() {
				known[other] = other + ":1"
			}
			return known
		},
		Resolve: func(_ context.Context, addr string) (netip.AddrPort, error) {
			host, _, err := net.SplitHostPort(addr)
			if host == id {
				return n.useless, err
			}
			return addrs()[host], err
		},
	})
	if err != nil {
		n.t.Fatal(err)
	}
	m.stop = sync.OnceFunc(func() {
		if err := m.Close(); err != nil {
			n.t.Error(err)
		}
	})
	n.t.Cleanup(m.stop)
	return m
}

func (n *network) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (m *member) sees(ids ...string) bool {
	members, alive := m.Members(), 0
	for _, other := range members {
		if other.Alive {
			alive++
		}
	}
	for _, id := range ids {
		if !members[id].Alive {
			return false
		}
	}
	return alive == len(ids)
}

func TestMembersAreProbedWhereTheirNamesResolveForTheProber(t *testing.T) {
	n := newNetwork(t)
	a, b := n.start("a", 1, ""), n.start("b", 1, "")
	n.await("each gets the other's packets", func() bool {
		return a.packets.Load() > 10 && b.packets.Load() > 10 && a.sees("a", "b") && b.sees("a", "b")
	})
	if got := a.Members()["b"].Addr; got != "b:1" {
		t.Errorf("b advertises %q", got)
	}
}

func TestADeadMemberIsFoundAndMayReturnElsewhere(t *testing.T) {
	n := newNetwork(t)
	a, b, c := n.start("a", 1, ""), n.start("b", 1, ""), n.start("c", 1, "")
	n.await("all have met", func() bool { return a.sees("a", "b", "c") && b.sees("a", "b", "c") })
	// Its port stays bound, so that no other process gets its packets.
	c.cut.Store(true)
	n.await("c is given up", func() bool { return a.sees("a", "b") && b.sees("a", "b") })
	again := n.start("c", 1, "")
	n.await("c is back", func() bool { return again.packets.Load() > 10 && a.sees("a", "b", "c") && again.sees("a", "b", "c") })
}

func TestAPartitionHeals(t *testing.T) {
	n := newNetwork(t)
	a, b := n.start("a", 1, ""), n.start("b", 1, "")
	met := func() bool { return a.sees("a", "b") && b.sees("a", "b") }
	n.await("they have met", met)
	b.cut.Store(true)
	n.await("each has given up the other", func() bool { return a.sees("a") && b.sees("b") })
	b.cut.Store(false)
	n.await("they have met again", met)
}

func TestStrangersAndRemovedMembersStayOut(t *testing.T) {
	n := newNetwork(t)
	stranger, _ := n.start("stranger", 2, ""), n.start("removed", 1, "")
	a, b := n.start("a", 1, "removed"), n.start("b", 1, "removed")
	n.await("a and b have gossiped for a while", func() bool { return a.packets.Load() > 15 && a.sees("a", "b") && b.sees("a", "b") })
	if len(a.Members()) != 2 || len(stranger.Members()) != 1 {
		t.Errorf("a knows %v, and the stranger %v", a.Members(), stranger.Members())
	}
}
