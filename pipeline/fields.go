package pipeline

import (
	"cmp"
	"slices"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// A tuple has fixed fields, but a JSON or CSV record does not say which. So fields
// are settled in three passes: forward, what each stream could have; backward, what
// later steps use of that; and forward again, what each stream then does have.

// A stream is one output of a step.
type stream struct {
	step *Step
	name string
	// fixed is set for one of the plan's Streams, whose fields are not chosen.
	fixed  bool
	shape  shape
	wanted demand
	// needed are the wanted fields that can come from nowhere else.
	needed []string
	used   bool
	fields []string
}

func (st *stream) isLate() bool { return st.step.hasLate && st.name == state.LateStream }

// A shape is the fields that a stream could have.
type shape struct {
	names []string
	// open allows any other name that is not gone.
	open bool
	gone []string
	// unknown means that a mistake upstream hides the shape.
	unknown bool
	// identity is the key of the results of an aggregate, of which a later one replaces an earlier.
	identity []string
	// rekeyed means that a step has since replaced some of that key.
	rekeyed bool
	// running names a step whose results these are, if it emits each again whenever it changes.
	running string
}

func (s shape) lists(name string) bool { return slices.Contains(s.names, name) }

func (s shape) has(name string) bool {
	return s.unknown || s.lists(name) || s.open && !slices.Contains(s.gone, name)
}

// shapeOf returns the shape of some inputs together. A field is null in the tuples
// of an input that lacks it.
func shapeOf(inputs []*input) shape {
	all := shape{unknown: len(inputs) == 0}
	for _, in := range inputs {
		all.names, all.gone = union(all.names, in.shape.names), union(all.gone, in.shape.gone)
		all.open, all.unknown = all.open || in.shape.open, all.unknown || in.shape.unknown
		all.identity, all.rekeyed = union(all.identity, in.shape.identity), all.rekeyed || in.shape.rekeyed
		all.running = cmp.Or(all.running, in.shape.running)
	}
	return all
}

// A demand is the fields that are wanted of a stream.
type demand struct {
	names []string
	// all also wants every other field.
	all bool
}

func (d *demand) add(names ...string) { d.names = union(d.names, names) }

// of returns those of the fields that are wanted.
func (d demand) of(fields []string) []string {
	return filter(fields, func(name string) bool { return d.all || slices.Contains(d.names, name) })
}

func union(a, b []string) []string {
	a = slices.Clip(a)
	for _, name := range b {
		if !slices.Contains(a, name) {
			a = append(a, name)
		}
	}
	return a
}

func filter(names []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !keep(name) })
}

func without(names, unwanted []string) []string {
	return filter(names, func(name string) bool { return !slices.Contains(unwanted, name) })
}

// restLast moves topology.Rest to the end.
func restLast(names []string) []string {
	if named := without(names, []string{topology.Rest}); len(named) < len(names) {
		return append(named, topology.Rest)
	}
	return names
}

func (s *Step) output() Output {
	if s.spoutSettings != nil {
		return s.spout.Output
	}
	return s.bolt.Output
}

// offer gives a planned step its streams.
func (s *Step) offer() {
	out, before := s.output(), shapeOf(s.inputs)
	has := shape{names: out.Fields, open: out.Open, identity: s.identity}
	if s.bolt.Keeps {
		has = before
		has.rekeyed = has.rekeyed || len(without(has.identity, out.Fields)) < len(has.identity)
		s.whole = slices.ContainsFunc(s.inputs, func(in *input) bool { return in.step.whole })
		has.names, has.gone = union(without(has.names, s.bolt.Drops), out.Fields), union(has.gone, s.bolt.Drops)
	}
	if len(s.inputs) > 0 && s.identity == nil && !s.bolt.Keeps { // As after a select.
		has.identity, has.rekeyed = before.identity, before.rekeyed
	}
	switch has.running = ""; {
	case s.running:
		has.running = s.name
	case s.bolt.Chains:
		has.running = before.running
	}
	if len(without(has.identity, has.names)) > 0 {
		has.identity = nil
	}
	has.unknown = has.unknown || s.broken
	names := s.bolt.Routes
	if len(names) == 0 && (has.open || has.unknown || len(has.names) > 0) {
		names = []string{topology.DefaultStream}
	}
	for _, name := range names {
		s.streams = append(s.streams, &stream{step: s, name: name, shape: has})
	}
	for _, e := range slices.Concat(s.spout.Streams, s.bolt.Streams) {
		s.streams = append(s.streams, &stream{step: s, name: e.Name, fixed: true, shape: shape{names: e.Value}, fields: e.Value})
	}
}

// chosen returns the streams that have the step's Output, which all have the same fields.
func (s *Step) chosen() []*stream {
	return slices.DeleteFunc(slices.Clone(s.streams), func(st *stream) bool { return st.fixed })
}

// settleFields lays out every stream. Each step comes after those that feed it.
func settleFields(steps []*Step) {
	for again := true; again; {
		for _, s := range slices.Backward(steps) {
			s.ask()
		}
		again = false
		for _, s := range steps {
			s.layOut()
			again = s.alignInputs() || again
		}
	}
	for _, s := range slices.Backward(steps) {
		s.require()
	}
}

// require passes back the fields that are needed of a step, as far as a header. Where
// inputs are merged, any of them may lack a field, so none is needed.
func (s *Step) require() {
	needed := s.needed()
	for _, in := range s.inputs {
		if joined := in.names != nil; len(s.inputs) > 1 && !joined {
			return
		}
		if in.needed = union(in.needed, in.reads.names); s.bolt.Keeps {
			in.needed = union(in.needed, without(needed, s.bolt.Fields))
		}
	}
	if s.table != nil {
		s.table.Required = without(needed, s.optional)
	}
}

// needed returns the fields of the step's output that can come from nowhere else.
func (s *Step) needed() (needed []string) {
	for _, st := range s.chosen() {
		needed = union(needed, st.needed)
	}
	if c := s.spoutSettings; c != nil && c.EventTime != nil {
		needed = union(needed, []string{c.EventTime.Field})
	}
	return needed
}

// wanted returns what later steps use of the step's output, which is never nothing.
func (s *Step) wanted() (d demand) {
	streams := s.chosen()
	if len(streams) == 0 {
		return d
	}
	// A stream that no step takes is there for `spate tail`.
	d.all = s.whole || !slices.ContainsFunc(streams, func(st *stream) bool { return st.used })
	for _, st := range streams {
		d.add(st.wanted.names...)
		d.all = d.all || st.wanted.all
	}
	if s.spoutSettings != nil && s.spoutSettings.EventTime != nil {
		d.add(s.spoutSettings.EventTime.Field)
	}
	if has := streams[0].shape; len(d.names) == 0 && !d.all {
		some := slices.Concat(s.output().Fields, has.names)
		if len(s.inputs) > 0 {
			some = slices.Concat(filter(s.inputs[0].reads.names, has.has), some)
		}
		d = demand{names: some[:min(1, len(some))], all: len(some) == 0}
	}
	return d
}

// ask tells the step's inputs what it needs of them.
func (s *Step) ask() {
	wanted := s.wanted()
	for _, in := range s.inputs {
		in.takes.add(in.reads.names...)
		in.takes.all = in.reads.all || !s.bolt.Exact && slices.ContainsFunc(s.streams, func(st *stream) bool { return st.isLate() && st.used })
		if s.bolt.Keeps {
			in.takes.add(without(wanted.names, s.bolt.Fields)...)
			in.takes.all = wanted.all
		}
		in.wanted.add(filter(in.takes.names, in.shape.has)...)
		in.wanted.all = in.wanted.all || in.takes.all
	}
}

func (s *Step) layOut() {
	s.layout = Layout{}
	for _, in := range s.inputs {
		// Fields that the step lists keep its order, and the others their stream's.
		if in.fields = in.takes.names; in.takes.all || s.bolt.Keeps {
			in.fields = union(in.takes.of(in.stream.fields), in.takes.names)
		}
		s.layout.In = restLast(union(s.layout.In, in.fields))
	}
	for _, in := range s.inputs {
		if in.takes.all || s.bolt.Keeps {
			in.fields = s.layout.In
		}
	}
	out, wanted := s.output(), s.wanted()
	switch {
	case s.bolt.Keeps && s.bolt.Exact:
		s.layout.Out = s.layout.In
	case s.bolt.Keeps:
		s.layout.Out = restLast(wanted.of(union(without(s.layout.In, s.bolt.Drops), out.Fields)))
	case out.Open:
		// Sorted, so that reordering later steps does not change what a log holds.
		if s.layout.Out = union(wanted.of(out.Fields), slices.Sorted(slices.Values(wanted.names))); wanted.all {
			s.layout.Out = append(s.layout.Out, topology.Rest)
		}
	case out.Picks:
		s.layout.Out = wanted.of(out.Fields)
	default:
		s.layout.Out = out.Fields
	}
	s.layout.made = out.Fields
	for _, st := range s.chosen() {
		st.fields = s.layout.Out
	}
}

// alignInputs makes a step that takes whole records ask each input for the fields
// that the others have, which would else be both null and among its rest. It
// reports whether that is news.
func (s *Step) alignInputs() (changed bool) {
	for _, in := range s.inputs {
		if in.takes.all {
			missing := without(s.layout.In, slices.Concat(in.stream.fields, in.takes.names, []string{topology.Rest}))
			in.takes.add(missing...)
			changed = changed || len(missing) > 0
		}
	}
	return changed
}
