// Package counter is a topology that counts keys in managed state, and whose tasks
// note in a file when they make progress and how long they were kept from it.
package counter

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// Bolt is the name of the bolt that counts.
const Bolt = "count"

// beatInterval is the resolution of the times between beats.
const beatInterval = 10 * time.Millisecond

// Config says how the topology behaves.
type Config struct {
	// Keys is how many keys the records go round.
	Keys uint64
	// Rate is the records a second, but for the first Rush, which come at full speed.
	Rate, Rush uint64
	// Expire, if set, removes idle keys.
	Expire time.Duration
	Tasks  int
	// Version tells one submit from the next.
	Version int
	// Beats is the file to which the tasks append.
	Beats string
}

// KeyPrefix is followed, in a key, by the number of a record modulo Config.Keys.
const KeyPrefix = "user-"

// Topology returns a seekable spout whose keys go to counters.
func Topology(cfg Config) *topology.Topology {
	t := topology.New("keys")
	records := t.Spout("records", topology.Seekable(cfg.offer)).Emits("key").Endless()
	bolt := state.Keyed(func(n *int64, _ *topology.Tuple, _ *topology.Emitter) error { *n++; return nil })
	if cfg.Expire > 0 {
		count := func(_ *state.Key, n *int64, _ *topology.Tuple, _ *topology.Emitter) error { *n++; return nil }
		bolt = state.Element[int64]{Execute: count, ExpireAfter: cfg.Expire}.Keyed()
	}
	t.Bolt(Bolt, cfg.watch(*bolt.(*topology.Managed))).ByFields(records, "key").Parallelism(cfg.Tasks)
	return t
}

func (cfg Config) offer(_ context.Context, out *topology.Source) error {
	var next uint64
	if cursor := out.Cursor(); cursor != nil {
		next = binary.BigEndian.Uint64(cursor)
	}
	var cursor [8]byte
	// The records come in a hundred bursts a second, and a stall is not made up for.
	pace, burst := time.NewTicker(time.Second/100), max(1, cfg.Rate/100)
	defer pace.Stop()
	for key := []byte(KeyPrefix); ; {
		if next >= cfg.Rush && next%burst == 0 {
			<-pace.C
		}
		key = strconv.AppendUint(key[:len(KeyPrefix)], next%cfg.Keys, 10)
		next++
		binary.BigEndian.PutUint64(cursor[:], next)
		if err := out.At(cursor[:]).Emit(topology.String(string(key))); err != nil {
			return err
		}
	}
}

// A Beat says that a task has just counted some tuples.
type Beat struct {
	At                        time.Time
	PID, Task, Tasks, Version int
	// Pause is the longest call since the task's last beat: a snapshot, a slice of its
	// encoding, or a batch of tuples with the copying and growth that it set off.
	Pause time.Duration
}

// watched times the calls of an operator.
type watched struct {
	flow.Operator
	file *os.File
	beat Beat
	// began is when the current batch did, and counted means that it had a tuple.
	began   time.Time
	counted bool
}

func (cfg Config) watch(m topology.Managed) topology.Bolt {
	open := m.Open
	m.Open = func(env flow.Env) (flow.Operator, error) {
		task := (*topology.Task)(env.Task)
		w := &watched{beat: Beat{PID: os.Getpid(), Task: task.Index(), Tasks: task.Parallelism(), Version: cfg.Version}}
		var err error
		if w.Operator, err = open(env); err != nil {
			return nil, err
		}
		if w.file, err = os.OpenFile(cfg.Beats, os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return nil, errors.Join(err, w.Operator.Close())
		}
		return w, nil
	}
	return &m
}

func (w *watched) note(began time.Time) { w.beat.Pause = max(w.beat.Pause, time.Since(began)) }

func (w *watched) Execute(in *flow.Tuple) error {
	if !w.counted {
		w.began, w.counted = time.Now(), true
	}
	return w.Operator.Execute(in)
}

// Due is called after each batch.
func (w *watched) Due() time.Time {
	if w.counted {
		w.note(w.began)
		if w.counted = false; time.Since(w.beat.At) >= beatInterval {
			w.beat.At = time.Now()
			if err := json.NewEncoder(w.file).Encode(w.beat); err != nil {
				panic(err)
			}
			w.beat.Pause = 0
		}
	}
	return w.Operator.Due()
}

func (w *watched) Snapshot(n uint64, done func(flow.Saved)) error {
	defer w.note(time.Now())
	return w.Operator.Snapshot(n, done)
}

func (w *watched) Work() (bool, error) {
	defer w.note(time.Now())
	return w.Operator.Work()
}

func (w *watched) Close() error { return errors.Join(w.Operator.Close(), w.file.Close()) }
