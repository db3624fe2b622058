package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
)

// A dispatcher is the goroutine of a spout task that emits its records.
type dispatcher struct {
	*spoutTask
	// records are those of chunk, which was decoded last.
	chunk   []byte
	records []batch.Record
}

// dispatch emits accepted records and replays until the worker stops.
func (s *spoutTask) dispatch() {
	d := dispatcher{spoutTask: s}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for marked := false; ; {
		if !marked && s.finished.Load() {
			marked = true
			s.out.Mark(batch.End)
		}
		accepted := s.accepted
		if full := s.rest(timer); full {
			accepted = nil
		}
		select {
		case chunks := <-accepted:
			for _, c := range chunks {
				d.first(c)
			}
		case <-timer.C:
		case <-s.wake:
		case <-s.Ctx.Done():
			return
		}
		d.replay()
		s.out.Flush()
		s.publish(s.out.Counts)
	}
}

// rest is called when all has been flushed. It notes the end of the input, sets
// the timer for the next replay, and reports whether the acker is full.
func (s *spoutTask) rest(timer *time.Timer) (full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatching = false
	if at, ok := s.acker.NextDue(); ok {
		timer.Reset(time.Until(at))
	}
	if s.acker.Pending() == 0 {
		if !s.ended && s.returned.Load() && s.intake.CloseAt(s.acker.Next()) {
			s.ended = true
			s.w.committer.hurry.raise()
		} else if !s.w.plan.Load().Active {
			s.w.committer.hurry.raise() // Someone is waiting for the drain.
		}
	}
	return s.acker.Full()
}

// beginLocked notes that records are about to be emitted.
func (s *spoutTask) beginLocked() {
	s.dispatching = true
	s.dispatched++
	s.journal.note(s.acker.Crashes())
}

// first emits the records of a chunk for the first time.
func (d *dispatcher) first(c acker.Chunk) {
	root, now := batch.Root{}, true
	d.mu.Lock()
	if d.kind == meta.Unreliable {
		d.acker.Pass(c.Count)
	} else {
		root, now = d.acker.Open(c)
	}
	d.beginLocked()
	d.mu.Unlock()
	if !now || !d.decode(c.Data) {
		return
	}
	for i := 0; i < len(d.records); i++ {
		at := root
		err := flow.Catch(func() error {
			for ; i < len(d.records); i++ {
				at.Offset = root.Offset + meta.Offset(i)
				d.emit(at, &d.records[i])
			}
			return nil
		})
		if err != nil {
			d.refuse(at, &d.records[i], batch.Panicked, err, 1)
		}
	}
}

func (d *dispatcher) replay() {
	d.mu.Lock()
	replays := d.acker.Due(time.Now())
	if len(replays) > 0 {
		d.beginLocked()
	}
	d.mu.Unlock()
	d.replayed.Add(uint64(len(replays)))
	for _, r := range replays {
		if !d.decode(r.Data) {
			return
		}
		record := &d.records[r.Index]
		if fault.Off(fault.Replay) {
			d.ack([]batch.Ack{{Root: r.Root, XOR: acker.Seed}})
		} else if r.Crashes > 0 {
			d.refuse(r.Root, record, batch.Rejected, fmt.Errorf("a worker process died each of the %d times that this record ran alone", r.Crashes), r.Crashes)
		} else if err := flow.Catch(func() error { d.emit(r.Root, record); return nil }); err != nil {
			d.refuse(r.Root, record, batch.Panicked, err, 1)
		}
	}
}

// decode puts a chunk's records in d.records, or stops the worker.
func (d *dispatcher) decode(chunk []byte) bool {
	if len(d.chunk) > 0 && &d.chunk[0] == &chunk[0] {
		return true
	}
	var err error
	if d.records, err = batch.DecodeRecords(d.records[:0], chunk); err != nil {
		d.w.fail(fmt.Errorf("the log of %s: %w", d.Self.Name(), err))
		return false
	}
	d.chunk = chunk
	return true
}

// emit sends one record. Only a custom grouping can make it panic.
func (d *dispatcher) emit(root batch.Root, r *batch.Record) {
	if string(r.Stream) == flow.Unreadable {
		reason, text := batch.Cut(string(r.Values))
		d.refuse(root, &batch.Record{Stream: r.Stream, Values: []byte(text)}, batch.Rejected, errors.New(reason.Str), 1)
		return
	}
	stream, err := d.out.Streams.Find(string(r.Stream), r.Direct, batch.Count(r.Values), len(r.Values))
	if err != nil {
		d.refuse(root, r, batch.Rejected, fmt.Errorf("the record was logged by an earlier program: %w", err), 1)
		return
	}
	d.out.Anchor(batch.Anchors{Root: root})
	d.out.Emit(stream, r.Direct, r.Values)
	d.out.AckID(acker.Seed)
}

// refuse fails a record as a whole.
func (d *dispatcher) refuse(root batch.Root, r *batch.Record, cause batch.Cause, err error, tries int) {
	if cause != batch.Rejected {
		d.report(err)
	}
	values := append(batch.Append(nil, batch.StringValue(string(r.Stream))), r.Values...)
	d.out.Fail(flow.WholeRecord(root, acker.Seed, string(values)), cause, err, tries)
}
