package membership

import (
	"bytes"
	"context"
	"errors"
	"net"
	"time"

	"github.com/hashicorp/memberlist"
)

// A transport is a memberlist.Transport on the node's own port.
type transport struct {
	ctx        context.Context
	cfg        Config
	advertised *net.UDPAddr
	packets    chan *memberlist.Packet
	streams    chan net.Conn
}

func newTransport(ctx context.Context, cfg Config, advertised *net.UDPAddr) *transport {
	return &transport{ctx, cfg, advertised, make(chan *memberlist.Packet), make(chan net.Conn)}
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
	if ip := t.advertised.IP.To4(); ip != nil {
		return ip, t.advertised.Port, nil
	}
	return t.advertised.IP, t.advertised.Port, nil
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
