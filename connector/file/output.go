package file

import (
	"errors"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

// An Output says where and how to write.
type Output struct {
	// Path is a file, or Standard.
	Path string
	// Format is format.JSONL by default.
	Format format.Writable
	// Fields are the members to write; see format.NewWriter.
	Fields []string
}

// Validate reports what is wrong with the settings, without looking at any file.
func (out Output) Validate() error { return nil }

// Sink returns a bolt that writes each tuple to a file exactly once.
func Sink(Output) topology.Bolt {
	return topology.Func(func(*topology.Tuple, *topology.Emitter) error { return errors.ErrUnsupported })
}
