package worker

import (
	"bytes"
	"context"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// Ask gives a request, which is a JSON object, to a task of a spout that takes them,
// and returns the answer as JSON. Its errors carry an rpc.Code.
func (w *Worker) Ask(ctx context.Context, task meta.TaskName, request []byte) ([]byte, error) {
	f := w.feedNamed(task)
	if f == nil || !f.Self.Component.Asked {
		return nil, rpc.Errorf(rpc.NotFound, "this worker has no task %q that takes requests", task)
	}
	if len(bytes.TrimSpace(request)) == 0 {
		request = []byte("{}")
	}
	stream := f.Self.Component.Streams[0]
	records, err := parseRecords(string(request), stream.Fields)
	if err != nil {
		return nil, err
	}
	if len(records) != 1 {
		return nil, rpc.Errorf(rpc.Invalid, "a request is one JSON object, and this is %d", len(records))
	}
	answer := f.intake.Answerer()
	if state := f.intake.State(); answer == nil || !state.Ready || state.Paused {
		return nil, rpc.Errorf(rpc.Unavailable, "%s takes no requests at the moment", task)
	}
	origin := &flow.Origin{Component: f.Self.Component.Name, Stream: stream.Name, Fields: stream.Fields}
	return answer(ctx, flow.NewTuple(origin, f.Self.ID, string(records[0])))
}

// feedNamed returns the feed of one of this worker's spout tasks, or nil.
func (w *Worker) feedNamed(name meta.TaskName) *feed {
	for _, s := range w.current.Load().spouts {
		if s.Self.Name() == name {
			return s.feed
		}
	}
	return nil
}
