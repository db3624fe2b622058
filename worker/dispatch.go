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

// A dispatcher is the goroutine of a spout task that emits its records and marks.
type dispatcher struct {
	*spoutTask
	// redriver is set for the task that redrives.
	redriver *redriver
	timeline timeline
	// queued are the chunks that are yet to be emitted, and cursor follows the last that was.
	queued []acker.Chunk
	cursor []byte
	// logged means that records may come from an earlier program.
	logged bool
	// marked means that the end of the input has been passed on.
	marked bool
	// hurriedAt is the offset at which the task last asked for a checkpoint.
	hurriedAt meta.Offset
	// records are those of chunk, which was decoded last.
	chunk   []byte
	records []batch.Record
}

func newDispatcher(s *spoutTask) *dispatcher {
	d := &dispatcher{spoutTask: s, timeline: s.newTimeline(), cursor: s.from.Cursor, hurriedAt: s.from.Offset, logged: s.feed.kind.HasLog()}
	if s.Self.ID == s.w.redriveTask() {
		d.redriver, d.logged = s.w.redriver, true
	}
	return d
}

// run emits accepted records and replays until the run ends.
func (d *dispatcher) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for d.Ctx.Err() == nil {
		d.replay()
		d.passEnd()
		markIn := d.passWatermark()
		held := d.passBarrier()
		if len(d.queued) > 0 && !held {
			d.keepAbreast(len(d.queued[0].Data))
			d.first(d.queued[0])
			d.queued[0], d.queued = acker.Chunk{}, d.queued[1:]
			d.publish(d.out.Counts)
			continue
		}
		d.out.Flush()
		d.publish(d.out.Counts)
		accepted := d.accepted
		if full := d.rest(timer, markIn); full || held {
			accepted = nil
		}
		select {
		case d.queued = <-accepted:
		case <-timer.C:
		case <-d.wake:
		case <-d.Ctx.Done():
		}
	}
}

func (d *dispatcher) passEnd() {
	if !d.marked && d.finished.Load() && !d.failed.Load() {
		d.marked = true
		d.out.Mark(batch.End, 0)
	}
}

// rest is called when all has been flushed. It notes the end of the input, sets the
// timer for the next replay or watermark, and reports whether the acker is full.
func (d *dispatcher) rest(timer *time.Timer, markIn time.Duration) (full bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dispatching = markIn > 0
	if at, ok := d.acker.NextDue(); ok && (markIn == 0 || time.Until(at) < markIn) {
		timer.Reset(time.Until(at))
	} else if markIn > 0 {
		timer.Reset(markIn)
	}
	switch next := d.acker.Next(); {
	case d.acker.Pending() > 0:
	case !d.ended && d.feed.endAt(next):
		// Where a crash would not undo it, the end has to be committed before it is passed on.
		d.ended, d.dispatching = true, true
		d.finished.Store(d.w.exact)
		d.wake.raise()
		d.w.keeper.hurry()
	case next != d.hurriedAt && !d.w.plan.Load().Active:
		d.hurriedAt = next
		d.w.keeper.hurry() // Someone is waiting for the drain.
	}
	return d.acker.Full()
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
	if d.feed.kind == meta.Unreliable || c.Data == nil {
		d.acker.Pass(c.Count)
	} else {
		root, now = d.acker.Open(c)
		d.startTimingLocked(c.Count)
	}
	d.beginLocked()
	d.mu.Unlock()
	if d.cursor = c.Cursor; !now || c.Data == nil || !d.decode(c.Data) {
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
	if len(replays) > 0 || d.nudged {
		d.beginLocked()
	}
	d.nudged = false
	d.mu.Unlock()
	d.status.replayed.Add(uint64(len(replays)))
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
		if len(r.Values) == 0 { // It only moved the spout's cursor.
			d.ack([]batch.Ack{{Root: root, XOR: acker.Seed}})
			return
		}
		reason, text := batch.Cut(string(r.Values))
		d.refuse(root, &batch.Record{Stream: r.Stream, Values: []byte(text)}, batch.Rejected, errors.New(reason.Str), 1)
		return
	}
	stream := d.out.Plain()
	if stream == nil || len(r.Stream) > 0 || d.logged { // Any other has passed this program's intake.
		var err error
		if stream, err = d.out.Streams.Find(string(r.Stream), r.Direct, batch.Count(r.Values), len(r.Values)); err != nil {
			d.refuse(root, r, batch.Rejected, fmt.Errorf("the record was logged by an earlier program: %w", err), 1)
			return
		}
	}
	at, err := d.timeOf(root, stream, r)
	if err != nil {
		d.refuse(root, r, batch.Rejected, err, 1)
		return
	}
	d.out.EmitRecord(root, at, stream, r)
}

func (d *dispatcher) timeOf(root batch.Root, stream *flow.Stream, r *batch.Record) (meta.Time, error) {
	if d.redriver != nil {
		return d.redriver.timeOf(root.Offset, stream, r.Values)
	}
	at, err := d.out.TimeOf(d.timeline.spec, stream, r.Values)
	if at != meta.NoTime {
		d.timeline.source.Observe(at)
	}
	return at, err
}

// refuse fails a record as a whole.
func (d *dispatcher) refuse(root batch.Root, r *batch.Record, cause batch.Cause, err error, tries int) {
	if cause != batch.Rejected {
		d.report(err)
	}
	values := append(batch.Append(nil, batch.StringValue(string(r.Stream))), r.Values...)
	d.out.Fail(flow.WholeRecord(root, acker.Seed, string(values)), cause, err, tries)
}
