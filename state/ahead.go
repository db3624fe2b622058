package state

import (
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// sightings is how many tuples a task looks ahead.
const sightings = 64

// An outlook holds the entries of a batch's next few tuples. A key's slot and entry
// are seldom in the core's cache, and looked up together they wait for memory together.
type outlook[T any] struct {
	keys [sightings]batch.Sighting
	// entries and places go with keys. An entry is nil, or is likely to have the key.
	entries [sightings]*entry[T]
	places  [sightings]place
	slots   [sightings]uint64
	// stale means that a table's entries have since moved.
	stale bool
}

func (k *keyed[T]) Execute(in *flow.Tuple) error {
	o := &k.outlook
	k.sight(&o.keys[0], in)
	if at := in.Time(); at != meta.NoTime && (at < k.earliest || k.earliest == meta.NoTime) {
		k.earliest = at
	}
	if k.ward != nil {
		return k.executeWarily(&o.keys[0], in)
	}
	for i := range uint(k.lookAhead(in)) {
		key, e := &o.keys[i%sightings], o.entries[i%sightings]
		if i > 0 && !in.Step(key.Size) {
			break
		}
		var err error
		switch {
		case e == nil || o.stale || e.asShort() != key.Short:
			err = k.apply(key, in)
		case e.mark != k.epoch || k.scheduled:
			err = k.update(o.places[i], key.Key, in)
		case k.plain != nil:
			err = k.plain(&e.value, (*topology.Tuple)(in), k.out)
		default:
			k.key.call = call{encoded: key.Key}
			err = k.Element.Execute(&k.key, &e.value, (*topology.Tuple)(in), k.out)
			if k.key.retimed || k.key.deleted || k.key.moved {
				k.conclude(o.places[i], in, err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sight finds a tuple's key, whatever its shape.
func (k *keyed[T]) sight(seen *batch.Sighting, in *flow.Tuple) {
	key, plain := batch.PlainKey(in.Values(), in.Origin().Key)
	if k.keyless {
		key = ""
	} else if !plain {
		k.scratch = batch.AppendKey(k.scratch[:0], in.Values(), in.Origin().Key)
		key = k.key.copy(k.scratch)
	}
	seen.Set(key)
}

// lookAhead adds the tuples after in to the outlook, and returns how many it then has.
// Each loop is short and waits for none of its loads, so that many are under way at once.
func (k *keyed[T]) lookAhead(in *flow.Tuple) int {
	o, origin, n := &k.outlook, in.Origin(), 1
	if !k.keyless {
		n += batch.Sight(o.keys[1:], in.Ahead(), len(origin.Fields), origin.Key)
	}
	tables := k.tables
	for i := range o.keys[:n] {
		hash, slot := o.keys[i].Hash, uint64(0)
		table := k.tableOf(hash)
		if uint(table) < uint(len(tables)) {
			if slots := tables[table].slots; len(slots) > 0 {
				slot = slots[hash>>32&uint64(len(slots)-1)]
			}
		}
		o.places[i].table, o.slots[i] = table, slot
	}
	for i := range o.keys[:n] {
		p, slot := &o.places[i], o.slots[i]
		if hash := o.keys[i].Hash; (slot^hash)&hashHalf != 0 && slot != 0 {
			slot = tables[p.table].probe(hash)
		}
		if slot == 0 {
			o.entries[i] = nil
			continue
		}
		p.id = uint32(slot) - 1
		e := &tables[p.table].entries[p.id]
		o.entries[i], o.slots[i] = e, uint64(e.length) // This only brings it into the cache.
	}
	o.stale = false
	return n
}
