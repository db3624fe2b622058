package statefile

import (
	"context"
	"slices"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
)

// fileBytes is the size past which a run goes on in another file.
const fileBytes = 4 << 20

// A Run is files that hold each key at most once, in order of shard: the changes
// of one checkpoint, or a merge of runs. A task's state is runs, oldest first.
type Run []*File

// Runs divides the files that a task inherits into runs. A run's files follow one
// another, but for a shard that goes on from a full file into the next. Runs only
// guide merges, so to take two for one does no harm.
func Runs(files []*File) []Run {
	var runs []Run
	for i, f := range files {
		if i == 0 || !f.follows(files[i-1]) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], f)
	}
	return runs
}

func (f *File) follows(before *File) bool {
	return f.Low >= before.High || f.Low+1 == before.High && before.Size >= fileBytes
}

// Bytes returns the size of the run's records.
func (r Run) Bytes() (n int64) {
	for _, f := range r {
		n += f.Bytes()
	}
	return n
}

// A Writer stores a run.
type Writer struct {
	put    Put
	header Header
	shards meta.Shards

	run    Run
	data   []byte
	blocks []block
}

// NewWriter returns a writer of a run that covers a task's shards.
func NewWriter(put Put, header Header, shards meta.Shards) *Writer {
	return &Writer{put: put, header: header, shards: shards}
}

// Add adds whole records, of about MaxRecord bytes at most. Shards must not go back.
func Add[S string | []byte](ctx context.Context, w *Writer, shard grouping.Shard, records S) error {
	if len(records) == 0 {
		return nil
	}
	if len(w.data) >= fileBytes {
		if err := w.flush(ctx, w.blocks[len(w.blocks)-1].shard+1); err != nil {
			return err
		}
		w.shards.Low = shard
	}
	if n := len(w.blocks); n == 0 || w.blocks[n-1].shard != shard {
		w.blocks = append(w.blocks, block{shard: shard, offset: int64(len(w.data))})
	}
	w.blocks[len(w.blocks)-1].length += int64(len(records))
	if len(records) > cap(w.data)-len(w.data) {
		w.data = slices.Grow(w.data, len(records)+min(len(w.data), fileBytes+fileBytes/16-len(w.data)))
	}
	w.data = append(w.data, records...)
	return nil
}

func (w *Writer) flush(ctx context.Context, high grouping.Shard) error {
	f, err := write(ctx, w.put, w.header, meta.Shards{Low: w.shards.Low, High: high}, w.blocks, w.data)
	w.run, w.data, w.blocks = append(w.run, f), nil, nil
	return err
}

// Close stores the last file, and returns the run, which is empty if it has no records.
func (w *Writer) Close(ctx context.Context) (Run, error) {
	if len(w.blocks) > 0 {
		if err := w.flush(ctx, w.shards.High); err != nil {
			return nil, err
		}
	}
	return w.run, nil
}

const (
	// fanout is about how many runs of one size are merged into one of the next.
	fanout = 4
	// slack is the garbage that is never worth a merge.
	slack = 64 << 10
	// maxRuns is more than the merges leave, unless they have fallen behind.
	maxRuns = 48
)

// Plan returns the index from which runs should be merged, or false if they need
// not be. live is the size of the records that no later one has replaced.
//
// All are merged once half their bytes are garbage, which bounds the bytes. Short
// of that, a run is merged with all the later ones when they are three times its
// size, so each byte is written a logarithmic number of times, and runs stay few.
func Plan(runs []Run, live int64) (from int, merge bool) {
	var later int64
	for i, run := range slices.Backward(runs) {
		size := run.Bytes()
		if size*(fanout-1) <= later && len(runs)-i >= fanout {
			from, merge = i, true
		}
		later += size
	}
	if later > 2*live+slack || fault.Strained() && len(runs) >= fanout && !merge {
		return 0, true
	}
	return from, merge
}

// Behind reports whether runs have outgrown their bounds, so that a checkpoint
// should wait for the merge that is under way.
func Behind(runs []Run, live int64) bool {
	return len(runs) > maxRuns || slices.Concat(runs...).Bytes() > 4*live+fileBytes
}

// Merge writes the newest record of each key in runs, which share the writer's
// header. If they include the oldest run, tombstones hide nothing and are dropped.
func (w *Writer) Merge(ctx context.Context, read Read, runs []Run, oldest bool) (Run, error) {
	err := Scan(ctx, read, slices.Concat(runs...), w.shards, func(shard grouping.Shard, _ *File, r *Stored) error {
		if r.Deleted && oldest {
			return nil
		}
		return Add(ctx, w, shard, r.Raw)
	})
	if err != nil {
		return nil, err
	}
	return w.Close(ctx)
}
