package watermark

import (
	"iter"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
)

// A Mark is what a task tells those downstream.
type Mark struct {
	Time meta.Time
	// Idle says not to wait for the task until its next mark.
	Idle bool
}

// Inputs merges the marks of a bolt task's channels. An input from which nothing
// has been heard holds the watermark back: unreachable is not idle.
type Inputs[Channel comparable] struct {
	index  map[Channel]int
	marks  []Mark
	merged Mark
}

// NewInputs returns inputs that resume from a watermark, or from NoTime.
func NewInputs[Channel comparable](channels iter.Seq[Channel], from meta.Time) *Inputs[Channel] {
	in := &Inputs[Channel]{index: map[Channel]int{}, merged: Mark{Time: from}}
	for c := range channels {
		in.index[c], in.marks = len(in.marks), append(in.marks, Mark{})
	}
	return in
}

// Set takes a channel's mark. One that is not among the inputs is ignored.
func (in *Inputs[Channel]) Set(c Channel, m Mark) {
	i, ok := in.index[c]
	if !ok {
		return
	}
	in.marks[i] = Mark{max(m.Time, in.marks[i].Time), m.Idle}
	least, greatest := meta.EndOfTime, meta.NoTime
	for _, m := range in.marks {
		if greatest = max(greatest, m.Time); !m.Idle {
			least = min(least, m.Time)
		}
	}
	if in.merged.Idle = least == meta.EndOfTime; in.merged.Idle || fault.Off(fault.Watermark) {
		least = greatest
	}
	in.merged.Time = max(in.merged.Time, least)
}

// Merged returns the least mark of the inputs that are not idle, or the greatest
// if all are. Its time never goes back.
func (in *Inputs[Channel]) Merged() Mark { return in.merged }
