package client

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Health sums up a Diagnosis.
type Health string

// The states of health.
const (
	Healthy  Health = "healthy"  // idle, finished, or working as fast as its input comes
	Degraded Health = "degraded" // records flow, but something holds them back
	Stalled  Health = "stalled"  // there is work, and it is not getting done
	Starting Health = "starting" // workers are starting, or it has not been watched for long enough to tell
	Stopped  Health = "stopped"  // it was killed
)

// A Cause is a kind of trouble.
type Cause string

// The causes.
const (
	NoQuorum        Cause = "no-quorum"
	NoRoom          Cause = "no-room"
	CrashLoop       Cause = "crash-loop"
	WorkerDown      Cause = "worker-down"
	BrokenLink      Cause = "broken-link"
	FullDisk        Cause = "full-disk"
	StalledSource   Cause = "stalled-source"
	BlockedSink     Cause = "blocked-sink"
	BlockedBolt     Cause = "blocked-bolt"
	FailingTask     Cause = "failing-task"
	ForgottenAck    Cause = "forgotten-ack"
	StuckCheckpoint Cause = "stuck-checkpoint"
	StuckWatermark  Cause = "stuck-watermark"
	HotKey          Cause = "hot-key"
	SlowBolt        Cause = "slow-bolt"
	NoProgress      Cause = "no-progress" // a stall that nothing else explains
)

// A Diagnosis says what holds a topology back, if anything does.
type Diagnosis struct {
	Topology string `json:"topology"`
	Health   Health `json:"health"`
	// Stale means that no leader confirmed the topology's plan and checkpoints.
	// What it says of the workers is current all the same.
	Stale bool `json:"stale"`
	// Summary is the first finding's sentence, or else says what the topology is doing.
	Summary string `json:"summary"`
	// Findings are root causes, the gravest first. Tasks that only wait for others are left out.
	Findings []Finding `json:"findings"`
}

// HealthOf returns the health of a topology in the given state, for a diagnosis that may be zero.
func (d Diagnosis) HealthOf(state State) Health {
	if state == Killed {
		return Stopped
	}
	return cmp.Or(d.Health, Starting)
}

// A Finding is one cause of trouble.
type Finding struct {
	Cause  Cause  `json:"cause"`
	Health Health `json:"health"`
	// Task and Node say where, as far as they apply. Key is a hot key, as JSON.
	Task string `json:"task,omitempty"`
	Node string `json:"node,omitempty"`
	Key  string `json:"key,omitempty"`
	// Problem and Remedy are the two halves of a sentence. They may quote the user's text.
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

func (f Finding) String() string { return f.Problem + "; " + f.Remedy + "." }

// Why diagnoses a topology. It needs no quorum, and its answer is stale only if
// no node has a leader.
func (c *Client) Why(ctx context.Context, name string) (Diagnosis, error) {
	path := topologyPath(name) + "/why"
	d, err := get[Diagnosis](ctx, c, path)
	if err != nil || !d.Stale {
		return d, err
	}
	if status, err := c.Status(ctx, name); err == nil && !status.Stale { // That moved on to a node with a leader.
		return get[Diagnosis](ctx, c, path)
	}
	return d, nil
}

// A Sample is about one second of a topology's life. Rates are per second.
type Sample struct {
	Time   time.Time `json:"time"`
	Health Health    `json:"health"`
	// Accepted is the rate at which source records came in, Throughput that at which
	// they were processed to the end, and Executed that of tuples through all bolts.
	Accepted   float64 `json:"accepted"`
	Throughput float64 `json:"throughput"`
	Executed   float64 `json:"executed"`
	// Lag counts the records that were accepted and not yet committed.
	Lag uint64 `json:"lag"`
	// P50 and P99 are latencies in seconds, estimated from a histogram. They are
	// left out if no record was completed.
	P50 float64 `json:"p50,omitempty"`
	P99 float64 `json:"p99,omitempty"`
}

// History returns a topology's samples of the last ten minutes that are later
// than since, oldest first.
func (c *Client) History(ctx context.Context, name string, since time.Time) ([]Sample, error) {
	return get[[]Sample](ctx, c, topologyPath(name)+"/history?"+url.Values{"since": {since.Format(time.RFC3339Nano)}}.Encode())
}

// An EventKind sorts events.
type EventKind string

// The kinds of event.
const (
	EventLeader   EventKind = "leader"   // a master began to lead
	EventNode     EventKind = "node"     // a node joined, went down, came back, was drained or was removed
	EventTopology EventKind = "topology" // it was submitted, changed, activated, deactivated or killed
	EventFailover EventKind = "failover" // it has a Receipt
	EventRewind   EventKind = "rewind"   // a topology went back to its last checkpoint, with its processes alive
)

// An Event is something that happened in a cluster.
type Event struct {
	// Seq rises with each event.
	Seq      uint64    `json:"seq"`
	Time     time.Time `json:"time"`
	Kind     EventKind `json:"kind"`
	Topology string    `json:"topology,omitempty"`
	Node     string    `json:"node,omitempty"`
	Message  string    `json:"message"`
	// Repeats counts the like events before this one that it stands for.
	Repeats int       `json:"repeats,omitempty"`
	Receipt *Failover `json:"receipt,omitempty"`
}

// A Failover is the receipt for one topology's failover. It is filled in as that goes on.
type Failover struct {
	// Died says what did, such as "node n2" or "worker 1 on n2".
	Died []string `json:"died"`
	// LastSeen is when the first of them was last known to be working.
	LastSeen time.Time `json:"last_seen"`
	Noticed  time.Time `json:"noticed"`
	Moved    []Move    `json:"moved"`
	// Resumed is when records flowed again. Until then it is left out, and the rest are 0.
	Resumed time.Time `json:"resumed,omitzero"`
	// Replayed counts the source records that were to be processed again.
	Replayed uint64 `json:"replayed"`
	// PausedSeconds is from LastSeen to Resumed.
	PausedSeconds float64 `json:"paused_seconds"`
}

// A Move is a worker's slot going to another node. From and To are the same if it
// was restarted in place.
type Move struct {
	Slot int    `json:"slot"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Events returns the latest events, oldest first: the cluster's own, and those of
// one topology, or of all if topology is empty. It needs a master, but no quorum.
func (c *Client) Events(ctx context.Context, topology string) ([]Event, error) {
	return get[[]Event](ctx, c, "/v1/events?"+url.Values{"topology": {topology}}.Encode())
}

// A ProfileRequest names a process, and a profile of it.
type ProfileRequest struct {
	// Node names a node. Without it, Topology and Slot name a worker.
	Node     string `json:"node,omitempty"`
	Topology string `json:"topology,omitempty"`
	Slot     int    `json:"slot,omitempty"`
	// Kind is "cpu", or one of runtime/pprof's, such as "heap" or "goroutine".
	Kind string `json:"kind"`
	// Seconds is how long a CPU profile runs.
	Seconds int `json:"seconds,omitempty"`
}

// Profile writes a profile to w, for `go tool pprof`.
func (c *Client) Profile(ctx context.Context, r ProfileRequest, w io.Writer) error {
	path := nodePath(r.Node)
	if r.Node == "" {
		path = topologyPath(r.Topology) + "/workers/" + strconv.Itoa(r.Slot)
	}
	path += "/pprof/" + url.PathEscape(r.Kind) + "?seconds=" + strconv.Itoa(r.Seconds)
	return c.retry(ctx, func(node string) error {
		resp, err := c.roundTrip(ctx, node, http.MethodGet, path, "", nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err := io.Copy(w, resp.Body); err != nil {
			return finalError{err}
		}
		return nil
	})
}
