// Package state makes bolts whose state is exact: it reflects each record once,
// through crashes, rescaling and upgrades. Keyed keeps one value for each key, an
// Element adds timers, periodic output and expiry, and a Sink publishes its output
// only once that is committed.
package state

import (
	"errors"
	"strings"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// Keyed returns a bolt that keeps a T for each key, starting from the zero T. The
// key is the fields by which the bolt subscribes, with ByFields. It is the short
// form of an Element that has only Execute.
func Keyed[T any](execute func(value *T, in *topology.Tuple, out *topology.Emitter) error) topology.Bolt {
	return Element[T]{plain: execute}.Keyed()
}

// An Element is S4's processing element: a T that is made on its key's first
// tuple, and the functions that act on it. Only Execute is required.
//
// A task calls one function at a time, and nothing that a function is given may be
// kept past its return. Execute may return topology.Reject(err), which makes the
// tuple a dead letter and removes the key if the tuple made it; other changes
// stand. Any other error, or a panic, rewinds the topology to its last checkpoint.
type Element[T any] struct {
	// Create readies the zero T of a new key, before Execute.
	Create func(key *Key, value *T) error
	// Execute applies a tuple from any of the bolt's inputs.
	Execute func(key *Key, value *T, in *topology.Tuple, out *topology.Emitter) error

	// Output is called for a key that has had tuples since its last output: once they
	// number OutputAfter, when the clock reaches a multiple of OutputEvery, and before
	// the key expires or the input ends. Set either or both.
	Output      Callback[T]
	OutputAfter int
	OutputEvery time.Duration

	// Timer is called for the timers that Key.SetTimer sets, in order of time.
	Timer func(key *Key, value *T, timer Timer, out *topology.Emitter) error

	// ExpireAfter removes a key that has had no tuple for so long by ExpireClock.
	// Expire, if set, is called first.
	ExpireAfter time.Duration
	ExpireClock Clock
	Expire      Callback[T]

	// Finish is called for each key at the end of a bounded input, after its timers.
	Finish Callback[T]

	// EventTime must be set to use timers in event time. Every spout that feeds the
	// bolt must then declare its event time.
	EventTime bool

	// Codec stores values. The default stores exported fields, and Build refuses a
	// T with anything else in it, unless that is tagged `state:"-"`.
	Codec Codec[T]
	// View, if set, adds the rows that queries show in place of the value. Each has
	// the fields ViewFields. It is called when a changed key is stored, and must
	// change nothing.
	View       func(key *Key, value *T, rows *Rows)
	ViewFields []string
	// Settings are whatever else gives the stored state its meaning, such as the size
	// of a window. An upgrade that changes or drops one is refused.
	Settings map[string]string

	// Setup is called each time a task starts, with the task's own copy of the
	// element. It may replace functions with ones that have room of their own to work in.
	Setup func(task *topology.Task, element *Element[T]) error

	plain func(value *T, in *topology.Tuple, out *topology.Emitter) error
}

// A Callback acts on one key. Its emits are not anchored to a tuple, unless a tuple set it off.
type Callback[T any] func(key *Key, value *T, out *topology.Emitter) error

// Keyed returns a bolt with one element for each key. Every input must be grouped
// with ByFields, by the same number of fields.
func (e Element[T]) Keyed() topology.Bolt { return e.bolt(meta.Keyed) }

// Keyless returns a bolt with one element in each task, made on the task's first
// tuple. It takes any grouping, and its parallelism cannot change.
func (e Element[T]) Keyless() topology.Bolt { return e.bolt(meta.Keyless) }

func (e Element[T]) bolt(kind meta.StateKind) topology.Bolt {
	m := &topology.Managed{
		Kind: kind, Schema: schemaOf(e.Settings), Mistakes: e.mistakes(),
		EventTime: e.EventTime || e.ExpireClock == EventTime,
	}
	format, err := formatOf(e.Codec)
	if err != nil {
		m.Mistakes = append(m.Mistakes, err.Error())
	}
	format.shape.Describe(m.Schema, "value")
	wards := &wards{byTask: map[wardName]ward{}}
	m.Open = func(env flow.Env) (flow.Operator, error) {
		own := e
		if e.Setup != nil {
			if err := e.Setup((*topology.Task)(env.Task), &own); err != nil {
				return nil, err
			}
			if own.Setup = nil; own.mistakes() != nil {
				return nil, errors.New(strings.Join(own.mistakes(), "; "))
			}
		}
		return open(env, kind, own, format, wards)
	}
	return m
}

func schemaOf(settings map[string]string) meta.Schema {
	schema := meta.Schema{}
	for name, value := range settings {
		schema["setting "+name] = value
	}
	return schema
}

func (e *Element[T]) mistakes() (found []string) {
	unless := func(ok bool, mistake string) {
		if !ok {
			found = append(found, mistake)
		}
	}
	unless(e.OutputAfter >= 0 && e.OutputEvery >= 0 && e.ExpireAfter >= 0, "its element's counts and durations must not be negative")
	unless(e.ExpireClock < clocks, "its element's ExpireClock is not a clock")
	if e.Setup != nil {
		return found // The functions may be still to come.
	}
	unless(e.Execute != nil || e.plain != nil, "its element has no Execute")
	unless((e.Output != nil) == (e.OutputAfter != 0 || e.OutputEvery != 0), "its element must have both Output and one of OutputAfter and OutputEvery, or neither")
	unless(e.Expire == nil || e.ExpireAfter != 0, "its element has Expire, but no ExpireAfter")
	unless((e.View != nil) == (len(e.ViewFields) > 0), "its element must have both View and ViewFields, or neither")
	return found
}
