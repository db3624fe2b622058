package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
)

// checkFit refuses a graph that would strand or misread what is stored, unless that
// belongs to a component in drop. It reports every reason at once.
func (t *Topology) checkFit(g *meta.Graph, drop []string) error {
	var reasons []string
	for _, c := range t.Graph.Components {
		if c.State == "" || slices.Contains(drop, c.Name) || len(t.BoltFiles(c.Name)) == 0 {
			continue
		}
		if why := t.misfit(c.Name, g); why != "" {
			reasons = append(reasons, fmt.Sprintf("%s has state, and %s; to delete that state, submit with --drop %[1]s", c.Name, why))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Spouts)) {
		if why := t.spoutMisfit(name, g.Component(name), slices.Contains(drop, name)); why != "" {
			reasons = append(reasons, why)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "\n"))
}

// misfit says why a graph cannot take over a bolt's state, or returns "".
func (t *Topology) misfit(bolt string, g *meta.Graph) string {
	old, next := t.Graph.Component(bolt), g.Component(bolt)
	switch {
	case old == nil || old.State == "":
		return "it is new"
	case next == nil:
		return "the new graph has no bolt of that name"
	case next.State == "":
		return "it now has no managed state"
	case next.State != old.State:
		return fmt.Sprintf("that was %s and is now %s", old.State, next.State)
	case old.State == meta.Keyless && next.Parallelism != old.Parallelism:
		return fmt.Sprintf("that is one element for each of %d tasks, while it now has %d", old.Parallelism, next.Parallelism)
	}
	if old.State == meta.Keyed {
		if was, is, changed := keyChange(inputs(&t.Graph, bolt), inputs(g, bolt)); changed {
			return fmt.Sprintf("its key was %q and is now %q", was, is)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(old.Schema)) {
		if is, ok := next.Schema[path]; !ok {
			return fmt.Sprintf("its type no longer has %q", path)
		} else if was := old.Schema[path]; is != was {
			return fmt.Sprintf("in its type %q was %s and is now %s", path, was, is)
		}
	}
	return ""
}

func inputs(g *meta.Graph, bolt string) []meta.Edge {
	return slices.DeleteFunc(slices.Clone(g.Edges), func(e meta.Edge) bool { return e.To != bolt })
}

// keyChange finds a stream that is now keyed by other fields. Where every input is
// new, one must have the fields of an old one.
func keyChange(old, next []meta.Edge) (was, is []string, changed bool) {
	for _, a := range old {
		for _, b := range next {
			if a.From == b.From && a.Stream == b.Stream && !slices.Equal(a.Fields, b.Fields) {
				return a.Fields, b.Fields, true
			}
		}
	}
	for _, a := range old {
		for _, b := range next {
			if was, is = a.Fields, b.Fields; slices.Equal(was, is) {
				return was, is, false
			}
		}
	}
	return was, is, true
}

// spoutMisfit says why a component, or nil, cannot follow a spout, or returns "".
func (t *Topology) spoutMisfit(name string, next *meta.Component, drop bool) string {
	old := t.Spouts[name]
	for i := range old.Parallelism {
		task := meta.NameTask(name, i)
		p, logged := t.Progress[task], t.Logs[task].Last > 0
		orphaned := logged && t.Graph.Component(name) != nil && (next == nil || i >= next.Parallelism)
		switch {
		case !logged && p.Accepted == 0:
		case next != nil && next.Spout != old.Kind:
			return fmt.Sprintf("%s has the stored progress of a %s spout, and is now something else; give it another name", name, old.Kind)
		case next != nil && next.Spout == meta.HTTP && next.Parallelism != old.Parallelism:
			return fmt.Sprintf("the HTTP spout %s must keep its parallelism of %d, because each task remembers its own producers; to start afresh, run `spate kill %s --purge` first", name, old.Parallelism, t.Name)
		case next != nil && next.Spout == meta.Seekable && next.Parallelism != old.Parallelism && !drop:
			return fmt.Sprintf("the spout %s must keep its parallelism of %d, because each task remembers its own position; if it now reads something else, give it another name or submit with --drop %[1]s", name, old.Parallelism)
		case !orphaned || drop:
		case t.Running():
			return fmt.Sprintf("the log of %s may hold records that are not processed, and the new graph has no such task; drain it with `spate kill %s` first, or leave them behind with --drop %s", task, t.Name, name)
		case p.Offset < p.Accepted || len(t.Undrained) > 0:
			return fmt.Sprintf("the log of %s may hold records that are not processed, and the new graph has no such task; run the earlier graph until it is drained, or leave them behind with --drop %s", task, name)
		}
	}
	return ""
}

// Resize returns the deployment with other numbers of tasks for some bolts, and for
// those that run in their goroutines. Its tasks have yet to be placed.
func (d Deployment) Resize(tasks map[string]int) (Deployment, error) {
	before := d.Graph
	d.Graph.Components, d.Placement = slices.Clone(before.Components), nil
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		if before.Component(name) == nil {
			return d, fmt.Errorf("there is no bolt %.80q", name)
		}
	}
	total := 0
	for i := range d.Graph.Components {
		c := &d.Graph.Components[i]
		head := before.Component(c.Name)
		for head.Follows != "" {
			head = before.Component(head.Follows)
		}
		n, resized := tasks[head.Name]
		if !resized {
			n = head.Parallelism
		}
		switch own, named := tasks[c.Name]; {
		case named && own != n:
			return d, fmt.Errorf("%s runs in the goroutines of %s, so it has as many tasks as that", c.Name, head.Name)
		case n == c.Parallelism:
		case c.Spout != "":
			return d, fmt.Errorf("%s is a spout, whose tasks each have a position of their own; only bolts can be resized", c.Name)
		case c.State == meta.Keyless:
			return d, fmt.Errorf("%s keeps one element of state in each task, so their number cannot change", c.Name)
		case n < 1 || n > meta.MaxTasks:
			return d, fmt.Errorf("%s must have from 1 to %d tasks", c.Name, meta.MaxTasks)
		case c.State != "" && n > grouping.Shards:
			return d, fmt.Errorf("%s has managed state, so it can have at most %d tasks", c.Name, grouping.Shards)
		case c.Follows != "":
		case d.Declared[c.Name] == 0:
			d.Declared = with(d.Declared, c.Name, c.Parallelism)
		case d.Declared[c.Name] == n:
			d.Declared = without(d.Declared, c.Name)
		}
		c.Parallelism = n
		total += n
	}
	if total > meta.MaxTasks {
		return d, fmt.Errorf("that makes %d tasks, and a topology has at most %d", total, meta.MaxTasks)
	}
	return d, nil
}

// Succeeding returns a new program's deployment with the sizes to which the running
// one was rebalanced, for each bolt whose own parallelism the program leaves alone.
func (d Deployment) Succeeding(running Deployment) Deployment {
	for _, bolt := range slices.Sorted(maps.Keys(running.Declared)) {
		if c := d.Graph.Component(bolt); c == nil || c.Parallelism != running.Declared[bolt] {
			continue
		}
		if resized, err := d.Resize(map[string]int{bolt: running.Graph.Component(bolt).Parallelism}); err == nil {
			d = resized
		}
	}
	return d
}
