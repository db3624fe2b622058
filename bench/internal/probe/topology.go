// Package probe is a topology under steady load whose sinks tell the harness
// what reaches them, so that pauses and replays are seen from outside the engine.
package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// Tasks is the number of spout tasks, of sink tasks, and of worker processes.
const Tasks = 3

const (
	keys         = 1009
	payloadBytes = 100
	// beatInterval is the resolution of every time that is measured.
	beatInterval = 10 * time.Millisecond
)

// Config says how the topology behaves. Rates are for all tasks together, and 0 is no limit.
type Config struct {
	// Rate is the records a second that the spouts offer.
	Rate int
	// Capacity is the tuples a second that the sinks take.
	Capacity int
	// Timeout is the message timeout, or 0 for the default.
	Timeout time.Duration
	// Monitor is the address to which the sinks send beats.
	Monitor string
	// Gate is a path. While a file is there, the first sink task is blocked in a call.
	Gate string
	// Exact has the records counted in managed state on their way to each sink.
	Exact bool
}

// Topology returns logged spouts whose records go by key to sinks.
func Topology(cfg Config) *topology.Topology {
	t := topology.New("probe").Timeout(cmp.Or(cfg.Timeout, topology.DefaultTimeout))
	records := t.Spout("records", topology.Logged(cfg.offer)).Emits("key", "spout", "pid", "payload").Parallelism(Tasks).Endless()
	sink := t.Bolt("sink", topology.PerTask(cfg.openSink)).Parallelism(Tasks).Tick(10 * beatInterval)
	if cfg.Exact {
		sink.None(t.Bolt("count", state.Keyed(count)).Emits("spout", "pid").ByFields(records, "key").Parallelism(Tasks))
	} else {
		sink.ByFields(records, "key")
	}
	return t
}

func count(n *int64, in *topology.Tuple, out *topology.Emitter) error {
	*n++
	out.Emit(in.Value("spout"), in.Value("pid"))
	return nil
}

func (cfg Config) offer(_ context.Context, out *topology.Source) error {
	spout, pid := topology.Int(out.Task().Index()), topology.Int(os.Getpid())
	payload := topology.String(strings.Repeat("x", payloadBytes))
	pace := newPacer(cfg.Rate)
	for key := 0; ; key = (key + 1) % keys {
		time.Sleep(pace.delay(time.Now()))
		if err := out.Emit(topology.Int(key), spout, pid, payload); err != nil {
			return err
		}
	}
}

// A pacer holds one task to its share of a rate.
type pacer struct {
	each time.Duration
	due  time.Time
}

func newPacer(rate int) *pacer {
	if rate == 0 {
		return &pacer{}
	}
	return &pacer{each: Tasks * time.Second / time.Duration(rate)}
}

// delay returns how long to wait before the next item. It makes up for a little
// lost time, as after a long sleep, but a stall does not become a burst.
func (p *pacer) delay(now time.Time) time.Duration {
	const leastSleep, mostCatchUp = time.Millisecond, 100 * time.Millisecond
	if oldest := now.Add(-mostCatchUp); p.due.Before(oldest) {
		p.due = oldest
	}
	p.due = p.due.Add(p.each)
	if ahead := p.due.Sub(now); ahead >= leastSleep {
		return ahead
	}
	return 0
}

// A sink counts tuples, and sends a beat for each path at most every beatInterval.
type sink struct {
	task    *topology.Task
	pid     int
	gate    string
	pace    *pacer
	monitor *json.Encoder
	tallies map[Path]*tally
}

type tally struct {
	Beat
	sent time.Time
}

func (cfg Config) openSink(task *topology.Task) (topology.Handler, error) {
	conn, err := net.Dial("tcp", cfg.Monitor)
	if err != nil {
		return topology.Handler{}, err
	}
	s := &sink{task: task, pid: os.Getpid(), gate: cfg.Gate, pace: newPacer(cfg.Capacity), monitor: json.NewEncoder(conn), tallies: map[Path]*tally{}}
	return topology.Handler{Execute: s.execute, Tick: s.flush, Close: conn.Close}, nil
}

func (s *sink) execute(in *topology.Tuple, _ *topology.Emitter) error {
	now := time.Now()
	time.Sleep(s.pace.delay(now))
	path := Path{Lane{Spout: int(in.Int("spout")), Sink: s.task.Index()}, int(in.Int("pid")), s.pid}
	t := s.tallies[path]
	if t == nil {
		t = &tally{Beat: Beat{Path: path}}
		s.tallies[path] = t
	}
	t.At = now
	t.Tuples++
	if now.Sub(t.sent) < beatInterval {
		return nil
	}
	for s.blocked() {
		time.Sleep(beatInterval)
	}
	return s.send(t)
}

func (s *sink) blocked() bool {
	if s.task.Index() != 0 || s.task.Context().Err() != nil {
		return false
	}
	_, err := os.Stat(s.gate)
	return err == nil
}

// flush sends the counts that no later tuple has come to carry.
func (s *sink) flush(*topology.Emitter) error {
	for _, t := range s.tallies {
		if t.Tuples == 0 {
			continue
		}
		if err := s.send(t); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) send(t *tally) error {
	err := s.monitor.Encode(t.Beat)
	t.sent, t.Tuples = t.At, 0
	return err
}
