package topology

import (
	"context"
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
)

// A Spout brings records into a topology. It is a Logged, Seekable,
// SelfReplaying, Unreliable or HTTP, or a type that embeds one of them.
//
// A spout's function runs once for each task, in a goroutine of its own, and may
// block. It returns nil at the end of its input, and should return when ctx ends.
// After an error or a panic it is called again, and resumes from Source.Cursor.
type Spout interface {
	spout() (meta.SpoutKind, func(context.Context, *Source) error)
}

// Logged is a spout whose records are written to a replicated log before they
// enter the topology, and replayed from there. Its source need not keep a record
// once it is acked.
type Logged func(ctx context.Context, out *Source) error

// Seekable is a spout that can read its source again from a position, so that
// only the position is stored. Every emit must give one, with At.
type Seekable func(ctx context.Context, out *Source) error

// SelfReplaying is Storm's reliable spout: it is told whether each record was
// acked or failed, and emits it again by itself. Every emit must have an ID.
type SelfReplaying func(ctx context.Context, out *Source) error

// Unreliable is a spout whose records are not tracked, and that a crash may lose.
type Unreliable func(ctx context.Context, out *Source) error

// HTTP is a logged spout that takes JSON objects from `spate send` and the
// cluster's API. The fields of its default stream are picked from each object by
// name, a missing one is null, and the field Rest takes the other members.
type HTTP struct{}

type runFunc = func(context.Context, *Source) error

func (s Logged) spout() (meta.SpoutKind, runFunc)        { return meta.Logged, s }
func (s Seekable) spout() (meta.SpoutKind, runFunc)      { return meta.Seekable, s }
func (s SelfReplaying) spout() (meta.SpoutKind, runFunc) { return meta.SelfReplaying, s }
func (s Unreliable) spout() (meta.SpoutKind, runFunc)    { return meta.Unreliable, s }
func (HTTP) spout() (meta.SpoutKind, runFunc) {
	return meta.HTTP, func(ctx context.Context, _ *Source) error {
		<-ctx.Done()
		return ctx.Err()
	}
}

// A Source takes the output of one spout task. Any goroutine may use it.
//
// An emit blocks while the topology is behind or deactivated. It returns an error
// when the task is stopping or the emit does not fit a declared stream, and the
// spout should return that error.
type Source flow.Intake

func (s *Source) intake() *flow.Intake { return (*flow.Intake)(s) }

// Task returns the spout's task.
func (s *Source) Task() *Task { return (*Task)(s.intake().Task()) }

// Cursor returns the position from which to go on: the last one given to At that
// has not been lost in a crash. It is nil at first.
func (s *Source) Cursor() []byte { return s.intake().Cursor() }

// OnAck sets the function that is given the ID of each record that is safe: in
// the log for a Logged spout, and fully processed for a SelfReplaying one. It is
// called from another goroutine, one call at a time, and must not emit.
func (s *Source) OnAck(f func(id uint64)) { s.intake().OnOutcome(true, f) }

// OnFail is OnAck for the records of a SelfReplaying spout that failed. It may emit.
func (s *Source) OnFail(f func(id uint64)) { s.intake().OnOutcome(false, f) }

// OnCommit sets the function that a Seekable spout gives the cursor of each
// checkpoint that has moved it: no crash can lead back past that. It is called
// like OnAck's, and one that is slow misses all but the latest.
func (s *Source) OnCommit(f func(cursor []byte)) { s.intake().OnCommit(f) }

// OnAsk sets the function that answers, as JSON, each request to a spout that is Asked.
// A request has the fields of the default stream, and its context ends with its
// timeout. Calls run at the same time. Package drpc is built on it.
func (s *Source) OnAsk(f func(ctx context.Context, request *Tuple) ([]byte, error)) {
	s.intake().OnAsk(func(ctx context.Context, request *flow.Tuple) ([]byte, error) { return f(ctx, (*Tuple)(request)) })
}

// Active reports whether the topology takes records, as it does unless deactivated.
func (s *Source) Active() bool { return !s.intake().State().Paused }

// CaughtUp says that the source has nothing more to give for now. That holds until
// the next emit or Behind, and only while it holds can the task become idle; see
// SpoutSpec.IdleAfter.
func (s *Source) CaughtUp() { s.intake().SetCaughtUp(true) }

// Behind takes CaughtUp back. Call it when the source cannot be reached.
func (s *Source) Behind() { s.intake().SetCaughtUp(false) }

// EventTime returns the event time of a record on the default stream, if the spout
// declares one and the record has it. A task has one watermark, so one that reads
// several partitions should emit the earliest of their next records first.
func (s *Source) EventTime(values ...Value) (time.Time, bool) {
	c := s.Task().Self.Component
	stream := c.Stream(DefaultStream)
	if c.EventTime == nil || stream == nil || len(values) != len(stream.Fields) {
		return time.Time{}, false
	}
	t, err := flow.EventTime(values[slices.Index(stream.Fields, c.EventTime.Field)].raw(), c.EventTime)
	return t.Std(), err == nil
}

// Reject sends a record that could not be read; see Record.Reject.
func (s *Source) Reject(reason error, text string) error { return s.record().Reject(reason, text) }

// Emit sends a record on the default stream.
func (s *Source) Emit(values ...Value) error { return s.record().Emit(values...) }

// Stream starts an emit on a named stream.
func (s *Source) Stream(name string) Record { return s.record().Stream(name) }

// Direct starts an emit to one task that subscribes with the direct grouping.
func (s *Source) Direct(task TaskID) Record { return s.record().Direct(task) }

// At starts an emit that moves the cursor; see Record.At.
func (s *Source) At(cursor []byte) Record {
	return Record{intake: s.intake(), env: flow.Envelope{Cursor: cursor}}
}

// ID starts an emit whose outcome the spout is told; see Record.ID.
func (s *Source) ID(id uint64) Record { return s.record().ID(id) }

func (s *Source) record() Record { return Record{intake: s.intake()} }

// A Record is a spout's emit in the making.
type Record struct {
	intake *flow.Intake
	env    flow.Envelope
}

// Stream names the stream.
func (r Record) Stream(name string) Record {
	r.env.Stream = name
	return r
}

// Direct names the task, which must subscribe with the direct grouping.
func (r Record) Direct(task TaskID) Record {
	r.env.Direct = task
	return r
}

// At gives the source's position after this record, in 1 byte to 64 KiB. It is
// copied, and stored together with the record.
func (r Record) At(cursor []byte) Record {
	r.env.Cursor = cursor
	return r
}

// ID gives the number by which OnAck and OnFail will name the record.
func (r Record) ID(id uint64) Record {
	r.env.ID, r.env.HasID = id, true
	return r
}

// Emit sends the record.
func (r Record) Emit(values ...Value) error {
	return r.intake.Put(&r.env, len(values), func(buf []byte) []byte { return encode(buf, values) })
}

// Reject sends, in place of Emit, a record that could not be read. It becomes a
// dead letter with the reason, which should say where it is, and its first 64 KiB.
func (r Record) Reject(reason error, text string) error {
	r.env.Stream, r.env.Direct = flow.Unreadable, 0
	return r.Emit(String(reason.Error()), String(text[:min(len(text), 64<<10)]))
}

// Skip moves the cursor with no record, as to note where a spout began that starts
// at its source's end. It counts as one that was read.
func (r Record) Skip() error {
	r.env.Stream, r.env.Direct = flow.Unreadable, 0
	return r.Emit()
}
