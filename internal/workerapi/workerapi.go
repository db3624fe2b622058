// Package workerapi is the contract between Spate and a user's program.
//
// The variable EnvMode tells spate.Main what to do. Unset, the program runs its
// topology locally. With ModeDescribe it writes a Description as JSON to
// descriptor 3 and exits. With ModeWorker it inherits two connected sockets,
// each carrying HTTP/2 without TLS: on NodeFD it calls its node, and on
// WorkerFD its node calls it. The worker exits when either closes.
package workerapi

import (
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/profile"
	"github.com/spate-stream/spate/internal/rpc"
)

// Protocol is the version of this contract and of all else that a worker speaks.
const Protocol = 1

// How a program is started.
const (
	EnvMode      = "SPATE_MODE"
	ModeDescribe = "describe"
	ModeWorker   = "worker"

	DescribeFD = 3
	NodeFD     = 3
	WorkerFD   = 4
)

// EnvPorts may hold the LOW-HIGH range of UDP ports of which a worker takes one.
const EnvPorts = "SPATE_WORKER_PORTS"

// ExitReplaced is the exit status of a worker that found it had been replaced.
const ExitReplaced = 75

// A Description is what a program says of itself.
type Description struct {
	Protocol int        `json:"protocol"`
	Graph    meta.Graph `json:"graph"`
	// Include lists what `spate submit` uploads with the program.
	Include []meta.Include `json:"include,omitempty"`
}

// Calls from a worker to its node. The node knows its worker by the socket, and
// adds topology, slot and incarnation to what it passes to the masters. All are
// harmless to repeat, and the worker repeats them while rpc.Temporary holds.
// After Register, any may fail with rpc.Replaced.
const (
	// Hello is the first call. The node answers it alone.
	Hello rpc.Method[Description, Setup] = "/v1/hello"
	// Register makes this process the owner of its slot, in a new generation.
	Register rpc.Method[Registration, Start] = "/v1/register"
	// Certify signs a certificate request in DER, for this topology only.
	Certify rpc.Method[[]byte, Certificate] = "/v1/certify"
	// Watch blocks until the plan's version is above the given one.
	Watch rpc.Method[uint64, meta.Plan] = "/v1/watch"
	// Commit returns once the checkpoint is in Raft.
	Commit rpc.Method[meta.Commit, rpc.Empty] = "/v1/commit"
	// PutBlob returns once the bytes are on a majority of the masters. It fails
	// with rpc.Overloaded while the topology's dead letters fill its disk limit.
	PutBlob rpc.Method[[]byte, rpc.Empty] = "/v1/blobs/put"
	// GetBlob fetches one of the topology's dead-letter files.
	GetBlob rpc.Method[meta.Hash, []byte] = "/v1/blobs/get"
)

// Calls from a node to its worker.
const (
	// Report returns the worker's state at this moment.
	Report rpc.Method[rpc.Empty, meta.Report] = "/v1/report"
	// Profile returns a profile of the worker process.
	Profile rpc.Method[profile.Request, []byte] = "/v1/profile"
)

// Setup is what a worker needs before it registers.
type Setup struct {
	Topology meta.TopologyID `json:"topology"`
	Slot     meta.Slot       `json:"slot"`
	// Graph is the one submitted; the worker refuses to run another.
	Graph meta.Graph `json:"graph"`
	// BindHost is the address to listen on and to dial from.
	BindHost string `json:"bind_host"`
	// SubmitDir is the folder at which the topology's relative paths start.
	SubmitDir string `json:"submit_dir"`
	// ScratchDir is the slot's own folder on this node. It outlives the process.
	ScratchDir string `json:"scratch_dir"`
}

// A Registration asks for a slot.
type Registration struct {
	// Port is the worker's UDP port; the node adds its advertised host.
	Port int `json:"port"`
}

// Start is what a worker begins from.
type Start struct {
	Incarnation meta.Generation `json:"incarnation"`
	// Slots places every task: the one with id n is in Slots[n-1].
	Slots []meta.Slot `json:"slots"`
	// Progress is the checkpoint at the moment of registration.
	Progress map[meta.TaskName]meta.Progress `json:"progress"`
	Plan     meta.Plan                       `json:"plan"`
}

// A Certificate is a worker's certificate and the cluster's CA, in DER.
type Certificate struct {
	Leaf []byte `json:"leaf"`
	CA   []byte `json:"ca"`
}
