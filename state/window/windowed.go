package window

import (
	"errors"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

// open is the state of a key, which goes when its last window closes.
type open struct {
	Panes panes
	// Alarm is at the end of the first window, or before if that is a session that has grown.
	Alarm timeline.Alarm
	// Seen counts the tuples of a count window.
	Seen instant
}

func (t *task) windowed(e *state.Element[open]) {
	e.Execute, e.View = t.execute, t.view
	if t.shape == byCount {
		if e.Finish = t.closePartial; t.expire > 0 {
			e.Expire = t.closePartial
		}
	} else {
		e.Timer = func(key *state.Key, o *open, _ state.Timer, out *topology.Emitter) error { return t.ring(key, o, out) }
		e.Finish = t.closeAll
	}
	if t.hasEarly {
		e.Output, e.OutputEvery = t.emitEarly, t.early
	}
}

func (t *task) execute(key *state.Key, o *open, in *topology.Tuple, out *topology.Emitter) (err error) {
	if (*flow.Tuple)(in).IsPartial() {
		return t.merge(key, o, in)
	}
	if t.passesOver(in) {
		if key.New() {
			key.Delete()
		}
		return nil
	}
	if t.args, err = t.set.Read(t.args[:0], in); err != nil {
		return err
	}
	if t.shape == byCount {
		return t.count(key, o, in, out)
	}
	var covers span
	if !t.processingTime {
		if covers, err = t.cover(in, t.shape); err != nil {
			return err
		}
	}
	if t.shape == bySession && !t.set.Shrinks() {
		if err := t.sessionAdmits(key, o, covers.Start); err != nil {
			return err
		}
	}
	p, err := t.place(key, o, covers)
	if err != nil {
		return err
	}
	if p == nil {
		timeline.Late(key, in, "its window had closed")
		return nil
	}
	return t.set.Add(&p.Acc, t.args, in)
}

// sessionAdmits rejects a tuple whose session is full, before it can lengthen that.
func (t *task) sessionAdmits(key *state.Key, o *open, at instant) error {
	if t.processingTime {
		at = timeline.At(key.Now())
	}
	for i := o.Panes.after(at); i < len(o.Panes.List) && o.Panes.List[i].Span.Start < at+t.size; i++ {
		if err := t.set.Admits(&o.Panes.List[i].Acc, t.args); err != nil {
			return err
		}
	}
	return nil
}

// passesOver reports whether a tuple is an early result, of which the final one is to come.
func (p *plan) passesOver(in *topology.Tuple) bool {
	return p.skipsEarly && slices.Contains(in.Fields(), FinalField) && in.Value(FinalField) == topology.Bool(false)
}

// A coverer finds the event times that tuples stand for.
type coverer struct {
	// last is the upstream window of the tuples from origin that start with head.
	last   span
	origin *flow.Origin
	head   string
}

// cover returns a tuple's own time, or its upstream window. Its error is a rejection.
func (c *coverer) cover(in *topology.Tuple, s shape) (span, error) {
	at, err := timeline.EventTime(in)
	if err != nil || s != upstream {
		return span{at, at + 1}, err
	}
	t := (*flow.Tuple)(in)
	if at+1 == c.last.End && t.Origin() == c.origin && strings.HasPrefix(t.Values(), c.head) {
		return c.last, nil
	}
	start, end := in.Value(StartField), in.Value(EndField)
	if start.Kind() != topology.KindTime || end != topology.Time((at+1).Std()) {
		return span{}, topology.Reject(errors.New("the tuple is not the result of a window in event time"))
	}
	rest := batch.Skip(t.Values(), 1+max(slices.Index(in.Fields(), StartField), slices.Index(in.Fields(), EndField)))
	c.last, c.origin, c.head = span{timeline.At(start.Time()), at + 1}, t.Origin(), strings.TrimSuffix(t.Values(), rest)
	return c.last, nil
}

// place readies the pane for what covers a span of event time, or returns nil if that is late.
func (t *task) place(key *state.Key, o *open, covers span) (p *pane, err error) {
	reached := timeline.Reached(t.goesBy, key)
	if t.processingTime {
		covers = span{reached, reached + 1}
	}
	at, end := covers.Start, covers.End
	switch t.shape {
	case bySession:
		if at < reached && !o.Panes.within(at) {
			return nil, nil
		}
		if p, err = o.Panes.join(t.set, span{at, at + t.size}); err == nil && end-1 > at {
			p, err = o.Panes.join(t.set, span{end - 1, end - 1 + t.size})
		}
		if err != nil {
			return nil, err
		}
		end = p.Span.End
	case upstream:
		if end <= reached {
			return nil, nil
		}
		p = o.Panes.find(covers)
	default:
		if t.processingTime && o.Panes.Back > 0 {
			// The task may have moved to a machine whose clock is behind.
			at = max(at, o.Alarm.At-t.slide)
		}
		if end = t.firstEnd(at); end <= reached {
			return nil, nil
		}
		p = o.Panes.find(t.cut(at, end))
	}
	p.Changed = true
	o.Alarm.By(t.goesBy, key, end)
	return p, nil
}

// ring closes the window that the alarm was set for, if it has not grown since.
func (t *task) ring(key *state.Key, o *open, out *topology.Emitter) (err error) {
	end := o.Alarm.Ring()
	timeline.Stamp(t.goesBy, key, end-1)
	if t.shape == byTime {
		err = t.closeFirst(key, o, end, out)
	} else if first := &o.Panes.List[0]; first.Span.End == end {
		err = t.emit(outlet{out}, key, first.Span, &first.Acc, true)
		o.Panes.dropFirst()
	}
	switch {
	case len(o.Panes.List) == 0:
		key.Delete()
	case t.shape == byTime:
		o.Alarm.By(t.goesBy, key, t.next(&o.Panes, end))
	default:
		o.Alarm.By(t.goesBy, key, o.Panes.List[0].Span.End)
	}
	return err
}

func (t *task) closeFirst(key *state.Key, o *open, end instant, out *topology.Emitter) error {
	t.acc.Reset()
	if err := t.close(t.set, &o.Panes, end, &t.acc); err != nil {
		return err
	}
	return t.emit(outlet{out}, key, t.window(end), &t.acc, true)
}

// closeAll closes the windows in processing time that are open at the end of the input.
func (t *task) closeAll(key *state.Key, o *open, out *topology.Emitter) (err error) {
	for err == nil && len(o.Panes.List) > 0 {
		err = t.ring(key, o, out)
	}
	return err
}

func (t *task) count(key *state.Key, o *open, in *topology.Tuple, out *topology.Emitter) error {
	end := t.firstEnd(o.Seen)
	p := o.Panes.find(t.cut(o.Seen, end))
	p.Changed = true
	if err := t.set.Add(&p.Acc, t.args, in); err != nil {
		return err
	}
	if o.Seen++; o.Seen < end {
		return nil
	}
	if !t.overlaps() {
		key.Delete()
	}
	return t.closeFirst(key, o, end, out)
}

// closePartial closes a count window that has tuples which no result has had.
func (t *task) closePartial(key *state.Key, o *open, out *topology.Emitter) error {
	if key.Delete(); o.Seen%t.slide == 0 {
		return nil
	}
	return t.closeFirst(key, o, t.firstEnd(o.Seen), out)
}

// sofar returns the first window that holds a pane, and what is in it so far.
func (t *task) sofar(o *open, p *pane) (span, *aggregate.State, error) {
	if !t.overlaps() {
		return p.Span, &p.Acc, nil
	}
	end := t.firstEnd(p.Span.Start)
	t.acc.Reset()
	return t.window(end), &t.acc, t.peek(t.set, &o.Panes, end, &t.acc)
}

func (t *task) emitEarly(key *state.Key, o *open, out *topology.Emitter) error {
	var last span
	for i := o.Panes.Back; i < len(o.Panes.List) && !key.Ended(); i++ {
		p := &o.Panes.List[i]
		if !p.Changed {
			continue
		}
		p.Changed = false
		s, acc, err := t.sofar(o, p)
		if err == nil && s != last {
			timeline.Stamp(t.goesBy, key, s.End-1)
			err = t.emit(outlet{out}, key, s, acc, false)
		}
		if last = s; err != nil {
			return err
		}
	}
	return nil
}

// view shows each open window, but of sliding ones only the next to close.
func (t *task) view(key *state.Key, o *open, rows *state.Rows) {
	out := t.viewing(rows)
	if !t.overlaps() {
		for i := range o.Panes.List {
			must(t.emit(out, key, o.Panes.List[i].Span, &o.Panes.List[i].Acc, false))
		}
		return
	}
	end := o.Alarm.At
	if t.shape == byCount {
		end = t.firstEnd(o.Seen)
	}
	t.acc.Reset()
	must(t.peek(t.set, &o.Panes, end, &t.acc))
	must(t.emit(out, key, t.window(end), &t.acc, false))
}
