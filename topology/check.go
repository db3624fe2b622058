package topology

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	minMemoryLimit = 64 << 20
	minDiskLimit   = 4 << 20
	minInterval    = time.Millisecond
)

// A checker collects the mistakes in a graph.
type checker struct {
	graph    *meta.Graph
	mistakes []string
	// subject starts each mistake.
	subject string
}

func (k *checker) unless(ok bool, format string, args ...any) bool {
	if !ok {
		k.mistakes = append(k.mistakes, k.subject+fmt.Sprintf(format, args...))
	}
	return ok
}

func (k *checker) name(name string) {
	err := meta.CheckName(name)
	k.unless(err == nil, "%v", err)
}

func (t *Topology) check(g *meta.Graph) []string {
	k := &checker{graph: g}
	t.seatAnswers(g)
	k.name(g.Name)
	k.unless(g.Workers >= 0, "workers is %d, and cannot be negative", g.Workers)
	k.unless(g.Timeout >= 10*minInterval, "the timeout is %s, and must be at least %s", g.Timeout, 10*minInterval)
	k.unless(g.MemoryLimit >= minMemoryLimit, "the memory limit is %d bytes, and must be at least 64 MiB", g.MemoryLimit)
	k.unless(g.DiskLimit >= minDiskLimit, "the disk limit is %d bytes, and must be at least 4 MiB", g.DiskLimit)
	k.unless(slices.ContainsFunc(t.components, func(c *component) bool { return c.isSpout }), "there is no spout")

	tasks, edges := 0, g.Edges
	for i, c := range t.components {
		k.subject = fmt.Sprintf("bolt %q: ", c.Name)
		if c.isSpout {
			k.subject = fmt.Sprintf("spout %q: ", c.Name)
		}
		k.component(c, &g.Components[i])
		k.eventTime(c)
		k.requests(c, &g.Components[i])
		k.state(c, &g.Components[i], edges[:len(c.inputs)])
		for j := range c.inputs {
			k.edge(edges[j], edges[:j], c.inputs[j].custom, &g.Components[i])
		}
		tasks, edges = tasks+min(g.Components[i].Parallelism, meta.MaxTasks+1), edges[len(c.inputs):]
	}
	k.outputs()
	k.subject = ""
	k.unless(tasks <= meta.MaxTasks, "there are more than %d tasks", meta.MaxTasks)
	if len(k.mistakes) == 0 { // Any other mistake could cut a bolt off, and is the one to name.
		reached := markBackEdges(g)
		for _, c := range g.Components {
			k.unless(slices.Contains(reached, c.Name), "bolt %q: no spout's tuples can reach it", c.Name)
		}
	}
	return k.mistakes
}

func (k *checker) component(c *component, built *meta.Component) {
	k.name(c.Name)
	k.unless(k.graph.Component(c.Name) == built, "another component has the same name")
	k.unless(c.spout != nil || c.bolt != nil, "its code is nil")
	k.unless(c.Parallelism >= 1, "parallelism is %d, and must be at least 1", c.Parallelism)
	k.unless(c.Tick == 0 || c.Tick >= minInterval, "the tick is %s, and must be at least %s", c.Tick, minInterval)
	switch {
	case !c.isSpout:
		k.unless(len(c.inputs) > 0, "it has no input; subscribe it to a stream with Shuffle, ByFields or another grouping")
	case c.Spout == meta.HTTP:
		k.unless(len(c.Streams) == 1 && c.Streams[0].Name == DefaultStream, "an HTTP spout has the default stream only; name the fields to take with Emits")
	default:
		k.unless(len(c.Streams) > 0, "it declares no stream; name its fields with Emits")
	}
	for i, s := range c.Streams {
		k.name(s.Name)
		k.unless(c.Stream(s.Name) == &c.Streams[i], "the stream %q is declared twice", s.Name)
		k.unless(len(s.Fields) > 0, "the stream %q has no fields", s.Name)
		for j, field := range s.Fields {
			k.unless(field != "", "the stream %q has a field with no name", s.Name)
			k.unless(slices.Index(s.Fields, field) == j, "the stream %q has the field %q twice", s.Name, field)
		}
	}
}

// outputs checks that no two components write one file. They may share a device.
func (k *checker) outputs() {
	writers := map[meta.File]string{}
	for _, f := range k.graph.Files {
		if !f.Write || f.Path == "-" || strings.HasPrefix(f.Path, "/dev/") {
			continue
		}
		file := meta.File{Path: filepath.Clean(f.Path), Node: f.Node}
		writers[file] = cmp.Or(writers[file], f.Component)
		k.subject = fmt.Sprintf("bolt %q: ", f.Component)
		k.unless(writers[file] == f.Component, "%q writes %s too; give one bolt both inputs", writers[file], f.Path)
	}
}

// seatAnswers ties each bolt that answers requests to the spout that takes them.
func (t *Topology) seatAnswers(g *meta.Graph) {
	for i, c := range t.components {
		if spout := g.Component(c.Answers); c.Answers != "" && spout != nil && g.Components[i].Follows == "" {
			g.Components[i].Follows, g.Components[i].Parallelism = spout.Name, spout.Parallelism
		}
	}
}

func (k *checker) requests(c *component, built *meta.Component) {
	if c.Asked {
		k.unless(len(c.Streams) == 1, "it takes requests, so it has the default stream only")
		answered := slices.ContainsFunc(k.graph.Components, func(bolt meta.Component) bool { return bolt.Answers == c.Name })
		k.unless(answered, "it takes requests, and no bolt answers them")
	}
	if spout := k.graph.Component(c.Answers); c.Answers != "" && k.unless(spout != nil && spout.Asked, "there is no spout %q that takes requests", c.Answers) {
		k.unless(built.Follows == c.Answers, "it runs beside %q, so it cannot have the none grouping from %q", c.Answers, built.Follows)
	}
}

// edge checks one input of a bolt, given the inputs before it.
func (k *checker) edge(e meta.Edge, earlier []meta.Edge, custom CustomGrouping, to *meta.Component) {
	k.unless(e.Grouping != grouping.Custom || custom != nil, "its custom grouping is nil")
	k.unless(!e.Grouping.Keyed() || len(e.Fields) > 0, "the %s grouping needs at least one field", e.Grouping)
	k.unless(!e.Grouping.Keyed() || to.Parallelism <= grouping.Shards, "the %s grouping can feed at most %d tasks", e.Grouping, grouping.Shards)

	from := k.graph.Component(e.From)
	if !k.unless(from != nil, "there is no component %q%s", e.From, suggest(e.From, k.graph.Components, func(c meta.Component) string { return c.Name })) {
		return
	}
	stream := from.Stream(e.Stream)
	if !k.unless(stream != nil, "%q has no stream %q%s", e.From, e.Stream, suggest(e.Stream, from.Streams, func(s meta.Stream) string { return s.Name })) {
		return
	}
	source := fmt.Sprintf("%q", e.From)
	if e.Stream != DefaultStream {
		source = fmt.Sprintf("the stream %q of %q", e.Stream, e.From)
	}
	for _, field := range e.Fields {
		k.unless(slices.Contains(stream.Fields, field), "%s has no field %q%s", source, field, suggest(field, stream.Fields, itself))
	}
	sameStream := func(other meta.Edge) bool { return other.From == e.From && other.Stream == e.Stream }
	k.unless(!slices.ContainsFunc(earlier, sameStream), "it subscribes to %s twice", source)

	switch e.Grouping {
	case grouping.Direct:
		k.unless(from.Spout != meta.HTTP, "the direct grouping does not fit %s: an HTTP spout names no task", source)
		mixed := slices.ContainsFunc(k.graph.Edges, func(other meta.Edge) bool { return sameStream(other) && other.Grouping != grouping.Direct })
		k.unless(!mixed, "the direct grouping does not fit %s, to which other bolts subscribe otherwise; give it a stream of its own", source)
	case grouping.None:
		switch {
		case e.Back:
			k.unless(false, "the none grouping from %s would close a cycle; use LocalOrShuffle", source)
		case to.Follows != e.From:
			k.unless(to.Follows == "", "it has the none grouping from both %q and %q, and can run in the goroutine of only one", e.From, to.Follows)
		default:
			k.unless(to.Parallelism == from.Parallelism, "the none grouping needs the parallelism of %q, %d, and not %d; use LocalOrShuffle", e.From, from.Parallelism, to.Parallelism)
		}
	}
}

// suggest ends a message about an unknown name: with the closest known one, if
// that is close, and else with all of them.
func suggest[T any](unknown string, known []T, name func(T) string) string {
	if len(known) == 0 {
		return "; declare it with Emits or EmitsOn"
	}
	names := make([]string, len(known))
	for i, x := range known {
		names[i] = name(x)
	}
	distance := func(s string) int { return levenshtein.ComputeDistance(strings.ToLower(s), strings.ToLower(unknown)) }
	if best := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) }); distance(best) <= max(2, len(unknown)/3) {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ", only " + strings.Join(names, ", ")
}
