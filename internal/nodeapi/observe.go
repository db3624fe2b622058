package nodeapi

import (
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/profile"
	"github.com/spate-stream/spate/internal/rpc"
)

// Calls that any master answers from what it has seen itself, with or without a quorum.
const (
	Events    rpc.Method[rpc.Empty, []client.Event]                       = Prefix + "events"
	Diagnoses rpc.Method[rpc.Empty, map[meta.TopologyID]client.Diagnosis] = Prefix + "diagnoses"
	History   rpc.Method[Span, []client.Sample]                           = Prefix + "history"
)

// Calls for profiles, of any node and of a worker node's workers.
const (
	ProfileNode   rpc.Method[profile.Request, []byte] = Prefix + "profile"
	ProfileWorker rpc.Method[Profiling, []byte]       = Prefix + "profile-worker"
)

// A Span is the part of a topology's history after some time.
type Span struct {
	Topology meta.TopologyID `json:"topology"`
	Since    time.Time       `json:"since"`
}

// Profiling asks for a profile of a worker.
type Profiling struct {
	Topology meta.TopologyID `json:"topology"`
	Slot     meta.Slot       `json:"slot"`
	profile.Request
}
