// Package cluster runs a throwaway cluster of real processes, and can break it.
// It signals only processes that it started and their workers, and needs no root.
//
// Unless Options.Plain is set, the spate program and the topologies must be built
// with the tag "chaos".
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/fault"
)

// restartDelay is how long a node that ends by itself stays down.
const restartDelay = 200 * time.Millisecond

// Options describe a cluster.
type Options struct {
	// Dir is a folder of the cluster's own, and Binary the spate program.
	Dir, Binary string
	Shape       dev.Shape
	// Off lists the mechanisms to switch off.
	Off []fault.Mechanism
	// Plain means that the programs have no hooks. They can then only be signalled
	// and wiped, and workers must call fault.EnrolWorker.
	Plain bool
	// Env holds NAME=VALUE settings for the nodes, and WorkerEnv names the variables
	// that they pass on.
	Env, WorkerEnv []string
}

// A Cluster keeps its nodes running, as an init system would, but for those that
// it is told to hold down. It is safe for concurrent use.
type Cluster struct {
	dev    *dev.Cluster
	faults fault.Folder
	plain  bool
	nodes  map[string]*node
	stop   context.CancelFunc
	wg     sync.WaitGroup

	mu       sync.Mutex
	rules    fault.Rules
	lastRule fault.RuleID
}

type node struct {
	dev.Node
	mu   sync.Mutex // held while its process or its files are changed
	down bool
}

// Up founds a cluster, and returns once it is ready.
func Up(ctx context.Context, o Options) (_ *Cluster, err error) {
	c := &Cluster{plain: o.Plain, nodes: map[string]*node{}, rules: fault.Rules{Off: o.Off, Strained: true}}
	if c.faults, err = fault.NewFolder(filepath.Join(o.Dir, "faults")); err != nil {
		return nil, err
	}
	if err := c.faults.Set(c.rules); err != nil {
		return nil, err
	}
	c.dev, err = dev.Up(ctx, dev.Options{
		Dir: o.Dir, Binary: o.Binary, Shape: o.Shape, OwnIPs: !o.Plain, Attached: true, WorkerEnv: o.WorkerEnv,
		Env: func(n dev.Node) []string { return append(c.faults.Env(n.Name), o.Env...) },
	})
	if err != nil {
		return nil, fmt.Errorf("start a cluster: %w", err)
	}
	ctx, c.stop = context.WithCancel(ctx)
	for _, n := range c.dev.Nodes() {
		tended := &node{Node: n}
		c.nodes[n.Name] = tended
		c.wg.Go(func() {
			for Sleep(ctx, restartDelay) {
				c.revive(ctx, tended)
			}
		})
	}
	return c, nil
}

// revive starts a node that is not running and should be. One that ended by
// itself, as at a crash point, also loses what it had not synced.
func (c *Cluster) revive(ctx context.Context, n *node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.down && c.dev.PID(n.Name) == 0 && (c.plain || c.loseUnsynced(n.Name) == nil) {
		_ = c.dev.Start(ctx, n.Name) // Its log says why, and it is tried again.
	}
}

// Close kills every process, and keeps the files.
func (c *Cluster) Close() error {
	c.stop()
	c.wg.Wait()
	_, err := c.Signal(syscall.SIGKILL, func(fault.Process) bool { return true })
	for name := range c.nodes {
		err = errors.Join(err, c.dev.Kill(name))
	}
	return err
}

// Dir returns the cluster's folder.
func (c *Cluster) Dir() string { return c.dev.Dir() }

// Nodes lists the nodes, masters first.
func (c *Cluster) Nodes() []dev.Node { return c.dev.Nodes() }

// Names lists the nodes that have a role.
func (c *Cluster) Names(role client.Role) (names []string) {
	for _, n := range c.Nodes() {
		if n.Has(role) {
			names = append(names, n.Name)
		}
	}
	return names
}

// Logs lists the files, under Dir, that nodes and workers print to. A wipe takes
// a worker's, but its node's log still says how it ended.
func (c *Cluster) Logs() (paths []string) {
	for _, pattern := range []string{"logs/*.log", "nodes/*/workers/output/*/*.log"} {
		found, _ := fs.Glob(os.DirFS(c.Dir()), pattern) // The patterns are sound.
		paths = append(paths, found...)
	}
	return paths
}

// Client returns an admin client that starts with the first'th node, and goes on
// to others up to a count of nodes. Network faults do not stand in its way.
func (c *Cluster) Client(first, count int, options ...client.Option) (*client.Client, error) {
	cluster, err := client.LoadContext(c.dev.ContextPath())
	if err != nil {
		return nil, err
	}
	first %= len(cluster.Nodes)
	cluster.Nodes = slices.Concat(cluster.Nodes[first:], cluster.Nodes[:first])[:count]
	return client.New(cluster, options...)
}

// Kill ends nodes at one moment, and holds them down until Start. It reports
// whether any was running.
func (c *Cluster) Kill(names ...string) (ran bool, err error) {
	for _, name := range names {
		n := c.nodes[name]
		n.mu.Lock()
		n.down = true
		n.mu.Unlock()
	}
	killed, err := c.Signal(syscall.SIGKILL, func(p fault.Process) bool { return slices.Contains(names, p.Node) })
	for _, name := range names {
		err = errors.Join(err, c.dev.Kill(name))
	}
	return killed > 0, err
}

// Start lets go of nodes that were held down, and does not wait until they are ready.
func (c *Cluster) Start(ctx context.Context, names ...string) {
	for _, name := range names {
		n := c.nodes[name]
		n.mu.Lock()
		if n.down {
			n.down = false
			_ = c.dev.Start(ctx, name) // As in revive.
		}
		n.mu.Unlock()
	}
}

// Signal signals the nodes and workers that match, and returns their number.
func (c *Cluster) Signal(sig syscall.Signal, match func(fault.Process) bool) (int, error) {
	processes, err := c.faults.Processes()
	for name := range c.nodes {
		if pid := c.dev.PID(name); c.plain && pid != 0 {
			processes = append(processes, fault.Process{Node: name, PID: pid})
		}
	}
	signalled := 0
	for _, p := range processes {
		if match(p) && syscall.Kill(p.PID, sig) == nil {
			signalled++
		}
	}
	return signalled, err
}

// Lacks says what keeps a status from showing a whole cluster, in which every
// node is ready and all that is stored has all its copies. It returns "" if nothing does.
func (c *Cluster) Lacks(s client.Status) string {
	if s.Stale {
		return "there is no leader"
	}
	for _, n := range c.Nodes() {
		if !slices.ContainsFunc(s.Nodes, func(seen client.Node) bool { return seen.Name == n.Name && seen.Ready && seen.PID == c.dev.PID(n.Name) }) {
			return n.Name + " is not ready"
		}
	}
	for _, t := range s.Topologies {
		for _, log := range t.Logs {
			if log.Copies < s.Copies {
				return fmt.Sprintf("the log of %s has %d of %d copies", log.Task, log.Copies, s.Copies)
			}
		}
	}
	return ""
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
