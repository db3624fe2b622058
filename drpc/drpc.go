// Package drpc lets clients call a topology as a function: a request enters as a
// tuple, and the first tuple that comes back with its id is the answer.
//
//	lookup := drpc.New(t, "lookup", "word")
//	counts := t.Bolt("count", count).ByFields(lookup, "word").EmitsOn("found", drpc.Request, "count")
//	lookup.Answer(counts.Stream("found"))
//
// `spate ask`, package client and the HTTP API make the calls. A request is not
// stored: one that a failure interrupts fails at once, and is not replayed.
package drpc

import (
	"slices"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/topology"
)

// Request is the field that holds a request's id, as text. Each bolt on the way to
// the answer must pass it on.
const Request = "request"

// A Function is a spout of requests.
type Function struct {
	*topology.SpoutSpec
	topology *topology.Topology
	name     string
	desk     *Desk
}

// New adds a spout whose tuples have the field Request and then the parameters, which
// each request must give. The parameter topology.Rest takes any other members.
func New(t *topology.Topology, name string, parameters ...string) *Function {
	desk := NewDesk()
	return &Function{t.Spout(name, desk.Spout(parameters...)), t, name, desk}
}

// Answer adds the bolt NAME.answer, which returns the tuples of some streams to those
// who asked, as JSON objects without the field Request. Call it once.
func (f *Function) Answer(from ...topology.Output) {
	bolt := f.topology.Bolt(f.name+".answer", f.desk.Bolt(f.name))
	for _, stream := range from {
		bolt.Custom(stream, ToAsker)
	}
}

// ToAsker is the grouping that takes an answer to the task at which its request entered.
func ToAsker(_ *topology.Task, targets []topology.TaskID) func(*topology.Tuple) []topology.TaskID {
	return func(in *topology.Tuple) []topology.TaskID {
		i := int(idOf(in).task % uint(len(targets)))
		return targets[i : i+1]
	}
}

// Spout returns the spout of a function that is put together by hand; see New.
func (d *Desk) Spout(parameters ...string) topology.Spout { return spout{d.serve, parameters} }

type spout struct {
	topology.SelfReplaying
	parameters []string
}

func (s spout) Declare(spec *topology.SpoutSpec) {
	spec.Emits(slices.Concat([]string{Request}, s.parameters)...).Endless().Inexact().Asked()
}

// Bolt returns the bolt that answers for the named spout; see Function.Answer. If that
// has several tasks, the bolt must subscribe with ToAsker.
func (d *Desk) Bolt(spout string) topology.Bolt {
	return answerer{spout: spout, Derived: func(inputs []topology.Input) topology.Derivation {
		derived := topology.Derivation{Bolt: topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
			d.answer(in)
			return nil
		})}
		for _, in := range inputs {
			if err := in.Lacks(Request); err != nil {
				derived.Mistakes = append(derived.Mistakes, err)
			}
		}
		return derived
	}}
}

type answerer struct {
	topology.Derived
	spout string
}

func (a answerer) Declare(spec *topology.BoltSpec) { spec.Answers(a.spout) }

// object returns a tuple as JSON, without its request's id.
func object(in *topology.Tuple) []byte {
	i, values := slices.Index(in.Fields(), Request), (*flow.Tuple)(in).Values()
	id := batch.Skip(values, i)
	return batch.AppendObject(nil, slices.Concat(in.Fields()[:i], in.Fields()[i+1:]), values[:len(values)-len(id)]+batch.Skip(id, 1))
}
