package tap

import (
	"context"
	"encoding/json"
	"os"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

const (
	quotasFile = "quotas.json"
	// Beat is how often quotas are worth changing.
	Beat = 25 * time.Millisecond
)

// Quotas say how many records each spout task may have emitted. They never fall.
type Quotas map[meta.TaskName]uint64

// Allow replaces the quotas.
func (f Folder) Allow(q Quotas) error {
	data, err := json.Marshal(q)
	if err != nil {
		return err
	}
	return f.replace(f.path(quotasFile), data)
}

// Quota returns a task's quota, which is 0 if it cannot be read.
func (f Folder) Quota(task meta.TaskName) uint64 {
	var q Quotas
	if data, err := os.ReadFile(f.path(quotasFile)); err != nil || json.Unmarshal(data, &q) != nil {
		return 0
	}
	return q[task]
}

type source = func(context.Context, *topology.Source) error

// paced has a spout's emits wait for their quota. That counts offsets, so records
// which are read again after a rewind do not wait twice.
func (f Folder) paced(run source) source {
	return func(ctx context.Context, out *topology.Source) error {
		in := (*flow.Intake)(out)
		if in.Gate != nil { // The spout has failed, and is called again.
			return run(ctx, out)
		}
		var quota atomic.Uint64
		spent := func() bool { return uint64(in.State().Taken) >= quota.Load() }
		in.Gate = func() {
			for spent() && ctx.Err() == nil {
				if quota.Store(f.Quota(in.Task().Self.Name())); spent() {
					out.Behind() // Or else the wait would pass for idleness.
					time.Sleep(Beat)
				}
			}
		}
		return run(ctx, out)
	}
}
