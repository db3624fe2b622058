// Package nodeapi is the contract between nodes. Its calls share the HTTP API's
// port, and need a node's certificate. Each is harmless to repeat.
package nodeapi

import (
	"context"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// Prefix starts every path here.
const Prefix = "/node/v1/"

// Calls that any master answers.
const (
	// Beat fails with rpc.Replaced if the caller was removed from the cluster.
	Beat rpc.Method[Heartbeat, Pulse] = Prefix + "beat"
	// Follow returns the state once it is newer, or nil after a few seconds.
	Follow rpc.Method[Following, *catalog.State] = Prefix + "follow"
	// Pull has the master store a blob, and keep it for ten minutes at least.
	Pull rpc.Method[BlobOffer, rpc.Empty] = Prefix + "pull"
	// Hold has the master keep files of state until their topology has moved on from
	// a checkpoint. It copies those that it lacks, or fails with rpc.NotFound.
	Hold rpc.Method[StateFiles, rpc.Empty] = Prefix + "hold"
	// Lease has the master keep those of the files that it has for a few more seconds.
	Lease rpc.Method[StateFiles, rpc.Empty] = Prefix + "lease"
	// Sign issues a certificate to the caller, or to one of its workers.
	Sign rpc.Method[Signing, workerapi.Certificate] = Prefix + "sign"
)

// Calls that only the leader answers. Others fail with rpc.Unavailable.
const (
	Propose   rpc.Method[catalog.Command, Applied] = Prefix + "propose"
	Read      rpc.Method[Reading, Snapshot]        = Prefix + "read"
	Submit    rpc.Method[Submission, Applied]      = Prefix + "submit"
	Rebalance rpc.Method[Rebalancing, Applied]     = Prefix + "rebalance"
	Admit     rpc.Method[Application, Admission]   = Prefix + "admit"
)

// Calls that worker nodes answer.
const (
	// Inspect reports on the node's slots of one topology, or of all for "".
	Inspect rpc.Method[meta.TopologyID, []catalog.WorkerReport] = Prefix + "inspect"
	// Look says what the node finds at some absolute paths.
	Look rpc.Method[[]string, []Sight] = Prefix + "look"
	// Fetch returns once the node has a program ready to run.
	Fetch rpc.Method[meta.Hash, rpc.Empty] = Prefix + "fetch"
	// Pressed reports whether the node is running out of room for a topology's logs.
	Pressed rpc.Method[meta.TopologyID, bool] = Prefix + "pressed"
)

// Streams.
const (
	// BlobPath, followed by a hash, gets a blob from any node that has it.
	BlobPath = Prefix + "blobs/"
	// StatePath, followed by TOPOLOGY-ID/HASH, is a file of state on one master. PUT
	// stores it, and the query of a GET has offset and length.
	StatePath = Prefix + "state/"
	// SendPath, followed by TOPOLOGY-ID/SLOT, is workerapi.SendPath for that worker.
	SendPath = Prefix + "send/"
	// TailPath and AskPath are the same for workerapi.TailPath and workerapi.AskPath.
	TailPath = Prefix + "tail/"
	AskPath  = Prefix + "ask/"
	// FilesPath, followed by a topology's id, is workerapi.FilesPath for this node's files.
	FilesPath = Prefix + "files/"
	// LogsPath, followed by a topology's id, gets client.LogLine as JSON Lines.
	// Its query has tail and follow.
	LogsPath = Prefix + "logs/"
)

// Join is the one call that a stranger makes, with a join token. Any node passes
// it on to the leader.
const Join rpc.Method[Application, Admission] = "/v1/join"

// A Heartbeat goes from every node to every master, so that a new leader knows at
// once who is alive.
type Heartbeat struct {
	Presence catalog.Presence `json:"presence"`
	// Applied is the version of a master's own replica. Stocked means that it has
	// fetched the blobs that it lacked.
	Applied uint64 `json:"applied,omitempty"`
	Stocked bool   `json:"stocked,omitempty"`
	// Cut lists the worker nodes that this one cannot reach on the data plane.
	Cut []meta.NodeName `json:"cut,omitempty"`
}

// A Pulse answers a heartbeat.
type Pulse struct {
	Leads bool   `json:"leads,omitempty"`
	Term  uint64 `json:"term"`
	// Version is that of the state which Follow would return.
	Version uint64 `json:"version"`
}

// Following says what the caller knows.
type Following struct {
	// Version is 0 if it has not heard from a master since it started.
	Version uint64 `json:"version"`
	// Checkpoints asks for them too, a few times a second.
	Checkpoints bool `json:"checkpoints,omitempty"`
}

// Applied is the result of a command.
type Applied struct {
	Result catalog.Result `json:"result"`
	// State includes the command. It is left out after a checkpoint.
	State *catalog.State `json:"state,omitempty"`
}

// Reading asks the leader for its state.
type Reading struct {
	// Version is as in Following.
	Version uint64 `json:"version"`
	// Barrier makes the read linearizable, at the price of a write.
	Barrier bool `json:"barrier,omitempty"`
}

// A Snapshot is the leader's state.
type Snapshot struct {
	// State is nil if the caller has it.
	State  *catalog.State `json:"state,omitempty"`
	Leader meta.NodeName  `json:"leader"`
	// Ready lists the nodes that the leader hears from and that have caught up.
	Ready []meta.NodeName `json:"ready"`
}

// A Submission is a client's, with its request id.
type Submission struct {
	ID string `json:"id,omitempty"`
	client.Submission
}

// A Rebalancing is a client's rebalance of a topology, with its request id.
type Rebalancing struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
	client.Rebalance
}

// StateFiles names files of one topology's state.
type StateFiles struct {
	Topology meta.TopologyID `json:"topology"`
	Hashes   []meta.Hash     `json:"hashes"`
	// Checkpoint is for Hold.
	Checkpoint uint64 `json:"checkpoint,omitempty"`
}

// A BlobOffer names a blob, and a node other than the masters that may have it.
type BlobOffer struct {
	Hash meta.Hash      `json:"hash"`
	From catalog.NodeID `json:"from,omitempty"`
}

// Signing is a certificate request in DER.
type Signing struct {
	Request []byte `json:"request"`
	// Host is the calling node's advertised host, when the request is its own.
	Host string `json:"host,omitempty"`
	// Worker is set when the request is a worker's.
	Worker *catalog.Owner `json:"worker,omitempty"`
	// Revision is that of the worker's slot, since it may not have registered yet.
	Revision uint64 `json:"revision,omitempty"`
}

// An Application asks to join.
type Application struct {
	Token   string       `json:"token"`
	Node    catalog.Node `json:"node"`
	Request []byte       `json:"request"`
}

// An Admission is all that a new node needs.
type Admission struct {
	Certificate workerapi.Certificate `json:"certificate"`
	GossipKey   []byte                `json:"gossip_key"`
	// Authority is the CA with its key, for a master only.
	Authority []byte         `json:"authority,omitempty"`
	State     *catalog.State `json:"state"`
}

// A Sight is what a node finds at a path.
type Sight struct {
	Problem string `json:"problem,omitempty"`
	Folder  bool   `json:"folder,omitempty"`
	// Head is the hash of a regular file's first bytes.
	Head meta.Hash `json:"head,omitempty"`
}

type callerKey struct{}

// WithCaller records which node is calling.
func WithCaller(ctx context.Context, id pki.Identity) context.Context {
	return context.WithValue(ctx, callerKey{}, id)
}

// Caller returns what WithCaller recorded.
func Caller(ctx context.Context) pki.Identity {
	id, _ := ctx.Value(callerKey{}).(pki.Identity)
	return id
}

// Identity returns what a node's certificate says.
func Identity(n catalog.Node) pki.Identity {
	return pki.Identity{Node: n.Name, Disk: string(n.ID), Master: n.Master, Worker: n.Worker}
}
