package spoutlog

import (
	"context"
	"fmt"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	// heartbeat is how often an idle link calls its keeper: to notice a failure
	// or a fence, and to tell it that the last append was accepted.
	heartbeat = 250 * time.Millisecond
	// roomPoll is how often a link asks a keeper that was at its limit.
	roomPoll = 20 * time.Millisecond

	windowBytes   = 16 << 20
	windowRecords = 4096
)

// A segment is the one that a Writer appends to. The Writer's lock guards it.
type segment struct {
	stream *protocol.Stream
	links  []*link
	stop   context.CancelFunc
}

// A link feeds one keeper of a segment, from a goroutine of its own.
type link struct {
	keeper logmeta.Keeper
	wake   chan struct{}

	err error // from the last call
	// troubledSince is when the keeper was first asked something that it has not
	// yet done, and behindSince when it fell out of the window. Each may be zero.
	troubledSince, behindSince time.Time
}

func longer(now, since time.Time, d time.Duration) bool { return !since.IsZero() && now.Sub(since) > d }

func (s *segment) push(group record.Record) {
	s.stream.Push(group)
	for _, l := range s.links {
		signal(l.wake)
	}
}

// start moves appends to a segment. The lock is held.
func (w *Writer) start(g logmeta.Segment, at logmeta.Position) {
	window := protocol.Window{Bytes: windowBytes, Records: windowRecords}
	ctx, stop := context.WithCancel(w.ctx)
	s := &segment{stream: rules().NewStream(g, w.owner.latest().Copies, record.Base(at, w.cursors), window), stop: stop}
	if w.pending != nil {
		s.stream.Push(w.pending)
	}
	for _, k := range g.Keepers {
		s.links = append(s.links, &link{keeper: k, wake: make(chan struct{}, 1)})
	}
	w.segment = s
	for i := range s.links {
		w.wg.Go(func() { w.feed(ctx, s, i) })
	}
}

func (w *Writer) feed(ctx context.Context, s *segment, i int) {
	l := s.links[i]
	timer := time.NewTimer(heartbeat)
	defer timer.Stop()
	for ctx.Err() == nil {
		more, err := w.send(ctx, s, i)
		wake := l.wake
		switch protocol.ReasonOf(err) {
		case "":
			if more {
				continue
			}
			timer.Reset(heartbeat)
		case protocol.Fenced:
			w.cancel(fmt.Errorf("%w: %w", ErrFenced, err))
		case protocol.AtLimit:
			wake = nil
			timer.Reset(roomPoll)
		default:
			wake = nil
			timer.Reset(2 * retryDelay)
		}
		select {
		case <-wake:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// send makes one call to a keeper, and reports whether it lacks more.
func (w *Writer) send(ctx context.Context, s *segment, i int) (more bool, err error) {
	l := s.links[i]
	req := w.owner.request(protocol.OpWrite, s.stream.Segment.ID, l.keeper)

	w.mu.Lock()
	records, behind := s.stream.Next(i)
	tail, failing := s.stream.Tail(i), l.err != nil
	req.Accepted = s.stream.Accepted()
	var holders []meta.NodeName
	if behind {
		for _, k := range s.stream.Holders() {
			holders = append(holders, k.Node)
		}
	}
	now := time.Now()
	if l.troubledSince.IsZero() {
		l.troubledSince = now
	}
	if !behind {
		l.behindSince = time.Time{}
	} else if l.behindSince.IsZero() {
		l.behindSince = now
	}
	w.mu.Unlock()

	switch {
	case failing && behind:
		req.Want = 4 << 20
	case failing:
		req.Want = record.Bytes(records) // Ask before sending it all again.
	case behind:
		req.Records, err = w.owner.peers.read(ctx, holders, protocol.Request{Log: req.Log, Segment: req.Segment, From: tail, To: req.Accepted})
	default:
		req.Records = records
	}
	var reply protocol.Reply
	if err == nil {
		reply, err = w.owner.peers.call(ctx, l.keeper.Node, req)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return false, nil // The segment is sealed, and this answer must not count.
	}
	if err == nil && req.Want == 0 { // Having room is not yet progress.
		l.troubledSince = time.Time{}
	}
	w.heard(s, i, reply.Tail, err)
	select {
	case <-l.wake: // Next is about to see whatever this announced.
	default:
	}
	records, behind = s.stream.Next(i)
	return len(records) > 0 || behind, err
}

// heard notes the outcome of a call. The lock is held.
func (w *Writer) heard(s *segment, i int, tail logmeta.Position, err error) {
	l := s.links[i]
	reason, was := protocol.ReasonOf(err), protocol.ReasonOf(l.err)
	if reason != was && reason != "" && reason != protocol.AtLimit {
		w.owner.logger.Warn("a keeper of the spout log is failing", "error", err)
	}
	l.err = err
	switch reason {
	case "":
		s.stream.Synced(i, tail)
		w.confirm()
	case protocol.AtLimit: // That is back-pressure, and any other keeper would do the same.
		l.troubledSince, l.behindSince = time.Time{}, time.Time{}
	default:
		s.stream.Absent(i)
	}
}
