package pipeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/state/join"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

type dedupeSettings struct {
	By     []string      `yaml:"by,required" doc:"The fields that are equal in a repeat."`
	Within time.Duration `yaml:"within,required" doc:"How long a key is remembered."`
	clockSetting
}

func planDedupe(s *Step, c *dedupeSettings) Bolt {
	s.ReadEach(c.By)
	return Bolt{Keeps: true, Exact: true, Key: c.By, Streams: s.needClock(c.clockSetting, &c.Within), New: func(Layout) topology.Bolt {
		if c.processing() {
			return window.Dedupe(c.Within).ProcessingTime().Derived
		}
		return window.Dedupe(c.Within).Derived
	}}
}

type joinSettings struct {
	By      []string        `yaml:"by,required" doc:"The fields that must be equal."`
	Keys    Named[[]string] `yaml:"keys" doc:"Those fields in the inputs that have other names for them."`
	Kind    string          `yaml:"kind" enum:"inner,left,latest" doc:"With left, a tuple of the first input is emitted even with no match. With latest, each tuple is matched with the other inputs' last of its key. The default is inner."`
	Within  time.Duration   `yaml:"within" doc:"How far apart tuples may be. For latest, how long a tuple is remembered."`
	Between []signed        `yaml:"between" doc:"The least and the most that the other tuple's time may be after the first's, as in [-1m, 10m]."`
	Window  time.Duration   `yaml:"window" doc:"Matches tuples in the same tumbling window of this length."`
	clockSetting
	Fields Named[[]string] `yaml:"fields" doc:"The fields to take from each input. The default is all."`
}

// A signed is a length of time that may be negative.
type signed time.Duration

func (s *signed) decode(d *decoder, n *yaml.Node) {
	text, given := d.text(n, verbatim)
	magnitude, negative := strings.CutPrefix(text, "-")
	length, ok := parseDuration(magnitude)
	if given && !ok {
		d.fail(n, "%q is not a length of time, such as -10s or 5m", text)
	}
	if *s = signed(length); negative {
		*s = -*s
	}
}

func (*signed) schema() object { return object{"type": []string{"string", "integer"}} }

func planJoin(s *Step, c *joinSettings) Bolt {
	from := s.boltSettings.From
	if len(from) < 2 {
		s.Mistake(&s.boltSettings.From, "a join takes from at least two steps, as in from: [orders, payments]")
	}
	for _, perInput := range []Named[[]string]{c.Keys, c.Fields} {
		for i, e := range perInput {
			if !slices.Contains(from, e.Name) {
				s.Mistake(&perInput[i].Name, "it has no input %q%s", e.Name, suggest.Ending(e.Name, from))
			}
		}
	}
	var fields []string
	for i := range s.inputs {
		fields = s.planJoinInput(c, i, fields)
	}
	plan := Bolt{Output: Output{Fields: fields}, Key: c.By, Exact: true}
	bounds := 0
	for _, setting := range []any{&c.Within, &c.Between, &c.Window} {
		if s.Given(setting) {
			bounds++
		}
	}
	if c.Kind == "latest" {
		if s.Given(&c.Between) || s.Given(&c.Window) || s.Given(&c.Time) {
			s.Mistake(&c.Kind, "a join with the latest tuple has no between, window or time")
		}
		plan.New = func(Layout) topology.Bolt { return join.Latest(c.Within) }
		return plan
	}

	bound := join.Within(c.Within)
	switch {
	case bounds != 1:
		s.Mistake(c, "a join needs one of within, between and window, to say how far apart tuples may be")
	case s.Given(&c.Window):
		bound = join.SameWindow(c.Window)
	case len(c.Between) == 2:
		bound = join.Between(time.Duration(c.Between[0]), time.Duration(c.Between[1]))
	case s.Given(&c.Between):
		s.Mistake(&c.Between, "between takes two lengths of time, as in [-1m, 10m]")
	}
	if plan.Streams = s.needClock(c.clockSetting, c); c.processing() {
		bound = bound.ProcessingTime()
	}
	plan.New = func(Layout) topology.Bolt {
		if c.Kind == "left" {
			return join.Left(bound)
		}
		return join.Inner(bound)
	}
	return plan
}

// planJoinInput adds an input's fields to those of the results so far. Its key gets
// the names in c.By, and a name that is taken gets the input's in front.
func (s *Step) planJoinInput(c *joinSettings, i int, results []string) []string {
	only, in, from := s.inputs[i:i+1], s.inputs[i], s.boltSettings.From[i]
	key, renamed := c.Keys.Get(from)
	if !renamed {
		key = c.By
	} else if len(key) != len(c.By) {
		s.Mistake(&c.Keys, "%s has %d fields in its key, and by names %d", from, len(key), len(c.By))
		return results
	}
	s.readEach(key, only)
	fields, listed := c.Fields.Get(from)
	if !listed && in.shape.open && !in.shape.unknown {
		s.Mistake(c, "the records of %q do not say their fields in advance; list those to take with fields: {%s: [...]}", from, from)
	} else if !listed {
		fields = in.shape.names
	}
	s.readEach(fields, only)

	in.names, results = slices.Clone(c.By), union(results, c.By)
	prefix := cmp.Or(strings.TrimPrefix(in.name, topology.DefaultStream), in.step.name) + "_"
	for _, name := range without(in.reads.names, key) {
		for slices.Contains(results, name) {
			name = prefix + name
		}
		in.names, results = append(in.names, name), append(results, name)
	}
	return results
}
