package pipeline

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// A Pipeline is a file that has been loaded and checked.
type Pipeline struct {
	// Topology is what the file declares.
	Topology *topology.Topology

	loader *loader
	steps  []*Step
	graph  meta.Graph
}

// An origin is all that a pipeline is made from. It is uploaded with the pipeline,
// so that each worker makes the same one.
type origin struct {
	File   string `json:"file"`
	Source []byte `json:"source"`
	// Dir is the command's working directory.
	Dir string `json:"dir"`
	// Variables are those that the file uses.
	Variables map[string]string `json:"variables"`
}

// A venue says where a pipeline is being loaded.
type venue int

const (
	forCluster venue = iota
	forLocalRun
	inWorker
)

// A loader holds what the steps of one file share.
type loader struct {
	decoder
	origin   origin
	venue    venue
	document document

	// folder is the file's, or in a worker the copy of it.
	folder string
	// brought are the files that steps name, and bringsFolder is set if one needs them all.
	brought      []meta.Include
	bringsFolder bool
	// stdin is the spout that reads standard input.
	stdin *Step
	// firstRead has the place at which each field is first read.
	firstRead map[string]place
}

// Load reads a pipeline file, taking its variables from the environment. If the file
// can be read, its error is a *Mistakes.
func (r *Registry) Load(path string) (*Pipeline, error) { return r.loadFile(path, forCluster) }

func (r *Registry) loadFile(path string, v venue) (*Pipeline, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	o := origin{File: path, Variables: map[string]string{}}
	if o.Source, err = io.ReadAll(io.LimitReader(file, maxFileSize+1)); err != nil {
		return nil, err
	}
	if len(o.Source) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than a pipeline file may be, 1 MiB", path)
	}
	if o.Dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	return r.load(o, v, func(name string) (string, bool) {
		value, set := os.LookupEnv(name)
		if set {
			o.Variables[name] = value
		}
		return value, set
	})
}

func (r *Registry) load(o origin, v venue, variable func(string) (string, bool)) (*Pipeline, error) {
	l := &loader{origin: o, venue: v, folder: ".", firstRead: map[string]place{}}
	l.decoder = decoder{registry: r, mistakes: &Mistakes{File: o.File}, variable: variable, places: map[any]place{}, failed: map[any]bool{}, dir: o.Dir}
	if v != inWorker {
		l.folder = filepath.Dir(l.absolute(o.File))
	}
	root := parse(o.Source, l.mistakes)
	if root == nil {
		return nil, l.mistakes
	}
	l.decode(root, reflect.ValueOf(&l.document).Elem(), "")
	name := cmp.Or(l.document.Name, strings.TrimSuffix(filepath.Base(o.File), filepath.Ext(o.File)))
	if err := meta.CheckName(name); err != nil && !l.failed[&l.document.Name] {
		l.mistakes.add(cmp.Or(l.places[&l.document.Name], place{1, 1}), "%v; set it with the key name", err)
	}
	l.checkIncludes()
	steps := l.plan()
	if err := l.mistakes.orNil(); err != nil {
		return nil, err
	}
	if v == forLocalRun && !slices.ContainsFunc(steps, (*Step).isSink) {
		steps = append(steps, l.printers(steps)...)
	}
	settleFields(steps)
	t := l.build(name, steps)
	program, err := t.Build()
	if err != nil {
		l.locate(err, steps)
	}
	if err := l.mistakes.orNil(); err != nil {
		return nil, err
	}
	return &Pipeline{Topology: t, loader: l, steps: steps, graph: program.Graph}, nil
}

// Warnings returns what may be wrong with the pipeline, though it can run. It looks
// at the start of each input that this machine has.
func (p *Pipeline) Warnings() (warnings []string) {
	for _, s := range p.steps {
		warnings = append(warnings, s.doubts()...)
	}
	if l := p.loader; l.venue == forCluster && l.bringsFolder && len(l.document.Include) == 0 && bundle.Shared(l.folder) {
		warnings = append(warnings, l.folder+" holds much else, so only the files that commands name are uploaded; list any others with include: [FILE, FOLDER]")
	}
	return warnings
}

func (s *Step) isSink() bool { return len(s.streams) == 0 }
