package state

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/topology"
)

const (
	// parcelBytes is the size at which batches go to a file without waiting for a checkpoint.
	parcelBytes = 4 << 20
	// Tuples wait while so many bytes are not yet stored, or are committed and not yet published.
	maxUnstored, maxUnpublished = 2 * parcelBytes, 64 << 20
	// minWeight is the least that a file counts for, which bounds their number too.
	minWeight = 256 << 10
)

// A parcel is one file of a part's batches. It stays in the checkpoints until all
// of them are published. One with no batches only keeps the part's state.
type parcel struct {
	// file is set once the parcel is stored.
	file *statefile.File
	part grouping.Shard
	// checkpoint is the first that names the parcel.
	checkpoint uint64
	inherited  bool
}

// held is one task of a Sink. Rows are published from their files and not from
// memory, so that what waits for a commit takes none, and so that the first
// delivery of a batch is no different from a repeat.
type held struct {
	Sink
	Publisher
	*crew
	env flow.Env

	// part is the one that the task adds to.
	part grouping.Shard
	lane string
	seq  uint64
	// rows, count and origin are the open batch, and records the open parcel.
	rows, row, records []byte
	count              int
	origin             *flow.Origin

	// parcels are those not known to be published, oldest first. Of these the first
	// so many are named by a checkpoint, and the first so many released to be published.
	parcels         []*parcel
	named, released int
	// states holds each part's state after its last batch, and keepers the empty
	// parcels of the parts that have no other.
	states  map[grouping.Shard][]byte
	keepers map[grouping.Shard]*parcel

	unstored    *backlog[func() error]
	unpublished *backlog[*parcel]

	mu sync.Mutex
	// published holds the rejections of each parcel that was published since Work last looked.
	published [][]rejection
}

func (s Sink) open(env flow.Env) (flow.Operator, error) {
	files, err := statefile.Open(env.Task.Ctx, env.Store.Read, env.From.Files)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(files, func(f *statefile.File) bool { return !f.Held }) {
		return nil, errors.New("the sink's state was stored by another kind of bolt")
	}
	publisher, err := s.Open((*topology.Task)(env.Task))
	if err != nil {
		return nil, err
	}
	h := &held{
		Sink: s, Publisher: publisher, crew: newCrew(env), env: env, part: env.Task.Self.Shards().Low, lane: rand.Text(),
		states: map[grouping.Shard][]byte{}, keepers: map[grouping.Shard]*parcel{},
	}
	if h.Encode == nil || h.Publish == nil {
		return nil, errors.Join(errors.New("a sink's publisher needs Encode and Publish"), h.Close())
	}
	h.unstored, h.unpublished = newBacklog[func() error](h.ctx, maxUnstored), newBacklog[*parcel](h.ctx, maxUnpublished)
	for _, f := range files {
		p := &parcel{file: f, part: f.Low, inherited: true}
		if h.states[p.part] = f.SinkState; f.Bytes() == 0 {
			h.keepers[p.part] = p
			continue
		}
		h.parcels = append(h.parcels, p)
		h.release(p)
	}
	h.named, h.released = len(h.parcels), len(h.parcels)
	h.start(func() error { return h.unstored.serve(func(job func() error) error { return job() }) })
	h.start(func() error { return h.unpublished.serve(h.publishParcel) })
	// After a rescale, these rows' keys may belong to other tasks. Those publish nothing
	// until there is a commit, and there is none until this task has started.
	if slices.ContainsFunc(h.parcels, func(p *parcel) bool { return p.file.Tasks != env.Task.Self.Component.Parallelism }) {
		if err := h.unpublished.awaitEmpty(); err != nil {
			return nil, errors.Join(err, h.Close())
		}
		h.dropPublished()
	}
	return h, nil
}

func (h *held) Execute(in *flow.Tuple) (err error) {
	if h.count == 0 {
		if err := errors.Join(h.unstored.awaitRoom(), h.unpublished.awaitRoom()); err != nil {
			return err
		}
	}
	if h.row, err = h.Encode(h.row[:0], (*topology.Tuple)(in)); err != nil {
		return err
	}
	if size := len(h.row); size > maxRowBytes {
		h.row = nil
		return topology.Reject(fmt.Errorf("a row of %d MiB is more than a sink can hold, which is %d", size>>20, maxRowBytes>>20))
	}
	var from source
	if h.Rejects {
		if from.values = in.Values(); in.Origin() != h.origin {
			h.origin, from.origin = in.Origin(), originName(in.Origin())
		}
	}
	h.rows = appendRow(h.rows, h.row, from)
	if h.count++; h.count < h.BatchRows && len(h.rows) < h.BatchBytes {
		return nil
	}
	if err := h.seal(); err != nil {
		return err
	}
	if len(h.records) >= parcelBytes {
		h.pack()
	}
	return nil
}

func originName(o *flow.Origin) string { return o.Component + "/" + o.Stream }

// seal ends the open batch.
func (h *held) seal() error {
	if h.count == 0 {
		return nil
	}
	h.seq++
	b := Batch{ID: batchID(h.lane, h.seq), Lane: h.lane, Seq: h.seq, Part: int(h.part), State: bytes.Clone(h.states[h.part])}
	if h.Seal != nil {
		b.Rows = make([][]byte, 0, h.count)
		b.decodeRows(h.rows, false)
		next, err := h.Seal(&b)
		if err != nil {
			// Not wrapped, since it must not pass for a rejection of the last tuple.
			return errors.New("seal a batch: " + err.Error())
		}
		if size := max(len(next), len(b.State)); size > maxSinkState {
			return fmt.Errorf("a sink's state of %d bytes is more than %d", size, maxSinkState)
		}
		h.states[h.part] = bytes.Clone(next)
	}
	record := statefile.Record[[]byte]{Key: []byte(b.ID), Value: append(statefile.AppendCounted(nil, b.State), h.rows...)}
	h.records, h.rows, h.count, h.origin = record.Append(h.records), h.rows[:0], 0, nil
	return nil
}

// pack ends the open parcel.
func (h *held) pack() {
	if len(h.records) > 0 {
		h.parcels, h.records = append(h.parcels, h.store(h.part, h.records)), nil
		delete(h.keepers, h.part)
	}
}

func (h *held) store(part grouping.Shard, records []byte) *parcel {
	p, header := &parcel{part: part}, statefile.Header{Held: true, SinkState: h.states[part], Tasks: h.env.Task.Self.Component.Parallelism}
	h.unstored.add(func() (err error) {
		p.file, err = statefile.Write(h.ctx, h.env.Store.Put, header, part, records)
		if err == nil && len(records) > 0 && fault.Off(fault.HoldOutput) {
			h.release(p)
		}
		return err
	}, len(records))
	return p
}

func (h *held) release(p *parcel) { h.unpublished.add(p, max(int(p.file.Size), minWeight)) }

func (h *held) Snapshot(n uint64, done func(flow.Saved)) error {
	if err := h.seal(); err != nil {
		return err
	}
	h.pack()
	backlog := h.named > 0
	for ; h.named < len(h.parcels); h.named++ {
		h.parcels[h.named].checkpoint = n
	}
	var parcels []*parcel
	for _, part := range slices.Sorted(maps.Keys(h.states)) {
		if len(h.states[part]) == 0 || slices.ContainsFunc(h.parcels, func(p *parcel) bool { return p.part == part }) {
			continue
		}
		if h.keepers[part] == nil {
			h.keepers[part] = h.store(part, nil)
		}
		parcels = append(parcels, h.keepers[part])
	}
	parcels = append(parcels, h.parcels...)
	saved := flow.Saved{Late: h.env.From.Late, Unpublished: len(h.parcels) > 0, Backlog: backlog}
	h.unstored.add(func() error {
		for _, p := range parcels {
			saved.Files = append(saved.Files, p.file.StateFile)
		}
		done(saved)
		return nil
	}, 0)
	return nil
}

func (h *held) Committed(n uint64) error {
	for ; h.released < h.named && h.parcels[h.released].checkpoint <= n; h.released++ {
		if !fault.Off(fault.HoldOutput) {
			h.release(h.parcels[h.released])
		}
	}
	return nil
}

func (h *held) Work() (more bool, err error) {
	h.dropPublished()
	return false, nil
}

// dropPublished drops the parcels that are published, and makes their dead letters.
// Both are in the next checkpoint, or else neither is.
func (h *held) dropPublished() {
	h.mu.Lock()
	published := h.published
	h.published = nil
	h.mu.Unlock()
	for _, rejections := range published {
		h.setAside(rejections)
	}
	n := len(published)
	h.parcels, h.named, h.released = slices.Delete(h.parcels, 0, n), max(0, h.named-n), max(0, h.released-n)
}

func (h *held) Advance(meta.Time, time.Time) error { return nil }
func (h *held) Due() time.Time                     { return time.Time{} }
func (h *held) Finish() error                      { return nil }

func (h *held) Close() error {
	h.close()
	if h.Publisher.Close == nil {
		return nil
	}
	return h.Publisher.Close()
}
