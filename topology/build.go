package topology

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
)

// A Program is a checked topology with its code, ready for a worker.
type Program struct {
	Graph  meta.Graph
	Spouts map[string]func(context.Context, *Source) error
	// Bolts holds a PerTask, a Manual or a *Managed for each bolt.
	Bolts map[string]Bolt
	// Groupings holds the custom groupings, by index into Graph.Edges.
	Groupings map[int]CustomGrouping
	Include   []meta.Include
}

// Mistakes is the error of Build.
type Mistakes struct {
	Topology string
	List     []string
}

func (m *Mistakes) Error() string {
	if len(m.List) == 1 {
		return fmt.Sprintf("topology %q: %s", m.Topology, m.List[0])
	}
	return fmt.Sprintf("topology %q has %d mistakes:\n  %s", m.Topology, len(m.List), strings.Join(m.List, "\n  "))
}

// Build checks the topology. Its error is a *Mistakes that lists all that is wrong.
func (t *Topology) Build() (*Program, error) {
	p := &Program{Graph: t.graph, Spouts: map[string]runFunc{}, Bolts: map[string]Bolt{}, Groupings: map[int]CustomGrouping{}, Include: t.include}
	t = t.derive()
	g := &p.Graph
	for _, c := range t.components {
		g.Components = append(g.Components, c.described())
		g.Files = append(g.Files, c.files...)
		if c.isSpout {
			p.Spouts[c.Name] = c.spout
		} else {
			p.Bolts[c.Name] = c.bolt
		}
		for _, in := range c.inputs {
			if in.custom != nil {
				p.Groupings[len(g.Edges)] = in.custom
			}
			g.Edges = append(g.Edges, in.Edge)
		}
	}
	t.chain(g, markBackEdges(g))
	if list := t.check(g); len(list) > 0 {
		return nil, &Mistakes{Topology: g.Name, List: list}
	}
	return p, nil
}

// described returns the component with the width of its key, which is part of how
// keyed state is stored.
func (c *component) described() meta.Component {
	described := c.Component
	if c.State == meta.Keyed && len(c.inputs) > 0 {
		described.Schema = meta.Schema{"key": fmt.Sprintf("%d fields", len(c.inputs[0].Fields))}
		maps.Copy(described.Schema, c.Schema)
	}
	return described
}

// markBackEdges marks the edges without which the graph has no cycle, searching
// depth first from the spouts. It returns the components that a spout reaches,
// each after all that feed it along other edges.
func markBackEdges(g *meta.Graph) []string {
	var order []string
	onPath := map[string]bool{} // Has every component seen; true while it is on the path.
	var visit func(string)
	visit = func(name string) {
		onPath[name] = true
		for i := range g.Edges {
			if e := &g.Edges[i]; e.From == name {
				var seen bool
				if e.Back, seen = onPath[e.To]; !seen {
					visit(e.To)
				}
			}
		}
		onPath[name] = false
		order = append(order, name)
	}
	for _, c := range g.Components {
		if c.Spout != "" {
			visit(c.Name)
		}
	}
	slices.Reverse(order)
	return order
}

// chain ties each bolt that has a none grouping to its sender.
func (t *Topology) chain(g *meta.Graph, order []string) {
	for _, name := range order {
		i := slices.IndexFunc(t.components, func(c *component) bool { return c.Name == name })
		for _, e := range g.Edges {
			if from := g.Component(e.From); e.To == name && e.Grouping == grouping.None && !e.Back && from != nil {
				g.Components[i].Follows = e.From
				if !t.components[i].parallelismSet {
					g.Components[i].Parallelism = from.Parallelism
				}
			}
		}
	}
}
