package workerapi

import (
	"context"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// Calls from a worker to its node, for the log of one of its own spout tasks.
const (
	// LogLayout may be answered from a stale view. Each writer calls it about
	// once a second.
	LogLayout rpc.Method[meta.TaskName, logmeta.Layout] = "/v1/log/layout"
	// ChangeLog commits a change, guarded by the worker's incarnation, and
	// returns a layout that includes it. Only keepers may adopt a segment.
	ChangeLog rpc.Method[LogChange, logmeta.Layout] = "/v1/log/change"
)

// A LogChange is a change to one task's log.
type LogChange struct {
	Task   meta.TaskName  `json:"task"`
	Change logmeta.Change `json:"change"`
}

// LogMasters is a spoutlog.Masters that calls the worker's node.
type LogMasters struct{ Node rpc.Target }

// Layout calls LogLayout.
func (m LogMasters) Layout(ctx context.Context, log meta.LogID) (logmeta.Layout, error) {
	return LogLayout.Call(ctx, m.Node, log.Task)
}

// Change calls ChangeLog.
func (m LogMasters) Change(ctx context.Context, log meta.LogID, change logmeta.Change) (logmeta.Layout, error) {
	return ChangeLog.Call(ctx, m.Node, LogChange{Task: log.Task, Change: change})
}
