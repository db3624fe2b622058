// Package file reads files into a topology, and writes its results to them.
package file

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"golang.org/x/text/encoding"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

// Standard is the path of standard input and of standard output, in a local run.
const Standard = "-"

// An Input says which files to read, and how.
type Input struct {
	// Path is a file, a pattern as for filepath.Glob, or Standard.
	Path string
	// Node, if set, names the worker node that has the files. It serves them to the
	// spout's tasks wherever they run, and while it is down they wait.
	Node string
	// Format is format.Lines by default.
	Format format.Format
	// Fields are the members to emit; see format.Select.
	Fields []string
	// Follow makes the input endless. It is read from its start, and then as it
	// grows, through rotation and truncation, with each new file that matches.
	Follow bool
	// Encoding is that of files with no byte-order mark. The default is UTF-8.
	Encoding encoding.Encoding
}

// resolve fills in the defaults, and checks the result.
func (in Input) resolve() (Input, error) {
	if in.Format == nil {
		in.Format = format.Lines{}
	}
	var errs [2]error
	in.Fields, errs[0] = format.Select(in.Format, in.Fields)
	if _, err := filepath.Match(in.Path, ""); err != nil {
		errs[1] = fmt.Errorf("the path %q: %w", in.Path, err)
	} else if in.Path == "" {
		errs[1] = errors.New("the path is empty")
	}
	return in, errors.Join(errs[0], errs[1], checkNode(in.Node, in.Path))
}

// Validate reports what is wrong with the settings, without looking at any file.
func (in Input) Validate() error {
	_, err := in.resolve()
	return err
}

// Emits returns the fields of the input's records.
func (in Input) Emits() []string {
	in, _ = in.resolve()
	return in.Fields
}

// Each calls f with the values of each record, outside any topology, as for a
// lookup table. It stops at the first record that cannot be read. The slice is reused.
func (in Input) Each(f func(values []topology.Value) error) error {
	in, err := in.resolve()
	if err != nil {
		return err
	}
	files, err := find(localDisk{}, in.Path)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := in.eachOf(file.Name, f); err != nil {
			return err
		}
	}
	return nil
}

func (in Input) eachOf(name string, f func([]topology.Value) error) error {
	s, err := in.open(localDisk{}, name, false)
	if err != nil {
		return err
	}
	defer s.close()
	for {
		if err = s.next(everyTurn); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err = s.bad; err == nil {
			err = f(s.values)
		}
		if err != nil {
			return s.locate(err)
		}
	}
}
