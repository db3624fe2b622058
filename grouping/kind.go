// Package grouping decides which of a bolt's tasks gets a tuple. It does no I/O.
package grouping

// Kind names a way to share a stream among a bolt's tasks.
type Kind string

// The groupings.
const (
	// Shuffle deals tuples to the tasks in turn.
	Shuffle Kind = "shuffle"
	// Fields sends tuples with equal keys to the same task.
	Fields Kind = "fields"
	// All sends every tuple to every task.
	All Kind = "all"
	// Global sends every tuple to the first task.
	Global Kind = "global"
	// None runs the bolt in its sender's goroutine.
	None Kind = "none"
	// Direct lets the sender name the task.
	Direct Kind = "direct"
	// LocalOrShuffle shuffles among the tasks in the sender's process, or among
	// all of them if it has none.
	LocalOrShuffle Kind = "local-or-shuffle"
	// PartialKey spreads each key over two tasks, to even out hot keys.
	PartialKey Kind = "partial-key"
	// Custom asks a function of the user's.
	Custom Kind = "custom"
)
