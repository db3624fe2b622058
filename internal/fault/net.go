//go:build chaos

package fault

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// retransmission is what a lost segment costs TCP.
	retransmission = 200 * time.Millisecond
	// window is how much a slow connection can have on its way.
	window = 1 << 20
)

// A fate is what the rules do to one packet.
type fate struct {
	cut, lost bool
	delay     time.Duration
}

func (a *agent) fateOf(from, to net.Addr, plane Plane) fate {
	var f fate
	for _, l := range a.current().Links {
		if !l.Covers(ipOf(from), ipOf(to), plane) {
			continue
		}
		lost := rand.Float64() < l.Loss
		if lost || l.Delay > 0 {
			a.tookEffect(l.ID)
		}
		f = fate{f.cut || l.Loss >= 1, f.lost || lost, f.delay + l.Delay/2 + rand.N(l.Delay/2+1)}
	}
	return f
}

func ipOf(addr net.Addr) netip.Addr {
	if a, ok := addr.(interface{ AddrPort() netip.AddrPort }); ok {
		return a.AddrPort().Addr().Unmap()
	}
	return netip.Addr{}
}

// Conn returns the connection, subject to the harness's network faults.
func Conn(c net.Conn, plane Plane) net.Conn {
	if self == nil {
		return c
	}
	return &stream{Conn: c, agent: self, plane: plane}
}

// A stream applies faults at the receiving end. So, as on a real network, writes
// into a cut succeed until the buffers fill, and arrive late when it heals, even
// if their sender has given up or died since.
type stream struct {
	net.Conn
	agent *agent
	plane Plane

	closed   atomic.Bool
	deadline atomic.Pointer[time.Time]

	mu sync.Mutex // held through a Read
	// held and then failure were read from the socket, and may be seen from due on.
	held    []byte
	failure error
	due     time.Time
}

func (s *stream) inbound() fate { return s.agent.fateOf(s.RemoteAddr(), s.LocalAddr(), s.plane) }

// local reports whether an error is of this end's own making.
func local(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed)
}

func (s *stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held) == 0 && s.failure == nil {
		n, err := s.Conn.Read(p)
		f := s.inbound()
		if local(err) || f == (fate{}) {
			return n, err
		}
		s.hold(p[:n:len(p)], err, f)
	}
	if err := s.await(); err != nil {
		return 0, err
	}
	if len(s.held) == 0 {
		return 0, s.failure
	}
	n := copy(p, s.held)
	s.held = s.held[n:]
	return n, nil
}

// hold keeps back what was read, and with it what else has come, so that a delay
// is paid once for a window and not for each small read.
func (s *stream) hold(data []byte, err error, f fate) {
	s.held, s.failure, s.due = bytes.Clone(data), err, time.Now().Add(f.delay)
	if f.lost && !f.cut {
		s.due = s.due.Add(retransmission)
	}
	if len(data) == cap(data) {
		s.held = appendWaiting(s.held, s.Conn)
	}
}

func (s *stream) await() error {
	for {
		switch deadline := s.deadline.Load(); {
		case s.closed.Load():
			return net.ErrClosed
		case deadline != nil && !deadline.IsZero() && time.Now().After(*deadline):
			return os.ErrDeadlineExceeded
		case !time.Now().Before(s.due) && !s.inbound().cut:
			return nil
		}
		time.Sleep(2 * poll)
	}
}

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	if err != nil && !local(err) && s.inbound().cut {
		return len(p), nil // The peer's reset cannot have come through.
	}
	return n, err
}

func (s *stream) Close() error {
	s.closed.Store(true)
	return s.Conn.Close()
}

func (s *stream) SetDeadline(t time.Time) error {
	s.deadline.Store(&t)
	return s.Conn.SetDeadline(t)
}

func (s *stream) SetReadDeadline(t time.Time) error {
	s.deadline.Store(&t)
	return s.Conn.SetReadDeadline(t)
}

// appendWaiting appends the bytes that a socket has ready, and does not block.
func appendWaiting(b []byte, c net.Conn) []byte {
	socket, ok := c.(syscall.Conn)
	if !ok {
		return b
	}
	if raw, err := socket.SyscallConn(); err == nil {
		b = slices.Grow(b, window)
		_ = raw.Read(func(fd uintptr) bool { // The next Read meets any error again.
			n, _ := syscall.Read(int(fd), b[len(b):cap(b)])
			b = b[:len(b)+max(n, 0)]
			return true
		})
	}
	return b
}

// PacketConn returns the socket, subject to the harness's network faults.
func PacketConn(c net.PacketConn, plane Plane) net.PacketConn {
	udp, ok := c.(*net.UDPConn)
	if self == nil || !ok {
		return c
	}
	return &datagrams{udp, self, plane}
}

// A plainSocket hides the methods by which QUIC would get around WriteTo.
type plainSocket interface {
	net.PacketConn
	SetReadBuffer(int) error
	SetWriteBuffer(int) error
}

// datagrams applies faults at the sending end.
type datagrams struct {
	plainSocket
	agent *agent
	plane Plane
}

func (d *datagrams) WriteTo(p []byte, to net.Addr) (int, error) {
	switch f := d.agent.fateOf(d.LocalAddr(), to, d.plane); {
	case f.lost:
	case f.delay > 0:
		late := bytes.Clone(p)
		time.AfterFunc(f.delay, func() { _, _ = d.plainSocket.WriteTo(late, to) }) // A failure is a loss.
	default:
		return d.plainSocket.WriteTo(p, to)
	}
	return len(p), nil
}
