// Package mesh is a node's one port, and its connections to other nodes. Every
// stream is TLS, and ALPN says which service it is for. The exception is plain
// HTTP from the same machine, for browsers.
package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/spoutlog"
)

const (
	handshakeTimeout = 5 * time.Second
	// maxHandshakes bounds the connections that have yet to reach their service.
	maxHandshakes = 1024
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16
)

// A Service is one use of the port.
type Service struct {
	// Protocols are its ALPN names.
	Protocols []string
	Plane     fault.Plane
}

// The services that every node knows.
var (
	// HTTP also takes the clients that name no protocol.
	HTTP   = Service{[]string{"h2", "http/1.1"}, fault.Control}
	Raft   = Service{[]string{"spate-raft/1"}, fault.Control}
	Gossip = Service{[]string{"spate-gossip/1"}, fault.Control}
	Keeper = Service{[]string{spoutlog.ALPN}, fault.Data}
	// Probe echoes each byte. It shows that the data plane is open.
	Probe = Service{[]string{"spate-probe/1"}, fault.Data}
	// plain has a name that ALPN cannot carry, so no TLS client reaches it.
	plain = Service{[]string{""}, fault.Control}
)

// A Port is one port number, for TCP and for UDP.
type Port struct {
	// Packets is the UDP side.
	Packets net.PacketConn
	tcp     net.Listener

	mu     sync.Mutex
	routes []*route
}

// Listen binds HOST:PORT. With port 0 it finds a number that is free for both.
func Listen(bind string) (*Port, error) {
	host, port, err := net.SplitHostPort(bind)
	if err != nil {
		return nil, err
	}
	for tries := 1; ; tries++ {
		tcp, err := net.Listen("tcp", bind)
		if err != nil {
			return nil, err
		}
		udp, err := net.ListenPacket("udp", net.JoinHostPort(host, strconv.Itoa(tcp.Addr().(*net.TCPAddr).Port)))
		if err == nil {
			return &Port{tcp: tcp, Packets: fault.PacketConn(udp, fault.Control)}, nil
		}
		tcp.Close()
		if port != "0" || tries == 10 || !errors.Is(err, syscall.EADDRINUSE) {
			return nil, err
		}
	}
}

// Addr returns the bound address.
func (p *Port) Addr() *net.TCPAddr { return p.tcp.Addr().(*net.TCPAddr) }

// Close releases the port.
func (p *Port) Close() {
	p.tcp.Close()
	p.Packets.Close()
}

// Route returns a listener for a service. Its connections are *tls.Conn, with
// the handshake done. It takes the place of any earlier one for that service.
func (p *Port) Route(service Service, config *tls.Config) net.Listener {
	config.NextProtos = service.Protocols
	return p.route(service, config)
}

// RoutePlain returns a listener for the connections that are not TLS and come from
// loopback. Those from elsewhere are refused.
func (p *Port) RoutePlain() net.Listener { return p.route(plain, nil) }

func (p *Port) route(service Service, config *tls.Config) net.Listener {
	r := &route{service: service, config: config, addr: p.tcp.Addr(), conns: make(chan net.Conn)}
	r.open, r.close = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routes = append(slices.DeleteFunc(p.routes, func(old *route) bool { return slices.Equal(old.service.Protocols, service.Protocols) }), r)
	return r
}

func (p *Port) routeFor(protocols []string) *route {
	if len(protocols) == 0 {
		protocols = HTTP.Protocols
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.routes {
		if slices.ContainsFunc(protocols, func(name string) bool { return slices.Contains(r.service.Protocols, name) }) {
			return r
		}
	}
	return nil
}

// Serve hands connections to their services until ctx ends.
func (p *Port) Serve(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { p.tcp.Close() })()
	var wg sync.WaitGroup
	defer wg.Wait()
	pending := make(chan struct{}, maxHandshakes)
	for {
		conn, err := p.tcp.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // Out of descriptors, most likely.
			time.Sleep(50 * time.Millisecond)
			continue
		}
		pending <- struct{}{}
		wg.Go(func() {
			if !p.admit(ctx, conn) {
				conn.Close()
			}
			<-pending
		})
	}
}

// admit reports whether a service took the connection.
func (p *Port) admit(ctx context.Context, raw net.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	socket := &lateConn{Conn: raw, first: make([]byte, 1)}
	if _, err := io.ReadFull(raw, socket.first); err != nil {
		return false
	}
	to := p.routeFor(plain.Protocols)
	if to != nil && socket.first[0] != tlsHandshake && raw.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		socket.Conn = fault.Conn(raw, plain.Plane)
		return to.offer(ctx, socket, socket)
	}
	conn := tls.Server(socket, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if to = p.routeFor(hello.SupportedProtos); to == nil {
			return nil, fmt.Errorf("no service speaks %q", hello.SupportedProtos)
		}
		socket.Conn = fault.Conn(raw, to.service.Plane)
		return to.config, nil
	}})
	err := conn.Handshake()
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		_, _ = io.WriteString(raw, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks only TLS: use https, or for the web UI run `spate ui --port 0`.\n")
	}
	if err != nil {
		socket.Close()
		return false
	}
	return to.offer(ctx, conn, socket)
}

// A lateConn gets its fault hooks once the client's hello has named its plane.
type lateConn struct {
	net.Conn
	// first was read to tell TLS from plain HTTP, and is read again.
	first []byte
}

func (c *lateConn) Read(b []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.first)
	c.first = c.first[n:]
	return n, nil
}

type route struct {
	service Service
	config  *tls.Config
	addr    net.Addr
	conns   chan net.Conn
	open    context.Context
	close   context.CancelFunc
}

// offer reports whether the service took conn. If not, it closes the socket beneath.
func (r *route) offer(ctx context.Context, conn net.Conn, socket *lateConn) bool {
	select {
	case r.conns <- conn:
		return true
	case <-r.open.Done():
	case <-ctx.Done():
	}
	socket.Close()
	return false
}

func (r *route) Accept() (net.Conn, error) {
	select {
	case conn := <-r.conns:
		return conn, nil
	case <-r.open.Done():
		return nil, net.ErrClosed
	}
}

func (r *route) Addr() net.Addr { return r.addr }

func (r *route) Close() error {
	r.close()
	return nil
}
