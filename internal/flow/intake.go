package flow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	chunkBytes = 32 << 10
	// A group is what one sync of the log covers, so a logged spout's is larger.
	groupBytes, loggedGroupBytes = 256 << 10, 2 << 20
	maxCursor                    = 64 << 10
	// A buffer of ownLines bytes shares no cache line with another.
	ownLines = 256
	// maxOutcomes bounds the acks that wait for a slow callback.
	maxOutcomes = 1 << 16
)

// sourceCursor is the name under which the log keeps the spout's own cursor.
const sourceCursor = "source"

// Unreadable is the stream of the records that a spout rejects. Their values are
// the reason and the text.
const Unreadable = "(unreadable)"

// An Envelope is what a spout says about a record beside its values.
type Envelope struct {
	Stream string
	Direct meta.TaskID
	Cursor []byte
	ID     uint64
	HasID  bool
}

// A Group is the records that came while the last group was being dealt with.
type Group struct {
	Chunks []acker.Chunk
	// Cursors are the changes to log with the records.
	Cursors map[string][]byte

	count, bytes int
	// acks are the ids of logged records.
	acks []acker.Outcome
	// accepted is closed with Accept, if anyone has asked.
	accepted chan struct{}
}

// An Intake gathers a spout's records into groups. It holds one group's worth,
// and then blocks the spout. Any goroutine may use it.
type Intake struct {
	_ cpu.CacheLinePad // It is written for each record, as its neighbours on other cores may be.

	// Gate, unless nil, is called before each Put, and may block. It is set before the spout starts.
	Gate func()

	task  *Task
	kind  meta.SpoutKind
	limit int

	mu      sync.Mutex
	streams Streams
	// room, work and told are signalled when Put, take and Deliver may be able
	// to go on.
	room, work, told sync.Cond
	group            *Group
	// previous is the group that was taken last, until it is accepted.
	previous *Group
	// chunk is the group's unfinished chunk, whose Data is reused.
	chunk  acker.Chunk
	cursor []byte
	moved  bool // the cursor is in the group
	// taken and accepted are the offsets after the last record put and accepted.
	taken, accepted       meta.Offset
	ready, paused, closed bool
	caughtUp              bool

	producers producers

	answerer Answerer

	onAck, onFail func(id uint64)
	outcomes      []acker.Outcome
	// calling means that outcomes are being delivered, and failing that one is a failure.
	calling, failing bool
	onCommit         func(cursor []byte)
	// committed is the cursor that onCommit is yet to be given.
	committed []byte

	_ cpu.CacheLinePad
}

// NewIntake returns the intake of a spout task. It is paused, and not yet started.
func NewIntake(task *Task, kind meta.SpoutKind) *Intake {
	in := &Intake{task: task, kind: kind, limit: groupBytes, group: &Group{}, paused: true}
	if kind.HasLog() {
		in.limit = loggedGroupBytes
	}
	in.room.L, in.work.L, in.told.L = &in.mu, &in.mu, &in.mu
	context.AfterFunc(task.Ctx, func() { in.change(func() {}) })
	return in
}

// change calls f under the lock, and wakes all that wait.
func (in *Intake) change(f func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	f()
	in.room.Broadcast()
	in.work.Broadcast()
	in.told.Broadcast()
}

// Attach gives the streams against which emits are checked.
func (in *Intake) Attach(streams Streams) { in.change(func() { in.streams = streams }) }

// Start lets records in after the given offset. cursors are those from the log.
func (in *Intake) Start(at meta.Offset, cursors map[string][]byte) {
	in.change(func() {
		in.taken, in.accepted, in.ready = at, at, true
		in.cursor = append(make([]byte, 0, ownLines), cursors[sourceCursor]...)
		in.producers.load(cursors)
	})
}

// SourceCursor returns cursors that hold only the spout's own.
func SourceCursor(cursor []byte) map[string][]byte { return map[string][]byte{sourceCursor: cursor} }

// Pause stops or resumes the taking of records. Those already put go on.
func (in *Intake) Pause(paused bool) { in.change(func() { in.paused = paused }) }

// SetCaughtUp says whether the source has nothing more to give for now.
func (in *Intake) SetCaughtUp(caughtUp bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.caughtUp = caughtUp
}

// Task returns the spout's task.
func (in *Intake) Task() *Task { return in.task }

// Cursor returns the last cursor that was put.
func (in *Intake) Cursor() []byte {
	in.mu.Lock()
	defer in.mu.Unlock()
	return append([]byte(nil), in.cursor...)
}

func (in *Intake) blocked() bool {
	// A spout emits again from OnFail, which must not wait for the callbacks.
	behind := len(in.outcomes) > maxOutcomes && !in.failing
	return !in.ready || in.paused || in.group.bytes >= in.limit || behind
}

// Put adds a record of count values, which encode appends to a buffer.
func (in *Intake) Put(env *Envelope, count int, encode func([]byte) []byte) error {
	switch {
	case in.kind == meta.Seekable && len(env.Cursor) == 0:
		return errors.New("a seekable spout must give each record's position, with At")
	case in.kind == meta.SelfReplaying && !env.HasID:
		return errors.New("a self-replaying spout must give each record an ID")
	case len(env.Cursor) > maxCursor:
		return fmt.Errorf("a cursor of %d bytes is longer than %d", len(env.Cursor), maxCursor)
	}
	if in.Gate != nil {
		in.Gate()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.blocked() && !in.closed && in.task.Ctx.Err() == nil {
		in.room.Wait()
	}
	if err := in.task.Ctx.Err(); err != nil {
		return err
	}
	if in.closed {
		return errors.New("emit after the spout has ended")
	}
	head := batch.BeginRecord(in.chunk.Data, env.Stream, env.Direct)
	data := encode(head)
	if env.Stream != Unreadable {
		if _, err := in.streams.Find(env.Stream, env.Direct, count, len(data)-len(head)); err != nil {
			return err
		}
	}
	in.caughtUp = false
	if len(env.Cursor) > 0 {
		in.cursor, in.moved = append(in.cursor[:0], env.Cursor...), true
	}
	if in.kind == meta.SelfReplaying {
		in.chunk.IDs = append(in.chunk.IDs, env.ID)
	} else if env.HasID && in.kind.HasLog() {
		in.group.acks = append(in.group.acks, acker.Outcome{ID: env.ID, Acked: true})
	}
	in.add(batch.EndRecord(data, len(head)))
	return nil
}

// add takes the chunk's data with one more record.
func (in *Intake) add(data []byte) {
	before := len(in.chunk.Data)
	in.chunk.Data = data
	in.chunk.Count++
	in.taken++
	in.group.bytes += len(in.chunk.Data) - before
	if in.group.count++; in.group.count == 1 {
		in.work.Signal()
	}
	if len(in.chunk.Data) >= chunkBytes {
		in.seal()
	}
}

func (in *Intake) seal() {
	done := in.chunk
	done.Data, done.IDs = bytes.Clone(done.Data), slices.Clone(done.IDs)
	if in.kind == meta.Seekable {
		done.Cursor = bytes.Clone(in.cursor)
	}
	in.group.Chunks = append(in.group.Chunks, done)
	in.chunk = acker.Chunk{Data: in.chunk.Data[:0], IDs: in.chunk.IDs[:0]}
	if cap(in.chunk.Data) > 1<<20 {
		in.chunk.Data = nil
	}
}

// Groups waits for records and yields all there are, until ctx ends. The caller
// must Accept each group.
func (in *Intake) Groups(ctx context.Context) iter.Seq[*Group] {
	return func(yield func(*Group) bool) {
		defer context.AfterFunc(ctx, func() { in.change(func() {}) })()
		for g := in.take(ctx); g != nil && yield(g); {
			g = in.take(ctx)
		}
	}
}

func (in *Intake) take(ctx context.Context) *Group {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.group.count == 0 && ctx.Err() == nil {
		in.work.Wait()
	}
	if ctx.Err() != nil {
		return nil
	}
	if in.chunk.Count > 0 {
		in.seal()
	}
	g := in.group
	if in.kind.HasLog() {
		g.Cursors = in.producers.changes()
		if in.moved {
			g.Cursors[sourceCursor] = bytes.Clone(in.cursor)
		}
	}
	in.previous, in.group, in.moved = g, &Group{}, false
	in.room.Broadcast()
	return g
}

// Accept confirms a group's records to their source.
func (in *Intake) Accept(g *Group) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.accepted += meta.Offset(g.count)
	in.previous = nil
	if g.accepted != nil {
		close(g.accepted)
	}
	in.notify(g.acks)
}

// IntakeState is an intake at one moment.
type IntakeState struct {
	Ready, Paused   bool
	CaughtUp        bool
	Taken, Accepted meta.Offset
	// Calling means that callbacks are running or due, and may emit.
	Calling bool
}

// State returns the intake's state.
func (in *Intake) State() IntakeState {
	in.mu.Lock()
	defer in.mu.Unlock()
	return IntakeState{Ready: in.ready, Paused: in.paused, CaughtUp: in.caughtUp, Taken: in.taken, Accepted: in.accepted, Calling: in.busy()}
}

// CloseAt ends the input if the last record is just below offset and no callback
// could add another, and reports whether it did.
func (in *Intake) CloseAt(offset meta.Offset) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	ends := in.taken == offset && !in.busy()
	in.closed = in.closed || ends
	return ends
}
