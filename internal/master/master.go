// Package master is the master role: a replica of the catalog, the calls that
// nodes make to it, and the leader's work of keeping the cluster as it should be.
package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/consensus"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/depot"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/mesh"
	"github.com/spate-stream/spate/internal/monitor"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/scheduler"
)

const (
	followTimeout = 5 * time.Second
	// checkpointDelay is how long news of nothing but checkpoints is held back.
	checkpointDelay = 200 * time.Millisecond
)

// Config is what a Master is made from.
type Config struct {
	// Dir is Raft's folder.
	Dir string
	// Listener yields Raft's connections, from masters only.
	Listener  net.Listener
	Link      *uplink.Uplink
	Depot     *depot.Depot
	Monitor   *monitor.Monitor
	Authority *pki.CA
	GossipKey []byte
	Placement scheduler.Placement
	Log       *slog.Logger
}

// A Master is safe for concurrent use.
type Master struct {
	cfg   Config
	group *consensus.Group[*catalog.State, catalog.Command, catalog.Result]
	watch *watch
	// leads is true while this master is the leader and its replica is up to date.
	leads atomic.Bool
	// wake tells the leader that there may be something to arrange.
	wake chan struct{}
}

// Open starts the master's replica.
func Open(cfg Config) (*Master, error) {
	m := &Master{cfg: cfg, watch: newWatch(time.Now()), wake: make(chan struct{}, 1)}
	apply := catalog.Apply
	if fault.Off(fault.RaftApply) {
		apply = func(s *catalog.State, c catalog.Command) (*catalog.State, catalog.Result) {
			s, result := catalog.Apply(s, c)
			forked := *s
			forked.Requests = []catalog.Request{{ID: string(cfg.Link.Self)}}
			return &forked, result
		}
	}
	var err error
	m.group, err = consensus.Open(consensus.Config[*catalog.State, catalog.Command, catalog.Result]{
		Dir: cfg.Dir, Name: string(cfg.Link.Self), Apply: apply, Listener: cfg.Listener, Log: cfg.Log,
		Publish: func(_ uint64, state *catalog.State) { cfg.Link.View.Offer(state) },
		Dial: func(ctx context.Context, name string) (net.Conn, error) {
			conn, err := cfg.Link.Dial(ctx, catalog.NodeID(name), mesh.Raft)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
	})
	return m, err
}

// Run does the leader's work whenever this master leads, until ctx ends or the
// replica fails.
func (m *Master) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() {
		for uplink.Tick(ctx, tick) {
			leader, _ := m.group.Leader()
			m.watch.tick(time.Now(), leader != "")
		}
	})
	return m.group.Lead(ctx, m.lead)
}

// Close stops the replica.
func (m *Master) Close() error { return m.group.Close() }

// Describe adds what only a master has to its node's heartbeat.
func (m *Master) Describe(beat *nodeapi.Heartbeat) {
	beat.Presence.Raft, beat.Applied, beat.Stocked = string(m.group.ID()), m.state().Version, m.cfg.Depot.Stocked()
	if m.group.Stalled() {
		beat.Applied = 0 // It cannot vote, so it must not count as caught up.
	}
}

// Hashes covers the replica's latest states.
func (m *Master) Hashes() ([]consensus.Hash, error) { return m.group.Hashes() }

// state returns this master's own replica, which may be behind its node's view.
func (m *Master) state() *catalog.State {
	if _, state := m.group.State(); state != nil {
		return state
	}
	return &catalog.State{}
}

// Handle serves other nodes.
func (m *Master) Handle(mux *http.ServeMux) {
	nodeapi.Beat.Handle(mux, m.beat)
	nodeapi.Follow.Handle(mux, m.follow)
	nodeapi.Sign.Handle(mux, m.sign)
	nodeapi.Events.Handle(mux, func(context.Context, rpc.Empty) ([]client.Event, error) { return m.state().Events, nil })
	m.cfg.Monitor.Handle(mux)
	nodeapi.Propose.Handle(mux, asLeader(m, m.relay))
	nodeapi.Read.Handle(mux, asLeader(m, m.read))
	nodeapi.Submit.Handle(mux, asLeader(m, m.submit))
	nodeapi.Rebalance.Handle(mux, asLeader(m, m.rebalance))
	nodeapi.Admit.Handle(mux, asLeader(m, m.admit))
}

func asLeader[Request, Reply any](m *Master, serve func(context.Context, Request) (Reply, error)) func(context.Context, Request) (Reply, error) {
	return func(ctx context.Context, request Request) (reply Reply, err error) {
		if !m.leads.Load() {
			return reply, uplink.ErrNotLeader
		}
		return serve(ctx, request)
	}
}

func (m *Master) beat(ctx context.Context, beat nodeapi.Heartbeat) (nodeapi.Pulse, error) {
	m.watch.hear(catalog.NodeID(nodeapi.Caller(ctx).Disk), beat, time.Now())
	leader, term := m.group.Leader()
	return nodeapi.Pulse{Leads: leader == m.group.ID() && m.leads.Load(), Term: term, Version: m.cfg.Link.View.Version()}, nil
}

func (m *Master) follow(ctx context.Context, known nodeapi.Following) (*catalog.State, error) {
	view := m.cfg.Link.View
	await := func(timeout time.Duration, newer func(*catalog.State) bool) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, _ = view.Await(ctx, func(s *catalog.State) bool { return view.Version() > 0 && newer(s) }) // Running out of time is an answer too.
	}
	revised := func(s *catalog.State) bool { return s.Revision > known.Version }
	if known.Checkpoints {
		await(checkpointDelay, revised)
		await(followTimeout, func(s *catalog.State) bool { return s.Version > known.Version })
	} else {
		await(followTimeout, revised)
	}
	if view.Version() <= known.Version {
		return nil, nil
	}
	return view.State(), nil
}

// propose commits a command. A refusal is in the result, and not an error.
func (m *Master) propose(ctx context.Context, c catalog.Command) (catalog.Result, error) {
	if err := m.state().Gate(c); err != nil {
		return catalog.Result{}, err
	}
	c.Time = time.Now().UTC()
	result, err := m.group.Propose(ctx, c)
	switch {
	case errors.Is(err, consensus.ErrNotLeader):
		return result, uplink.ErrNotLeader
	case errors.Is(err, consensus.ErrTooLarge):
		return result, rpc.Errorf(rpc.TooLarge, "%v", err)
	case err != nil:
		return result, fmt.Errorf("the change may or may not have been made: %w", err)
	}
	if c.Commit == nil {
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
	return result, nil
}

// relay commits a command for another node.
func (m *Master) relay(ctx context.Context, c catalog.Command) (nodeapi.Applied, error) {
	switch {
	case c.Found != nil, c.Recover != nil, c.Admit != nil, c.Arrange != nil, c.Expel != nil, c.Submit != nil, c.Stop != nil, c.Merge != nil,
		c.Rebalance != nil, c.Pause != nil, c.Verdict != nil, c.Lead != nil, c.Resume != nil:
		return nodeapi.Applied{}, rpc.Errorf(rpc.Forbidden, "only the leader proposes that")
	case c.Commit != nil:
		if err := m.vouch(ctx, c.Commit); err != nil {
			return nodeapi.Applied{}, err
		}
	case c.Drain != nil:
		c.Drain.Ready = m.readySoon(ctx)
	case c.Remove != nil:
		c.Remove.Ready = m.readySoon(ctx)
	}
	return m.apply(ctx, c)
}

func (m *Master) apply(ctx context.Context, c catalog.Command) (nodeapi.Applied, error) {
	result, err := m.propose(ctx, c)
	applied := nodeapi.Applied{Result: result}
	if c.Commit == nil {
		applied.State = m.state().Shared()
	}
	return applied, err
}

func (m *Master) read(ctx context.Context, r nodeapi.Reading) (nodeapi.Snapshot, error) {
	if r.Barrier && m.group.Barrier(ctx) != nil {
		return nodeapi.Snapshot{}, uplink.ErrNotLeader
	}
	state := m.state()
	self, _ := state.NodeByID(m.cfg.Link.Self)
	snapshot := nodeapi.Snapshot{Leader: self.Name, Ready: m.ready()}
	if state.Version > r.Version {
		snapshot.State = state.Shared()
	}
	return snapshot, nil
}
