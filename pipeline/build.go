package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/topology"
)

var units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

// A builder declares steps whose fields are settled.
type builder struct {
	*topology.Topology
	// tasks is the parallelism of each step so far.
	tasks map[*Step]int
}

func (l *loader) build(name string, steps []*Step) *topology.Topology {
	doc := &l.document
	b := builder{topology.New(name), map[*Step]int{}}
	b.Workers(doc.Workers).Timeout(cmp.Or(doc.Timeout, topology.DefaultTimeout))
	b.MemoryLimit(cmp.Or(int64(doc.MemoryLimit), topology.DefaultMemoryLimit))
	b.DiskLimit(cmp.Or(int64(doc.DiskLimit), topology.DefaultDiskLimit))
	for _, s := range steps {
		if s.spoutSettings != nil {
			b.spout(s)
		} else {
			b.bolt(s)
		}
	}
	return b.Topology
}

func (b builder) spout(s *Step) {
	c := s.spoutSettings
	b.tasks[s] = cmp.Or(c.Parallelism, 1)
	spec := b.Spout(s.name, s.spout.New(s.layout.Out)).Parallelism(b.tasks[s])
	if s.spout.Emits != nil {
		s.streams[0].fields = s.spout.Emits()
	}
	declareStreams(s, spec.Declared(), spec.EmitsOn)
	if t := c.EventTime; t != nil {
		spec.EventTime(t.Field, t.OutOfOrder).UnixTime(units[t.Unit]).IdleAfter(cmp.Or(t.IdleAfter, topology.DefaultIdleAfter))
	}
	if s.spout.Declare != nil {
		s.spout.Declare(spec)
	}
}

func (b builder) bolt(s *Step) {
	c := s.boltSettings
	sources := make([]topology.Output, len(s.inputs))
	for i := range s.inputs {
		sources[i] = b.source(s, i)
	}
	senders := b.tasks[s.inputs[0].step]
	g := *cmp.Or(c.Grouping, s.defaultGrouping(senders))
	if b.tasks[s] = cmp.Or(c.Parallelism, 1); g.Kind == "none" {
		if b.tasks[s] = senders; cmp.Or(c.Parallelism, senders) != senders {
			s.Mistake(&c.Parallelism, "with the grouping none it has as many tasks as its input, %d", senders)
		}
	}

	bolt := s.bolt.New(s.layout)
	_, derived := bolt.(topology.Derived)
	spec := b.Bolt(s.name, bolt).Parallelism(b.tasks[s])
	declareStreams(s, derived || spec.Declared(), spec.EmitsOn)
	for _, from := range sources {
		g.subscribe(spec, from)
	}
	if s.bolt.Declare != nil {
		s.bolt.Declare(spec)
	}
}

// declareStreams declares those of a step, but for the default one if it has done that itself.
func declareStreams[Spec any](s *Step, declared bool, emitsOn func(string, ...string) Spec) {
	for _, st := range s.streams {
		if (!declared || st.name != topology.DefaultStream) && (st.used || !st.isLate()) {
			emitsOn(st.name, st.fields...)
		}
	}
}

// source returns what a bolt subscribes to for one input: the stream itself if its
// fields will do, and else a projection that runs in the sender's goroutine.
func (b builder) source(s *Step, i int) topology.Output {
	in := s.inputs[i]
	from := topology.From(in.step.name).Stream(in.name)
	names := in.fields
	if in.names != nil {
		names = in.names
	}
	if slices.Equal(names, in.fields) && (slices.Equal(names, in.stream.fields) || !s.bolt.Exact && len(without(names, in.stream.fields)) == 0) {
		return from
	}
	name := s.name + ".in"
	if len(s.inputs) > 1 {
		name += fmt.Sprint(i + 1)
	}
	return b.Bolt(name, pass(Layout{In: in.fields, Out: in.fields})).Emits(names...).None(from)
}

func (s *Step) defaultGrouping(senders int) *namedGrouping {
	switch {
	case len(s.bolt.Key) > 0:
		return &namedGrouping{Fields: s.bolt.Key}
	case s.bolt.Global:
		return &namedGrouping{Kind: "global"}
	case s.bolt.Chains && len(s.inputs) == 1 && cmp.Or(s.boltSettings.Parallelism, senders) == senders:
		return &namedGrouping{Kind: "none"}
	case len(s.orderedBy) > 0:
		return &namedGrouping{Fields: s.orderedBy}
	}
	return &namedGrouping{Kind: "shuffle"}
}

func (g namedGrouping) subscribe(spec *topology.BoltSpec, from topology.Output) {
	switch {
	case len(g.Fields) > 0:
		spec.ByFields(from, g.Fields...)
	case len(g.PartialKey) > 0:
		spec.PartialKey(from, g.PartialKey...)
	default:
		map[string]func(topology.Output) *topology.BoltSpec{
			"shuffle": spec.Shuffle, "local-or-shuffle": spec.LocalOrShuffle, "none": spec.None,
			"all": spec.All, "global": spec.Global, "direct": spec.Direct,
		}[g.Kind](from)
	}
}

// locate reports the mistakes that package topology found, each at the step that it names.
func (l *loader) locate(err error, steps []*Step) {
	list := []string{err.Error()}
	if found, ok := errors.AsType[*topology.Mistakes](err); ok {
		list = found.List
	}
	for _, message := range list {
		at := place{1, 1}
		subject, _, _ := strings.Cut(message, ": ")
		if i := slices.IndexFunc(steps, func(s *Step) bool { return strings.HasSuffix(subject, `"`+s.name+`"`) }); i >= 0 {
			at = steps[i].at
		}
		for prefix, setting := range map[string]any{
			"the timeout": &l.document.Timeout, "the memory limit": &l.document.MemoryLimit, "the disk limit": &l.document.DiskLimit,
		} {
			if strings.HasPrefix(message, prefix) {
				at = l.places[setting]
			}
		}
		l.mistakes.add(at, "%s", message)
	}
}
