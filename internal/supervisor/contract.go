package supervisor

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/workerapi"
)

// Config is what a Supervisor is made from.
type Config struct {
	// Dir is the supervisor's own folder, for programs, scratch space and output.
	Dir string
	// BindHost is the address on which workers listen.
	BindHost string
	// User, if set, is the name or id of the user that workers run as. That user
	// must be able to pass through each folder above Dir.
	User string
	// Env holds NAME=VALUE settings for workers, which inherit almost nothing.
	Env  []string
	Node Node
	Log  *slog.Logger
}

// A Key names a slot.
type Key struct {
	Topology meta.TopologyID `json:"topology"`
	Slot     meta.Slot       `json:"slot"`
}

// A Spec is a slot that must run here.
type Spec struct {
	Key
	// Revision tells one deployment or placement of the slot from the next. The
	// worker is replaced when it or Code changes, and other fields are read only then.
	Revision uint64
	// Name is the topology's, for people. It may differ from the graph's.
	Name      string
	Code      meta.Hash
	Args      []string
	Graph     meta.Graph
	SubmitDir string
}

// Node is what a Supervisor needs from its node. Its methods are called concurrently.
type Node interface {
	// Code opens a program, from this disk or another. The supervisor checks the hash.
	Code(ctx context.Context, hash meta.Hash) (io.ReadCloser, error)
	// Attach is called once for each new process, and returns what serves it.
	Attach(spec Spec, pid int) Session
	// Exited reports that a process ended or could not start. The restart does
	// not wait for it, so a newer incarnation may have registered by now.
	Exited(ctx context.Context, exit Exit)
}

// A Session serves the calls of one worker process, which package workerapi
// describes. Contexts end when the process does. An rpc.Replaced from any
// method also makes the supervisor stop the process.
type Session interface {
	Register(context.Context, workerapi.Registration) (workerapi.Start, error)
	Certify(ctx context.Context, request []byte) (workerapi.Certificate, error)
	Watch(ctx context.Context, after uint64) (meta.Plan, error)
	Rewind(ctx context.Context, run meta.Generation) (workerapi.Start, error)
	Commit(context.Context, meta.Commit) error
	PutBlob(context.Context, []byte) error
	GetBlob(context.Context, meta.Hash) ([]byte, error)
	// HandleLogs and HandleState add the calls about spout logs and files of state.
	HandleLogs(mux *http.ServeMux)
	HandleState(mux *http.ServeMux)
	// HandleFiles adds the way to the files that are tied to nodes.
	HandleFiles(mux *http.ServeMux)
}

// An Exit says why a worker is no longer running.
type Exit struct {
	Key
	Time time.Time `json:"time"`
	// PID is 0 if no process started, and Incarnation is 0 if it never registered.
	PID         int             `json:"pid,omitempty"`
	Incarnation meta.Generation `json:"incarnation,omitempty"`
	// Planned means that the worker was replaced or no longer wanted.
	Planned bool   `json:"planned,omitempty"`
	Reason  string `json:"reason"`
	// Stderr holds the last lines that the process wrote there.
	Stderr []string `json:"stderr,omitempty"`
}

// Status describes a wanted slot.
type Status struct {
	Key
	// Revision is that of the spec which the rest is about.
	Revision uint64 `json:"revision,omitempty"`
	// Crashes counts the latest exits in a row that look like a crash loop.
	Crashes int `json:"crashes,omitempty"`
	// PID is 0 between processes, and Incarnation is 0 until this one registers.
	PID         int             `json:"pid,omitempty"`
	Incarnation meta.Generation `json:"incarnation,omitempty"`
	Started     time.Time       `json:"started,omitzero"`
	// Memory is the process's resident bytes.
	Memory int64 `json:"memory,omitempty"`
	// Report is the process's latest answer, normally under a second old.
	Report *meta.Report `json:"report,omitempty"`
	// Restarts counts the slot's unplanned exits here, and LastExit is the latest.
	Restarts int   `json:"restarts,omitempty"`
	LastExit *Exit `json:"last_exit,omitempty"`
}
