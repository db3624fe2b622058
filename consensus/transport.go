package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	callTimeout = 1500 * time.Millisecond
	redialEvery = 100 * time.Millisecond
)

var errStalled = errors.New("this member's disk is stalled")

// A transport is Raft's own, with guards against its known faults.
type transport struct {
	*raft.NetworkTransport
	streams *streams
	stalled func() bool
	raft    atomic.Pointer[raft.Raft]
	pacer   pacer
}

func newTransport(alive context.Context, self ID, l net.Listener, dial func(context.Context, string) (net.Conn, error), stalled func() bool, log *slog.Logger) *transport {
	s := &streams{Listener: l, alive: alive, self: self, dial: dial}
	return &transport{streams: s, stalled: stalled, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  s,
		Logger:  raftLogger(log),
		MaxPool: 2,
		Timeout: callTimeout,
		// A pipeline can wedge after a follower's disk stalls.
		MaxRPCsInFlight: 1,
	})}
}

// SetHeartbeatHandler declines the fast path. On it, the term can rise while a
// deposed leader is stamping entries, and replicas then diverge.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	if heartbeat {
		due := t.pacer.due(id, time.Now())
		pause(t.streams.alive, time.Until(due))
		defer func() { t.pacer.sent(id, due, time.Now()) }()
	}
	// Heartbeats do not touch the disk, and would keep a stalled leader in office.
	err := errStalled
	if !t.stalled() {
		err = t.NetworkTransport.AppendEntries(id, target, req, resp)
	}
	if err != nil && !heartbeat {
		t.awaitPeer(id, req.Term)
	}
	return err
}

func (t *transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.NetworkTransport.InstallSnapshot(id, target, req, resp, data)
	if err != nil {
		t.awaitPeer(id, req.Term)
	}
	return err
}

// awaitPeer holds a failure back until the peer can be reached. Raft's backoff
// doubles with each failure, and would leave a returning member idle for 10 s.
func (t *transport) awaitPeer(id raft.ServerID, term uint64) {
	for pause(t.streams.alive, redialEvery) {
		r := t.raft.Load()
		if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term ||
			!slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id }) {
			return
		}
		if t.stalled() {
			continue
		}
		if conn, err := t.streams.Dial(raft.ServerAddress(id), callTimeout); err == nil {
			conn.Close()
			return
		}
	}
}

// streams is a raft.StreamLayer. The accepting end speaks first, so that the
// other can tell that it is the member that it wants:
//
//	| length: 1 | ID |
type streams struct {
	net.Listener
	alive context.Context
	self  ID
	dial  func(context.Context, string) (net.Conn, error)
}

func (s *streams) Addr() net.Addr { return address(s.self) }

func (s *streams) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	// The greeting fits in the socket's buffer, and Raft's first read meets any failure.
	_, _ = conn.Write(append([]byte{byte(len(s.self))}, s.self...))
	return s.own(conn), nil
}

func (s *streams) Dial(target raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.alive, timeout)
	defer cancel()
	conn, err := s.dial(ctx, ID(target).Name())
	if err != nil {
		return nil, err
	}
	release := context.AfterFunc(ctx, func() { conn.Close() })
	var greeting [256]byte
	_, err = io.ReadFull(conn, greeting[:1])
	found := greeting[1 : 1+int(greeting[0])]
	if err == nil {
		_, err = io.ReadFull(conn, found)
	}
	if err == nil && string(found) != string(target) {
		err = fmt.Errorf("member %s is gone, and %s answers in its place", target, found)
	}
	if !release() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return s.own(conn), nil
}

// own makes a connection close with the member, so that Close waits for no peer.
func (s *streams) own(conn net.Conn) net.Conn {
	closeOnce := sync.OnceValue(conn.Close)
	return ownedConn{conn, closeOnce, context.AfterFunc(s.alive, func() { _ = closeOnce() })}
}

type ownedConn struct {
	net.Conn
	close   func() error
	release func() bool
}

func (c ownedConn) Close() error {
	c.release()
	return c.close()
}

type address ID

func (address) Network() string  { return "raft" }
func (a address) String() string { return string(a) }
