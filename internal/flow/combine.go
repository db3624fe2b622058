package flow

import (
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// A Cell tells apart the tuples of one key that must not be folded together.
type Cell struct{ Start, End int64 }

// A Folder does the first part of a managed bolt's work in a task that sends to it.
// Its partial results are numbered from 0 in each batch.
type Folder interface {
	// Read returns a tuple's cell. It reports false for one that the bolt has to see
	// whole: it would be rejected, or late at a watermark of horizon.
	Read(in *Tuple, horizon meta.Time) (Cell, bool)
	// Add folds the tuple that was read last into a partial result, which is emptied
	// before its first.
	Add(partial int, in *Tuple, first bool) error
	// Append encodes a partial result, for the bolt to find with Tuple.Partial.
	Append(buf []byte, partial int) ([]byte, error)
}

// Partials returns the origin of an edge's partial results. Each is a tuple of its
// key's values, the number of tuples that it stands for, and what a Folder encoded.
// Their fields, unlike any stream's, have no names.
func (o *Origin) Partials() *Origin {
	partials := &Origin{Edge: o.Edge, Component: o.Component, Stream: o.Stream, Fields: make([]string, len(o.Key)+2)}
	for i := range o.Key {
		partials.Key = append(partials.Key, i)
	}
	return partials
}

// IsPartial reports whether the tuple is a partial result.
func (t *Tuple) IsPartial() bool { return t.origin.Fields[0] == "" }

// Partial returns the contents of a partial result.
func (t *Tuple) Partial() (tuples uint64, data string) {
	count, rest := batch.Cut(batch.Skip(t.values, len(t.origin.Key)))
	encoded, _ := batch.Cut(rest)
	return count.Num, encoded.Str
}

const (
	// maxGroups bounds the keys and cells that are folded in one batch.
	maxGroups = 1 << (slotBits - 1)
	slotBits  = 13
	// partialCost is about how many tuples take as long as making and merging a partial result.
	partialCost = 3
)

// A Combiner shrinks the batches that one task sends along one edge: tuples with the
// same key and cell become one partial result. It keeps nothing from one batch to
// the next, so no result can be overtaken by a mark, or be left behind.
//
// A partial result is in the trees of the first of its tuples, which keeps that
// record, and so the offset that can be committed, open until it is applied. The
// rest are acked as they are folded. One goroutine uses a Combiner at a time.
type Combiner struct {
	folder Folder
	origin *Origin
	sender meta.TaskID
	ackers Ackers

	groups []group
	// slots is an index of groups with linear probing, which holds their numbers plus one.
	slots [1 << slotBits]uint16
	keys  arena

	in              Tuple
	tuples, alone   int // alone counts those in no group
	whole, partials batch.Builder
	// made are the ids of the new batch's tuples, and taken those of the old one's.
	made, taken   []batch.Ack
	body, scratch []byte
}

// A group is the tuples of a batch that have one key and cell.
type group struct {
	short  batch.Short
	cell   Cell
	tuples int
	slot   uint16
	key    string
	// first is the values of the first, which goes as it is if it stays alone.
	first   string
	anchors batch.Anchors
}

// NewCombiner returns a combiner that sends its acks to ackers.
func NewCombiner(folder Folder, origin *Origin, sender meta.TaskID, ackers Ackers) *Combiner {
	return &Combiner{folder: folder, origin: origin, sender: sender, ackers: ackers}
}

// Combine returns a batch that must be sent in place of the given one, and is valid
// until the next call. The horizon is the furthest that the target's watermark can be
// when the batch gets there.
//
// It reports false, and has done nothing, if too few tuples are alike or if user code
// fails, which then fails in the bolt, on the tuple that is to blame.
func (c *Combiner) Combine(seed uint64, body []byte, horizon meta.Time) (uint64, []byte, bool) {
	defer c.reset()
	c.whole.Reset()
	c.partials.Reset()
	r := batch.NewReader(string(body), seed, len(c.origin.Fields))
	if Catch(func() error { return c.fold(&r, horizon) }) != nil || !c.pays() || Catch(c.encode) != nil {
		return 0, nil, false
	}
	// The new ids go first, so that no tree is seen empty in between.
	for _, acks := range [][]batch.Ack{c.made, c.taken} {
		if len(acks) > 0 {
			c.ackers.Ack(acks)
		}
	}
	c.body = append(batch.AppendPartials(c.body[:0], &c.partials), c.whole.Body...)
	return c.whole.Seed, c.body, true
}

func (c *Combiner) reset() {
	for i := range c.groups {
		c.slots[c.groups[i].slot] = 0
	}
	clear(c.groups)
	c.groups, c.made, c.taken, c.tuples, c.alone = c.groups[:0], c.made[:0], c.taken[:0], 0, 0
}

func (c *Combiner) fold(r *batch.Reader, horizon meta.Time) error {
	c.in.Begin(c.origin, c.sender)
	for r.Next() {
		c.in.Load(r)
		c.tuples++
		c.taken = appendAck(c.taken, &r.Anchors, r.Edge)
		i, ok := 0, false
		if cell, foldable := c.folder.Read(&c.in, horizon); foldable {
			i, ok = c.find(r.Values, cell)
		}
		if !ok {
			c.alone++
			c.put(&c.whole, &r.Anchors, append(c.scratch[:0], r.Values...))
			continue
		}
		g := &c.groups[i]
		if g.tuples++; g.tuples == 1 || !g.anchors.Tracked() && r.Anchors.Tracked() {
			g.anchors = r.Anchors
		}
		if err := c.folder.Add(i, &c.in, g.tuples == 1); err != nil {
			return err
		}
	}
	return r.Err()
}

// pays reports whether the target is spared enough, as it is if one key has half of the tuples.
func (c *Combiner) pays() bool {
	cost := c.alone
	for i := range c.groups {
		if cost++; c.groups[i].tuples > 1 {
			cost += partialCost - 1
		}
	}
	return 5*cost <= 3*c.tuples
}

func (c *Combiner) keyOf(values string) string {
	if key, plain := batch.PlainKey(values, c.origin.Key); plain {
		return key
	}
	c.scratch = batch.AppendKey(c.scratch[:0], values, c.origin.Key)
	return c.keys.copy(c.scratch)
}

// find returns the number of a tuple's group, which it starts if there is room.
func (c *Combiner) find(values string, cell Cell) (int, bool) {
	var seen batch.Sighting
	seen.Set(c.keyOf(values))
	slot := (seen.Hash + uint64(cell.End)) * 0x9e3779b97f4a7c15 >> (64 - slotBits)
	for ; c.slots[slot] != 0; slot = (slot + 1) % (1 << slotBits) {
		i := int(c.slots[slot] - 1)
		if g := &c.groups[i]; g.short == seen.Short && g.cell == cell && (len(seen.Key) <= batch.MaxShort || g.key == seen.Key) {
			return i, true
		}
	}
	if len(c.groups) == maxGroups {
		return 0, false
	}
	c.groups = append(c.groups, group{short: seen.Short, cell: cell, slot: uint16(slot), key: seen.Key, first: values})
	c.slots[slot] = uint16(len(c.groups))
	return len(c.groups) - 1, true
}

func (c *Combiner) encode() (err error) {
	for i := range c.groups {
		g := &c.groups[i]
		if g.tuples == 1 {
			c.put(&c.whole, &g.anchors, append(c.scratch[:0], g.first...))
			continue
		}
		if c.scratch, err = c.folder.Append(c.scratch[:0], i); err != nil {
			return err
		}
		data := batch.Value{Kind: batch.Bytes, Str: c.keys.copy(c.scratch)}
		c.put(&c.partials, &g.anchors, batch.Append(batch.Append(append(c.scratch[:0], g.key...), batch.IntValue(int64(g.tuples))), data))
	}
	return nil
}

// put adds a tuple, whose values are in scratch, to the new batch.
func (c *Combiner) put(b *batch.Builder, anchors *batch.Anchors, values []byte) {
	b.Anchor(anchors)
	c.made, c.scratch = appendAck(c.made, anchors, b.Add(values)), values
}

func appendAck(acks []batch.Ack, anchors *batch.Anchors, id uint64) []batch.Ack {
	if n := len(acks); n > 0 && acks[n-1].Root == anchors.Root {
		acks[n-1].XOR ^= id
	} else if anchors.Tracked() {
		acks = append(acks, batch.Ack{Root: anchors.Root, XOR: id})
	}
	for _, root := range anchors.More {
		acks = append(acks, batch.Ack{Root: root, XOR: id})
	}
	return acks
}
