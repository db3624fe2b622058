package meta

import (
	"slices"

	"github.com/spate-stream/spate/grouping"
)

// StateKind says how a bolt's managed state is divided among its tasks.
type StateKind string

// The kinds of state. A bolt with no managed state has none.
const (
	// Keyed state is divided by shard, and follows its shards to other tasks.
	Keyed StateKind = "keyed"
	// Keyless state is one element in each task, so their number cannot change.
	// Task i keeps it in shard i.
	Keyless StateKind = "keyless"
	// Held state is output that waits for a commit. Each task keeps it in shards
	// that it owns, and publishes what it finds in any of them.
	Held StateKind = "held"
)

// A Schema describes stored state, as a type for each path within it. State can
// be read by any program whose schema has the same entries, and perhaps more.
type Schema map[string]string

// Exact reports whether the graph has managed state. Its checkpoints are then
// barrier snapshots, and a failure rewinds the whole topology to the last one.
func (g *Graph) Exact() bool {
	return slices.ContainsFunc(g.Components, func(c Component) bool { return c.State != "" })
}

// Timed reports whether the graph has watermarks.
func (g *Graph) Timed() bool {
	return g.Exact() && slices.ContainsFunc(g.Components, func(c Component) bool { return c.EventTime != nil })
}

// Shards is the shards from Low up to, but not including, High.
type Shards struct {
	Low  grouping.Shard `json:"low"`
	High grouping.Shard `json:"high"`
}

// Shards returns the shards in which the task keeps its state.
func (t Task) Shards() Shards {
	first := func(task int) grouping.Shard {
		if t.Component.State == Keyless {
			return grouping.Shard(task)
		}
		return grouping.Shard((task*grouping.Shards + t.Component.Parallelism - 1) / t.Component.Parallelism)
	}
	return Shards{first(t.Index), first(t.Index + 1)}
}

// A StateFile is a blob that holds changes to the state of some shards.
type StateFile struct {
	Hash Hash  `json:"hash"`
	Size int64 `json:"size"`
	// Shards are those for which the file counts. It may hold others too.
	Shards
}

// Inherit returns what a task of an Exact graph resumes from, out of a checkpoint
// in which its bolt may have had another number of tasks. For any one shard the
// files are oldest first.
func Inherit(checkpoint map[TaskName]Progress, t Task) Progress {
	_, last := checkpoint[NameTask(t.Component.Name, t.Component.Parallelism-1)]
	if _, more := checkpoint[NameTask(t.Component.Name, t.Component.Parallelism)]; last && !more {
		return checkpoint[t.Name()]
	}
	own, inherited := t.Shards(), Progress{}
	for i := 0; ; i++ {
		p, ok := checkpoint[NameTask(t.Component.Name, i)]
		if !ok {
			return inherited
		}
		inherited.Finished = p.Finished && (i == 0 || inherited.Finished)
		inherited.Watermark = max(inherited.Watermark, p.Watermark)
		if i%t.Component.Parallelism == t.Index {
			inherited.Late += p.Late
		}
		for _, f := range p.Files {
			if f.Shards = (Shards{max(f.Low, own.Low), min(f.High, own.High)}); f.Low < f.High {
				inherited.Files = append(inherited.Files, f)
			}
		}
	}
}
