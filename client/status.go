package client

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// Status describes a cluster.
type Status struct {
	Cluster string `json:"cluster"`
	// Leader is a node's name, or empty if there is none.
	Leader string `json:"leader"`
	// Stale means that no leader confirmed this: it is what one node last knew.
	Stale bool `json:"stale"`
	// Index counts the changes that the status reflects.
	Index uint64 `json:"index"`
	// Copies is the number of copies that each log should have.
	Copies     int              `json:"copies"`
	Nodes      []Node           `json:"nodes"`
	Topologies []TopologyStatus `json:"topologies"`
}

// A Role is a job that a node does.
type Role string

// The roles.
const (
	RoleMaster Role = "master"
	RoleWorker Role = "worker"
)

// A Node is one member of a cluster.
type Node struct {
	Name  string `json:"name"`
	Roles []Role `json:"roles"`
	Alive bool   `json:"alive"`
	// Ready means that the node is alive and, if it is a master, caught up and voting.
	Ready bool `json:"ready"`
	// Draining means that the node is given no work and no copies.
	Draining bool `json:"draining"`
	// PID is 0 unless the node is alive.
	PID     int    `json:"pid"`
	Dir     string `json:"dir"`
	Addr    string `json:"addr"`
	Version string `json:"version"`
	// Platform is the node's GOOS/GOARCH.
	Platform string `json:"platform"`
}

// A TopologyStatus describes a topology and its processes.
type TopologyStatus struct {
	Topology
	// Health is as Why last found it, about a second ago at most.
	Health  Health   `json:"health"`
	Graph   Graph    `json:"graph"`
	Workers []Worker `json:"workers"`
	Ledger  Ledger   `json:"ledger"`
	Tasks   []Task   `json:"tasks"`
	Logs    []Log    `json:"logs"`
	// Checkpoint is left out until there has been one.
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
}

// A Checkpoint describes a topology's latest commit.
type Checkpoint struct {
	Time time.Time `json:"time"`
	// Bytes is the size of the managed state.
	Bytes int64 `json:"bytes"`
	// Seconds is how long it took. It is 0 where checkpoints need no barrier.
	Seconds float64 `json:"seconds"`
}

// A Worker is one of a topology's slots, and the process in it.
type Worker struct {
	Slot int `json:"slot"`
	// Node is empty while no node can take the slot.
	Node string `json:"node"`
	// PID is 0 while no process runs.
	PID int `json:"pid"`
	// Incarnation is the generation in which the process took the slot.
	Incarnation uint64 `json:"incarnation"`
	// Ready means that the process owns the slot, and reaches all its peers.
	Ready bool `json:"ready"`
	// Restarts counts the processes that this node has had to start again.
	Restarts int `json:"restarts"`
	// LastExit says how the last of them ended, or why none could start.
	LastExit string `json:"last_exit,omitempty"`
	// Rewinds counts the times that the process went back to a checkpoint, and
	// Rewound says why it last did.
	Rewinds uint64     `json:"rewinds,omitempty"`
	Rewound *TaskError `json:"rewound,omitempty"`
}

// A Ledger accounts for source records: Accepted is the sum of the next three.
type Ledger struct {
	Accepted     uint64 `json:"accepted"`
	Completed    uint64 `json:"completed"`
	InFlight     uint64 `json:"in_flight"`
	DeadLettered uint64 `json:"dead_lettered"`
	// Late counts the tuples that came after their windows had closed.
	Late uint64 `json:"late"`
}

// A Task is one instance of a component. Its counters start at zero with each
// worker process.
type Task struct {
	// Name is "component/index".
	Name     string     `json:"name"`
	Slot     int        `json:"slot"`
	Executed uint64     `json:"executed"`
	Emitted  uint64     `json:"emitted"`
	Failed   uint64     `json:"failed"`
	Finished bool       `json:"finished"`
	Error    *TaskError `json:"error,omitempty"`
	Spout    *Spout     `json:"spout,omitempty"`

	// Streams counts the emits on each stream.
	Streams map[string]uint64 `json:"streams,omitempty"`
	// BusySeconds counts the time that a bolt has spent on its input, and WaitedSeconds
	// the time that a task has been held back in sending. The first includes the second.
	BusySeconds   float64 `json:"busy_seconds"`
	WaitedSeconds float64 `json:"waited_seconds"`
	// BlockedOn is the task that this one is waiting to send to now.
	BlockedOn string `json:"blocked_on,omitempty"`
	// Queued counts the batches in a bolt's inbox.
	Queued int `json:"queued,omitempty"`
	// Unsettled counts the tuples that a manual bolt has neither acked nor failed.
	Unsettled int `json:"unsettled,omitempty"`
	// HotKey is a key, as JSON, that makes up HotShare of the task's recent input.
	HotKey   string  `json:"hot_key,omitempty"`
	HotShare float64 `json:"hot_share,omitempty"`
	// Watermark is the latest that the task passed on, and Idle means that it holds none back.
	Watermark time.Time `json:"watermark,omitzero"`
	Idle      bool      `json:"idle,omitempty"`
	// StateBytes is the size of the task's managed state in the last checkpoint.
	StateBytes int64    `json:"state_bytes,omitempty"`
	Metrics    []Metric `json:"metrics,omitempty"`
}

// A Metric is a counter or a gauge of a task's own.
type Metric = meta.Metric

// A TaskError is the latest error or panic in a task's code.
type TaskError = meta.TaskError

// Spout is the part of a Task that only spouts have.
type Spout struct {
	Accepted uint64 `json:"accepted"`
	// Committed is the checkpointed offset: every record below it is settled.
	Committed uint64 `json:"committed"`
	Replayed  uint64 `json:"replayed"`
	// Open counts the records that are being processed.
	Open   int  `json:"open"`
	Paused bool `json:"paused"`
	// Stalled says why the task cannot accept records, if it cannot.
	Stalled string `json:"stalled,omitempty"`
}

// A Log describes the copies of one spout task's log.
type Log struct {
	Task string `json:"task"`
	// Keepers are the nodes that hold the newest segment.
	Keepers  []string `json:"keepers"`
	Segments int      `json:"segments"`
	// Copies is the least number of live copies that any segment has.
	Copies int `json:"copies"`
}

// Status describes the cluster with one topology, or with all if topology is
// empty. It returns a stale status only if no node has a fresh one.
func (c *Client) Status(ctx context.Context, topology string) (Status, error) {
	path := "/v1/status?" + url.Values{"topology": {topology}}.Encode()
	best, err := get[Status](ctx, c, path)
	if err != nil || !best.Stale || len(c.cluster.Nodes) == 1 {
		return best, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var (
		mu sync.Mutex
		wg sync.WaitGroup
	)
	for i, node := range c.cluster.Nodes {
		wg.Go(func() {
			s, err := callNode[Status](ctx, c, node, http.MethodGet, path, "", nil)
			mu.Lock()
			defer mu.Unlock()
			if err != nil || !best.Stale || s.Stale && s.Index <= best.Index {
				return
			}
			best = s
			c.current.Store(int64(i))
			if !s.Stale {
				cancel()
			}
		})
	}
	wg.Wait()
	return best, nil
}

// A Replica is one master's copy of the cluster's state.
type Replica struct {
	Node string `json:"node"`
	// Hashes covers the latest entries that the master applied, oldest first.
	// Masters must have equal hashes at equal indexes.
	Hashes []StateHash `json:"hashes"`
}

// A StateHash is the hash of the state just after one Raft entry.
type StateHash struct {
	Index uint64 `json:"index"`
	Hash  string `json:"hash"`
}

// Replica asks the master at addr, and no other node, for its state hashes.
func (c *Client) Replica(ctx context.Context, addr string) (Replica, error) {
	return callNode[Replica](ctx, c, addr, http.MethodGet, "/v1/replica", "", nil)
}
