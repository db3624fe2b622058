package watermark

import (
	"slices"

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
//
// Word that a spout has woken comes along some channels sooner than others. So a
// channel counts as idle only while every other is, whose spout tasks all feed it too.
type Inputs[Channel comparable] struct {
	index  map[Channel]int
	inputs []input
	kins   []kin
	merged Mark
}

type input struct {
	Mark
	kin int
}

// A kin is the channels that the same spout tasks feed.
type kin struct {
	spouts []meta.TaskID
	// wakes lists the kins that have all of these spouts, itself among them.
	wakes []int
	// active means that one of its channels is, and awake that one which wakes it is.
	active, awake bool
}

// NewInputs returns inputs that resume from a watermark, or from NoTime. Each
// channel comes with the spout tasks that feed it, in order.
func NewInputs[Channel comparable](channels map[Channel][]meta.TaskID, from meta.Time) *Inputs[Channel] {
	in := &Inputs[Channel]{index: map[Channel]int{}, merged: Mark{Time: from}}
	for c, spouts := range channels {
		k := slices.IndexFunc(in.kins, func(k kin) bool { return slices.Equal(k.spouts, spouts) })
		if k < 0 {
			k, in.kins = len(in.kins), append(in.kins, kin{spouts: spouts})
		}
		in.index[c], in.inputs = len(in.inputs), append(in.inputs, input{kin: k})
	}
	for i := range in.kins {
		for j, other := range in.kins {
			if k := &in.kins[i]; !slices.ContainsFunc(k.spouts, func(t meta.TaskID) bool { return !slices.Contains(other.spouts, t) }) {
				k.wakes = append(k.wakes, j)
			}
		}
	}
	return in
}

// wake works out which kins are awake.
func (in *Inputs[Channel]) wake() {
	for i := range in.kins {
		in.kins[i].active, in.kins[i].awake = false, false
	}
	for _, c := range in.inputs {
		if k := &in.kins[c.kin]; !c.Idle && !k.active {
			k.active = true
			for _, woken := range k.wakes {
				in.kins[woken].awake = true
			}
		}
	}
}

// Set takes a channel's mark. One that is not among the inputs is ignored.
func (in *Inputs[Channel]) Set(c Channel, m Mark) {
	i, ok := in.index[c]
	if !ok {
		return
	}
	in.inputs[i].Mark = Mark{max(m.Time, in.inputs[i].Time), m.Idle}
	in.wake()
	least, greatest := meta.EndOfTime, meta.NoTime
	for _, m := range in.inputs {
		if greatest = max(greatest, m.Time); in.kins[m.kin].awake {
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
