package worker

import (
	"encoding/json"
	"fmt"
	"sync"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/transport"
)

// A session is one connection to one incarnation of a slot.
type session struct {
	w           *wiring
	conn        *transport.Conn
	incarnation meta.Generation
	// acks is room in which read decodes.
	acks []batch.Ack

	mu      sync.Mutex
	windows map[batch.Channel]*window
}

func newSession(w *wiring, conn *transport.Conn, incarnation meta.Generation) *session {
	return &session{w: w, conn: conn, incarnation: incarnation, windows: map[batch.Channel]*window{}}
}

func (s *session) ended() bool {
	select {
	case <-s.conn.Done():
		return true
	default:
		return false
	}
}

// track says which window gets a channel's credit.
func (s *session) track(c batch.Channel, w *window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.windows[c] = w
}

func (s *session) credit(c batch.Credit) {
	var frame [64]byte
	_ = s.conn.Send(batch.AppendCredit(frame[:0], c), nil) // Credit ends with its session.
}

// read handles frames until the session ends. It never waits for a task, so one
// that is blocked holds up no other's tuples, acks or credit.
func (s *session) read() error {
	for {
		frame, err := s.conn.Receive()
		if err != nil {
			return err
		}
		if err := s.handle(frame); err != nil {
			return fmt.Errorf("frame of type %d: %w", frame[0], err)
		}
	}
}

func (s *session) handle(frame []byte) error {
	w := s.w
	switch batch.FrameType(frame[0]) {
	case batch.DataFrame, batch.MarkFrame:
		m, err := batch.DecodeMessage(frame)
		target := w.bolts[m.Target]
		if err != nil || target == nil || !w.isEdge(m.Edge) || m.Mark == batch.Barrier && !w.exact {
			return batch.ErrDamaged
		}
		target.inbox.put(delivery{Message: m, session: s}, w.graph.Edges[m.Edge].Back)
	case batch.CreditFrame:
		c, err := batch.DecodeCredit(frame)
		s.mu.Lock()
		window := s.windows[c.Channel]
		s.mu.Unlock()
		if err != nil || window == nil {
			return batch.ErrDamaged
		}
		window.give(c)
	case batch.AcksFrame:
		var err error
		if s.acks, err = batch.DecodeAcks(s.acks[:0], frame); err != nil || len(s.acks) == 0 || w.spouts[s.acks[0].Spout] == nil {
			return batch.ErrDamaged
		}
		w.spouts[s.acks[0].Spout].ack(s.acks)
	case batch.FailureFrame:
		f, err := batch.DecodeFailure(frame)
		if err != nil || w.spouts[f.Spout] == nil || !w.isEdge(f.Edge) || f.Task < 1 || int(f.Task) > len(w.tasks) {
			return batch.ErrDamaged
		}
		w.spouts[f.Spout].fail(&f)
	case batch.ControlFrame:
		var n note
		if json.Unmarshal(frame[1:], &n) != nil || w.barriers == nil {
			return batch.ErrDamaged
		}
		return w.barriers.hear(n)
	case batch.ResetFrame:
		for _, spout := range w.spouts {
			spout.lost(false)
		}
	default:
		return batch.ErrDamaged
	}
	return nil
}

func (w *wiring) isEdge(edge int) bool { return edge >= 0 && edge < len(w.origins) }
