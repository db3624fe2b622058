package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/transport"
)

const (
	// helloTimeout bounds one try at connecting.
	helloTimeout = time.Second
	redialAfter  = 20 * time.Millisecond
)

// A link is the worker's way to another slot, through whichever process owns it.
// The newer process dials, since it was told of the older when it registered.
//
// Sending waits while there is no session, so frames are lost only when one ends.
// The next session therefore starts by having every spout replay its open trees,
// and no tree needs a timeout to notice a loss. In an Exact graph the end of a
// session is the end of the run.
type link struct {
	w    *wiring
	slot meta.Slot

	mu   sync.Mutex
	peer meta.Peer
	// oldest is the least incarnation that may own the slot.
	oldest meta.Generation
	// session is the latest, which may have ended.
	session *session
	// changed is closed when peer or session changes.
	changed chan struct{}
	// marks are the end marks sent so far, which each session must carry.
	marks [][]byte
	// owesReset means that the peer has yet to hear of a loss on another link.
	owesReset bool
}

func newLink(w *wiring, slot meta.Slot) *link {
	return &link{w: w, slot: slot, changed: make(chan struct{})}
}

func (l *link) announceLocked() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// follow notes who owns the slot, and hangs up on a process that was replaced.
func (l *link) follow(peer meta.Peer, generation meta.Generation) {
	l.mu.Lock()
	oldest := peer.Incarnation
	if oldest == 0 {
		oldest = generation + 1
	}
	l.oldest = max(l.oldest, oldest)
	if l.peer != peer {
		l.peer = peer
		l.announceLocked()
	}
	s := l.session
	l.mu.Unlock()
	if s != nil && s.incarnation < oldest {
		s.conn.Close("replaced")
	}
}

// current returns the session, or nil if there is none at the moment.
func (l *link) current() *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == nil || l.session.ended() {
		return nil
	}
	return l.session
}

// await returns a session other than failed, or nil once the run ends.
func (l *link) await(failed *session) *session {
	for {
		l.mu.Lock()
		s, changed := l.session, l.changed
		l.mu.Unlock()
		if s != nil && s != failed {
			return s
		}
		select {
		case <-changed:
		case <-l.w.ctx.Done():
			return nil
		}
	}
}

// send sends a frame that needs no credit.
func (l *link) send(frame []byte) {
	for s := l.await(nil); s != nil && s.conn.Send(frame, nil) != nil; {
		s = l.await(s)
	}
}

// mark sends an end mark, now or in the next session.
func (l *link) mark(frame []byte) {
	l.mu.Lock()
	l.marks = append(l.marks, frame)
	s := l.session
	l.mu.Unlock()
	if s != nil {
		_ = s.conn.Send(frame, nil) // If it fails, the next session sends it.
	}
}

// reset tells the peer to replay its open trees, now or in the first session.
func (l *link) reset() {
	l.mu.Lock()
	s := l.session
	l.owesReset = s == nil
	l.mu.Unlock()
	if s != nil {
		_ = s.conn.Send([]byte{byte(batch.ResetFrame)}, nil) // If it fails, the next session starts with one.
	}
}

// A hello is the first frame each way, in JSON.
type hello struct {
	Slot        meta.Slot       `json:"slot"`
	Incarnation meta.Generation `json:"incarnation"`
	Run         meta.Generation `json:"run,omitempty"`
}

// greet exchanges hellos, and closes the connection if that fails.
func (w *wiring) greet(conn *transport.Conn) (hello, error) {
	ctx, cancel := context.WithTimeout(w.ctx, helloTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close("no hello") })()
	var theirs hello
	frame, err := json.Marshal(hello{Slot: w.cfg.Slot, Incarnation: w.cfg.Incarnation, Run: w.run})
	if err == nil {
		err = conn.Send(frame, nil)
	}
	if err == nil {
		frame, err = conn.Receive()
	}
	if err == nil {
		err = json.Unmarshal(frame, &theirs)
	}
	if err == nil && (theirs.Slot < 0 || int(theirs.Slot) >= len(w.links) || w.links[theirs.Slot] == nil) {
		err = fmt.Errorf("the peer claims slot %d", theirs.Slot)
	}
	if err == nil && theirs.Run != w.run {
		err = fmt.Errorf("the peer is in run %d, not %d", theirs.Run, w.run)
	}
	if err != nil {
		conn.Close(err.Error())
	}
	return theirs, err
}

// accept serves the newer processes that dial this one.
func (w *wiring) accept() {
	for {
		conn, err := w.cfg.Endpoint.Accept(w.ctx)
		if err != nil {
			w.stumble("accept a worker's connection", err)
			return
		}
		w.goroutines.Go(func() {
			if theirs, err := w.greet(conn); err == nil {
				w.links[theirs.Slot].serve(conn, theirs.Incarnation)
			}
		})
	}
}

// dial keeps the link connected while the peer is the older process.
func (l *link) dial() {
	for l.w.ctx.Err() == nil {
		l.mu.Lock()
		peer, changed := l.peer, l.changed
		ours := peer.Incarnation >= l.oldest && peer.Incarnation < l.w.cfg.Incarnation
		l.mu.Unlock()
		var again <-chan time.Time
		if ours {
			if err := l.connect(peer); err != nil {
				l.w.cfg.Logger.Debug("cannot reach a worker", "slot", l.slot, "error", err)
			}
			again, changed = time.After(redialAfter), nil
		}
		select {
		case <-changed:
		case <-again:
		case <-l.w.ctx.Done():
		}
	}
}

func (l *link) connect(peer meta.Peer) error {
	ctx, cancel := context.WithTimeout(l.w.ctx, helloTimeout)
	defer cancel()
	conn, err := l.w.cfg.Endpoint.Dial(ctx, peer.Addr)
	if err != nil {
		return err
	}
	theirs, err := l.w.greet(conn)
	if err != nil {
		return err
	}
	if theirs != (hello{l.slot, peer.Incarnation, l.w.run}) {
		conn.Close("wrong worker")
		return fmt.Errorf("slot %d answers at %s", theirs.Slot, peer.Addr)
	}
	l.serve(conn, peer.Incarnation)
	return nil
}

// serve makes a connection the link's session, and reads it until it ends.
func (l *link) serve(conn *transport.Conn, incarnation meta.Generation) {
	s := newSession(l.w, conn, incarnation)
	l.mu.Lock()
	if incarnation < l.oldest {
		l.mu.Unlock()
		conn.Close("replaced")
		return
	}
	if l.session != nil && l.w.exact {
		l.mu.Unlock()
		l.w.rewind(fmt.Errorf("worker %d has connected anew", l.slot))
		conn.Close("rewinding")
		return
	}
	old, marks, owed := l.session, slices.Clone(l.marks), l.owesReset
	l.session, l.oldest = s, incarnation
	l.announceLocked()
	l.mu.Unlock()

	// Sends can block, and reading must not wait for them.
	l.w.goroutines.Go(func() {
		if old != nil {
			old.conn.Close("superseded")
			l.w.lost(old, incarnation != old.incarnation)
		} else if owed {
			l.reset()
		}
		for _, frame := range marks {
			_ = conn.Send(frame, nil) // If it fails, the next session sends it.
		}
	})
	defer context.AfterFunc(l.w.ctx, func() { conn.Close("stopping") })()
	err := s.read()
	conn.Close(err.Error())
	if l.w.exact {
		l.w.rewind(fmt.Errorf("lost the link to worker %d: %w", l.slot, err))
	} else if l.w.ctx.Err() == nil {
		l.w.cfg.Logger.Warn("lost the link to a worker", "slot", l.slot, "error", err)
	}
}

// lost has every spout of the topology replay what a closed session may have lost.
func (w *wiring) lost(s *session, crashed bool) {
	for _, b := range w.bolts {
		b.inbox.forget(s)
	}
	for _, spout := range w.spouts {
		spout.lost(crashed)
	}
	for _, l := range w.links {
		if l != nil {
			w.goroutines.Go(l.reset)
		}
	}
}
