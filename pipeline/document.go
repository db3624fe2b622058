package pipeline

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
)

// The limits of a pipeline file. Values are counted with their aliases expanded.
const (
	maxFileSize = 1 << 20
	maxValues   = 20_000
	maxNesting  = 32
)

type document struct {
	Name        string           `yaml:"name" doc:"The topology's name. The default is the file's."`
	Workers     int              `yaml:"workers" min:"1" doc:"The number of worker processes. The default is one for each worker node."`
	Timeout     time.Duration    `yaml:"timeout" doc:"How long a shell bolt may leave a tuple unsettled. The default is 30s."`
	MemoryLimit Size             `yaml:"memory_limit" doc:"The resident memory above which a worker is restarted. The default is 4GiB."`
	DiskLimit   Size             `yaml:"disk_limit" doc:"The space that the logs may take on each node. The default is 8GiB."`
	Include     []string         `yaml:"include" doc:"The files and folders to upload for shell steps, in place of this file's whole folder."`
	Spouts      Named[spoutNode] `yaml:"spouts,required" doc:"The sources of records, by name."`
	Bolts       Named[boltNode]  `yaml:"bolts" doc:"The steps that process and write records, by name."`
}

// The keys of a step depend on the registry, so it is decoded later.
type (
	spoutNode struct{ *yaml.Node }
	boltNode  struct{ *yaml.Node }
)

func (s *spoutNode) decode(_ *decoder, n *yaml.Node) { s.Node = n }
func (b *boltNode) decode(_ *decoder, n *yaml.Node)  { b.Node = n }
func (*spoutNode) schema() object                    { return object{"$ref": "#/$defs/spout"} }
func (*boltNode) schema() object                     { return object{"$ref": "#/$defs/bolt"} }

// spoutSettings are those that any kind of spout has.
type spoutSettings struct {
	Parallelism int        `yaml:"parallelism" min:"1" doc:"The number of tasks. The default is 1."`
	Fields      []string   `yaml:"fields" doc:"The fields to take from each record, or * to keep it whole. The default is those that later steps use."`
	EventTime   *eventTime `yaml:"event_time" doc:"Says when each record happened, for windows, joins and dedupe."`
}

type eventTime struct {
	Field      string        `yaml:"field,required,short" doc:"The field that holds the time."`
	OutOfOrder time.Duration `yaml:"out_of_order" doc:"How far behind the latest record another may be without being late. The default is 0."`
	Unit       string        `yaml:"unit" enum:"s,ms,us,ns" doc:"What the field counts since 1970, if it is a number."`
	IdleAfter  time.Duration `yaml:"idle_after" doc:"How long a task may be silent before windows stop waiting for it. The default is 10s."`
}

// boltSettings are those that any kind of bolt has.
type boltSettings struct {
	From        []string       `yaml:"from,required" doc:"The steps whose tuples it takes; STEP.STREAM names a stream."`
	Parallelism int            `yaml:"parallelism" min:"1" doc:"The number of tasks. The default is the input's for a stateless step, and else 1."`
	Grouping    *namedGrouping `yaml:"grouping" doc:"Which task gets each tuple. The default follows from the step."`
}

type namedGrouping struct {
	Kind       string   `yaml:"kind,short" enum:"shuffle,local-or-shuffle,none,all,global,direct" doc:"A grouping that goes by no field."`
	Fields     []string `yaml:"fields" doc:"Tuples that are equal in these fields go to the same task."`
	PartialKey []string `yaml:"partial_key" doc:"Tuples that are equal in these fields go to one of two tasks."`
}

// parse returns the file's only document, with its aliases resolved, or nil.
func parse(source []byte, m *Mistakes) *yaml.Node {
	var first, second yaml.Node
	stream := yaml.NewDecoder(bytes.NewReader(source))
	err := stream.Decode(&first)
	if err == nil {
		if err = stream.Decode(&second); err == nil {
			m.add(placeOf(&second), "a file holds one pipeline, and a second starts here")
			return nil
		}
	}
	budget := maxValues
	switch {
	case !errors.Is(err, io.EOF):
		explainSyntax(err, source, m)
	case len(first.Content) == 0:
		m.add(place{1, 1}, "the file is empty; a pipeline has spouts and bolts")
	case !resolve(&first, &budget, 0):
		m.add(place{1, 1}, "the file has more than %d values, or nests them more than %d deep", maxValues, maxNesting)
	default:
		return first.Content[0]
	}
	return nil
}

// resolve puts values in the place of their aliases, and merges the keys that << names.
func resolve(n *yaml.Node, budget *int, depth int) bool {
	for i := range n.Content {
		if n.Content[i].Kind == yaml.AliasNode {
			n.Content[i] = n.Content[i].Alias
		}
		if *budget--; *budget < 0 || depth > maxNesting || !resolve(n.Content[i], budget, depth+1) {
			return false
		}
	}
	if n.Kind == yaml.MappingNode {
		merge(n)
	}
	return true
}

func merge(n *yaml.Node) {
	var own, others []*yaml.Node
	given := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		from := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			from = pair[1].Content
		}
		if pair[0].Tag != "!!merge" || slices.ContainsFunc(from, func(m *yaml.Node) bool { return m.Kind != yaml.MappingNode }) {
			own, given[pair[0].Value] = append(own, pair...), true
			continue
		}
		for _, m := range from {
			others = append(others, m.Content...)
		}
	}
	for pair := range slices.Chunk(others, 2) {
		if !given[pair[0].Value] {
			own, given[pair[0].Value] = append(own, pair...), true
		}
	}
	n.Content = own
}
