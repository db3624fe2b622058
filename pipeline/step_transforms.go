package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

func addTransforms(r *Registry) {
	AddBolt(r, "parse", "Reads a record from the text of a field.", planParse)
	AddBolt(r, "filter", "Passes on the tuples for which a condition is true.", planFilter)
	AddBolt(r, "map", "Adds or replaces fields, each computed from the input.", planMap)
	AddBolt(r, "select", "Passes on only these fields.", planSelect)
	AddBolt(r, "split", "Emits a tuple for each word of a text, or item of a list.", planSplit)
	AddBolt(r, "route", "Sends each tuple on the first stream whose condition is true.", planRoute)
	AddBolt(r, "lookup", "Adds the columns of a table's row.", planLookup)
}

type parseSettings struct {
	Format Format   `yaml:"format,required,short" doc:"The format of the text."`
	Field  string   `yaml:"field" doc:"The field that holds the text. The default is line."`
	Keep   []string `yaml:"keep" doc:"The fields of the input to pass on beside the record's."`
}

func planParse(s *Step, c *parseSettings) Bolt {
	c.Field = cmp.Or(c.Field, "line")
	s.Read(&c.Field)
	s.ReadEach(c.Keep)
	f, output := s.Reader(&c.Format, format.JSONL{})
	if _, err := format.NewDecoder(f, output.Fields); !s.broken {
		s.Check(&c.Format, err)
	}
	output.Fields = union(c.Keep, output.Fields)
	return Bolt{Output: output, Chains: true, New: func(l Layout) topology.Bolt {
		// Kept fields come first. They are parsed too if the record is open, so that
		// its rest cannot have a member of the same name.
		kept := len(l.Out) - len(without(l.Out, c.Keep))
		parsed, text := l.Out[kept:], slices.Index(l.In, c.Field)
		if output.Open {
			parsed = l.Out
		}
		l.made = l.Out[kept:]
		return l.Rows(func() RowFunc {
			decoder, _ := format.NewDecoder(f, parsed) // It was made once above.
			return func(in, out []topology.Value, emitter *topology.Emitter) error {
				if in[text].Kind() != topology.KindString {
					return topology.Reject(fmt.Errorf("%s is %s, and only text can be parsed", c.Field, describe(in[text])))
				}
				values, err := decoder.Decode(in[text].Text())
				if errors.Is(err, format.ErrSkip) {
					return nil
				} else if err != nil {
					return topology.Reject(err)
				}
				copy(out[kept:], values[len(values)-len(l.made):])
				return emit(emitter, out)
			}
		})
	}}
}

func describe(v topology.Value) string {
	if v.IsNull() {
		return "null"
	}
	return fmt.Sprintf("the %s %.80s", v.Kind(), v.String())
}

// emit emits values that may have grown too large for a tuple.
func emit(emitter *topology.Emitter, values []topology.Value) error {
	if !format.Fits(values) {
		return topology.Reject(errors.New("the result takes more than 8 MiB"))
	}
	emitter.Emit(values...)
	return nil
}

func planFilter(s *Step, condition *Expr) Bolt {
	s.condition(condition)
	return Bolt{Keeps: true, Chains: true, New: func(l Layout) topology.Bolt {
		return l.Rows(func() RowFunc {
			holds := condition.compiled.BindCondition(l.In)
			return func(in, out []topology.Value, emitter *topology.Emitter) error {
				ok, err := holds(in)
				if ok && err == nil {
					emitter.Emit(out...)
				}
				return topology.Reject(err)
			}
		})
	}}
}

func planMap(s *Step, fields *Named[Expr]) Bolt {
	if len(*fields) == 0 {
		s.Mistake(fields, "it computes no field; write them as name: expression")
	}
	for i := range *fields {
		s.checkField(&(*fields)[i].Name)
		s.Evaluate(&(*fields)[i].Value)
	}
	return Bolt{Output: Output{Fields: fields.Names()}, Keeps: true, Chains: true, New: func(l Layout) topology.Bolt {
		return l.Rows(func() RowFunc {
			// A field that no step uses is computed too, so that whether a record is
			// rejected does not depend on later steps.
			var computes []func([]topology.Value) (topology.Value, error)
			var places []int
			for _, e := range *fields {
				computes, places = append(computes, e.Value.Bind(l.In)), append(places, slices.Index(l.Out, e.Name))
			}
			return func(in, out []topology.Value, emitter *topology.Emitter) error {
				for i, compute := range computes {
					v, err := compute(in)
					if err != nil {
						return topology.Reject(err)
					}
					if places[i] >= 0 {
						out[places[i]] = v
					}
				}
				return emit(emitter, out)
			}
		})
	}}
}

func planSelect(s *Step, fields *[]string) Bolt {
	if s.ReadEach(*fields); len(*fields) == 0 {
		s.Mistake(fields, "it selects no field")
	}
	return Bolt{Output: Output{Fields: *fields}, Chains: true, New: func(l Layout) topology.Bolt { return pass(Layout{In: l.Out, Out: l.Out}) }}
}

func pass(l Layout) topology.Bolt {
	return l.Rows(func() RowFunc {
		return func(_, out []topology.Value, emitter *topology.Emitter) error {
			emitter.Emit(out...)
			return nil
		}
	})
}

type splitSettings struct {
	Field     string `yaml:"field,required" doc:"The field that holds a text or a list. It is not passed on."`
	Into      string `yaml:"into,required" doc:"The field for each part."`
	Separator string `yaml:"separator" doc:"The text between parts. The default is any run of white space."`
}

func planSplit(s *Step, c *splitSettings) Bolt {
	s.Read(&c.Field)
	s.checkField(&c.Into)
	return Bolt{Output: Output{Fields: []string{c.Into}}, Keeps: true, Drops: []string{c.Field}, Chains: true, New: func(l Layout) topology.Bolt {
		whole, place := slices.Index(l.In, c.Field), slices.Index(l.Out, c.Into)
		split := func(in, out []topology.Value, emitter *topology.Emitter) error {
			emitPart := func(part topology.Value) {
				if place >= 0 {
					out[place] = part
				}
				emitter.Emit(out...)
			}
			switch v := in[whole]; {
			case v.Kind() == topology.KindString && c.Separator == "":
				for part := range strings.FieldsSeq(v.Text()) {
					emitPart(topology.String(part))
				}
			case v.Kind() == topology.KindString:
				for part := range strings.SplitSeq(v.Text(), c.Separator) {
					emitPart(topology.String(part))
				}
			case v.Kind() == topology.KindList:
				for part := range v.List() {
					emitPart(part)
				}
			case !v.IsNull():
				return topology.Reject(fmt.Errorf("%s is %s, and only a text or a list can be split", c.Field, describe(v)))
			}
			return nil
		}
		return l.Rows(func() RowFunc { return split })
	}}
}

func planRoute(s *Step, routes *Named[Expr]) Bolt {
	if len(*routes) == 0 {
		s.Mistake(routes, "it has no route; write them as stream: condition")
	}
	for i := range *routes {
		s.checkName(&(*routes)[i].Name)
		s.condition(&(*routes)[i].Value)
	}
	return Bolt{Keeps: true, Routes: routes.Names(), Chains: true, New: func(l Layout) topology.Bolt {
		return l.Rows(func() RowFunc {
			var conditions []func([]topology.Value) (bool, error)
			for _, e := range *routes {
				conditions = append(conditions, e.Value.compiled.BindCondition(l.In))
			}
			return func(in, out []topology.Value, emitter *topology.Emitter) error {
				for i, holds := range conditions {
					if ok, err := holds(in); err != nil {
						return topology.Reject(err)
					} else if ok {
						emitter.Stream((*routes)[i].Name).Emit(out...)
						break
					}
				}
				return nil
			}
		})
	}}
}
