// Package pipeline builds a topology from a YAML file.
//
// The spate command runs such files as they are. A program of your own can add
// kinds of spouts, bolts and formats for them to use:
//
//	func main() {
//		r := pipeline.NewRegistry()
//		pipeline.AddBolt(r, "geoip", "Adds the country of an address.", planGeoIP)
//		r.Main()
//	}
//
// Each kind has a struct for its settings, from which come both the decoding and
// the JSON Schema. A field is a string, bool, int, float64, time.Duration, slice,
// struct, pointer to a struct, or one of this package's Expr, Secret, Setting,
// Size, Format, Named and Literal. Its tags are:
//
//	yaml:"name"           its key
//	yaml:"name,required"  a key that must be given
//	yaml:"name,short"     the key that a bare value or list stands for
//	doc:"..."             what editors show
//	enum:"a,b"            the strings that it may be
//	min:"1"               the least integer, which is otherwise 0
package pipeline

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

// A Registry holds the kinds of step, and the formats, that files may use.
type Registry struct {
	spouts  Named[kind[Spout]]
	bolts   Named[kind[Bolt]]
	formats Named[kind[format.Format]]
}

type kind[Plan any] struct {
	doc      string
	settings reflect.Type
	// plan is given a pointer to the settings.
	plan func(*Step, any) Plan
}

// NewRegistry returns a registry of all that is built in, but for the connectors
// to servers, which package pipeline/connectors adds.
func NewRegistry() *Registry {
	r := &Registry{}
	addFormats(r)
	addFiles(r)
	addTransforms(r)
	addStateful(r)
	addShell(r)
	return r
}

// AddSpout adds a kind of spout, whose settings are the struct S.
//
// The plan function checks the settings and reports through the Step. It is
// called even if some were missing or wrong, which leaves them zero. It runs on
// the submitting machine and again in each worker, and must plan alike in both.
func AddSpout[S any](r *Registry, name, doc string, plan func(*Step, *S) Spout) {
	addKind(&r.spouts, reflect.TypeFor[spoutSettings](), name, doc, plan)
}

// AddBolt adds a kind of bolt; see AddSpout.
func AddBolt[S any](r *Registry, name, doc string, plan func(*Step, *S) Bolt) {
	addKind(&r.bolts, reflect.TypeFor[boltSettings](), name, doc, plan)
}

func addKind[S, Plan any](kinds *Named[kind[Plan]], common reflect.Type, name, doc string, plan func(*Step, *S) Plan) {
	if slices.Contains(append(kinds.Names(), keysOf(common).Names()...), name) {
		panic(fmt.Sprintf("pipeline: the key %q is taken", name))
	}
	kinds.add(name, kind[Plan]{doc, reflect.TypeFor[S](), func(s *Step, settings any) Plan { return plan(s, settings.(*S)) }})
}

// An Output says which fields a step can emit.
type Output struct {
	// Fields are those that it is known to have.
	Fields []string
	// Open means that it can give any other that is asked for, as JSON can, and all
	// the rest in topology.Rest. It implies Picks.
	Open bool
	// Picks means that the step emits just the fields that it is asked for, which
	// are those that later steps use. Otherwise it emits Fields.
	Picks bool
}

// A Spout is the plan for a spout.
type Spout struct {
	Output
	// New returns a spout that emits these fields.
	New func(fields []string) topology.Spout
	// Emits must be set if that spout declares more fields, or another order. It is
	// called after New, and returns them.
	Emits func() []string
	// Streams are its named streams, and their fields.
	Streams Named[[]string]
	// Declare, if set, may add to the spout's declaration.
	Declare func(*topology.SpoutSpec)
}

// A Bolt is the plan for a bolt. What it reads of its input is told to the Step.
type Bolt struct {
	// Output is what the bolt makes. It is empty for a sink.
	Output
	// Keeps means that the bolt also passes on the fields of its input, but for Drops
	// and those that it makes. It implies Picks.
	Keeps bool
	Drops []string
	// Routes are streams that take the place of the default one, and have its fields.
	Routes []string
	// Streams are further streams, and their fields.
	Streams Named[[]string]

	// Key names the fields by which its tasks share the tuples, and Global gives them
	// all to one task.
	Key    []string
	Global bool
	// Chains lets the bolt run in its sender's goroutine, as a quick and stateless one should.
	Chains bool
	// Exact means that its tuples must have the fields of Layout.In and no others, in
	// that order. If it also Keeps, it emits them all.
	Exact bool

	// New returns the bolt.
	New func(Layout) topology.Bolt
	// Declare, if set, may add to the bolt's declaration.
	Declare func(*topology.BoltSpec)
}
