// Package subject holds the topologies that the harness deploys. They tell it
// what they see through journals, which are files outside every node.
package subject

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/topology"
)

// A Kind is one of the topologies, and its name.
type Kind string

// The kinds.
const (
	Stateless Kind = "stateless"
	Exact     Kind = "exact"
	// Idle does nothing. It is there to be submitted, paused and killed.
	Idle Kind = "idle"
)

// Posted names the HTTP spout.
const Posted = "posted"

const (
	tasks = 3
	// diskLimit is small, so that log files are rolled and trimmed within a run.
	diskLimit = 4 << 20
	// hold is how long the sink keeps tuples unsettled, so that a fault finds some
	// that only the log can bring back.
	hold = 300 * time.Millisecond
)

// Config is the program's argument.
type Config struct {
	Kind Kind
	Dir  Dir
	Pace Pace
	// Version makes an upgrade differ from what runs.
	Version int
}

// Topology declares the topology of the given kind.
func Topology(cfg Config) *topology.Topology {
	t := topology.New(string(cfg.Kind)).DiskLimit(diskLimit)
	posted := t.Spout(Posted, topology.HTTP{}).Emits("id", "payload")
	if cfg.Kind == Idle {
		t.Bolt("drop", topology.Func(func(*topology.Tuple, *topology.Emitter) error { return nil })).Shuffle(posted)
		return t.Workers(1)
	}
	posted.Parallelism(tasks)
	logged := t.Spout("logged", topology.Logged(cfg.logged)).Emits("id", "payload", "at").Parallelism(loggedTasks)
	sought := t.Spout("sought", topology.Seekable(cfg.sought)).Emits("id", "payload", "at")
	rolled := t.Bolt("roll", topology.Func(cfg.roll)).Emits("id", "payload", "key", "roll").
		Shuffle(posted).Shuffle(logged).Shuffle(sought).Parallelism(tasks)
	if cfg.Kind == Exact {
		cfg.keep(t, rolled)
		cfg.collect(t, logged, sought)
	} else {
		t.Bolt("sink", topology.Manual(cfg.sink)).ByFields(rolled, "key").Parallelism(tasks).Tick(hold)
	}
	return t.Workers(tasks)
}

func recordOf(in *topology.Tuple) history.Record {
	return history.Record{ID: history.ID(in.Int("id")), Payload: in.String("payload")}
}

// roll is the bolt whose output is random. Now and then it fails after it has emitted.
func (cfg Config) roll(in *topology.Tuple, out *topology.Emitter) error {
	const sides = 6
	id := history.ID(in.Int("id"))
	if id.Bad() {
		return topology.Reject(errors.New("a bad record"))
	}
	out.Emit(in.Value("id"), in.Value("payload"), topology.Int(id.Key()), topology.Int(rand.IntN(sides)))
	odds := 500
	if cfg.Kind == Exact {
		odds = 20_000 // Each failure rewinds the whole topology.
	}
	if rand.IntN(odds) == 0 {
		return errors.New("a passing failure")
	}
	return nil
}

func (cfg Config) sink(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
	var held []*topology.Tuple
	flush := func() error {
		var records []history.Record
		for _, in := range held {
			records = append(records, recordOf(in))
		}
		if err := cfg.Dir.Delivered().add(records...); err != nil {
			return err
		}
		for _, in := range held {
			out.Ack(in)
		}
		held = nil
		return nil
	}
	return topology.ManualHandler{Execute: func(in *topology.Tuple) { held = append(held, in) }, Tick: flush, Finish: flush}, nil
}
