package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/topology"
)

// sampleBytes is about how much of an input is looked at for the names of its members.
const sampleBytes = 256 << 10

var errSampled = errors.New("that is enough")

// doubts names the fields that steps need of a spout and that its first records lack.
// Such a field is null, so a slip in its name would else give a wrong result in silence.
// It is no mistake, since later records may have it.
func (s *Step) doubts() (doubts []string) {
	if s.sample == nil {
		return nil
	}
	members, records := sample(*s.sample, s.needed())
	for _, name := range s.needed() {
		if records == 0 || slices.Contains(members, name) {
			continue
		}
		at := s.firstRead[name]
		doubts = append(doubts, fmt.Sprintf("%s:%d:%d: the first records of %q have no field %q%.300s", s.origin.File, at.line, at.column, s.name, name, suggest.Ending(name, members)))
	}
	return doubts
}

// sample returns the names in the first records of an input's first file, as far as
// this machine can read them. They include those of the fields that are paths to a value.
func sample(in file.Input, fields []string) (members []string, records int) {
	paths, _ := filepath.Glob(in.Path)
	if len(paths) == 0 {
		return nil, 0
	}
	if info, err := os.Stat(paths[0]); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(paths[0], "/dev/") {
		return nil, 0
	}
	inner := filter(fields, func(name string) bool { return strings.Contains(name, ".") })
	in.Path, in.Fields = paths[0], union(inner, []string{topology.Rest})
	seen, left := map[string]bool{}, sampleBytes
	_ = in.Each(func(values []topology.Value) error { // The run reports what cannot be read.
		rest := values[len(inner)]
		for name := range rest.Map() {
			seen[name] = true
		}
		for i, name := range inner {
			if !values[i].IsNull() {
				seen[name] = true
			}
		}
		records++
		if left -= 1 + len(batch.Boxed(rest).Unbox().Str); left < 0 {
			return errSampled
		}
		return nil
	})
	return slices.Sorted(maps.Keys(seen)), records
}
