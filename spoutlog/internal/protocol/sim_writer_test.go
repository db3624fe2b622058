//go:build !race

package protocol_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A simWriter does the I/O of a Writer by callbacks. It leaves every decision
// to the code under test, and nothing but a keeper or a master tells it that it
// was replaced.
type simWriter struct {
	*world
	dead      bool
	epoch     logmeta.Epoch
	last      logmeta.SegmentID
	recovery  *protocol.Recovery
	stream    *protocol.Stream
	moving    bool
	cursors   record.Cursors
	pending   record.Record
	confirmed int
}

func (w *world) startWriter() *simWriter {
	s := &simWriter{world: w}
	s.claim()
	return s
}

// propose repeats a change until its outcome is known.
func (s *simWriter) propose(c logmeta.Change, done func(logmeta.Layout, error)) {
	s.change(c, func(layout logmeta.Layout, err error) {
		switch {
		case s.dead:
		case errors.Is(err, errTimeout):
			s.propose(c, done)
		case err != nil && c.Claim == "":
			s.dead = true
		default:
			done(layout, err)
		}
	})
}

func (s *simWriter) claim() {
	s.epoch = s.state.Epoch + 1
	s.propose(logmeta.Change{Epoch: s.epoch, Claim: fmt.Sprint(s.rand.Uint64())}, func(layout logmeta.Layout, err error) {
		if err != nil {
			s.claim()
			return
		}
		s.last, s.recovery = layout.State.Last, protocol.NewRecovery(simLog, layout)
		s.tick()
	})
}

func (s *simWriter) tick() {
	s.recover()
	s.after(timeout/3, func() {
		if !s.dead && s.recovery != nil {
			s.recovery.Tick(logmeta.Layout{Cluster: s.cluster(), State: s.state})
			s.tick()
		}
	})
}

func (s *simWriter) recover() {
	if seals, ok := s.recovery.Seals(); ok {
		answered := s.recovery.Answered()
		s.recovery = nil
		s.open(seals, answered)
		return
	}
	for _, step := range s.recovery.Next() {
		done := func(reply protocol.Reply, err error) {
			if s.dead = s.dead || protocol.ReasonOf(err) == protocol.Fenced; !s.dead && s.recovery != nil {
				s.recovery.Done(step, reply, err)
				s.recover()
			}
		}
		req := protocol.Request{Op: protocol.OpFence, Segment: step.Segment, Disk: step.Keeper.Disk, Epoch: s.epoch}
		if len(step.Sources) == 0 {
			s.call(step.Keeper.Node, req, done)
		} else {
			s.seen["topped up"]++
			s.fill(step.Keeper.Node, req, step.End, step.Sources, done)
		}
	}
}

func (s *simWriter) opening(well []logmeta.Keeper) *logmeta.Opening {
	keepers := protocol.Choose(simLog, s.cluster(), well, nil, protocol.Spares(simLog, s.cluster(), well))
	if keepers == nil {
		return nil
	}
	s.last++
	return &logmeta.Opening{Segment: s.last, Keepers: keepers}
}

func (s *simWriter) open(seals []logmeta.Seal, answered []logmeta.Keeper) {
	opening := s.opening(answered)
	if opening == nil {
		s.after(timeout, func() { s.open(seals, answered) })
		return
	}
	s.propose(logmeta.Change{Epoch: s.epoch, Seals: seals, Open: opening}, func(layout logmeta.Layout, _ error) {
		// checkChange has seen that the keepers give these cursors.
		s.cursors = s.cursorsAt(layout.State.End())
		s.start(opening, layout.State.End())
		s.append()
	})
}

func (s *simWriter) start(o *logmeta.Opening, at logmeta.Position) {
	segment := logmeta.Segment{ID: o.Segment, Epoch: s.epoch, Keepers: o.Keepers}
	s.stream = s.rules.NewStream(segment, s.copies, record.Base(at, s.cursors), protocol.Window{Bytes: 1 << 20, Records: 3})
	if s.pending != nil {
		s.stream.Push(s.pending)
	}
	for i := range o.Keepers {
		s.feed(s.stream, i)
	}
}

func (s *simWriter) append() {
	if s.dead {
		return
	}
	id := fmt.Appendf(nil, "%d.%d", s.epoch, s.confirmed)
	entries := []record.Entry{{Count: 1 + s.rand.IntN(3), Data: id}}
	if s.rand.IntN(4) == 0 {
		entries = nil
	}
	s.pending, _ = record.Group(s.stream.Accepted(), entries, record.Cursors{fmt.Sprint(s.rand.IntN(3)): id})
	s.proposed[string(s.pending)] = true
	s.stream.Push(s.pending)
}

func (s *simWriter) feed(stream *protocol.Stream, i int) {
	if s.dead || s.stream != stream {
		return
	}
	keeper := stream.Segment.Keepers[i]
	again := func() { s.after(1+s.rand.IntN(15), func() { s.feed(stream, i) }) }
	write := func(records []record.Record, _ error) {
		req := protocol.Request{Op: protocol.OpWrite, Segment: stream.Segment.ID, Disk: keeper.Disk, Epoch: s.epoch, Accepted: stream.Accepted(), Records: records}
		s.call(keeper.Node, req, func(reply protocol.Reply, err error) {
			if !s.dead && s.stream == stream {
				s.heard(i, reply, err)
				again()
			}
		})
	}
	records, behind := stream.Next(i)
	if !behind {
		write(records, nil)
		return
	}
	var holders []meta.NodeName
	for _, k := range stream.Holders() {
		holders = append(holders, k.Node)
	}
	s.seen["caught up"]++
	s.read(holders, stream.Segment.ID, stream.Tail(i), stream.Accepted(), write)
}

func (s *simWriter) heard(i int, reply protocol.Reply, err error) {
	switch protocol.ReasonOf(err) {
	case "":
		s.stream.Synced(i, reply.Tail)
	case protocol.Fenced:
		s.seen["fenced"]++
		s.dead = true
	default:
		s.stream.Absent(i)
	}
	if s.pending != nil && s.stream.Accepted() == s.pending.End() {
		s.checkConfirmed(s.epoch, s.pending)
		s.pending.Update(s.cursors)
		s.pending = nil
		s.confirmed++
		s.after(s.rand.IntN(10), s.append)
	}
}

// regroup moves to a new segment without one of the present keepers.
func (s *simWriter) regroup() {
	if s.dead || s.stream == nil || s.moving {
		return
	}
	keepers := slices.Clone(s.stream.Segment.Keepers)
	i := s.rand.IntN(len(keepers))
	opening := s.opening(slices.Delete(keepers, i, i+1))
	if opening == nil {
		return
	}
	s.moving = true
	s.propose(logmeta.Change{Epoch: s.epoch, Open: opening}, func(logmeta.Layout, error) {
		seal := logmeta.Seal{Segment: opening.Segment}
		if !s.fault(10) {
			seal = s.stream.Seal()
			s.start(opening, seal.End)
		}
		s.after(s.rand.IntN(timeout), func() {
			if !s.dead {
				s.propose(logmeta.Change{Epoch: s.epoch, Seals: []logmeta.Seal{seal}}, func(logmeta.Layout, error) { s.moving = false })
			}
		})
	})
}
