// Package work makes the benchmark's inputs, which are the same in every run, and
// works out their right answers in the plainest way.
package work

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"
)

// A Work is a job with its input. Every system is given the first three fields,
// and a file in which to write its answer as lines, in any order.
type Work struct {
	Job, Input string
	// Size is the passes over the input, or the number of events to generate.
	Size int
	// Items is what a rate counts.
	Items int

	want []string
}

// Check returns an error unless the file holds the right answer. It removes the
// file, so that the next run cannot pass on this one's output.
func (w Work) Check(output string) error {
	text, err := os.ReadFile(output)
	if err != nil {
		return err
	}
	got := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	slices.Sort(got)
	slices.Sort(w.want)
	for i := range min(len(got), len(w.want)) {
		if got[i] != w.want[i] {
			return fmt.Errorf("wrong answer: %q in place of %q", got[i], w.want[i])
		}
	}
	if len(got) != len(w.want) {
		return fmt.Errorf("wrong answer: %d lines, not %d", len(got), len(w.want))
	}
	return os.Remove(output)
}

// Null returns the work of passing n tuples to a bolt that only counts them.
func Null(n int) Work {
	return Work{Job: "null", Size: n, Items: n, want: []string{fmt.Sprint("tuples\t", n)}}
}

func random() *rand.Rand { return rand.New(rand.NewPCG(1, 0)) }

// windowEnd returns the end of the tumbling window that holds a time. Both are in milliseconds.
func windowEnd(at int64, size time.Duration) int64 {
	return (at/size.Milliseconds() + 1) * size.Milliseconds()
}

// result returns the JSON line of a window's result.
func result(end int64, members string, args ...any) string {
	return fmt.Sprintf(`{"window_end":%q,%s}`, time.UnixMilli(end).UTC().Format(time.RFC3339), fmt.Sprintf(members, args...))
}
