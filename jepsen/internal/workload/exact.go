package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/check"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/jepsen/internal/subject"
	"github.com/spate-stream/spate/jepsen/schedule"
)

const (
	queryInterval = 400 * time.Millisecond
	queriedKeys   = 2
)

// Exact returns the workload of a topology with keyed state, windows and held
// output, which is fed as Stateless is, and queried all the while.
func Exact(load Load) Workload { return &exact{ids: ids{Load: load, kind: subject.Exact}} }

type exact struct {
	ids
	seen history.Exact
}

func (w *exact) drive(ctx context.Context, s schedule.Schedule) error {
	var readers crew
	defer readers.stop()
	readers.every(ctx, queryInterval, func(ctx context.Context, turn int) {
		ctx, cancel := context.WithTimeout(ctx, glance)
		defer cancel()
		node, key := turn%len(w.pinned), turn/len(w.pinned)%queriedKeys
		states, fresh, err := query[subject.KeyState](ctx, w.pinned[node], w.name, subject.ByKey, client.Query{Key: []string{fmt.Sprint(key)}})
		if err == nil {
			w.seen.Queries = append(w.seen.Queries, history.Query{Node: w.cluster.Nodes()[node].Name, Checkpoint: fresh.Checkpoint, Key: key, IDs: states[key].IDs})
		}
	})
	return w.ids.drive(ctx, s)
}

// query reads the state of a bolt whose key is "key" or "roll".
func query[State any](ctx context.Context, api *client.Client, name, bolt string, q client.Query) (map[int]State, client.Freshness, error) {
	states := map[int]State{}
	fresh, err := api.Query(ctx, name, bolt, q, func(row json.RawMessage) error {
		var key struct{ Key, Roll int }
		var state State
		if err := errors.Join(json.Unmarshal(row, &key), json.Unmarshal(row, &state)); err != nil {
			return err
		}
		if _, twice := states[key.Key+key.Roll]; twice {
			return fmt.Errorf("%s has two rows for one key", bolt)
		}
		states[key.Key+key.Roll] = state
		return nil
	})
	return states, fresh, err
}

func (w *exact) collect(ctx context.Context) error {
	h, e := &w.history, &w.seen
	h.Exact, e.Windows, e.Windowed = e, subject.Windows, w.generated
	if err := w.noteStall(w.ids.collect(ctx)); err != nil {
		return err
	}
	if err := w.noteStall(w.await(ctx, "the final state", w.readState)); err != nil {
		return err
	}
	windows := len(check.Model(e))
	return w.await(ctx, "held output to be published", func(context.Context) (err error) {
		if e.Held, err = w.subject.Dir.Held().Read(); err != nil {
			return err
		}
		if e.Results, err = w.subject.Dir.Results().Read(); err != nil {
			return err
		}
		rows, _ := check.Published(e.Held)
		results, _ := check.Published(e.Results)
		if h.Ledger != nil && (len(rows) < len(h.Delivered) || len(results) < windows) {
			return fmt.Errorf("%d of %d rows and %d of %d windows are out", len(rows), len(h.Delivered), len(results), windows)
		}
		return nil
	})
}

// readState also takes the keys' state for what was delivered.
func (w *exact) readState(ctx context.Context) error {
	byKey, _, err := query[subject.KeyState](ctx, w.api, w.name, subject.ByKey, client.Query{})
	if err != nil {
		return err
	}
	byRoll, _, err := query[subject.RollState](ctx, w.api, w.name, subject.ByRoll, client.Query{})
	if err != nil {
		return err
	}
	w.seen.ByKey, w.seen.ByRoll = map[int][]history.Rolled{}, map[int][]history.ID{}
	for key, s := range byKey {
		for i, id := range s.IDs {
			record := history.Record{ID: id, Payload: s.Payloads[i]}
			w.seen.ByKey[key] = append(w.seen.ByKey[key], history.Rolled{Record: record, Roll: s.Rolls[i]})
			w.history.Delivered = append(w.history.Delivered, record)
		}
	}
	for roll, s := range byRoll {
		w.seen.ByRoll[roll] = s.IDs
	}
	return nil
}
