package main

import (
	"context"
	"encoding/binary"
	"os"
	"slices"
	"strings"

	"github.com/spate-stream/spate/topology"
)

// repeated returns a spout that serves a file's lines from memory, so many times.
// Its cursor is the number of the task's next line, counted over all the passes.
func repeated(path string, times int, logged bool) topology.Spout {
	serve := func(_ context.Context, out *topology.Source) error {
		task := out.Task()
		text, err := os.ReadFile(task.Path(path))
		if err != nil {
			return err
		}
		lines := slices.Collect(strings.Lines(strings.TrimPrefix(string(text), "\ufeff")))
		next := task.Index()
		if cursor := out.Cursor(); cursor != nil {
			next = int(binary.BigEndian.Uint64(cursor))
		}
		var cursor [8]byte
		for next < times*len(lines) {
			line := lines[next%len(lines)]
			next += task.Parallelism()
			binary.BigEndian.PutUint64(cursor[:], uint64(next))
			if err := out.At(cursor[:]).Emit(topology.String(line)); err != nil {
				return err
			}
		}
		return nil
	}
	if logged {
		return repeater{topology.Logged(serve), path}
	}
	return repeater{topology.Seekable(serve), path}
}

type repeater struct {
	topology.Spout
	path string
}

func (r repeater) Declare(s *topology.SpoutSpec) { s.Emits("line").Reads(r.path) }
