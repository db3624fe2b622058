package topology

import (
	"slices"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
)

func (k *checker) eventTime(c *component) {
	t := c.EventTime
	if t == nil || !k.unless(t.Field != "", "it must name the field of its event time, with EventTime") {
		return
	}
	k.unless(t.OutOfOrder >= 0 && t.Unit >= 0 && t.IdleAfter > 0, "the durations of its event time must be positive")
	for _, s := range c.Streams {
		k.unless(slices.Contains(s.Fields, t.Field), "the stream %q has no field %q for its event time%s", s.Name, t.Field, suggest(t.Field, s.Fields, itself))
	}
}

// state checks what managed state asks of a component and its inputs.
func (k *checker) state(c *component, built *meta.Component, inputs []meta.Edge) {
	for _, e := range inputs {
		k.unless(!e.Back || !k.graph.Exact(), "its input from %q closes a cycle, which a topology with managed state cannot have", e.From)
	}
	m, ok := c.bolt.(*Managed)
	if !ok {
		return
	}
	for _, mistake := range m.Mistakes {
		k.unless(false, "%s", mistake)
	}
	k.unless(c.Tick == 0, "a bolt with managed state has timers instead of a tick")
	k.unless(built.Parallelism <= grouping.Shards, "a bolt with managed state can have at most %d tasks", grouping.Shards)
	for _, e := range inputs {
		if m.Kind != meta.Keyed {
			break
		}
		if k.unless(e.Grouping == grouping.Fields, "its state is keyed, so it must subscribe to %q with ByFields, and not the %s grouping", e.From, e.Grouping) {
			k.unless(len(e.Fields) == len(inputs[0].Fields) || inputs[0].Grouping != grouping.Fields,
				"its key has %d fields from %q, but %d from %q", len(inputs[0].Fields), inputs[0].From, len(e.Fields), e.From)
		}
	}
	for _, spout := range k.spoutsFeeding(c.Name) {
		replayable := spout.Spout != meta.SelfReplaying && spout.Spout != meta.Unreliable
		k.unless(replayable || spout.Inexact, "its state cannot be exact, since the spout %q is %s; make that Logged or Seekable, or declare it Inexact", spout.Name, spout.Spout)
		k.unless(!m.EventTime || spout.EventTime != nil, "it goes by event time, so the spout %q must declare one, with EventTime", spout.Name)
	}
}

// spoutsFeeding returns the spouts whose tuples can reach a bolt.
func (k *checker) spoutsFeeding(bolt string) (spouts []*meta.Component) {
	reached := []string{bolt}
	for i := 0; i < len(reached); i++ {
		for _, e := range k.graph.Edges {
			if e.To == reached[i] && !slices.Contains(reached, e.From) {
				reached = append(reached, e.From)
			}
		}
		if c := k.graph.Component(reached[i]); c != nil && c.Spout != "" {
			spouts = append(spouts, c)
		}
	}
	return spouts
}

func itself(name string) string { return name }
