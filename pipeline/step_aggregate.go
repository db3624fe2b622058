package pipeline

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/pipeline/internal/expression"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

type aggregateSettings struct {
	By      []string        `yaml:"by" doc:"The fields of the key. With none, there is one result over everything."`
	Window  *windowSettings `yaml:"window" doc:"Which tuples go together. The default is running totals."`
	Compute Named[call]     `yaml:"compute,required" doc:"The fields of a result, each a function such as count() or sum(price * quantity)."`
}

func planAggregate(s *Step, c *aggregateSettings) Bolt {
	s.ReadEach(c.By)
	w, late := s.window(&c.Window, window.Running())
	fields := slices.Concat(w.Fields(), c.By)
	var funcs []aggregate.Func
	running, early := shapeOf(s.inputs).running, earlyIn(s.inputs)
	if c.Window != nil && c.Window.Upstream && shapeOf(s.inputs).lists(window.FinalField) {
		early = ""
	}
	for i := range c.Compute {
		e := &c.Compute[i]
		if s.checkField(&e.Name); slices.Contains(fields, e.Name) {
			s.Mistake(&e.Name, "its results have a field %q already", e.Name)
		}
		if running != "" && e.Value.countsRepeats {
			s.Mistake(&e.Value, "%q emits a result again whenever it changes, so this would count it many times; aggregate the input of %[1]q instead, or give that a window", running)
		}
		if early != "" && e.Value.countsRepeats && (e.Value.argument == nil || !slices.Contains(e.Value.argument.Fields(), window.FinalField)) {
			s.Mistake(&e.Value, "%q emits a result early whenever it changes, so this would count it many times; %s", early, onlyFinal)
		}
		if argument := e.Value.argument; argument != nil {
			for _, name := range argument.Fields() {
				s.read(&e.Value, name, s.inputs)
			}
		}
		funcs = append(funcs, e.Value.As(e.Name))
	}
	s.identity = c.By
	return Bolt{
		Output: Output{Fields: append(fields, c.Compute.Names()...)}, Streams: late, Key: c.By, Global: len(c.By) == 0,
		New: func(Layout) topology.Bolt { return window.Aggregate(w, funcs...) },
	}
}

const onlyFinal = "take only the final ones, with window: {upstream: true} or a step filter: final"

// earlyIn names a step whose early results reach these inputs with no step between
// looking at whether they are final.
func earlyIn(inputs []*input) string {
	for _, in := range inputs {
		from := in.step
		if from.early && !in.isLate() {
			return from.name
		}
		looks := from.bolt.Keeps && slices.ContainsFunc(from.inputs, func(in *input) bool { return slices.Contains(in.reads.names, window.FinalField) })
		if name := earlyIn(from.inputs); name != "" && from.bolt.Chains && !looks {
			return name
		}
	}
	return ""
}

// A call is the setting for one aggregate function.
type call struct {
	aggregate.Func
	argument *expression.Expression
	// countsRepeats means that a value weighs more for coming twice.
	countsRepeats bool
}

// A function takes an expression and, if it has a parameter, a constant.
type function struct {
	parameter string
	make      func(field string, parameter float64) aggregate.Func
}

func plain(f func(string) aggregate.Func) function {
	return function{make: func(field string, _ float64) aggregate.Func { return f(field) }}
}

var functions = map[string]function{
	"count": plain(aggregate.CountOf), "sum": plain(aggregate.Sum), "min": plain(aggregate.Min), "max": plain(aggregate.Max),
	"mean": plain(aggregate.Mean), "avg": plain(aggregate.Mean), "distinct": plain(aggregate.Distinct),
	"first": plain(aggregate.First), "last": plain(aggregate.Last), "collect": plain(aggregate.Collect),
	"median":   plain(func(field string) aggregate.Func { return aggregate.Quantile(0.5, field) }),
	"quantile": {"0.99", func(field string, q float64) aggregate.Func { return aggregate.Quantile(q, field) }},
	"top":      {"10", func(field string, n float64) aggregate.Func { return aggregate.Top(int(n), field) }},
}

var callSyntax = regexp.MustCompile(`(?s)^\s*(\w+)\s*\((.*)\)\s*$`)

func (c *call) decode(d *decoder, n *yaml.Node) {
	if text, ok := d.text(n, inExpression); ok {
		if err := c.parse(text); err != nil {
			d.fail(n, "%v", err)
		}
	}
}

func (*call) schema() object { return object{"type": "string", "pattern": `^\s*\w+\s*\(`} }

func (c *call) parse(text string) error {
	match := callSyntax.FindStringSubmatch(text)
	if match == nil {
		return fmt.Errorf("%q is not one function, such as count() or sum(bytes); compute further with a map step", text)
	}
	name := match[1]
	f, known := functions[name]
	if !known {
		return fmt.Errorf("there is no function %q%s", name, suggest.Ending(name, slices.Sorted(maps.Keys(functions))))
	}
	c.countsRepeats = slices.Contains([]string{"count", "sum", "mean", "avg", "median", "quantile", "top", "collect"}, name)
	if argument := strings.TrimSpace(match[2]); name == "count" && (argument == "" || argument == "*") {
		c.Func = aggregate.Count()
		return nil
	}
	arguments, err := expression.Arguments(match[2])
	if err != nil {
		return fmt.Errorf("in the brackets of %s: %w; a result is one function, and a map step can compute further", name, err)
	}
	var parameter float64
	if f.parameter != "" {
		var ok bool
		if len(arguments) == 2 {
			parameter, ok = constant(arguments[1])
		}
		if !ok || name == "top" && parameter != float64(int(parameter)) {
			return fmt.Errorf(`%s takes a value and a number, as in "%[1]s(x, %s)"`, name, f.parameter)
		}
	} else if len(arguments) != 1 {
		return fmt.Errorf("%s takes one value, as in %[1]s(x)", name)
	}
	c.argument = arguments[0]
	if field, bare := c.argument.Field(); bare {
		c.Func = f.make(field, parameter)
	} else {
		c.Func = f.make(c.argument.String(), parameter).Of(onTuples(c.argument))
	}
	return nil
}

func constant(e *expression.Expression) (float64, bool) {
	if len(e.Fields()) > 0 {
		return 0, false
	}
	v, err := e.Bind(nil)(nil)
	if err != nil || v.Kind() != topology.KindInt && v.Kind() != topology.KindFloat {
		return 0, false
	}
	return v.Float(), true
}

// onTuples returns an expression as a function that any task may call.
func onTuples(e *expression.Expression) func(*topology.Tuple) (topology.Value, error) {
	type evaluator struct {
		*rowReader
		evaluate expression.Func
	}
	pool := sync.Pool{New: func() any { return &evaluator{newRowReader(e.Fields()), e.Bind(e.Fields())} }}
	return func(in *topology.Tuple) (topology.Value, error) {
		ev := pool.Get().(*evaluator)
		defer pool.Put(ev)
		return ev.evaluate(ev.read(in))
	}
}

type topSettings struct {
	N      int             `yaml:"n,required" min:"1" doc:"How many tuples to emit."`
	By     string          `yaml:"by,required" doc:"The field to rank by."`
	Lowest bool            `yaml:"lowest" doc:"Ranks the lowest first."`
	Per    []string        `yaml:"per" doc:"The fields for whose values there is a ranking each. The default is one ranking."`
	Of     []string        `yaml:"of" doc:"What is ranked: a tuple replaces an earlier one that is equal in these fields. After an aggregate, the default is its key."`
	Window *windowSettings `yaml:"window" doc:"Which tuples go together. The default is the input's windows if it has any, and else a running ranking."`
	Fields []string        `yaml:"fields" doc:"The fields to pass on. The default is all."`
}

func planTop(s *Step, c *topSettings) Bolt {
	has, fallback := shapeOf(s.inputs), window.Running()
	if has.lists(window.StartField) && has.lists(window.EndField) {
		fallback = window.Upstream()
	}
	s.ReadColumns(&c.Fields)
	s.Read(&c.By)
	s.ReadEach(c.Per)
	w, late := s.window(&c.Window, fallback)
	if !s.Given(&c.Of) && !has.rekeyed && (c.Window == nil || has.running != "") {
		c.Of = has.identity
	}
	if len(c.Of) == 0 && has.running != "" {
		s.Mistake(&c.Of, "%q emits a result again whenever it changes, and each would be ranked; name the fields that say what a result is about, with of: [...]", has.running)
	}
	upstream := has.lists(window.FinalField) && (c.Window == nil && fallback == window.Upstream() || c.Window != nil && c.Window.Upstream)
	if early := earlyIn(s.inputs); early != "" && len(c.Of) == 0 && !upstream {
		s.Mistake(&c.Of, "%q emits a result early whenever it changes, and each would be ranked; %s", early, onlyFinal)
	}
	s.ReadEach(c.Of)
	s.identity = append(slices.Clip(c.Per), "rank")
	fields := append(w.Fields(), "rank")
	for _, in := range s.inputs {
		fields = union(fields, in.reads.names)
	}
	return Bolt{
		Output: Output{Fields: fields}, Streams: late, Key: c.Per, Global: len(c.Per) == 0, Exact: true,
		New: func(Layout) topology.Bolt {
			return window.Top(w, window.Rank{N: c.N, By: c.By, Of: c.Of, Lowest: c.Lowest})
		},
	}
}
