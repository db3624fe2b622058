package state

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/topology"
)

// The wait before a batch is tried again doubles from the one to the other.
const minBackoff, maxBackoff = 20 * time.Millisecond, 5 * time.Second

func (h *held) publishParcel(p *parcel) error {
	var rejections []rejection
	err := statefile.Scan(h.ctx, h.env.Store.Read, []*statefile.File{p.file}, p.file.Shards,
		func(part grouping.Shard, _ *statefile.File, r *statefile.Stored) error {
			b, sources, err := decodeBatch(r.Record, h.Rejects)
			if err != nil {
				return err
			}
			b.Part, b.Repeat = int(part), p.inherited
			refusals, err := h.publish(*b)
			for i, reason := range refusals {
				if reason != nil {
					rejections = append(rejections, rejection{sources[i], reason})
				}
			}
			return err
		})
	if err != nil {
		return err
	}
	h.mu.Lock()
	h.published = append(h.published, rejections)
	h.mu.Unlock()
	h.env.Wake()
	return nil
}

// publish tries a batch until the target has it or the task stops.
func (h *held) publish(b Batch) (refusals []error, err error) {
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		try := b
		if try.Rows = slices.Clone(b.Rows); h.Rejects {
			try.refusals = make([]error, len(b.Rows))
		}
		err := flow.Catch(func() error { return h.Publish(h.ctx, &try) })
		if h.ctx.Err() != nil {
			return nil, h.ctx.Err()
		}
		if err == nil {
			return try.refusals, nil
		}
		if _, rejected := errors.AsType[*topology.Rejection](err); rejected && h.Rejects {
			return slices.Repeat([]error{err}, len(b.Rows)), nil
		}
		h.env.Report(fmt.Errorf("publish: %w", err))
		b.Repeat = true
		select {
		case <-h.ctx.Done():
			return nil, h.ctx.Err()
		case <-time.After(backoff):
		}
	}
}

// setAside makes dead letters of the tuples whose rows were rejected.
func (h *held) setAside(rejections []rejection) {
	if len(rejections) == 0 {
		return
	}
	task := h.env.Task
	inputs := map[string]*flow.Origin{}
	for _, origin := range flow.Origins(task.Graph) {
		if task.Graph.Edges[origin.Edge].To == task.Self.Component.Name {
			inputs[originName(&origin)] = &origin
		}
	}
	for _, r := range rejections {
		if origin := inputs[r.origin]; origin != nil && len(origin.Fields) == batch.Count(r.values) {
			h.env.Out.Fail(flow.NewTuple(origin, 0, r.values), batch.Rejected, r.reason, 1)
			continue
		}
		// A dead letter is redriven along its edge, which an upgrade has changed since.
		values := batch.AppendJSON(nil, batch.Value{Kind: batch.List, Str: r.values})
		h.env.Report(fmt.Errorf("the tuple %s, from the former input %q, was rejected: %w", values, r.origin, r.reason))
	}
}
