package flow

import (
	"context"
	"log/slog"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// A Task is what user code may know of its surroundings.
type Task struct {
	TopologyID meta.TopologyID

	Self  meta.Task
	Graph *meta.Graph
	Ctx   context.Context
	Log   *slog.Logger
	Clock func() time.Time
	// OnError records a failure in the task's code.
	OnError func(error)
	Metrics *Metrics
	// Node is zero in a local run.
	Node rpc.Target
	// Dir is where relative paths start.
	Dir string
	// Diverted holds the paths that stand for others under `spate chaos`.
	Diverted map[string]string
}
