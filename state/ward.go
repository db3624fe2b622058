package state

import (
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/topology"
)

var errTooLarge = fmt.Errorf("a key's state can take at most %d MiB; spread it over more keys", statefile.MaxRecord>>20)

// A ward is what a task does about values that it could not store. That comes to
// light only at a checkpoint, too late to refuse the tuple, so the task fails and
// takes these precautions in its next run.
type ward struct {
	// careful has each value encoded as soon as a tuple has changed it, so that the
	// tuple which spoils one is the one that fails.
	careful bool
	// blamed holds the values that have been spoiled in this run, which is no fault of later tuples.
	blamed map[place]bool
	// full holds the keys that grew too large. They take no tuples.
	full map[string]bool
}

// wards holds the ward of each of a bolt's tasks that has one, through rewinds.
type wards struct {
	mu     sync.Mutex
	byTask map[wardName]ward
}

type wardName struct {
	topology meta.TopologyID
	task     meta.TaskName
}

// change changes a task's ward, and returns a copy, or nil if it has no precautions.
func (ws *wards) change(task *flow.Task, f func(*ward)) *ward {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	name := wardName{task.TopologyID, task.Self.Name()}
	w := ward{careful: ws.byTask[name].careful, full: map[string]bool{}}
	maps.Copy(w.full, ws.byTask[name].full)
	if f(&w); !w.careful && len(w.full) == 0 {
		delete(ws.byTask, name)
		return nil
	}
	ws.byTask[name] = w
	w.blamed = map[place]bool{}
	return &w
}

// spoil notes that a key could not be stored, so that no later snapshot is.
func (k *keyed[T]) spoil(key string, err error) error {
	k.wards.change(k.key.task, func(w *ward) {
		if errors.Is(err, errTooLarge) {
			w.full[key] = true
		} else {
			w.careful = true
		}
	})
	k.spoiled = k.cannotStore(key, err)
	k.archive.wake()
	return k.spoiled
}

// cannotStore does not wrap err, since it must not pass for a rejection.
func (k *keyed[T]) cannotStore(key string, err error) error {
	text := fmt.Sprintf("store the key %.200s: ", batch.AppendObject(nil, k.key.fields, key))
	if p, ok := errors.AsType[*flow.Panic](err); ok {
		return &flow.Panic{Value: text + p.Value, Stack: p.Stack}
	}
	return errors.New(text + err.Error())
}

// executeWarily is Execute for a task that has a ward.
func (k *keyed[T]) executeWarily(key *batch.Sighting, in *flow.Tuple) error {
	if k.ward.full[key.Key] {
		return topology.Reject(fmt.Errorf("its key is full: %w", errTooLarge))
	}
	err := k.apply(key, in)
	if _, rejected := errors.AsType[*topology.Rejection](err); !k.ward.careful || k.spoiled != nil || err != nil && !rejected {
		return err
	}
	if p, ok := k.find(key.Key); ok && !k.ward.blamed[p] {
		if err := k.encode(p); err != nil {
			k.ward.blamed[p] = true
			return k.cannotStore(key.Key, err)
		}
	}
	return err
}

// find returns the place of a key, if it is live.
func (k *keyed[T]) find(key string) (p place, live bool) {
	var sought batch.Sighting
	sought.Set(key)
	p.table = k.tableOf(sought.Hash)
	id, e := k.tables[p.table].find(&sought)
	return place{p.table, id}, e != nil && e.mark.live()
}

// Committed ends the precautions that have got the task past its trouble. A key
// stays full for as long as it is more than half of the limit.
func (k *keyed[T]) Committed(uint64) error {
	if k.ward == nil || k.spoiled != nil || len(k.ward.blamed) > 0 {
		return nil
	}
	k.ward = k.wards.change(k.key.task, func(w *ward) {
		w.careful = false
		maps.DeleteFunc(w.full, func(key string, _ bool) bool {
			p, live := k.find(key)
			return !live || k.entry(p).size <= statefile.MaxRecord/2
		})
	})
	return nil
}
