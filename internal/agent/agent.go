// Package agent is the worker role. It runs the slots that the catalog gives its
// node, carries their calls to the masters, and keeps the node's copies of logs.
package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/depot"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/supervisor"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/spoutlog"
)

// Config is what an Agent is made from.
type Config struct {
	// Dir is the node's data directory.
	Dir  string
	Name meta.NodeName
	// Boot is as in catalog.Presence.
	Boot string
	// Workers listen on BindHost, and are reached at AdvertiseHost.
	BindHost, AdvertiseHost string
	// User, if set, is who workers run as.
	User string
	// Env holds NAME=VALUE settings for workers.
	Env []string
	// Keepers and Probes yield *tls.Conn, from members and their workers only.
	Keepers, Probes net.Listener
	Link            *uplink.Uplink
	Depot           *depot.Depot
	Log             *slog.Logger
}

// An Agent is safe for concurrent use.
type Agent struct {
	cfg        Config
	supervisor *supervisor.Supervisor
	keeper     *spoutlog.Keeper
	prober     prober
	processes  atomic.Uint64
	storing    *semaphore.Weighted
	// serving bounds the sessions with this node's files.
	serving *semaphore.Weighted
}

// Open checks the node's copies of logs. It runs no worker until Run.
func Open(cfg Config) (*Agent, error) {
	a := &Agent{cfg: cfg, prober: prober{deaf: make(map[catalog.NodeID]meta.NodeName), unlinked: make(map[meta.NodeName]time.Time)}}
	a.storing, a.serving = semaphore.NewWeighted(maxStoringBytes), semaphore.NewWeighted(maxFileSessions)
	var err error
	a.keeper, err = spoutlog.OpenKeeper(spoutlog.KeeperConfig{
		Dir: filepath.Join(cfg.Dir, "logs"), Node: cfg.Name, Masters: logMasters{cfg.Link, nil}, Dial: cfg.Link.DialKeeper, Logger: cfg.Log,
	})
	if err != nil {
		return nil, fmt.Errorf("open the spout logs: %w", err)
	}
	a.supervisor, err = supervisor.New(supervisor.Config{
		Dir: filepath.Join(cfg.Dir, "workers"), BindHost: cfg.BindHost, User: cfg.User, Env: cfg.Env, Node: host{a}, Log: cfg.Log,
	})
	if err != nil {
		return nil, errors.Join(err, a.keeper.Close())
	}
	return a, nil
}

// Run follows the catalog until ctx ends, and then stops the workers and the keeper.
func (a *Agent) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	wg.Go(func() { accept(a.cfg.Keepers, a.serveKeeper) })
	wg.Go(func() { accept(a.cfg.Probes, func(conn net.Conn) { echo(ctx, conn) }) })
	wg.Go(func() { a.probe(ctx) })
	wg.Go(func() { a.watchLinks(ctx) })
	if a.cfg.Link.View.AwaitLive(ctx) == nil {
		a.follow(ctx)
	}
	a.supervisor.Close()
	err := errors.Join(a.cfg.Keepers.Close(), a.cfg.Probes.Close(), a.keeper.Close())
	wg.Wait()
	return err
}

func (a *Agent) follow(ctx context.Context) {
	// A purged topology's files can go only once its workers have.
	sweeps := time.NewTicker(2 * time.Second)
	defer sweeps.Stop()
	var revision uint64
	for {
		state, changed := a.cfg.Link.View.Watch()
		a.keeper.Observe(state.LogView())
		if state.Revision != revision {
			revision = state.Revision
			a.assign(state)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-sweeps.C:
			if err := a.supervisor.Sweep(func(id meta.TopologyID) bool { return state.TopologyByID(id) != nil }); err != nil {
				a.cfg.Log.Warn("cannot delete the files of a purged topology", "error", err)
			}
		}
	}
}

func (a *Agent) assign(state *catalog.State) {
	var wanted []supervisor.Spec
	var spare []meta.Hash
	mine := state.Nodes[a.cfg.Name].ID == a.cfg.Link.Self
	for _, t := range state.SortedTopologies() {
		spare = append(spare, t.Programs()...)
		for i, slot := range t.Slots {
			if mine && slot.Node == a.cfg.Name {
				wanted = append(wanted, supervisor.Spec{
					Key: supervisor.Key{Topology: t.ID, Slot: meta.Slot(i)}, Revision: slot.Revision,
					Name: t.Name, Code: t.Code, Args: t.Args, Graph: t.Graph, SubmitDir: t.Dir,
				})
			}
		}
	}
	a.supervisor.Apply(wanted, spare...)
}

// Describe adds what only a worker node has to its heartbeat.
func (a *Agent) Describe(beat *nodeapi.Heartbeat) {
	beat.Presence.Disk, beat.Cut = a.keeper.Disk(), a.prober.cut()
}

func accept(l net.Listener, serve func(net.Conn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		wg.Go(func() { serve(conn) })
	}
}

// serveKeeper lets a node at any log, and a worker at its own topology's.
func (a *Agent) serveKeeper(conn net.Conn) {
	peer, err := pki.Peer(conn.(*tls.Conn).ConnectionState())
	a.keeper.Serve(conn, func(id meta.TopologyID) bool {
		if peer.IsNode() {
			return a.cfg.Link.View.State().Removed[catalog.NodeID(peer.Disk)] == ""
		}
		return err == nil && peer.Topology == id
	})
}

// A host is the supervisor.Node.
type host struct{ *Agent }

func (h host) Code(ctx context.Context, hash meta.Hash) (io.ReadCloser, error) {
	return h.cfg.Depot.Reader(ctx, hash)
}

func (h host) Attach(spec supervisor.Spec, _ int) supervisor.Session {
	return &session{Agent: h.Agent, spec: spec, process: catalog.Process{Boot: h.cfg.Boot, N: h.processes.Add(1)}}
}

// Exited tells the worker's peers at once, so that they fail its open trees.
func (h host) Exited(ctx context.Context, exit supervisor.Exit) {
	owner := catalog.Owner{Topology: exit.Topology, Slot: exit.Slot, Incarnation: exit.Incarnation}
	if _, err := h.cfg.Link.View.State().Owned(owner); err == nil {
		_, _ = h.cfg.Link.Propose(ctx, catalog.Command{Release: &catalog.Release{Owner: owner, Reason: exit.Reason}}) // The next Register says as much.
	}
}
