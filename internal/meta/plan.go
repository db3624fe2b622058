package meta

import "time"

// A Plan is the part of a topology's assignment that changes while its workers
// run. Graph and slots do not: to change those, the workers are replaced.
type Plan struct {
	// Version rises with every change to the plan.
	Version    uint64     `json:"version"`
	Generation Generation `json:"generation"`
	// Run is the generation of the last rewind. It is 0 unless the graph is Exact,
	// and then rises with each registration too.
	Run Generation `json:"run,omitempty"`
	// Active is false while spouts must take no new records.
	Active bool `json:"active"`
	// Peers is indexed by slot.
	Peers []Peer `json:"peers"`
	// Redrive lists the dead letters to process again, in order of Seq.
	Redrive []LetterFile `json:"redrive,omitempty"`
}

// A Peer is the process that owns a slot. It is zero while there is none.
type Peer struct {
	Incarnation Generation `json:"incarnation,omitempty"`
	// Addr is the host and UDP port on which it takes QUIC connections.
	Addr string `json:"addr,omitempty"`
}

// A Report is a worker's account of itself at one moment. Its counters start
// at zero with each process.
type Report struct {
	// Plan is the version of the plan that the worker follows.
	Plan uint64 `json:"plan"`
	// Unlinked lists the slots to which the worker has no connection.
	Unlinked []Slot       `json:"unlinked,omitempty"`
	Tasks    []TaskReport `json:"tasks"`
}

// A TaskReport describes one task.
type TaskReport struct {
	Task     TaskName `json:"task"`
	Executed uint64   `json:"executed"`
	Emitted  uint64   `json:"emitted"`
	Failed   uint64   `json:"failed"`
	// Error is the latest failure in the task's code, if any.
	Error *TaskError   `json:"error,omitempty"`
	Spout *SpoutReport `json:"spout,omitempty"`
}

// A TaskError is an error or a panic in user code.
type TaskError struct {
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	Stack   string    `json:"stack,omitempty"`
}

// A SpoutReport describes a spout task.
type SpoutReport struct {
	// Ready is false until the task has recovered its log and knows Accepted.
	Ready bool `json:"ready"`
	// Accepted counts the task's records over all its incarnations.
	Accepted Offset `json:"accepted"`
	Replayed uint64 `json:"replayed"`
	// Paused means that Accepted will not rise until the plan is active.
	Paused bool `json:"paused"`
	// Stalled says why the task cannot accept records, if it cannot.
	Stalled string `json:"stalled,omitempty"`
}
