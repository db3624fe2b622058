package topology

import (
	"fmt"
	"slices"

	"github.com/spate-stream/spate/grouping"
)

// Derived is a bolt that depends on what it subscribes to, as a window's results
// start with the fields of its key. Build calls it with the bolt's inputs, in the
// order in which they were declared.
type Derived func(inputs []Input) Derivation

func (d Derived) bolt() Bolt {
	if d == nil {
		return nil
	}
	return d
}

// An Input is one subscription of a Derived bolt.
type Input struct {
	Component, Stream string
	Fields            []string
	// Key is the fields given to ByFields, and Global is set by Global.
	Key    []string
	Global bool
	// Repeats is that of the Derivation whose default stream this is.
	Repeats bool
}

// Lacks returns nil if the input has the field, and else an error with a suggestion.
func (in Input) Lacks(field string) error {
	if slices.Contains(in.Fields, field) {
		return nil
	}
	return fmt.Errorf("%q has no field %q%s", in.Component, field, suggest(field, in.Fields, itself))
}

// A Derivation is what a Derived bolt becomes.
type Derivation struct {
	Bolt Bolt
	// Emits is the fields of the default stream.
	Emits []string
	// Repeats means that it emits a result again whenever that changes.
	Repeats bool
	// Mistakes are reported with the rest of the topology's. With any, Bolt may be nil.
	Mistakes []error
}

// derive returns a copy of the topology in which no bolt is Derived.
func (t *Topology) derive() *Topology {
	derived := &Topology{graph: t.graph}
	for _, c := range t.components {
		derived.components = append(derived.components, new(*c))
	}
	repeating := map[Stream]bool{}
	for _, c := range derived.components {
		derived.settle(c, repeating)
	}
	return derived
}

// settle derives c, after the bolts that feed it.
func (t *Topology) settle(c *component, repeating map[Stream]bool) {
	derive, ok := c.bolt.(Derived)
	if !ok {
		return
	}
	// This stands in while an input is unknown or closes a cycle, which check reports.
	standIn := &Managed{}
	c.bolt = standIn
	var inputs []Input
	for _, e := range c.inputs {
		i := slices.IndexFunc(t.components, func(from *component) bool { return from.Name == e.From })
		if i < 0 {
			return
		}
		t.settle(t.components[i], repeating)
		stream := t.components[i].Stream(e.Stream)
		if stream == nil {
			return
		}
		in := Input{Component: e.From, Stream: e.Stream, Fields: stream.Fields, Global: e.Grouping == grouping.Global}
		if in.Repeats = repeating[Stream{e.From, e.Stream}]; e.Grouping == grouping.Fields {
			in.Key = e.Fields
		}
		inputs = append(inputs, in)
	}
	if len(inputs) == 0 {
		return
	}
	d := derive(inputs)
	if d.Repeats {
		repeating[From(c.Name)] = true
	}
	if len(d.Emits) > 0 {
		c.Streams = slices.Clone(c.Streams)
		(&spec[struct{}]{c: c}).Emits(d.Emits...)
	}
	for _, mistake := range d.Mistakes {
		standIn.Mistakes = append(standIn.Mistakes, mistake.Error())
	}
	if len(d.Mistakes) > 0 {
		return
	}
	if c.bolt = nil; d.Bolt != nil {
		c.bolt = d.Bolt.bolt()
	}
	if m, ok := c.bolt.(*Managed); ok {
		c.State, c.Schema = m.Kind, m.Schema
	}
	t.settle(c, repeating)
}
