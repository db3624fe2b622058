package spatetest

import (
	"context"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// Ask settles, gives a request to a spout of package drpc, and returns the answer.
// Both are JSON objects. The spout must be one that Start was told to keep.
func (k *Kit) Ask(spout, request string) (string, error) {
	k.Settle()
	ctx, cancel := context.WithTimeout(k.worker.Stopping(), Patience)
	defer cancel()
	for {
		answer, err := k.worker.Ask(ctx, meta.NameTask(spout, 0), []byte(request))
		if rpc.CodeOf(err) != rpc.Unavailable || ctx.Err() != nil {
			return string(answer), err
		}
		time.Sleep(time.Millisecond) // The spout is starting.
	}
}
