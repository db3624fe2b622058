package workerapi

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/spate-stream/spate/internal/rpc"
)

const (
	// maxCalls bounds the calls that are open on one socket; more wait their turn.
	maxCalls = 1000
	// callWindow bounds the unread bytes of one call. The socket's window covers
	// every call's, so that sends which are held up cannot starve a Report.
	callWindow = 256 << 10
)

// Inherited returns the socket that a worker was given as NodeFD or WorkerFD.
// The worker's own children do not inherit it.
func Inherited(fd uintptr) (net.Conn, error) {
	file := os.NewFile(fd, "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("%s=%s is only for programs that a node starts: descriptor %d: %w", EnvMode, ModeWorker, fd, err)
	}
	return conn, nil
}

// A Caller is the calling end of a socket. Pass its Target to a method's Call.
// It never reconnects: once Done is closed, every call fails.
type Caller struct {
	rpc.Target
	conn *watchedConn
}

// NewCaller takes over conn. It does not wait for the other end to serve.
func NewCaller(conn net.Conn) (*Caller, error) {
	c := &Caller{conn: watch(conn)}
	transport := &http.Transport{
		Protocols:   plainHTTP2(),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return c.conn, nil },
	}
	client, err := transport.NewClientConn(context.Background(), "http", "spate:80")
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("start HTTP/2 on the socket: %w", err)
	}
	c.Target = rpc.Target{Client: &http.Client{Transport: client}, URL: "http://spate"}
	return c, nil
}

// Done is closed once the socket has been closed, by either end.
func (c *Caller) Done() <-chan struct{} { return c.conn.closed }

// Close closes the socket, and so fails the calls that are open.
func (c *Caller) Close() error { return c.conn.Close() }

// Serve answers calls on conn until the other end closes it or ctx ends. It
// then closes conn, which cancels the contexts of the calls that are open.
func Serve(ctx context.Context, conn net.Conn, handler http.Handler) {
	watched := watch(conn)
	defer watched.Close()
	defer context.AfterFunc(ctx, func() { watched.Close() })()
	server := &http.Server{
		Handler:   handler,
		Protocols: plainHTTP2(),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxCalls,
			MaxReceiveBufferPerStream:     callWindow,
			MaxReceiveBufferPerConnection: maxCalls * callWindow,
		},
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	_ = server.Serve(&soleListener{conn: watched}) // It always ends with net.ErrClosed.
}

func plainHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

// A watchedConn tells when it is closed, which net/http does when a read fails.
type watchedConn struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func watch(conn net.Conn) *watchedConn {
	return &watchedConn{Conn: conn, closed: make(chan struct{})}
}

func (c *watchedConn) Close() error {
	var err error
	c.once.Do(func() {
		err = c.Conn.Close()
		close(c.closed)
	})
	return err
}

// A soleListener accepts one connection, and ends when that does.
type soleListener struct {
	conn     *watchedConn
	accepted bool
}

func (l *soleListener) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.conn.closed
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error   { return l.conn.Close() }
func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }
