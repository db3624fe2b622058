package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/agent"
	"github.com/spate-stream/spate/internal/api"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/depot"
	"github.com/spate-stream/spate/internal/master"
	"github.com/spate-stream/spate/internal/membership"
	"github.com/spate-stream/spate/internal/mesh"
	"github.com/spate-stream/spate/internal/monitor"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/scheduler"
)

// A node is a member that is running.
type node struct {
	member
	dir       *directory
	port      *mesh.Port
	creds     *pki.Credentials
	authority *pki.CA // nil unless it is a master
	log       *slog.Logger
	view      *uplink.View
	link      *uplink.Uplink
}

// Run runs the node until ctx ends, and then stops its workers and returns nil.
// It fails if the node cannot go on, for example because it was removed.
func Run(ctx context.Context, cfg Config) error {
	if _, err := loadMember(cfg.Dir); errors.Is(err, ErrNotMember) && cfg.JoinToken == "" {
		return err
	}
	dir, err := openDirectory(cfg.Dir)
	if err != nil {
		return err
	}
	defer dir.close()
	n := &node{dir: dir, log: cmp.Or(cfg.Log, slog.Default())}
	if err := n.identify(ctx, cfg); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer n.port.Close()
	n.log = n.log.With("node", n.Node.Name)
	return n.run(ctx, cfg)
}

// identify loads the node's identity or joins for one, and binds its port.
func (n *node) identify(ctx context.Context, cfg Config) error {
	n.dir.mendIdentity(n.log)
	err := n.load()
	joining := cfg.JoinToken != "" && (errors.Is(err, ErrNotMember) || errors.Is(err, errDamaged))
	switch {
	case joining:
		if errors.Is(err, errDamaged) {
			n.log.Error("the node has lost its identity, and joins anew", "cause", err)
			cfg.Name, cfg.Bind, cfg.Advertise = cmp.Or(cfg.Name, string(n.Node.Name)), cmp.Or(cfg.Bind, n.Bind), cmp.Or(cfg.Advertise, n.Node.Addr)
			cfg.WorkerUser = cmp.Or(cfg.WorkerUser, new(n.WorkerUser))
		}
		n.authority = nil
		n.member, err = newMember(cfg)
	case errors.Is(err, errDamaged):
		err = fmt.Errorf("%w; start the node with its name and a join token, and it joins anew with its logs", err)
	case err != nil:
	case cfg.Name != "" && cfg.Name != string(n.Node.Name):
		err = fmt.Errorf("%s holds the node %s, which cannot be renamed to %s", n.dir.path, n.Node.Name, cfg.Name)
	case len(cfg.Roles) > 0 && (slices.Contains(cfg.Roles, client.RoleMaster) != n.Node.Master || slices.Contains(cfg.Roles, client.RoleWorker) != n.Node.Worker):
		err = fmt.Errorf("the node %s has the roles %v; to change them, remove it and join again with an empty directory", n.Node.Name, n.Node.Roles())
	}
	if err != nil {
		return err
	}
	before := n.member
	if n.port, err = n.listen(cfg); err != nil {
		return err
	}
	if joining {
		if err = n.join(ctx, cfg.JoinToken, n.dir, n.port, n.log); err == nil {
			err = n.load()
		}
	} else if n.Bind != before.Bind || n.Node != before.Node || n.WorkerUser != before.WorkerUser {
		err = save(n.dir, memberFile, n.member)
	}
	if err == nil && n.WorkerUser != "" {
		err = os.Chmod(n.dir.path, 0o711)
	}
	if err != nil {
		n.port.Close()
		return err
	}
	n.dir.mendIdentity(n.log)
	return nil
}

// load reads the node's identity. A master can replace its own certificate.
func (n *node) load() (err error) {
	if n.member, err = loadMember(n.dir.path); err != nil {
		return err
	}
	if n.Node.Master {
		if n.authority, err = pki.ParseCA(n.Authority); err != nil {
			return err
		}
	}
	path := n.dir.file(credentialsFile)
	if n.creds, err = pki.Load(path); err == nil && time.Now().After(n.creds.Leaf().NotAfter) {
		err = errors.New("the certificate expired while the node was off")
	}
	if err == nil {
		return nil
	}
	if n.authority == nil {
		return fmt.Errorf("read %s: %w: %w", path, errDamaged, err)
	}
	n.log.Warn("making a new certificate", "cause", err)
	if n.creds, err = n.authority.Issue(nodeapi.Identity(n.Node), pki.NodeLifetime, n.host()); err != nil {
		return err
	}
	return n.creds.Save(path)
}

func presence(m member, dir *directory, boot string) catalog.Presence {
	p := catalog.Presence{
		Boot: boot, Addr: m.Node.Addr, Dir: dir.path, Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Level: catalog.Level, Protocol: workerapi.Protocol,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		p.Release = build.Main.Version
	}
	if boot != "" {
		p.PID = os.Getpid()
	}
	return p
}

// members allows the cluster's nodes that pass keep, unless they were removed.
func (n *node) members(keep func(pki.Identity) bool) func(pki.Identity) error {
	return func(id pki.Identity) error {
		if !keep(id) || n.view.State().Removed[catalog.NodeID(id.Disk)] != "" {
			return fmt.Errorf("%s may not use this service", id)
		}
		return nil
	}
}

func (n *node) startGossip() (*membership.Gossip, error) {
	dialing := n.creds.ClientConfig(n.members(pki.Identity.IsNode))
	return membership.Start(membership.Config{
		ID: string(n.Node.ID), Addr: n.Node.Addr, Key: n.GossipKey, Packets: n.port.Packets, Log: n.log,
		Listener: n.port.Route(mesh.Gossip, n.creds.ServerConfig(n.members(pki.Identity.IsNode))),
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := n.port.Dial(ctx, addr, mesh.Gossip, dialing)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		Known: func() map[string]string {
			known := make(map[string]string)
			for _, other := range n.view.State().Nodes {
				known[string(other.ID)] = other.Addr
			}
			return known
		},
		Barred: func(id string) bool { return n.view.State().Removed[catalog.NodeID(id)] != "" },
	})
}

func (n *node) run(ctx context.Context, cfg Config) (err error) {
	remembered, err := load[*catalog.State](n.dir.file(viewFile))
	if err != nil {
		n.log.Warn("the node's last view of the cluster is lost; it waits for the masters", "cause", err)
	}
	n.view = uplink.NewView(remembered)
	gossip, err := n.startGossip()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gossip.Close()) }()
	n.link = uplink.New(uplink.NewPeers(n.port, n.creds, n.view, n.Seeds, gossip.Members))
	defer n.link.Close()

	parts := api.Config{Link: n.link, Observers: api.Observers{Monitor: monitor.New(n.link, n.Node.Master)}, CA: n.creds.CA()}
	if parts.Depot, err = depot.Open(n.dir.file(blobsDir), n.link, n.Node.Master, n.log); err != nil {
		return err
	}
	// The port, the API and Raft outlive the workers, for their last commits.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stopBackground()
	wg.Go(func() { n.port.Serve(background) })
	if n.Node.Master {
		parts.Master, err = master.Open(master.Config{
			Dir: n.dir.file(raftDir), Link: n.link, Depot: parts.Depot, Monitor: parts.Monitor, Authority: n.authority, GossipKey: n.GossipKey,
			Placement: scheduler.Even{}, Log: n.log,
			Listener: n.port.Route(mesh.Raft, n.creds.ServerConfig(n.members(func(id pki.Identity) bool { return id.Master }))),
		})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, parts.Master.Close()) }()
	}
	own := presence(n.member, n.dir, randomName(12))
	if n.Node.Worker {
		bindHost, _, _ := net.SplitHostPort(n.Bind)
		parts.Agent, err = agent.Open(agent.Config{
			Dir: n.dir.path, Name: n.Node.Name, Boot: own.Boot, BindHost: bindHost, AdvertiseHost: n.host(), User: n.WorkerUser,
			Env: cfg.WorkerEnv, Link: n.link, Depot: parts.Depot, Log: n.log,
			Keepers: n.port.Route(mesh.Keeper, n.creds.ServerConfig(n.members(func(pki.Identity) bool { return true }))),
			Probes:  n.port.Route(mesh.Probe, n.creds.ServerConfig(n.members(pki.Identity.IsNode))),
		})
		if err != nil {
			return err
		}
	}
	n.log.Info("the node has started", "cluster", n.Cluster, "roles", n.Node.Roles(), "addr", n.Node.Addr)
	return n.serve(ctx, parts, own, cfg.Members)
}

// serve runs the node's parts until ctx ends or one of them fails.
func (n *node) serve(ctx context.Context, parts api.Config, own catalog.Presence, members func([]string)) error {
	base, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, base := errgroup.WithContext(base)
	run := func(part func(context.Context)) {
		group.Go(func() error {
			part(base)
			return nil
		})
	}
	server := &http.Server{
		Handler: parts.WithPlain(api.New(parts)), BaseContext: func(net.Listener) context.Context { return base },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		HTTP2:    &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	}
	// A removed node gets through TLS here, so that it can be told.
	listener := n.port.Route(mesh.HTTP, n.creds.OptionalServerConfig(pki.AnyNode))
	run(func(context.Context) { _ = server.Serve(listener) }) // It ends only with Close.
	plain := n.port.RoutePlain()
	run(func(context.Context) { _ = server.Serve(plain) })
	run(parts.Depot.Tend)
	run(parts.Monitor.Run)
	run(n.remember)
	run(n.renew)
	if members != nil {
		run(func(ctx context.Context) { n.announce(ctx, members) })
	}
	group.Go(func() error {
		return n.link.Run(base, func() nodeapi.Heartbeat {
			beat := nodeapi.Heartbeat{Presence: own}
			if parts.Master != nil {
				parts.Master.Describe(&beat)
			}
			if parts.Agent != nil {
				parts.Agent.Describe(&beat)
			}
			return beat
		}, parts.Master == nil)
	})
	if parts.Master != nil {
		group.Go(func() error { return parts.Master.Run(base) })
	}

	working, stopWork := context.WithCancel(ctx)
	defer stopWork()
	defer context.AfterFunc(base, stopWork)()
	var err error
	if parts.Agent != nil {
		err = parts.Agent.Run(working)
	}
	<-working.Done()
	_ = server.Close() // Clients see a broken connection, and move on.
	stop()
	return errors.Join(group.Wait(), err)
}
