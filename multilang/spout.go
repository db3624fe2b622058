package multilang

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

const (
	// A child that has nothing is asked again after a wait, which doubles each time.
	minIdle, maxIdle = time.Millisecond, 16 * time.Millisecond
	// maxQueued bounds the bytes of the records that wait to enter the topology.
	maxQueued = 1 << 20
	// maxPendingKey is Storm's limit on the records that await an ack or a fail.
	maxPendingKey = "topology.max.spout.pending"
)

// Spout returns a spout that behaves as in Storm: the child is told whether each
// record with an id was acked or failed, and replays it by itself.
func Spout(c Command) topology.Spout { return endless{topology.SelfReplaying(c.runSpout)} }

// LoggedSpout returns a spout whose records are replayed from Spate's log, so that
// they can feed managed state. The child gets an ack once a record is in the log,
// and never a fail.
func LoggedSpout(c Command) topology.Spout { return endless{topology.Logged(c.runSpout)} }

// endless marks a spout as having no end, for which the protocol has no message.
type endless struct{ topology.Spout }

func (endless) Declare(s *topology.SpoutSpec) { s.Endless() }

// A record is an emit that waits to enter the topology.
type record struct {
	id     uint64
	stream string
	direct topology.TaskID
	// fields is how many of the queue's values are the record's.
	fields int
}

type queue struct {
	records []record
	values  []topology.Value
	bytes   int
}

// An outcome is an ack or a fail to pass on, with the child's id for the record.
type outcome struct{ command, id string }

// A spout is one task. Records go through a queue, so that a child still hears of
// acks and of deactivation while an emit blocks.
type spout struct {
	ctx        context.Context
	out        *topology.Source
	maxPending int
	// targets holds the reply to an emit on each stream. Records are routed only
	// after they are accepted, so it names every task that may get one.
	targets map[string][]byte
	// wake tells drive to look again.
	wake chan struct{}

	mu sync.Mutex
	// moved is signalled when the queue fills or empties.
	moved sync.Cond
	queue queue
	child *child
	// pending maps the ids of records to those that the child gave them.
	pending  map[uint64]string
	lastID   uint64
	outcomes []outcome
	round    round
}

// A round is the commands that were sent together, of which each is owed a sync.
type round struct {
	// told is what the child last heard: nothing, "activate" or "deactivate".
	told string
	// window is how many commands may be sent at once to a child that pipelines.
	window int
	// pipelines means that the child has emitted and wanted no task ids. One that
	// does want them may take the next command for the reply.
	pipelines      bool
	nexts, emitted int
	began          time.Time
	idle           time.Duration
}

func (c Command) runSpout(ctx context.Context, out *topology.Source) error {
	h, err := newHost(c, out.Task())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	// Ids start at random, because outcomes may still come for an earlier call's.
	s := &spout{ctx: ctx, out: out, targets: map[string][]byte{}, wake: make(chan struct{}, 1), pending: map[uint64]string{}, lastID: rand.Uint64()}
	s.moved.L = &s.mu
	if limit := c.Conf[maxPendingKey]; limit.Kind() == topology.KindInt {
		s.maxPending = int(limit.Float())
	}
	for _, stream := range h.task.Self.Component.Streams {
		s.targets[stream.Name] = appendTaskIDs(nil, h.task.Targets(stream.Name))
	}
	out.OnAck(func(id uint64) { s.settle("ack", id) })
	out.OnFail(func(id uint64) { s.settle("fail", id) })
	var goroutines sync.WaitGroup
	goroutines.Go(func() { stop(s.forward()) })
	goroutines.Go(s.drive)
	stop(h.supervise(ctx, s))
	goroutines.Wait()
	return context.Cause(ctx)
}

func (s *spout) settle(command string, id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if childID, ok := s.pending[id]; ok {
		delete(s.pending, id)
		if s.outcomes = append(s.outcomes, outcome{command, childID}); len(s.outcomes) == 1 {
			signal(s.wake)
		}
	}
}

// forward emits the queue's records.
func (s *spout) forward() error {
	for taken := (queue{}); ; {
		clear(taken.values)
		s.mu.Lock()
		for len(s.queue.records) == 0 && s.ctx.Err() == nil {
			s.moved.Wait()
		}
		taken, s.queue = s.queue, queue{records: taken.records[:0], values: taken.values[:0]}
		s.moved.Broadcast()
		s.mu.Unlock()
		if err := s.ctx.Err(); err != nil {
			return err
		}
		values := taken.values
		for _, r := range taken.records {
			if err := s.emit(r, values[:r.fields]); err != nil {
				return err
			}
			values = values[r.fields:]
		}
	}
}

// emit makes a dead letter of a record that is too large, which the child would only send again.
func (s *spout) emit(r record, values []topology.Value) error {
	if !format.Fits(values) {
		return s.out.ID(r.id).Reject(errTooLarge, topology.List(values...).String())
	}
	return s.out.ID(r.id).Stream(r.stream).Direct(r.direct).Emit(values...)
}

// drive sends a round of commands whenever the child has answered the last.
func (s *spout) drive() {
	timer := time.NewTimer(maxIdle)
	defer timer.Stop()
	for {
		select {
		case <-s.wake:
		case <-timer.C:
		case <-s.ctx.Done():
		}
		active := s.out.Active()
		s.mu.Lock()
		if s.ctx.Err() != nil {
			s.moved.Broadcast()
			s.mu.Unlock()
			return
		}
		wait, dry := s.beginLocked(active)
		s.mu.Unlock()
		if timer.Reset(wait); dry {
			s.out.CaughtUp()
		}
	}
}

// beginLocked begins a round if it can. It returns when to try again, and whether
// the child has just been found to have nothing.
func (s *spout) beginLocked(active bool) (wait time.Duration, dry bool) {
	c, r, now := s.child, &s.round, time.Now()
	if c == nil || c.owed.Load() > 0 {
		return maxIdle, false
	}
	if dry = r.nexts > 0 && r.emitted == 0; dry {
		r.window, r.idle, r.began = minWindow, min(max(2*r.idle, minIdle), maxIdle), now
	} else if r.nexts > 0 {
		r.window, r.idle = resize(r.window, 4*now.Sub(r.began)), 0
	}
	r.nexts, r.emitted = 0, 0

	want, room := "deactivate", 1
	if active {
		want = "activate"
	}
	if r.pipelines {
		room = maxWindow
	}
	if r.told != want {
		r.told = want
		s.commandLocked(want, `""`, 1)
		return maxIdle, dry
	}
	told := min(room, len(s.outcomes))
	for _, o := range s.outcomes[:told] {
		s.commandLocked(o.command, o.id, 1)
	}
	s.outcomes = s.outcomes[told:]
	rest := r.idle - now.Sub(r.began)
	if rest > 0 {
		return rest, dry
	}
	nexts := min(room-told, r.window)
	if s.maxPending > 0 {
		nexts = min(nexts, s.maxPending-len(s.pending))
	}
	if !active || nexts <= 0 {
		return maxIdle, dry
	}
	if s.queue.bytes < maxQueued/2 {
		r.nexts, r.began = nexts, now
		s.commandLocked("next", `""`, nexts)
	}
	return minIdle, dry
}

func (s *spout) commandLocked(command, id string, times int) {
	s.child.owed.Add(int64(times))
	s.child.send(func(buf []byte) []byte {
		for range times {
			buf = appendCommand(buf, command, id)
		}
		return buf
	})
}

func (s *spout) greet(c *child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.child, s.round = c, round{told: "activate", window: minWindow}
	s.commandLocked("activate", `""`, 1)
}

// lost forgets the child's ids, which would mean nothing to the next.
func (s *spout) lost(error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.child, s.outcomes = nil, nil
	clear(s.pending)
	return false
}

func (s *spout) handle(c *child, m *message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.command {
	case "emit":
		s.enqueueLocked(m)
		if m.wantsReply() {
			c.send(func(buf []byte) []byte { return append(buf, s.targets[m.stream]...) })
		}
	case "sync":
		c.synced()
		owed := c.owed.Load()
		if c.backlog.Store(owed > 128); owed == 0 {
			signal(s.wake)
		}
	default:
		return fmt.Errorf("sent the command %.40q, which is not one of a spout's", m.command)
	}
	return nil
}

func (s *spout) enqueueLocked(m *message) {
	for s.queue.bytes >= maxQueued && s.ctx.Err() == nil {
		s.moved.Wait()
	}
	s.lastID++
	if m.id != "" {
		s.pending[s.lastID] = m.id
	}
	s.round.emitted++
	s.round.pipelines = !m.needTaskIDs
	q := &s.queue
	q.records = append(q.records, record{id: s.lastID, stream: m.stream, direct: m.task, fields: len(m.tuple)})
	q.values, q.bytes = append(q.values, m.tuple...), q.bytes+m.size
	if len(q.records) == 1 {
		s.moved.Broadcast()
	}
}
