package state

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/spate-stream/spate/internal/batch"
)

// A mark says in which epoch an entry last changed, if that change has yet to be
// encoded, and whether the entry is in use. An epoch ends with each snapshot.
type mark uint32

const (
	// dead marks a deleted key that is kept until its tombstone is encoded.
	dead mark = 1 << 31
	// vacant marks an entry that has no key.
	vacant mark = 1 << 30

	epochs = vacant - 1
)

func (m mark) epoch() mark { return m & epochs }
func (m mark) live() bool  { return m&(dead|vacant) == 0 }

// maxShort is the longest key that is kept in its entry, where it costs no cache miss.
const maxShort = batch.MaxShort

type entry[T any] struct {
	// short is the key and then zeros, unless length is more than maxShort. It is then the key's
	// offset and length in the table's long keys.
	short  [maxShort]byte
	length uint8
	mark   mark
	// size is that of the key's last record, or 0 if no file has one.
	size  uint32
	value T
}

// A table holds the keys of one shard. It is a few large slices, in which the
// garbage collector has nothing to follow unless T has pointers. There are a
// thousand shards, so to grow one's slices is never a long pause.
type table[T any] struct {
	// slots is an index with linear probing. A slot is 0, or the top half of a key's
	// hash and then the id of its entry plus one.
	slots   []uint64
	entries []entry[T]
	long    []byte

	// vacancies are the ids of vacant entries, and garbage is the bytes of their long keys.
	vacancies []uint32
	garbage   int

	// schedules goes with entries, if the element needs them.
	schedules []schedule
	agendas   [clocks]agenda
}

const (
	hashHalf = 0xffffffff << 32
	// smallIndex is the most slots that are worth sorting.
	smallIndex = 128
)

// key returns an entry's key, which is valid until the table next gains or loses one.
func (t *table[T]) key(e *entry[T]) []byte {
	if e.length <= maxShort {
		return e.short[:e.length]
	}
	return t.long[binary.LittleEndian.Uint64(e.short[:]):][:binary.LittleEndian.Uint32(e.short[8:])]
}

// lodge notes that an entry's long key, of the given length, is about to be appended.
func (t *table[T]) lodge(e *entry[T], length int) {
	e.length = maxShort + 1
	binary.LittleEndian.PutUint64(e.short[:], uint64(len(t.long)))
	binary.LittleEndian.PutUint32(e.short[8:], uint32(length))
}

// find returns a key's entry, or nil.
func (t *table[T]) find(key *batch.Sighting) (uint32, *entry[T]) {
	mask := uint64(len(t.slots) - 1)
	for i := key.Hash >> 32; len(t.slots) > 0; i++ {
		slot := t.slots[i&mask]
		if slot == 0 {
			break
		}
		if (slot^key.Hash)&hashHalf != 0 {
			continue
		}
		id := uint32(slot) - 1
		e := &t.entries[id]
		if e.asShort() == key.Short || e.length > maxShort && string(t.key(e)) == key.Key {
			return id, e
		}
	}
	return 0, nil
}

// probe returns the first slot that has the top half of a hash, or 0.
func (t *table[T]) probe(hash uint64) uint64 {
	for i := hash >> 32; ; i++ {
		if slot := t.slots[i&uint64(len(t.slots)-1)]; slot == 0 || (slot^hash)&hashHalf == 0 {
			return slot
		}
	}
}

func (e *entry[T]) asShort() batch.Short {
	return batch.Short{Low: binary.LittleEndian.Uint64(e.short[:]), High: binary.LittleEndian.Uint64(e.short[7:])>>8 | uint64(e.length)<<56}
}

// insert adds a key that the table lacks. The entry is still marked vacant, and
// keeps its epoch, since that epoch's delta lists it.
func (t *table[T]) insert(key string, hash uint64) (id uint32) {
	if last := len(t.vacancies) - 1; last >= 0 {
		id, t.vacancies = t.vacancies[last], t.vacancies[:last]
	} else {
		if n := len(t.entries); n == cap(t.entries) && n >= 256 {
			// Tables fill at the same pace, and would otherwise all grow within a few batches.
			t.entries = append(make([]entry[T], 0, n+n/8+rand.IntN(n/2)), t.entries...)
		}
		id, t.entries = uint32(len(t.entries)), append(t.entries, entry[T]{mark: vacant})
		t.index(len(t.entries))
	}
	if e := &t.entries[id]; len(key) <= maxShort {
		e.short = [maxShort]byte{}
		e.length = uint8(copy(e.short[:], key))
	} else {
		t.lodge(e, len(key))
		t.long = append(t.long, key...)
	}
	t.place(hash&hashHalf | uint64(id+1))
	return id
}

// index makes the index large enough for n keys.
func (t *table[T]) index(n int) {
	if 4*n <= 3*len(t.slots) {
		return
	}
	old := t.slots
	t.slots = make([]uint64, 1<<bits.Len(uint(n+n/3+4)))
	if len(old) <= smallIndex {
		// The keys that came first are likely the commonest, so they get first choice.
		slices.SortFunc(old, func(a, b uint64) int { return cmp.Compare(uint32(a), uint32(b)) })
	}
	for _, slot := range old {
		if slot != 0 {
			t.place(slot)
		}
	}
}

func (t *table[T]) place(slot uint64) {
	mask := uint64(len(t.slots) - 1)
	i := slot >> 32 & mask
	for t.slots[i] != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = slot
}

// reserve makes room for as many keys as another table has.
func (t *table[T]) reserve(like *table[T]) {
	n := len(like.entries)
	t.entries = slices.Grow(t.entries, n+n/16)
	t.long = slices.Grow(t.long, len(like.long)+len(like.long)/16)
	t.index(n)
}

// remove vacates an entry, whose key has the hash and whose value is zero.
func (t *table[T]) remove(id uint32, hash uint64) {
	mask := uint64(len(t.slots) - 1)
	hole := hash >> 32 & mask
	for uint32(t.slots[hole]) != id+1 {
		hole = (hole + 1) & mask
	}
	// Later slots move back, so that no probe stops short at the hole.
	for i := (hole + 1) & mask; t.slots[i] != 0; i = (i + 1) & mask {
		if home := t.slots[i] >> 32; (i-home)&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = 0

	e := &t.entries[id]
	if e.length > maxShort {
		t.garbage += len(t.key(e))
	}
	e.length, e.mark = 0, e.mark.epoch()|vacant
	t.vacancies = append(t.vacancies, id)
	if t.garbage > len(t.long)/2+len(t.entries) {
		t.sweep()
	}
}

// sweep drops the long keys that no entry has.
func (t *table[T]) sweep() {
	old := *t
	t.long, t.garbage = make([]byte, 0, 2*(len(t.long)-t.garbage)), 0
	for i := range t.entries {
		if e := &t.entries[i]; e.length > maxShort {
			key := old.key(e)
			t.lodge(e, len(key))
			t.long = append(t.long, key...)
		}
	}
}
