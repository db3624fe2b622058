package window

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

// Aggregate returns a bolt that emits a result for each key and window with any
// tuples: the window's Fields, the key's, and then one for each function.
func Aggregate(w Window, funcs ...aggregate.Func) topology.Bolt {
	return topology.Derived(func(inputs []topology.Input) topology.Derivation {
		set := aggregate.NewSet(funcs...)
		p := plan{Window: w, set: set, fields: slices.Concat(w.Fields(), inputs[0].Key, set.Names())}
		mistakes := set.Mistakes(inputs...)
		if names := set.Weighing(); len(names) > 0 {
			mistakes = append(mistakes, w.repeated(inputs, names[0]+" would count it many times")...)
		}
		return p.derive(inputs, mistakes)
	})
}

// repeated returns a mistake for each input that would give a window one result several times.
func (w Window) repeated(inputs []topology.Input, harm string) (mistakes []error) {
	for _, in := range inputs {
		switch early := slices.Contains(in.Fields, FinalField); {
		case !in.Repeats || early && w.shape == upstream:
		case early:
			mistakes = append(mistakes, fmt.Errorf("%q emits a result early whenever it changes, so %s; use window.Upstream(), or a bolt between that passes on only those that are final", in.Component, harm))
		default:
			mistakes = append(mistakes, fmt.Errorf("%q emits a result again whenever it changes, so %s; aggregate the input of %[1]q instead, or give that a window", in.Component, harm))
		}
	}
	return mistakes
}

// A plan is what the tasks of a bolt have in common.
type plan struct {
	Window
	set *aggregate.Set
	// goesBy is the window's clock.
	goesBy state.Clock
	// fields are those of a result.
	fields []string
	// ranked is the columns that Top emits of each row that its one function lists.
	ranked []int
	isTop  bool
	// replaces means that a later tuple takes the place of an early result.
	replaces bool
	// skipsEarly means that there may be early results to pass over.
	skipsEarly bool
	// viewed is the columns of a result that are not the key's, which queries show anyway.
	viewed []int
}

func (p plan) derive(inputs []topology.Input, mistakes []error) topology.Derivation {
	p.goesBy, mistakes = p.clock(), append(p.Mistakes(), mistakes...)
	for _, in := range inputs {
		if in.Global != inputs[0].Global || !in.Global && len(in.Key) == 0 {
			mistakes = append(mistakes, fmt.Errorf("it must subscribe to %q, and to any other input alike, with ByFields for a result for each key or with Global for one over everything", in.Component))
		}
		if p.shape == upstream && (in.Lacks(StartField) != nil || in.Lacks(EndField) != nil) {
			mistakes = append(mistakes, fmt.Errorf("it takes its windows from %q, whose tuples have no %s and %s", in.Component, StartField, EndField))
		}
		p.skipsEarly = p.skipsEarly || p.shape == upstream && !p.replaces && slices.Contains(in.Fields, FinalField)
	}
	d := topology.Derivation{Emits: p.fields, Repeats: p.shape == running || p.hasEarly, Mistakes: mistakes}
	switch {
	case len(mistakes) > 0:
	case p.shape == running:
		d.Bolt = bolt(p, inputs[0], (*task).running)
	default:
		d.Bolt = bolt(p, inputs[0], (*task).windowed)
	}
	return d
}

// bolt returns the bolt whose tasks' elements are filled in by bind.
func bolt[T any](p plan, in topology.Input, bind func(*task, *state.Element[T])) topology.Bolt {
	e := state.Element[T]{
		EventTime:   p.clock() == state.EventTime,
		ExpireAfter: p.expire,
		Settings:    map[string]string{"window": p.String()},
		Setup: func(_ *topology.Task, e *state.Element[T]) error {
			bind(&task{plan: p}, e)
			return nil
		},
	}
	p.viewed, e.ViewFields = timeline.Without(p.fields, in.Key)
	maps.Copy(e.Settings, p.set.Settings())
	bind(&task{plan: p}, &e)
	b := e.Keyed()
	if in.Global {
		b = e.Keyless()
	}
	if p.combines() {
		b.(*topology.Managed).NewFolder = func() flow.Folder { return &folder{plan: p} }
	}
	return b
}

// A task is a plan with room to work in.
type task struct {
	plan
	coverer
	args, results, row []topology.Value
	acc                aggregate.State
	viewer             viewer
	partial            partial
	encoded            []byte
}

// A sink takes results.
type sink interface{ Emit(...topology.Value) }

// outlet is the sink of the bolt's stream.
type outlet struct{ *topology.Emitter }

func (o outlet) Emit(row ...topology.Value) {
	o.Scratch = o.Scratch[:0]
	for _, v := range row {
		o.Scratch = batch.Append(o.Scratch, batch.Boxed(v).Unbox())
	}
	timeline.Emit(o.Emitter, len(row))
}

// viewer is the sink of a query's rows.
type viewer struct {
	rows    *state.Rows
	columns []int
	shown   []topology.Value
}

func (t *task) viewing(rows *state.Rows) *viewer {
	t.viewer.rows, t.viewer.columns = rows, t.viewed
	return &t.viewer
}

func (v *viewer) Emit(row ...topology.Value) {
	v.shown = v.shown[:0]
	for _, column := range v.columns {
		v.shown = append(v.shown, row[column])
	}
	v.rows.Add(v.shown...)
}

// emit gives out the results of one window.
func (t *task) emit(out sink, key *state.Key, s span, acc *aggregate.State, final bool) (err error) {
	t.row = t.row[:0]
	if t.timed() {
		t.row = append(t.row, topology.Time(s.Start.Std()), topology.Time(s.End.Std()))
	}
	if t.hasEarly {
		t.row = append(t.row, topology.Bool(final))
	}
	if t.results, err = t.set.Results(t.results[:0], acc); err != nil {
		return err
	}
	if !t.isTop {
		t.row = append(append(t.row, key.Values()...), t.results...)
		out.Emit(t.row...)
		return nil
	}
	rank, head := 0, len(t.row)
	for list := range t.results[0].List() {
		rank++
		t.row = timeline.RowIn(list).Pick(append(t.row[:head], topology.Int(rank)), t.ranked)
		out.Emit(t.row...)
	}
	return nil
}

func (t *task) running(e *state.Element[aggregate.State]) {
	e.Execute = func(_ *state.Key, acc *aggregate.State, in *topology.Tuple, _ *topology.Emitter) (err error) {
		if (*flow.Tuple)(in).IsPartial() {
			if err := t.decode(in); err != nil {
				return err
			}
			return t.set.Merge(acc, &t.partial.acc)
		}
		if t.args, err = t.set.Read(t.args[:0], in); err != nil {
			return err
		}
		return t.set.Add(acc, t.args, in)
	}
	e.OutputEvery = t.every
	e.Output = func(key *state.Key, acc *aggregate.State, out *topology.Emitter) error {
		return t.emit(outlet{out}, key, span{}, acc, true)
	}
	e.View = func(key *state.Key, acc *aggregate.State, rows *state.Rows) {
		must(t.emit(t.viewing(rows), key, span{}, acc, true))
	}
}

// must panics with an error that a view or a sink has no way to return.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
