package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/statefile"
)

const (
	// workSlice is how long Work encodes before tuples have their turn.
	workSlice = 2 * time.Millisecond
	// chunkBytes is the size past which a shard's records go on in another buffer.
	chunkBytes = 256 << 10
)

// A delta is the changes of one epoch. A snapshot only ends the epoch. Each changed
// entry is then encoded by Work, or just before it changes again if that is sooner.
type delta struct {
	epoch  mark
	shards []changes
	// handed counts the shards that have gone to the archive.
	handed int
	checkpoint
}

// changes are a delta's part of one shard.
type changes struct {
	// ids lists the entries that have changed, among which some may be encoded already.
	ids    []uint32
	chunks [][]byte
}

// An encoder is what it takes to make an entry's record.
type encoder[T any] struct {
	format format[T]
	detach func(*T)
	record statefile.Record[[]byte]
	rows   Rows
}

func (k *keyed[T]) beginEpoch() {
	k.epoch = k.epoch%epochs + 1
	k.deltas = append(k.deltas, &delta{epoch: k.epoch, shards: make([]changes, len(k.tables))})
}

// touch readies an entry to be changed.
func (k *keyed[T]) touch(p place) error {
	e := k.entry(p)
	was := e.mark.epoch()
	if was == k.epoch {
		return nil
	}
	if was != 0 {
		i := slices.IndexFunc(k.deltas, func(d *delta) bool { return d.epoch == was })
		if err := k.freeze(k.deltas[i], p); err != nil {
			return err
		}
	}
	changed := &k.deltas[len(k.deltas)-1].shards[p.table]
	e.mark, changed.ids = e.mark&^epochs|k.epoch, append(changed.ids, p.id)
	return nil
}

// freeze adds an entry's record to the delta in which it last changed.
func (k *keyed[T]) freeze(d *delta, p place) error {
	e, r := k.entry(p), &k.record
	if e.mark &^= epochs; e.mark&vacant != 0 {
		return nil
	}
	if err := k.encode(p); err != nil {
		return k.spoil(string(r.Key), err)
	}
	c := &d.shards[p.table]
	if n := len(c.chunks); n == 0 || len(c.chunks[n-1]) >= chunkBytes {
		c.chunks = append(c.chunks, make([]byte, 0, min(chunkBytes, len(c.ids)*(len(r.Key)+len(r.Timers)+8))))
	}
	chunk := &c.chunks[len(c.chunks)-1]
	before := len(*chunk)
	*chunk = r.Append(*chunk)

	d.replaced += int64(e.size)
	if e.size = 0; !r.Deleted {
		e.size = uint32(len(*chunk) - before)
	}
	d.written += int64(e.size)
	return nil
}

// encode makes an entry's record in k.record.
func (k *keyed[T]) encode(p place) error {
	e, r := k.entry(p), &k.record
	r.Key, r.Value, r.Timers, r.View, r.Deleted = k.tables[p.table].key(e), r.Value[:0], r.Timers[:0], nil, e.mark&dead != 0
	if r.Deleted {
		return nil
	}
	return flow.Catch(func() error { return k.encodeValue(p) })
}

func (k *keyed[T]) encodeValue(p place) (err error) {
	value, r := &k.entry(p).value, &k.record
	if r.Value, err = k.format.append(r.Value, value); err != nil {
		return err
	}
	if k.scheduled {
		r.Timers = k.tables[p.table].schedules[p.id].append(r.Timers, k.ExpireClock)
	}
	if k.View != nil {
		k.key.call, k.rows.encoded = call{stored: r.Key}, k.rows.encoded[:0]
		k.View(&k.key, value, &k.rows)
		r.View = k.rows.encoded
	}
	if size := len(r.Key) + len(r.Value) + len(r.Timers) + len(r.View); size > statefile.MaxRecord {
		return fmt.Errorf("it has grown to %d MiB, and %w", size>>20, errTooLarge)
	}
	if k.detach != nil {
		k.detach(value)
	}
	return nil
}

func (k *keyed[T]) Snapshot(_ uint64, done func(flow.Saved)) error {
	if k.spoiled != nil {
		return k.spoiled
	}
	d := k.deltas[len(k.deltas)-1]
	d.late, d.done = k.key.late, done
	k.beginEpoch()
	k.archive.wake()
	return nil
}

func (k *keyed[T]) Work() (more bool, err error) {
	if k.spoiled != nil {
		return false, k.spoiled
	}
	deadline := time.Now().Add(workSlice)
	for len(k.deltas) > 1 {
		d := k.deltas[0]
		if d.handed == len(d.shards) {
			if !k.archive.offer(delivery{checkpoint: &d.checkpoint}) {
				return false, nil
			}
			k.deltas = slices.Delete(k.deltas, 0, 1)
			continue
		}
		c := &d.shards[d.handed]
		// The clock is read after so much work, where a byte is the unit.
		for effort := 0; len(c.ids) > 0; c.ids = c.ids[1:] {
			if effort >= 8<<10 && time.Now().After(deadline) {
				return true, nil
			}
			effort %= 8 << 10
			p := place{uint32(d.handed), c.ids[0]}
			e := k.entry(p)
			if e.mark.epoch() == d.epoch {
				if err := k.freeze(d, p); err != nil {
					return false, err
				}
				if e.mark == dead {
					k.vacate(p)
				}
			}
			effort += 32 + int(e.size)
		}
		if c.chunks != nil && !k.archive.offer(delivery{shard: k.shards.Low + grouping.Shard(d.handed), chunks: c.chunks}) {
			return false, nil
		}
		worked := c.chunks != nil
		*c = changes{}
		if d.handed++; worked && time.Now().After(deadline) {
			return true, nil
		}
	}
	return false, nil
}
