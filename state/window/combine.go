package window

import (
	"encoding/binary"
	"errors"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

// A partial is the accumulators of some tuples of one key and pane, as a task that
// sends to the bolt has folded them. It travels as the start and end of the span that
// they cover, each in 8 bytes, little-endian, and then a stored aggregate.State.
type partial struct {
	covers span
	acc    aggregate.State
}

var errPartial = errors.New("a partial result is damaged, or came after its window had closed")

// combines reports whether folding tuples beforehand gives the same results. A count
// window must see each, and a session gathers its cells in no set order.
func (p *plan) combines() bool {
	return p.shape != byCount && p.set.Shrinks() && (p.shape != bySession || !p.set.IsCustom())
}

// A folder is the flow.Folder of one sending task.
type folder struct {
	plan
	coverer
	// args and covers are those of the last tuple.
	args   []topology.Value
	covers span
	// pane is the last that a tuple was in, and end that of its first window.
	pane span
	end  instant

	partials []partial
}

func (f *folder) Read(t *flow.Tuple, horizon meta.Time) (_ flow.Cell, ok bool) {
	var cell span
	var err error
	in := (*topology.Tuple)(t)
	if f.goesBy == state.EventTime {
		if f.covers, err = f.cover(in, f.shape); err != nil || f.passesOver(in) {
			return flow.Cell{}, false
		}
		if cell, ok = f.cell(timeline.Of(horizon)); !ok {
			return flow.Cell{}, false
		}
	}
	f.args, err = f.set.Read(f.args[:0], in)
	return flow.Cell{Start: int64(cell.Start), End: int64(cell.End)}, err == nil
}

// cell returns a span whose tuples are all in the last one's pane, and whether that
// one is sure to be in time.
func (f *folder) cell(reached instant) (span, bool) {
	at := f.covers.End - 1
	switch f.shape {
	case upstream:
		return f.covers, at >= reached
	case bySession:
		start := at.Floor(f.size)
		return span{start, start + f.size}, at >= reached
	}
	if at < f.pane.Start || at >= f.pane.End {
		f.end = f.firstEnd(at)
		f.pane = f.cut(at, f.end)
	}
	return f.pane, f.end > reached
}

func (f *folder) Add(i int, in *flow.Tuple, first bool) error {
	if i == len(f.partials) {
		f.partials = append(f.partials, partial{})
	}
	p := &f.partials[i]
	if first {
		p.covers = f.covers
		p.acc.Reset()
	}
	p.covers = span{min(p.covers.Start, f.covers.Start), max(p.covers.End, f.covers.End)}
	return f.set.Add(&p.acc, f.args, (*topology.Tuple)(in))
}

func (f *folder) Append(buf []byte, i int) ([]byte, error) {
	p := &f.partials[i]
	buf = binary.LittleEndian.AppendUint64(buf, uint64(p.covers.Start))
	return p.acc.AppendBinary(binary.LittleEndian.AppendUint64(buf, uint64(p.covers.End)))
}

// decode puts a partial result in t.partial.
func (t *task) decode(in *topology.Tuple) error {
	_, data := (*flow.Tuple)(in).Partial()
	if t.encoded = append(t.encoded[:0], data...); len(data) < 16 {
		return errPartial
	}
	t.partial.covers = span{instant(binary.LittleEndian.Uint64(t.encoded)), instant(binary.LittleEndian.Uint64(t.encoded[8:]))}
	return t.partial.acc.UnmarshalBinary(t.encoded[16:])
}

// merge is execute for a partial result.
func (t *task) merge(key *state.Key, o *open, in *topology.Tuple) error {
	if err := t.decode(in); err != nil {
		return err
	}
	p, err := t.place(key, o, t.partial.covers)
	if err != nil {
		return err
	}
	if p == nil {
		return errPartial
	}
	return t.set.Merge(&p.Acc, &t.partial.acc)
}
