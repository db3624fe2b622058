package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/topology"
)

// A Step is one spout or bolt of a file, as it is planned. Its methods take pointers
// into the step's settings, by which they know the line and column of a mistake.
type Step struct {
	*loader
	name string
	at   place
	// broken means that the step has a mistake, so its output is anyone's guess.
	broken bool

	// A spout has the first two, and a bolt the others.
	spoutSettings *spoutSettings
	spout         Spout
	boltSettings  *boltSettings
	bolt          Bolt
	inputs        []*input
	// hasLate means that its stream of late tuples is Spate's own.
	hasLate bool
	// identity is as in its shape.
	identity []string
	// running means that it emits a result again whenever that changes.
	running bool
	// early means that it emits results before they are final.
	early bool
	// orderedBy is the fields to group by where it would else be shuffled.
	orderedBy []string
	// whole means that its streams carry every field, whether or not it is used.
	whole bool
	// table is a spout's format if that has a header, which must name the fields that
	// are needed of it and not optional.
	table    *format.CSV
	optional []string
	// sample is a spout's files, if only their records can say which fields they have.
	sample *file.Input

	// streams starts with those that have the step's Output.
	streams []*stream
	layout  Layout
}

// An input is a bolt's subscription to a stream.
type input struct {
	*stream
	// reads is what the bolt itself reads, and takes adds what it passes on.
	reads, takes demand
	// fields are those that the bolt gets of it, under other names if names is set.
	fields, names []string
}

// Name returns the step's name.
func (s *Step) Name() string { return s.name }

// Given reports whether a setting is in the file.
func (s *Step) Given(setting any) bool {
	_, ok := s.places[setting]
	return ok
}

// Mistake reports one at a setting, or at the step if setting is nil or not in the
// file. It does nothing where it would only follow from an earlier mistake.
func (s *Step) Mistake(setting any, format string, args ...any) {
	at, given := s.places[setting]
	if s.failed[setting] || !given && s.broken {
		return
	}
	if !given {
		at = s.at
	}
	s.broken = true
	s.mistakes.add(at, "%s: %s", s.name, fmt.Sprintf(format, args...))
}

// Check reports err, unless it is nil, as Mistake does.
func (s *Step) Check(setting any, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			s.Check(setting, err)
		}
	} else if err != nil {
		s.Mistake(setting, "%v", err)
	}
}

// Read says that the bolt reads the field that a setting names.
func (s *Step) Read(field *string) { s.read(field, *field, s.inputs) }

// ReadEach is Read for a list of fields.
func (s *Step) ReadEach(fields []string) { s.readEach(fields, s.inputs) }

func (s *Step) readEach(fields []string, inputs []*input) {
	for i, name := range fields {
		if s.read(&fields[i], name, inputs); slices.Index(fields, name) < i {
			s.Mistake(&fields[i], "the field %q is named twice", name)
		}
	}
}

// Evaluate says that the bolt evaluates an expression, and so reads its fields.
func (s *Step) Evaluate(e *Expr) {
	if e.compiled != nil {
		for _, name := range e.compiled.Fields() {
			s.read(e, name, s.inputs)
		}
	}
}

func (s *Step) condition(e *Expr) {
	if s.Evaluate(e); e.compiled != nil && !e.compiled.CanBeBool() {
		s.Mistake(e, "%s is not a condition, which is true or false", e.compiled)
	}
}

// ReadRecords says that the bolt reads the fields in a list or, if that is empty,
// whole records. Those may end with topology.Rest.
func (s *Step) ReadRecords(fields []string) {
	s.ReadEach(fields)
	for _, in := range s.inputs {
		in.reads.all = len(fields) == 0
	}
}

// ReadColumns is ReadRecords for a bolt that must know the names of all its fields.
// It returns them.
func (s *Step) ReadColumns(fields *[]string) []string { return s.readColumns(fields, s.inputs) }

func (s *Step) readColumns(fields *[]string, inputs []*input) []string {
	names := *fields
	if len(names) == 0 {
		has := shapeOf(inputs)
		if names = has.names; has.open && !has.unknown {
			s.Mistake(fields, "the records of %q do not say their fields in advance; list those to take under fields", inputs[0].step.name)
		}
	}
	s.readEach(names, inputs)
	return names
}

func (s *Step) read(setting any, name string, inputs []*input) {
	has := shapeOf(inputs)
	switch outer, _, _ := strings.Cut(name, "."); {
	case !s.checkFieldAt(setting, name) || has.lists(name):
	case has.lists(outer):
		s.Mistake(setting, "%s is a field by now, so only an expression can look into it; add a step such as map: {inner: %s}", outer, name)
	case !has.has(name) && slices.Equal(has.names, format.Lines{}.Fields()):
		s.Mistake(setting, "%s has no field %q, only line; to read records, give the spout a format, or add a parse step", describeInputs(inputs), name)
	case !has.has(name):
		s.Mistake(setting, "%s has no field %q%s", describeInputs(inputs), name, suggest.Ending(name, has.names))
	}
	if _, ok := s.firstRead[name]; !ok {
		s.firstRead[name] = cmp.Or(s.places[setting], s.at)
	}
	for _, in := range inputs {
		in.reads.add(name)
	}
}

// checkField checks the name of a field that the step makes.
func (s *Step) checkField(name *string) { s.checkFieldAt(name, *name) }

func (s *Step) checkFieldAt(setting any, name string) bool {
	ok := name != "" && name != topology.Rest
	if !ok {
		s.Mistake(setting, "%q cannot name a field", name)
	}
	return ok
}

func describeInputs(inputs []*input) string {
	if len(inputs) == 1 {
		return strconv.Quote(inputs[0].step.name)
	}
	return "its input"
}

// NeedEventTime says that the bolt goes by event time, because of a setting.
func (s *Step) NeedEventTime(setting any) {
	upstream := []*Step{s}
	for i := 0; i < len(upstream); i++ {
		from := upstream[i]
		if from.spoutSettings != nil && from.spoutSettings.EventTime == nil && !from.broken {
			s.Mistake(setting, "it goes by event time, so the spout %q needs event_time: {field: NAME}; or go by the clock, with time: processing", from.name)
		}
		for _, in := range from.inputs {
			if !slices.Contains(upstream, in.step) {
				upstream = append(upstream, in.step)
			}
		}
	}
}

// DataPath makes the path of data absolute, from the working directory of the command
// that was given the file.
func (s *Step) DataPath(path string) string { return s.absolute(path) }
