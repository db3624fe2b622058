// Package transport carries frames between workers over QUIC. A connection is
// one ordered stream each way, which its receiver always drains: flow control
// between tasks is the worker's, by credit.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/spate-stream/spate/internal/fault"
)

// ALPN names the protocol, and versions the frames that it carries.
const ALPN = "spate-tuples/1"

// window is fixed, since QUIC's own tuning seldom grows it on a fast network.
const window = 8 << 20

var config = &quic.Config{
	MaxIdleTimeout:                 3 * time.Second,
	KeepAlivePeriod:                250 * time.Millisecond,
	InitialStreamReceiveWindow:     window,
	MaxStreamReceiveWindow:         window,
	InitialConnectionReceiveWindow: 2 * window,
	MaxConnectionReceiveWindow:     2 * window,
	MaxIncomingStreams:             -1,
	MaxIncomingUniStreams:          1,
	InitialPacketSize:              1200, // The default does not fit some tunnels.
}

// An Endpoint dials and accepts on one UDP socket.
type Endpoint struct {
	socket   net.PacketConn
	quic     *quic.Transport
	listener *quic.Listener
	client   *tls.Config
}

// Listen binds any free port of host. The TLS configs decide who may connect.
func Listen(host string, server, client *tls.Config) (*Endpoint, error) {
	return Ports{}.Listen(host, server, client)
}

// Listen binds one of the ports.
func (p Ports) Listen(host string, server, client *tls.Config) (*Endpoint, error) {
	socket, err := p.bind(host)
	if err != nil {
		return nil, fmt.Errorf("listen for tuples: %w", err)
	}
	e := &Endpoint{socket: socket, quic: &quic.Transport{Conn: fault.PacketConn(socket, fault.Data)}, client: withALPN(client)}
	if e.listener, err = e.quic.Listen(withALPN(server), config); err != nil {
		return nil, errors.Join(fmt.Errorf("listen for tuples: %w", err), socket.Close())
	}
	return e, nil
}

func withALPN(c *tls.Config) *tls.Config {
	c = c.Clone()
	c.NextProtos = []string{ALPN}
	return c
}

// Addr returns the address that the endpoint is bound to.
func (e *Endpoint) Addr() *net.UDPAddr { return e.socket.LocalAddr().(*net.UDPAddr) }

// Dial connects to a host and port. The peer may yet refuse this end's
// certificate, so the caller should wait for a first frame.
func (e *Endpoint) Dial(ctx context.Context, addr string) (*Conn, error) {
	to, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return nil, err
	}
	conn, err := e.quic.Dial(ctx, to, e.client, config)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", addr, err)
	}
	return newConn(conn), nil
}

// Accept waits for a peer whose certificate has been checked.
func (e *Endpoint) Accept(ctx context.Context) (*Conn, error) {
	conn, err := e.listener.Accept(ctx)
	if err != nil {
		return nil, err
	}
	return newConn(conn), nil
}

// Close drops every connection without telling the peers, and frees the port.
func (e *Endpoint) Close() error { return errors.Join(e.quic.Close(), e.socket.Close()) }
