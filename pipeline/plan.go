package pipeline

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/topology"
)

// maxNameLength leaves room for the suffix of a step's projections.
const maxNameLength = 50

// decode reads the kind's settings, and returns what plans with them.
func (k kind[Plan]) decode(d *decoder, n *yaml.Node) func(*Step) Plan {
	settings := reflect.New(k.settings)
	d.decode(n, settings.Elem(), "")
	return func(s *Step) Plan { return k.plan(s, settings.Interface()) }
}

// decodeKind reads a mapping that has the common settings and one key that names
// a kind. Plan is nil if there is none.
func decodeKind[Plan any](d *decoder, n *yaml.Node, common any, kinds Named[kind[Plan]]) (name string, plan func(*Step) Plan) {
	before := len(d.mistakes.List)
	// owners has the kind for each key that may have slipped out from under it.
	owners := map[string]string{}
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if k, ok := kinds.Get(n.Content[i].Value); ok && k.settings.Kind() == reflect.Struct {
			for _, key := range keysOf(k.settings).Names() {
				owners[key] = n.Content[i].Value
			}
		}
	}
	for _, pair := range d.settings(n, reflect.ValueOf(common).Elem(), kinds.Names(), owners) {
		if k, _ := kinds.Get(pair[0].Value); plan == nil {
			name, plan = pair[0].Value, k.decode(d, pair[1])
		} else {
			d.fail(pair[0], "there is %s here already; give %s a step of its own", name, pair[0].Value)
		}
	}
	if plan == nil && len(d.mistakes.List) == before {
		d.fail(n, "this needs one of the keys %s", strings.Join(kinds.Names(), ", "))
	}
	return name, plan
}

// A planner plans each step after those that feed it.
type planner struct {
	*loader
	steps Named[*Step]
	// pending holds the plan of each bolt that has not been started on.
	pending map[*Step]func(*Step) Bolt
	planned []*Step
}

// plan returns the file's steps, each after those that feed it.
func (l *loader) plan() []*Step {
	p := &planner{loader: l, pending: map[*Step]func(*Step) Bolt{}}
	for i, e := range l.document.Spouts {
		p.planSpout(p.newStep(&l.document.Spouts[i].Name), e.Value.Node)
	}
	for i, e := range l.document.Bolts {
		s := p.newStep(&l.document.Bolts[i].Name)
		before := len(l.mistakes.List)
		s.boltSettings = &boltSettings{}
		_, p.pending[s] = decodeKind(&l.decoder, e.Value.Node, s.boltSettings, l.registry.bolts)
		s.broken = s.broken || len(l.mistakes.List) > before
	}
	for _, e := range p.steps {
		p.planBolt(e.Value)
	}
	return p.planned
}

func (p *planner) newStep(name *string) *Step {
	s := &Step{loader: p.loader, name: *name, at: p.places[name]}
	if other, taken := p.steps.Get(s.name); taken {
		s.Mistake(name, "the spout on line %d has the same name", other.at.line)
	}
	s.checkName(name)
	p.steps.add(s.name, s)
	return s
}

// checkName checks the name of a step or a stream.
func (s *Step) checkName(name *string) {
	if meta.CheckName(*name) != nil || strings.Contains(*name, ".") || len(*name) > maxNameLength {
		s.Mistake(name, "the name %q must be 1 to %d letters, digits, '_' or '-', and start with a letter or digit", *name, maxNameLength)
	}
}

func (p *planner) planSpout(s *Step, n *yaml.Node) {
	before := len(p.mistakes.List)
	c := &spoutSettings{}
	_, plan := decodeKind(&p.decoder, n, c, p.registry.spouts)
	s.spoutSettings, s.broken = c, s.broken || len(p.mistakes.List) > before
	if plan != nil {
		s.spout = plan(s)
	}
	own := func() []*input {
		has := shape{names: s.spout.Fields, open: s.spout.Open, unknown: s.broken}
		return []*input{{stream: &stream{step: s, shape: has}}}
	}
	if s.whole = slices.Equal(c.Fields, []string{topology.Rest}); len(c.Fields) > 0 && !s.whole {
		if !s.spout.Picks && !s.spout.Open && !s.broken {
			s.Mistake(&c.Fields, "this kind of spout has fixed fields; choose among them with a select step")
		}
		s.readEach(c.Fields, own())
		s.spout.Output = Output{Fields: c.Fields}
	}
	if c.EventTime != nil {
		s.read(&c.EventTime.Field, c.EventTime.Field, own())
	}
	s.offer()
	p.planned = append(p.planned, s)
}

func (p *planner) planBolt(s *Step) {
	plan, pending := p.pending[s]
	if !pending {
		return
	}
	delete(p.pending, s)
	for i := range s.boltSettings.From {
		from := &s.boltSettings.From[i]
		st := p.find(s, from)
		if st == nil {
			st = &stream{step: &Step{name: *from}, shape: shape{unknown: true}}
		} else if slices.ContainsFunc(s.inputs, func(in *input) bool { return in.stream == st }) {
			s.Mistake(from, "it takes %s twice", *from)
		}
		st.used = true
		s.inputs = append(s.inputs, &input{stream: st})
	}
	if plan != nil {
		s.bolt = plan(s)
	}
	s.planGrouping()
	s.offer()
	p.planned = append(p.planned, s)
}

// find returns the stream that a bolt names, or nil after a mistake.
func (p *planner) find(s *Step, from *string) *stream {
	name, streamName, named := strings.Cut(*from, ".")
	sender, ok := p.steps.Get(name)
	if !ok {
		s.Mistake(from, "there is no step %q%s", name, suggest.Ending(name, without(p.steps.Names(), []string{s.name})))
		return nil
	}
	if p.planBolt(sender); !slices.Contains(p.planned, sender) {
		s.Mistake(from, "%q comes after this step, and a pipeline cannot have a cycle", name)
		return nil
	}
	if !named {
		streamName = topology.DefaultStream
	}
	var known []string
	for _, st := range sender.streams {
		if st.name == streamName {
			return st
		}
		known = append(known, strings.TrimSuffix(name+"."+st.name, "."+topology.DefaultStream))
	}
	switch {
	case sender.broken:
	case len(known) == 0:
		s.Mistake(from, "%q emits nothing; take from the step before it", name)
	case !named:
		s.Mistake(from, "%q has only named streams; take one of %s", name, strings.Join(known, ", "))
	default:
		s.Mistake(from, "there is no stream %q%s", *from, suggest.Ending(*from, known))
	}
	return nil
}

// planOrder keeps an aggregate's results for one key in order, so that the last is
// still the total after a step that has several tasks.
func (s *Step) planOrder() {
	if len(s.inputs) != 1 || s.boltSettings.Parallelism < 2 {
		return
	}
	in := s.inputs[0]
	if s.bolt.Chains || in.reads.all || len(without(in.shape.identity, in.reads.names)) == 0 {
		s.orderedBy = in.shape.identity
		in.reads.add(s.orderedBy...)
	}
}

func (s *Step) planGrouping() {
	g, setting := s.boltSettings.Grouping, &s.boltSettings.Grouping
	if g == nil {
		s.planOrder()
		return
	}
	s.ReadEach(g.Fields)
	s.ReadEach(g.PartialKey)
	switch {
	case min(len(g.Kind), 1)+min(len(g.Fields), 1)+min(len(g.PartialKey), 1) != 1:
		s.Mistake(setting, "a grouping is a name, {fields: [...]} or {partial_key: [...]}")
	case len(s.bolt.Key) > 0 && !slices.Equal(g.Fields, s.bolt.Key):
		s.Mistake(setting, "it goes by %s, so its grouping can only be {fields: [%[1]s]}", strings.Join(s.bolt.Key, ", "))
	case s.bolt.Global && g.Kind != "global":
		s.Mistake(setting, "it goes by no key, so its grouping can only be global")
	}
}
