package subject

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

// The bolts with state that the harness reads, and the sinks.
const (
	ByKey   = "by-key"
	ByRoll  = "by-roll"
	Held    = "held"
	Results = "results"
)

// Windows are the bolts that collect ids by event time.
var Windows = []history.Window{
	{Bolt: "tumbling", Size: time.Second, Slide: time.Second},
	{Bolt: "sliding", Size: 3 * time.Second, Slide: time.Second},
	{Bolt: "sessions", Gap: 300 * time.Millisecond},
}

// KeyState is what ByKey keeps, and with its key what a query of it returns.
type KeyState struct {
	IDs      []history.ID `json:"ids"`
	Payloads []string     `json:"payloads"`
	Rolls    []int        `json:"rolls"`
}

// RollState is the same for ByRoll.
type RollState struct {
	IDs []history.ID `json:"ids"`
}

// keep adds the keyed state, and the sink that holds its output.
func (cfg Config) keep(t *topology.Topology, rolled topology.Output) {
	placed := t.Bolt(ByKey, state.Keyed(func(s *KeyState, in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(in.Value("id"), in.Value("payload"), in.Value("roll"), topology.Int(len(s.IDs)))
		r := recordOf(in)
		s.IDs, s.Payloads, s.Rolls = append(s.IDs, r.ID), append(s.Payloads, r.Payload), append(s.Rolls, int(in.Int("roll")))
		return nil
	})).Emits("id", "payload", "roll", "place").ByFields(rolled, "key").Parallelism(tasks)
	t.Bolt(ByRoll, state.Keyed(func(s *RollState, in *topology.Tuple, _ *topology.Emitter) error {
		s.IDs = append(s.IDs, recordOf(in).ID)
		return nil
	})).ByFields(rolled, "roll").Parallelism(2)
	t.Bolt(Held, sink(cfg.Dir.Held(), func(in *topology.Tuple) history.Placed {
		return history.Placed{Rolled: history.Rolled{Record: recordOf(in), Roll: int(in.Int("roll"))}, Place: int(in.Int("place"))}
	})).Shuffle(placed).Parallelism(2)
}

// collect adds the windows, and the sink that holds their results.
func (cfg Config) collect(t *topology.Topology, spouts ...*topology.SpoutSpec) {
	// The shuffle gives each window task several paths from each source.
	timed := t.Bolt("timed", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		key := topology.Int(history.ID(in.Int("id")).Key())
		// Aggregates pass over the nulls, which make even a small batch worth combining.
		for _, id := range []topology.Value{topology.Null(), in.Value("id"), topology.Null(), topology.Null()} {
			out.Emit(id, key)
		}
		return nil
	})).Emits("id", "key").Parallelism(2)
	for _, spout := range spouts {
		timed.Shuffle(spout.EventTime("at", history.OutOfOrder))
	}
	results := t.Bolt(Results, sink(cfg.Dir.Results(), func(in *topology.Tuple) history.Result {
		r := history.Result{Bolt: in.Component(), Key: int(in.Int("key")), Start: in.Time("window_start"), End: in.Time("window_end")}
		for id := range in.Value("ids").List() {
			r.IDs = append(r.IDs, history.ID(id.Int()))
		}
		return r
	}))
	for _, w := range Windows {
		shape, ids := window.Sliding(w.Size, w.Slide), aggregate.Custom("id", gather)
		if w.Gap > 0 {
			shape, ids = window.Session(w.Gap), aggregate.Collect("id")
		} else if w.Size == w.Slide {
			shape = window.Tumbling(w.Size)
		}
		results.Shuffle(t.Bolt(w.Bolt, window.Aggregate(shape, ids.As("ids"))).ByFields(timed, "key").Parallelism(2))
	}
}

// gather is aggregate.Collect in a form that is combined before the shuffle.
var gather = aggregate.Fold[[]int64]{
	Name:  "gather",
	Add:   func(ids *[]int64, id topology.Value) { *ids = append(*ids, id.Int()) },
	Merge: func(into, from *[]int64) { *into = append(*into, *from...) },
	Result: func(ids *[]int64) topology.Value {
		values := make([]topology.Value, len(*ids))
		for i, id := range *ids {
			values[i] = topology.Int(id)
		}
		return topology.List(values...)
	},
}

func sink[Row any](journal Journal[history.Batch[Row]], row func(*topology.Tuple) Row) topology.Bolt {
	publisher := state.Publisher{
		Encode: func(buf []byte, in *topology.Tuple) ([]byte, error) {
			encoded, err := json.Marshal(row(in))
			return append(buf, encoded...), err
		},
		Publish: func(_ context.Context, b *state.Batch) error {
			batch := history.Batch[Row]{ID: b.ID, Rows: make([]Row, len(b.Rows))}
			for i, encoded := range b.Rows {
				if err := json.Unmarshal(encoded, &batch.Rows[i]); err != nil {
					return err
				}
			}
			fault.Point("publish.before")
			defer fault.Point("publish.after")
			return journal.add(batch)
		},
	}
	return state.Sink{Open: func(*topology.Task) (state.Publisher, error) { return publisher, nil }}.Bolt()
}
