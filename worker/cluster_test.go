package worker_test

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/transport"
	"github.com/spate-stream/spate/worker"
)

// A cluster is workers in one process, joined by real QUIC, and their masters.
type cluster struct {
	t           *testing.T
	program     *topology.Program
	slots       []meta.Slot
	credentials *pki.Credentials
	logs        *spoutlog.Local
	blobs       sync.Map

	mu       sync.Mutex
	members  []*member
	plan     meta.Plan
	progress map[meta.TaskName]meta.Progress
	letters  []meta.Letter
	files    map[uint64][]meta.Letter
}

type member struct {
	*worker.Worker
	relay *relay
	kill  func()
}

// startCluster runs a topology with each task in the slot of its index, moved on by its component's shift.
func startCluster(t *testing.T, topo *topology.Topology, workers int, shift map[string]int) *cluster {
	c := &cluster{
		t: t, program: must(topo.Build()), logs: must(spoutlog.NewLocal(0, nil)), members: make([]*member, workers),
		credentials: must(must(pki.NewCA("c")).Issue(pki.Identity{Topology: "t"}, time.Hour)),
		plan:        meta.Plan{Active: true, Peers: make([]meta.Peer, workers)},
		progress:    map[meta.TaskName]meta.Progress{}, files: map[uint64][]meta.Letter{},
	}
	t.Cleanup(func() { c.logs.Close() })
	for _, task := range c.program.Graph.Tasks() {
		c.slots = append(c.slots, meta.Slot((task.Index+shift[task.Component.Name])%workers))
	}
	for slot := range workers {
		c.start(slot)
	}
	return c
}

func (c *cluster) start(slot int) {
	peers := pki.WorkersOf("t")
	endpoint := must(transport.Listen("127.0.0.1", c.credentials.ServerConfig(peers), c.credentials.ClientConfig(peers)))
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error, 1)
	m := &member{relay: newRelay(c.t, endpoint.Addr())}
	m.kill = sync.OnceFunc(func() {
		endpoint.Close() // Without a word to the peers.
		stop()
		c.t.Logf("slot %d ended: %v", slot, <-done)
	})
	c.t.Cleanup(m.kill)
	c.change(func() {
		if c.plan.Generation++; c.program.Graph.Exact() {
			c.plan.Run = c.plan.Generation
		}
		c.plan.Peers[slot] = meta.Peer{Incarnation: c.plan.Generation, Addr: m.relay.addr()}
		m.Worker = worker.New(ctx, worker.Config{
			Program: c.program, Slots: c.slots, Slot: meta.Slot(slot), Incarnation: c.plan.Generation, Progress: maps.Clone(c.progress),
			Plan: c.snapshot(), Masters: c, Endpoint: endpoint, Logger: slog.New(slog.NewTextHandler(c.t.Output(), nil)), Clock: worker.SystemClock{},
		})
		c.members[slot] = m
	})
	go func() { done <- m.Run() }()
}

func (c *cluster) restart(slot int) {
	c.members[slot].kill()
	c.start(slot)
}

func (c *cluster) snapshot() meta.Plan {
	plan := c.plan
	plan.Peers, plan.Redrive = slices.Clone(plan.Peers), slices.Clone(plan.Redrive)
	return plan
}

// change changes the plan and tells the workers.
func (c *cluster) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plan.Version++
	f()
	for _, m := range c.members {
		if m != nil {
			m.Follow(c.snapshot())
		}
	}
}

func (c *cluster) redrive() {
	c.change(func() {
		seq := uint64(len(c.files) + 1)
		c.files[seq], c.letters = c.letters, nil
		c.plan.Redrive = append(c.plan.Redrive, meta.LetterFile{Seq: seq})
	})
}

// await waits for a condition on what is committed.
func (c *cluster) await(what string, condition func() bool) {
	c.t.Helper()
	await(c.t, what, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return condition()
	})
}

func (c *cluster) finished() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(c.program.Graph.Tasks(), func(t meta.Task) bool { return !c.progress[t.Name()].Finished })
}

func (c *cluster) awaitEnd() {
	c.t.Helper()
	await(c.t, "every task has finished", c.finished)
}

// accept gives a record to the HTTP spout "in", once that is running.
func (c *cluster) accept(record string) {
	c.t.Helper()
	await(c.t, "the record is accepted", func() bool {
		_, err := c.members[0].Send(c.t.Context(), workerapi.Send{Task: "in/0"}, record)
		return err == nil
	})
}

// spout returns the report of the first task of "in", which is in slot 0.
func (c *cluster) spout() meta.SpoutReport { return *c.members[0].Report().Tasks[0].Spout }

func (c *cluster) Keep(_ context.Context, letters []meta.Letter) (meta.LetterFile, error) {
	blob, file, err := meta.EncodeLetters(letters)
	c.blobs.Store(file.Hash, blob)
	return file, err
}

func (c *cluster) Put(_ context.Context, data []byte) (meta.Hash, error) {
	c.blobs.Store(meta.HashOf(data), slices.Clone(data))
	return meta.HashOf(data), nil
}

func (c *cluster) Read(_ context.Context, file meta.Hash, offset, length int64) ([]byte, error) {
	blob, _ := c.blobs.Load(file)
	return slices.Clone(blob.([]byte)[offset : offset+length]), nil
}

func (c *cluster) Rewind(_ context.Context, run meta.Generation) (progress map[meta.TaskName]meta.Progress, plan meta.Plan, _ error) {
	c.change(func() {
		if c.plan.Run == run {
			c.plan.Generation++
			c.plan.Run = c.plan.Generation
		}
		progress, plan = maps.Clone(c.progress), c.snapshot()
	})
	return progress, plan, nil
}

func (c *cluster) Commit(ctx context.Context, commit meta.Commit) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if commit.Run != c.plan.Run {
		return rpc.Errorf(rpc.Conflict, "the run is over")
	}
	maps.Copy(c.progress, commit.Tasks)
	for _, file := range commit.Letters {
		c.letters = append(c.letters, must(meta.DecodeLetters(must(c.Read(ctx, file.Hash, 0, file.Size))))...)
	}
	c.plan.Redrive = slices.DeleteFunc(c.plan.Redrive, func(f meta.LetterFile) bool { return f.Seq <= commit.Redriven })
	return nil
}

func (c *cluster) Letters(_ context.Context, file meta.LetterFile) ([]meta.Letter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.files[file.Seq], nil
}

func (c *cluster) Log(task meta.TaskName) (*spoutlog.Writer, error) {
	return c.logs.Writer(meta.LogID{Topology: "t", Task: task}), nil
}

func (*cluster) Stalled() string { return "" }
