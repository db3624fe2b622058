package master

import (
	"context"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/rpc"
)

// vouch makes sure that a majority of the masters has the files that an Exact graph's
// commit names for the first time, and abridges it.
func (m *Master) vouch(ctx context.Context, c *catalog.Commit) error {
	t, _ := m.state().Admits(*c) // Raft has the last word on a commit that it would not take.
	if t == nil || t.Run == 0 {
		return nil
	}
	abridged, added := t.Abridge(*c)
	var err error
	if len(added) > 0 {
		err = m.cfg.Depot.HoldState(ctx, t.ID, t.Checkpoint, added)
	}
	for i := 0; i < len(c.Letters) && err == nil; i++ {
		err = m.cfg.Depot.Keep(ctx, c.Letters[i].Hash)
	}
	if rpc.CodeOf(err) == rpc.NotFound {
		return rpc.Errorf(rpc.Conflict, "the checkpoint names a file that is gone: %v", err)
	}
	*c = abridged
	return err
}
