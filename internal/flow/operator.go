package flow

import (
	"context"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// Managed describes a bolt with managed state. Package state makes them.
type Managed struct {
	Kind   meta.StateKind
	Schema meta.Schema
	// EventTime means that the bolt's input must have event times.
	EventTime bool
	// Mistakes are reported with the rest of the topology's.
	Mistakes []string
	// Open restores a task's state. It is called anew after each rewind.
	Open func(Env) (Operator, error)
	// NewFolder, if set, is called for each task that sends to the bolt, whose Execute
	// then takes partial results as well as tuples.
	NewFolder func() Folder
}

// A Store keeps the files of checkpoints. Its calls wait out a cluster's trouble,
// so after an error the task can only give up. Any goroutine may use it.
type Store interface {
	// Put returns once data, of at most MaxStateFile bytes, is durable on two
	// machines. A file that no committed checkpoint names is removed in time, though
	// not while ctx lasts, so no two puts of a topology should have the same content.
	Put(ctx context.Context, data []byte) (meta.Hash, error)
	// Read returns part of a file.
	Read(ctx context.Context, file meta.Hash, offset, length int64) ([]byte, error)
}

// MaxStateFile bounds one file of a checkpoint.
const MaxStateFile = 64 << 20

// Env is what an operator is given.
type Env struct {
	Task *Task
	// Out is the task's outbox, for use within the operator's methods.
	Out   *Outbox
	Store Store
	// From is the result of meta.Inherit.
	From meta.Progress
	// Wake has the task call Work soon. Any goroutine may call it.
	Wake func()
	// Report records an error that the operator will get over by itself, and Abort
	// one that needs a rewind. Any goroutine may call them.
	Report, Abort func(error)
}

// Saved is a task's part of a checkpoint.
type Saved struct {
	// Files is the whole of the state. For any one shard they are oldest first.
	Files []meta.StateFile
	// Late counts the tuples that were too late for their windows, From.Late included.
	Late uint64
	// Unpublished means that the state holds output which has yet to be published,
	// and Backlog that some of it was in an earlier checkpoint too.
	Unpublished, Backlog bool
}

// An Operator is one task of a bolt with managed state. Its methods are called
// one at a time, and their panics are caught. An error, other than Execute's
// rejection of its tuple, rewinds the topology, so it may leave state half changed.
type Operator interface {
	// Execute applies a tuple, which is acked when it returns. Emits are anchored
	// to the tuple, and have its event time. It may go on to later tuples with
	// Tuple.Step, and its error is then the last one's.
	Execute(in *Tuple) error
	// Advance gives the watermark and the time, neither of which goes back, and
	// fires the timers that are due. It is called before each batch, when the
	// watermark rises, and when Due has come. Emits are not anchored, and have the
	// previous watermark as their time unless Outbox.SetTime gives a later one.
	Advance(watermark meta.Time, now time.Time) error
	// Due returns when the next processing-time timer fires, or the zero time.
	// It is called after each batch.
	Due() time.Time
	// Finish says that every input has ended, so every window must close.
	Finish() error

	// Snapshot begins checkpoint n of the state as it is now, and must return at
	// once whatever the state's size. The operator calls done, from any goroutine,
	// when the files are durable. Checkpoints rise, and done is called for each in
	// order; one may begin before the last is done, and may never be committed.
	Snapshot(n uint64, done func(Saved)) error
	// Work does a few milliseconds of what is left over from Snapshot or Committed,
	// and reports whether there is more to do at once. It is called between
	// batches while there is, and after Wake.
	Work() (more bool, err error)
	// Committed says that checkpoint n, and so every earlier change, is committed.
	Committed(n uint64) error

	// Close is called once the task's context has ended, and waits for the
	// operator's goroutines.
	Close() error
}
