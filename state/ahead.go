package state

import (
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
)

// sightings is how many tuples a task looks ahead.
const sightings = 32

// An outlook holds the entries of a batch's next few tuples. A key's slot and entry
// are seldom in the core's cache, and looked up together they wait for memory together.
type outlook[T any] struct {
	origin      *flow.Origin
	next, count int
	keys        [sightings]batch.Sighting
	// entries goes with keys. One is nil if its key is new, or may have moved.
	entries [sightings]*entry[T]
	places  [sightings]place
	// fetched keeps the compiler from dropping the loads that only warm the cache.
	fetched uint64
}

// expects reports whether in is the tuple at next.
func (o *outlook[T]) expects(in *flow.Tuple) bool {
	return o.next < o.count && o.keys[o.next].Left == len(in.Onward()) && o.origin == in.Origin()
}

// forget is called when entries move or lose their keys.
func (o *outlook[T]) forget() { clear(o.entries[o.next:o.count]) }

// lookAhead fills the outlook from in onward, and reports whether it could.
func (k *keyed[T]) lookAhead(in *flow.Tuple) bool {
	o := &k.outlook
	if o.origin, o.next, o.count = in.Origin(), 0, 0; k.keyless || k.ward != nil {
		return false
	}
	keys := o.keys[:batch.Sight(o.keys[:], in.Onward(), len(o.origin.Fields), o.origin.Key)]
	var fetched uint64
	for i := range keys {
		table := k.tableOf(keys[i].Hash)
		if int(table) >= len(k.tables) {
			return false
		}
		o.places[i].table = table
		if slots := k.tables[table].slots; len(slots) > 0 {
			fetched += slots[keys[i].Hash>>32&uint64(len(slots)-1)]
		}
	}
	for i := range keys {
		key, p := &keys[i], &o.places[i]
		p.id, o.entries[i] = k.tables[p.table].find(key)
	}
	o.count, o.fetched = len(keys), fetched
	return o.count > 0
}
