// Package dev runs a cluster of real processes on one machine's loopback, for
// `spate dev`, the demo, tests, benchmarks and the chaos harness.
//
// A cluster's folder holds:
//
//	dev.json        the nodes and their addresses
//	context.yaml    an admin context
//	join-token      lets a node whose data was wiped join again
//	nodes/NAME/     a node's data
//	logs/NAME.log   what the node printed
//	run/NAME.pid    locked while the node runs
package dev

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/pki"
)

const (
	layoutFile  = "dev.json"
	contextFile = "context.yaml"
	tokenFile   = "join-token"

	readyTimeout = time.Minute
	pollInterval = 10 * time.Millisecond
	// joinTTL outlasts any dev cluster.
	joinTTL = 10 * 365 * 24 * time.Hour
)

// Options say where a cluster is and how its nodes are run.
type Options struct {
	Dir string
	// Shape is used for a new cluster. For an old one it must be zero or the same.
	Shape Shape
	// OwnIPs gives each node of a new cluster a loopback address of its own, from
	// 127.0.0.11 up. On macOS those must first be added to lo0.
	OwnIPs bool

	// Binary is the spate program. It defaults to the running one.
	Binary string
	// Env, unless nil, is asked at each start of a node for NAME=VALUE settings to
	// add to this process's.
	Env func(node Node) []string
	// WorkerEnv names the variables that nodes pass on to their workers.
	WorkerEnv []string
	// Attached makes the nodes stop when this process ends, however it does.
	Attached bool
}

// A Cluster is a handle on a dev cluster, whose nodes may or may not be running.
// It is safe for concurrent use, on different nodes.
type Cluster struct {
	options Options
	layout  layout
}

// Open returns the cluster in o.Dir and starts nothing, or fails with ErrNoCluster.
func Open(o Options) (*Cluster, error) {
	c, err := newCluster(o)
	if err != nil {
		return nil, err
	}
	if c.layout, err = readLayout(c.Dir()); err != nil {
		return nil, err
	}
	return c, nil
}

func newCluster(o Options) (c *Cluster, err error) {
	if o.Dir == "" {
		return nil, errors.New("a dev cluster needs a folder")
	}
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return nil, err
	}
	if o.Binary == "" {
		o.Binary, err = os.Executable()
	} else {
		o.Binary, err = filepath.Abs(o.Binary)
	}
	return &Cluster{options: o}, err
}

// Up founds the cluster in o.Dir if there is none, starts the nodes that are
// not running, and returns once all are ready. If it fails, it stops those again.
func Up(ctx context.Context, o Options) (*Cluster, error) {
	c, err := newCluster(o)
	if err != nil {
		return nil, err
	}
	for _, dir := range []string{"nodes", "logs", "run"} {
		if err := os.MkdirAll(c.path(dir), 0o700); err != nil {
			return nil, err
		}
	}
	lock := flock.New(c.path("run", "up.lock"))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return nil, fmt.Errorf("wait for another start of the cluster: %w", err)
	}
	defer lock.Close()

	if c.layout, err = readLayout(c.Dir()); errors.Is(err, ErrNoCluster) {
		err = c.found(ctx)
	}
	if err != nil {
		return nil, err
	}
	if o.Shape != (Shape{}) && o.Shape != c.layout.Shape {
		return nil, fmt.Errorf("the cluster in %s was made with %s; leave out the sizes to resume it, or choose another folder", c.Dir(), c.layout.Shape)
	}
	down := slices.DeleteFunc(c.Nodes(), func(n Node) bool { return c.PID(n.Name) != 0 })
	if err := c.bringUp(ctx, down); err != nil {
		return nil, errors.Join(err, c.stopAll(down))
	}
	return c, nil
}

// found makes the first node's data, the context and a first join token.
func (c *Cluster) found(ctx context.Context) (err error) {
	if c.layout, err = newLayout(c.options.Shape, c.options.OwnIPs); err != nil {
		return err
	}
	if _, err := os.Lstat(c.ContextPath()); err == nil {
		return fmt.Errorf("%s exists, and belongs to no dev cluster; choose another folder", c.ContextPath())
	}
	first := c.layout.Nodes[0]
	cmd := c.command(first, "cluster", "init",
		"--cluster", "dev-"+strings.ToLower(rand.Text()[:4]),
		"--copies", strconv.Itoa(c.layout.Shape.copies()))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	token, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("found the cluster: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	cluster, err := client.LoadContext(filepath.Join(c.NodeDir(first.Name), contextFile))
	if err != nil {
		return err
	}
	cluster.Nodes = nil
	for _, n := range c.layout.Nodes {
		cluster.Nodes = append(cluster.Nodes, n.Addr.String())
	}
	if err := errors.Join(c.saveToken(token), cluster.Save(c.ContextPath())); err != nil {
		return err
	}
	if err := c.layout.write(c.Dir()); err != nil {
		return err
	}
	return ctx.Err()
}

func (c *Cluster) saveToken(token []byte) error {
	return pki.WriteSecret(c.path(tokenFile), token)
}

func (c *Cluster) bringUp(ctx context.Context, nodes []Node) error {
	for _, n := range nodes {
		if err := c.Start(ctx, n.Name); err != nil {
			return err
		}
	}
	if err := c.AwaitReady(ctx); err != nil || c.layout.Formed {
		return err
	}
	// The first token expires, and names only the first master.
	api, err := c.Client()
	if err != nil {
		return err
	}
	defer api.Close()
	token, err := api.CreateToken(ctx, client.TokenRequest{Scope: client.ScopeJoin, TTL: joinTTL.String(), Note: "spate dev"})
	if err != nil {
		return err
	}
	if err := c.saveToken([]byte(token.Secret + "\n")); err != nil {
		return err
	}
	c.layout.Formed = true
	return c.layout.write(c.Dir())
}

// AwaitReady returns once the leader says that the present processes of the
// named nodes, or else of all, are ready. It fails if one of them is not running.
func (c *Cluster) AwaitReady(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		names = c.names()
	}
	api, err := c.Client(client.WithPatience(0))
	if err != nil {
		return err
	}
	defer api.Close()
	for deadline := time.Now().Add(readyTimeout); ; {
		status, err := api.Status(ctx, "")
		var waiting []string
		for _, name := range names {
			pid := c.PID(name)
			if pid == 0 {
				return c.stoppedError(name)
			}
			if err != nil || status.Stale || !slices.ContainsFunc(status.Nodes, func(n client.Node) bool {
				return n.Name == name && n.Ready && n.PID == pid
			}) {
				waiting = append(waiting, name)
			}
		}
		if len(waiting) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("not ready after %s: %s%s", readyTimeout, strings.Join(waiting, ", "), c.logTail(waiting[0])), err)
		}
		if err := pause(ctx, 3*pollInterval); err != nil {
			return fmt.Errorf("wait for %s: %w", strings.Join(waiting, ", "), err)
		}
	}
}

// HasQuorum reports whether a majority of the masters is running.
func (c *Cluster) HasQuorum() bool {
	masters, running := 0, 0
	for _, n := range c.layout.Nodes {
		if n.Has(client.RoleMaster) {
			masters++
			if c.PID(n.Name) != 0 {
				running++
			}
		}
	}
	return running > masters/2
}

// Dir returns the cluster's folder, as an absolute path.
func (c *Cluster) Dir() string { return c.options.Dir }

// Nodes lists the nodes, masters first.
func (c *Cluster) Nodes() []Node { return slices.Clone(c.layout.Nodes) }

// NodeDir returns a node's data directory.
func (c *Cluster) NodeDir(name string) string { return c.path("nodes", name) }

// LogPath returns the file that a node prints to.
func (c *Cluster) LogPath(name string) string { return c.path("logs", name+".log") }

// ContextPath returns the file that holds the cluster's admin context.
func (c *Cluster) ContextPath() string { return ContextPath(c.Dir()) }

// ContextPath returns the context file of the cluster in dir.
func ContextPath(dir string) string { return filepath.Join(dir, contextFile) }

// Client returns a new admin client, which the caller closes.
func (c *Cluster) Client(options ...client.Option) (*client.Client, error) {
	return client.Open(c.ContextPath(), options...)
}

func (c *Cluster) path(elem ...string) string { return filepath.Join(c.Dir(), filepath.Join(elem...)) }

func (c *Cluster) names() []string {
	var names []string
	for _, n := range c.layout.Nodes {
		names = append(names, n.Name)
	}
	return names
}

func (c *Cluster) node(name string) (Node, error) {
	if i := slices.Index(c.names(), name); i >= 0 {
		return c.layout.Nodes[i], nil
	}
	return Node{}, fmt.Errorf("the cluster in %s has no node %q; it has %s", c.Dir(), name, strings.Join(c.names(), ", "))
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
