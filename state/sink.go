package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

const (
	defaultBatchRows  = 10_000
	defaultBatchBytes = 1 << 20
	maxBatchBytes     = 8 << 20
	maxRowBytes       = 32 << 20
	maxSinkState      = 64 << 10
)

// A Sink is a bolt that holds its output: it encodes each tuple as a row, stores
// the rows in the checkpoint, and publishes them once that is committed. A crash
// can repeat a batch but never change it, so a target that knows a batch by its ID
// or its place gets each row exactly once.
type Sink struct {
	// Open is called each time a task starts. It should not wait for the target.
	Open func(task *topology.Task) (Publisher, error)
	// BatchRows and BatchBytes end a batch that reaches either, as a checkpoint does.
	// They default to 10,000 rows and 1 MiB.
	BatchRows, BatchBytes int
	// Rejects stores each tuple beside its row, so that the row can become a dead
	// letter if the target refuses it.
	Rejects bool
	// Settings are whatever gives the stored rows and state their meaning, such as a
	// format. An upgrade that changes or drops one is refused.
	Settings map[string]string
	// Mistakes in the sink's configuration are reported with the topology's.
	Mistakes []string
}

// A Publisher is one task of a Sink. Encode and Seal are called one at a time, and
// Publish at the same time as they are, in a goroutine of its own.
type Publisher struct {
	// Encode appends a tuple's row to buf. It may return topology.Reject(err), as
	// happens to a row of more than 32 MiB.
	Encode func(buf []byte, in *topology.Tuple) ([]byte, error)
	// Seal, if set, is called as each batch ends, and returns the State of the part's
	// next batch: at most 64 KiB, such as the offset in a file. It may set the batch's
	// own State, which is nil in a part's first, and must change nothing else.
	Seal func(b *Batch) (next []byte, err error)
	// Publish delivers a committed batch, and returns nil once the target has it for
	// good. After an error it is called again, with backoff, for as long as it takes.
	// In a sink with Rejects, topology.Reject(err) makes every row a dead letter.
	Publish func(ctx context.Context, b *Batch) error
	// Close, if set, is called when the task stops, after the last Publish.
	Close func() error
}

// A Batch is rows that are published together. All but Repeat is the same each
// time it is delivered. A part's batches come in order, but after a crash they
// start again from some way back.
type Batch struct {
	// ID is Lane and Seq as text. No other batch, of any topology, has it.
	ID string
	// Lane is 26 random letters and digits, drawn each time a task starts, and Seq
	// counts the lane's batches from 1. A target can keep each lane's highest Seq
	// in place of every ID.
	Lane string
	Seq  uint64
	// Part names the chain of States that the batch is in. It is below 1024, is 0 for
	// a bolt's first task, and belongs to one task at a time. A rescale may start new
	// parts, and leave others to be taken up again later.
	Part int
	// State is what Seal returned for the part's previous batch.
	State []byte
	// Rows are what Encode made. There is at least one.
	Rows [][]byte
	// Repeat means that some or all of the batch may have been delivered before.
	Repeat bool

	// refusals holds the reason for each row that is rejected.
	refusals []error
}

// Bolt returns the sink as a bolt, which takes any grouping.
func (s Sink) Bolt() topology.Bolt {
	m := &topology.Managed{Kind: meta.Held, Schema: schemaOf(s.Settings), Mistakes: slices.Clone(s.Mistakes)}
	if s.Open == nil {
		m.Mistakes = append(m.Mistakes, "its sink has no Open")
	}
	if s.BatchRows < 0 || s.BatchBytes < 0 || s.BatchBytes > maxBatchBytes {
		m.Mistakes = append(m.Mistakes, fmt.Sprintf("its sink's batches must have a positive size, of at most %d MiB", maxBatchBytes>>20))
	}
	s.BatchRows, s.BatchBytes = cmp.Or(s.BatchRows, defaultBatchRows), cmp.Or(s.BatchBytes, defaultBatchBytes)
	m.Open = s.open
	return m
}
