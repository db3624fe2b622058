package meta

import (
	"slices"
	"time"
)

// A Report is a worker's account of itself at one moment. Its counters start
// at zero with each process.
type Report struct {
	// Plan is the version of the plan that the worker follows, and 0 between runs.
	Plan uint64 `json:"plan"`
	// Unlinked lists the slots to which the worker has no connection.
	Unlinked []Slot       `json:"unlinked,omitempty"`
	Tasks    []TaskReport `json:"tasks"`

	// Rewinds counts the runs that have ended in this process, and Rewound says why the last did.
	Rewinds uint64     `json:"rewinds,omitempty"`
	Rewound *TaskError `json:"rewound,omitempty"`
	// Checkpoints comes from slot 0 of an Exact graph.
	Checkpoints *CheckpointReport `json:"checkpoints,omitempty"`
}

// A CheckpointReport describes the barrier checkpoints of the current run.
type CheckpointReport struct {
	Completed uint64 `json:"completed"`
	// Took is how long the last one did, and Age is the time since, or since the run began.
	Took time.Duration `json:"took"`
	Age  time.Duration `json:"age"`
	// Waiting lists some of the tasks that the one under way has not heard from,
	// and Committing means that it is waiting for the masters instead.
	Waiting    []TaskName `json:"waiting,omitempty"`
	Committing bool       `json:"committing,omitempty"`
	// DeclinedBy is the task that last gave one up, unless one has completed since.
	DeclinedBy TaskName `json:"declined_by,omitempty"`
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

	// Streams counts the emits on each stream.
	Streams map[string]uint64 `json:"streams,omitempty"`
	// Busy is the time that a bolt has spent on batches, and Waited the time that a
	// task has spent sending, which is mostly back-pressure. Busy includes Waited.
	Busy   time.Duration `json:"busy,omitempty"`
	Waited time.Duration `json:"waited,omitempty"`
	// Blocked is how long the task has now been waiting to send to BlockedOn.
	Blocked   time.Duration `json:"blocked,omitempty"`
	BlockedOn TaskName      `json:"blocked_on,omitempty"`
	// Calling is how long a bolt has now been setting up, or in one call or one retry,
	// with nothing leaving it. Neither Busy nor Waited has that time yet.
	Calling time.Duration `json:"calling,omitempty"`
	// Queued counts the messages in a bolt's inbox. A channel holds at most 24 batches.
	Queued int `json:"queued,omitempty"`
	// Unsettled counts the tuples that a Manual bolt holds, and UnsettledFor is the oldest's age.
	Unsettled    int           `json:"unsettled,omitempty"`
	UnsettledFor time.Duration `json:"unsettled_for,omitempty"`
	// HotKey is the commonest key in a sample of a bolt's recent input by fields, as
	// JSON, and HotShare its share of that input, if it is at least a fifth.
	HotKey   string  `json:"hot_key,omitempty"`
	HotShare float64 `json:"hot_share,omitempty"`
	// Watermark and Idle are what the task last passed on, where the graph is Timed.
	Watermark Time `json:"watermark,omitempty"`
	Idle      bool `json:"idle,omitempty"`
	// Metrics are the user's own.
	Metrics []Metric `json:"metrics,omitempty"`
}

// A Metric is a counter or a gauge of a task's own. Its name is a valid Prometheus one.
type Metric struct {
	Name  string  `json:"name"`
	Gauge bool    `json:"gauge,omitempty"`
	Value float64 `json:"value"`
}

// LatencyBounds are the upper bounds of a Latency's buckets, but for the last, which has none.
var LatencyBounds = [...]time.Duration{
	250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, time.Minute,
}

// A Latency is a histogram, whose buckets are not cumulative.
type Latency struct {
	Buckets [len(LatencyBounds) + 1]uint64 `json:"buckets"`
	Seconds float64                        `json:"seconds"`
}

// Observe adds count observations of d.
func (l *Latency) Observe(d time.Duration, count int) {
	i, _ := slices.BinarySearch(LatencyBounds[:], d)
	l.Buckets[i] += uint64(count)
	l.Seconds += d.Seconds() * float64(count)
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
	// Latency is from a record's emit until its tree, and those before it, were closed.
	Latency Latency `json:"latency"`
	// Open counts the records whose trees are not.
	Open int `json:"open,omitempty"`
}
