package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/topology"
)

// A Set computes several functions at once. Package window uses one, and so can
// an element of your own, by keeping a State. It never changes, so tasks share it.
type Set struct {
	funcs          []placed
	words, objects int
	// lists are those of funcs that Collect.
	lists []int
}

// placed is a function whose accumulator starts at this word, or is this object.
type placed struct {
	Func
	at int
}

func (p *placed) in(s *State) []uint64 { return s.words()[p.at : p.at+p.words] }

// NewSet returns a set of functions.
func NewSet(funcs ...Func) *Set {
	set := &Set{}
	for i, f := range funcs {
		if f.kind == collect {
			set.lists = append(set.lists, i)
		}
		if f.fresh == nil {
			set.funcs = append(set.funcs, placed{f, set.words})
			set.words += f.words
		} else {
			set.funcs = append(set.funcs, placed{f, set.objects})
			set.objects++
		}
	}
	return set
}

// Names returns the name of each result.
func (set *Set) Names() (names []string) {
	for _, f := range set.funcs {
		names = append(names, f.name)
	}
	return names
}

// Weighing returns the names of the results that are wrong if a tuple is repeated.
func (set *Set) Weighing() (names []string) {
	for _, f := range set.funcs {
		if f.weighs {
			names = append(names, f.name)
		}
	}
	return names
}

// Shrinks reports whether a state can take less room than its tuples, and takes any number.
func (set *Set) Shrinks() bool { return len(set.lists) == 0 }

// IsCustom reports whether any function is, and so may depend on the order of tuples.
func (set *Set) IsCustom() bool {
	return slices.ContainsFunc(set.funcs, func(f placed) bool { return f.shape != "" })
}

// Mistakes returns what is wrong with the functions, or with using them on these inputs.
func (set *Set) Mistakes(inputs ...topology.Input) (mistakes []error) {
	if len(set.funcs) == 0 {
		return []error{errors.New("it has nothing to compute; give it a function such as aggregate.Count()")}
	}
	for _, f := range set.funcs {
		if f.kind == "" {
			mistakes = append(mistakes, errors.New("a function is the zero aggregate.Func"))
			continue
		}
		if f.mistake != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", f.name, f.mistake))
		}
		for _, in := range inputs {
			if err := in.Lacks(f.field); err != nil && f.eval == nil {
				mistakes = append(mistakes, fmt.Errorf("%s: %w", f.name, err))
			}
		}
	}
	return mistakes
}

// Settings says what the set's states mean, for state.Element's Settings.
func (set *Set) Settings() map[string]string {
	settings, kinds := map[string]string{}, []string(nil)
	for i, f := range set.funcs {
		kinds = append(kinds, f.kind)
		if f.shape != "" {
			settings[fmt.Sprintf("function %d", i+1)] = f.shape
		}
	}
	settings["functions"] = fmt.Sprintf("%s (format %d)", strings.Join(kinds, ", "), format)
	return settings
}

// Read appends each function's argument to args, for Add. Its error is a rejection.
func (set *Set) Read(args []topology.Value, in *topology.Tuple) ([]topology.Value, error) {
	for i := range set.funcs {
		f := &set.funcs[i]
		v, err := f.argument(in)
		if err != nil {
			return args, topology.Reject(fmt.Errorf("%s: %w", f.name, err))
		}
		args = append(args, v)
	}
	return args, nil
}

// Admits returns a rejection if a state has no room for the arguments that Read found.
func (set *Set) Admits(s *State, args []topology.Value) error {
	if err := set.load(s); err != nil {
		return err
	}
	for _, i := range set.lists {
		f := &set.funcs[i]
		if err := s.more.objects[f.at].(*collection).admits(raw(args[i])); err != nil {
			return topology.Reject(fmt.Errorf("%s: %w", f.name, err))
		}
	}
	return nil
}

// Add takes the arguments that Read found in a tuple, if the state Admits them. Otherwise,
// like Merge and Results, it fails only on a stored state that is damaged, or is another set's.
func (set *Set) Add(s *State, args []topology.Value, in *topology.Tuple) error {
	if !set.isLoaded(s) || !set.Shrinks() {
		if err := set.Admits(s, args); err != nil {
			return err
		}
	}
	for i := range set.funcs {
		switch f := &set.funcs[i]; {
		case args[i].IsNull():
		case f.fresh == nil:
			f.fold.add(f.in(s), raw(args[i]))
		default:
			s.more.objects[f.at].add(raw(args[i]), (*flow.Tuple)(in).Time())
		}
	}
	return nil
}

// Merge makes into as if it had taken the tuples of from after its own. The two
// share nothing afterwards.
func (set *Set) Merge(into, from *State) error {
	if from.IsZero() {
		return nil
	}
	if !set.isLoaded(into) || !set.isLoaded(from) {
		if err := cmp.Or(set.load(into), set.load(from)); err != nil {
			return err
		}
	}
	for i := range set.funcs {
		if f := &set.funcs[i]; f.fresh == nil {
			f.fold.merge(f.in(into), f.in(from))
		} else {
			into.more.objects[f.at].merge(from.more.objects[f.at])
		}
	}
	return nil
}

// Results appends each function's result to values.
func (set *Set) Results(values []topology.Value, s *State) ([]topology.Value, error) {
	if err := set.load(s); err != nil {
		return values, err
	}
	for i := range set.funcs {
		if f := &set.funcs[i]; f.fresh == nil {
			values = append(values, boxed(f.fold.result(f.in(s))))
		} else {
			values = append(values, boxed(s.more.objects[f.at].result()))
		}
	}
	return values, nil
}

func (set *Set) isLoaded(s *State) bool {
	return s.count == set.words && len(s.objects()) == set.objects && (set.objects == 0 || !s.isStored())
}

// load gives a zero state its accumulators, and decodes those of a stored one.
func (set *Set) load(s *State) error {
	if set.isLoaded(s) {
		return nil
	}
	return set.build(s)
}

func (set *Set) build(s *State) error {
	isNew := s.IsZero()
	if isNew {
		s.zero(set.words)
	} else if s.count != set.words || len(s.objects()) != set.objects {
		return errors.New("the stored aggregate is of other functions")
	}
	objects := make([]object, set.objects)
	for i := range set.funcs {
		f := &set.funcs[i]
		if f.fresh == nil {
			continue
		}
		if objects[f.at] = f.fresh(); isNew {
			continue
		}
		if err := objects[f.at].decode(s.more.objects[f.at].(stored).data); err != nil {
			return fmt.Errorf("read the stored %s: %w", f.name, err)
		}
	}
	s.setObjects(objects)
	return nil
}
