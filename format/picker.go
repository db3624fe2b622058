package format

import (
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

func box(v batch.Value) topology.Value   { return topology.Value(batch.Box(v)) }
func unbox(v topology.Value) batch.Value { return batch.Boxed(v).Unbox() }

// A Picker puts the members of a record in the fields that want them. A parser
// calls Start, then Set for each member, then Finish. Of two members with one
// name, the later counts.
type Picker struct {
	fields []string
	// restAt is the index of the field topology.Rest, or -1.
	restAt int
	values []topology.Value
	// members lists the whole record, if there is that field. at finds one by its name.
	members []placed
	at      map[string]int
	scratch []byte
	arena   arena
}

type placed struct {
	batch.Entry
	place int
}

// NewPicker returns a picker for one parser.
func NewPicker(fields []string) *Picker {
	return &Picker{fields: fields, restAt: slices.Index(fields, topology.Rest)}
}

// Start begins a record, with the values that Parse was given.
func (p *Picker) Start(values []topology.Value) { p.values, p.members = values, recycle(p.members) }

// Wants reports whether Set would keep a member, so that the others need no decoding.
func (p *Picker) Wants(name string) bool { return p.place(name) != unwanted }

// Set gives a member.
func (p *Picker) Set(name string, v topology.Value) { p.put(p.place(name), name, unbox(v)) }

// Finish ends the record.
func (p *Picker) Finish() {
	if p.restAt >= 0 {
		p.values[p.restAt] = box(p.rest())
	}
}

// rest returns the members that have no field, and marks for the fields; see batch.Members.
func (p *Picker) rest() batch.Value {
	mark, named := len(p.scratch), 0
	for _, m := range p.members {
		if m.place == inRest {
			p.scratch = batch.Append(batch.Append(p.scratch, batch.StringValue(m.Key)), m.Value)
		} else {
			p.scratch, named = batch.AppendMark(p.scratch, m.Key, true), named+1
		}
	}
	for i := 0; named < len(p.fields)-1 && i < len(p.fields); i++ {
		if i != p.restAt && p.find(p.fields[i]) < 0 {
			p.scratch = batch.AppendMark(p.scratch, p.fields[i], false)
		}
	}
	if len(p.at) > 1<<16 {
		p.at = nil
	}
	return batch.Value{Kind: batch.Map, Str: p.keep(mark)}
}

// fewMembers are quicker to search than to hash.
const fewMembers = 24

// find returns the index in members of a name, or -1.
func (p *Picker) find(name string) int {
	if len(p.members) <= fewMembers {
		for i := range p.members {
			if p.members[i].Key == name {
				return i
			}
		}
	} else if i, ok := p.at[name]; ok {
		return i
	}
	return -1
}

func (p *Picker) note(m placed) {
	if i := p.find(m.Key); i >= 0 {
		p.members[i] = m
		return
	}
	if len(p.members) == fewMembers {
		if clear(p.at); p.at == nil {
			p.at = map[string]int{}
		}
		for i := range p.members {
			p.at[p.members[i].Key] = i
		}
	}
	if len(p.members) >= fewMembers {
		p.at[m.Key] = len(p.members)
	}
	p.members = append(p.members, m)
}

// A member's place is the index of its field, or one of these.
const (
	unwanted = -1
	inRest   = -2
)

func (p *Picker) place(name string) int {
	for i, field := range p.fields {
		if field == name && i != p.restAt {
			return i
		}
	}
	if p.restAt >= 0 {
		return inRest
	}
	return unwanted
}

func (p *Picker) put(place int, name string, v batch.Value) {
	if place >= 0 {
		p.values[place], name = box(v), p.fields[place]
	}
	if p.restAt >= 0 && place != unwanted {
		p.note(placed{batch.Entry{Key: name, Value: v}, place})
	}
}

// mapOf is batch.MapValue with no allocation, and keeps the last of equal keys.
// It leaves scratch as long as it was.
func (p *Picker) mapOf(entries []batch.Entry) batch.Value {
	slices.SortStableFunc(entries, func(a, b batch.Entry) int { return strings.Compare(a.Key, b.Key) })
	mark := len(p.scratch)
	for i, e := range entries {
		if i == len(entries)-1 || entries[i+1].Key != e.Key {
			p.scratch = batch.Append(batch.Append(p.scratch, batch.StringValue(e.Key)), e.Value)
		}
	}
	return batch.Value{Kind: batch.Map, Str: p.keep(mark)}
}

// keep moves what scratch holds from mark on into a string.
func (p *Picker) keep(mark int) string {
	s := p.arena.keep(p.scratch[mark:])
	if p.scratch = p.scratch[:mark]; mark == 0 {
		p.scratch = recycle(p.scratch)
	}
	return s
}

// recycle empties a buffer, and lets go of one that a huge record has grown.
func recycle[T any](buf []T) []T {
	if cap(buf) > 1<<16 {
		return nil
	}
	return buf[:0]
}

// An arena makes many strings out of one allocation. They are never overwritten.
type arena struct{ block strings.Builder }

func (a *arena) keep(b []byte) string {
	if a.block.Cap()-a.block.Len() < len(b) {
		size := min(2*a.block.Cap(), 64<<10)
		a.block.Reset()
		a.block.Grow(max(size, len(b)))
	}
	start := a.block.Len()
	a.block.Write(b)
	return a.block.String()[start:]
}
