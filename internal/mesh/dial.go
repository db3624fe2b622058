package mesh

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/rpc"
)

const (
	dialTimeout = time.Second
	// A peer that answers no ping is frozen or cut off, and its connection is dropped.
	pingAfter, pingTimeout = 500 * time.Millisecond, 1500 * time.Millisecond
)

// Dial connects to a service at another port, from this one's address. A failure
// has the code rpc.Unavailable, since nothing was sent.
func (p *Port) Dial(ctx context.Context, addr string, service Service, config *tls.Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var dialer net.Dialer
	if ip := p.Addr().IP; !ip.IsUnspecified() {
		dialer.LocalAddr = &net.TCPAddr{IP: ip}
	}
	raw, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, rpc.Errorf(rpc.Unavailable, "%v", err)
	}
	config = config.Clone()
	config.NextProtos = service.Protocols
	conn := tls.Client(fault.Conn(raw, service.Plane), config)
	if err := conn.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%w: %w", rpc.Errorf(rpc.Unavailable, "TLS with %s", addr), err)
	}
	return conn, nil
}

// HTTPClient returns a client whose connections come from dial, which is given
// the host and port of the URL.
func HTTPClient(dial func(ctx context.Context, addr string) (*tls.Conn, error)) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialTLSContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			conn, err := dial(ctx, addr)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		ForceAttemptHTTP2: true,
		IdleConnTimeout:   time.Minute,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}}
}
