package membership

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// A transport is a memberlist.NodeAwareTransport on the node's own port.
type transport struct {
	ctx        context.Context
	cfg        Config
	advertised netip.AddrPort
	packets    chan *memberlist.Packet
	streams    chan net.Conn
	// named has, by id, the members that advertise a host name, as it resolves here.
	// Memberlist spreads what each name means on its own machine, which is often loopback.
	named atomic.Pointer[map[string]lookup]
}

type lookup struct{ advertised, resolved string }

func newTransport(ctx context.Context, cfg Config, advertised netip.AddrPort) *transport {
	t := &transport{ctx: ctx, cfg: cfg, advertised: advertised, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	t.named.Store(&map[string]lookup{})
	return t
}

// lookUp resolves the names that are new, or whose members do not seem alive.
func (t *transport) lookUp(members map[string]Member) {
	named := make(map[string]lookup)
	for id, m := range members {
		if _, err := netip.ParseAddrPort(m.Addr); err == nil {
			continue
		}
		found := (*t.named.Load())[id]
		if found.advertised != m.Addr || !m.Alive {
			if to, err := t.cfg.Resolve(t.ctx, m.Addr); err == nil {
				found = lookup{m.Addr, to.String()}
			}
		}
		named[id] = found
	}
	t.named.Store(&named)
}

func (t *transport) route(to memberlist.Address) string {
	return cmp.Or((*t.named.Load())[to.Name].resolved, to.Addr)
}

func (t *transport) WriteToAddress(b []byte, to memberlist.Address) (time.Time, error) {
	return t.WriteTo(b, t.route(to))
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return t.DialTimeout(t.route(to), timeout)
}

func (t *transport) readPackets() {
	buf := make([]byte, 1<<16)
	for {
		n, from, err := t.cfg.Packets.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || n == 0 {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(buf[:n]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *transport) acceptStreams() {
	for {
		conn, err := t.cfg.Listener.Accept()
		if err != nil {
			return
		}
		select {
		case t.streams <- conn:
		case <-t.ctx.Done():
			conn.Close()
		}
	}
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertised.Addr().AsSlice(), int(t.advertised.Port()), nil
}

func (t *transport) WriteTo(b []byte, addr string) (time.Time, error) {
	to, err := net.ResolveUDPAddr("udp", addr)
	if err == nil {
		_, err = t.cfg.Packets.WriteTo(b, to)
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	return t.cfg.Dial(ctx, addr)
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *transport) Shutdown() error {
	return errors.Join(t.cfg.Packets.Close(), t.cfg.Listener.Close())
}
