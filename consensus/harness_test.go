package consensus

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// The state machine under test keeps the numbers that it is given, and answers
// with how many it has.
type (
	command struct {
		N   int    `json:"n"`
		Pad string `json:"pad,omitempty"`
	}
	numbers = Group[[]int, command, int]
)

func record(state []int, c command) ([]int, int) {
	return append(slices.Clip(state), c.N), len(state) + 1
}

var quiet = slog.New(slog.DiscardHandler)

// A cluster is members on loopback, by name.
type cluster struct {
	*testing.T
	root          string
	snapshotEvery uint64
	running       map[string]*numbers
	proposed      []int

	mu    sync.Mutex
	addrs map[string]string
}

func (c *cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// newCluster founds a group on the first name, and gives the others their votes.
func newCluster(t *testing.T, snapshotEvery uint64, names ...string) *cluster {
	c := &cluster{T: t, root: t.TempDir(), snapshotEvery: snapshotEvery, running: map[string]*numbers{}, addrs: map[string]string{}, proposed: []int{0}}
	t.Cleanup(func() {
		for name := range c.running {
			c.stop(name)
		}
	})
	c.check(Found(c.dir(names[0]), names[0], command{}, quiet))
	c.start(names[0])
	for _, name := range names[1:] {
		c.seat(c.start(name).ID())
	}
	c.agree()
	return c
}

func (c *cluster) dir(name string) string { return filepath.Join(c.root, name) }

func (c *cluster) start(name string) *numbers {
	c.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.check(err)
	g, err := Open(Config[[]int, command, int]{
		Dir: c.dir(name), Name: name, Apply: record, Publish: func(uint64, []int) {},
		Listener: listener, Dial: c.dial, Log: quiet, SnapshotEvery: c.snapshotEvery,
	})
	c.check(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addrs[name], c.running[name] = listener.Addr().String(), g
	return g
}

func (c *cluster) dial(ctx context.Context, name string) (net.Conn, error) {
	c.mu.Lock()
	addr, ok := c.addrs[name]
	c.mu.Unlock()
	if !ok {
		return nil, errors.New("it is down")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func (c *cluster) stop(name string) {
	c.Helper()
	c.mu.Lock()
	delete(c.addrs, name)
	c.mu.Unlock()
	g := c.running[name]
	delete(c.running, name)
	c.check(g.Close())
}

func (c *cluster) await(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

// lead calls do with one member after another, until it works on the leader.
func (c *cluster) lead(do func(context.Context, *numbers) error) (leader string) {
	c.Helper()
	c.await("a leader takes it", func() bool {
		for name, g := range c.running {
			ctx, cancel := context.WithTimeout(c.Context(), time.Second)
			id, _ := g.Leader()
			worked := id == g.ID() && g.Barrier(ctx) == nil && do(ctx, g) == nil
			if cancel(); worked {
				leader = name
				return true
			}
		}
		return false
	})
	return leader
}

func (c *cluster) leader() string {
	return c.lead(func(context.Context, *numbers) error { return nil })
}

func (c *cluster) follower() string {
	leader := c.leader()
	for name := range c.running {
		if name != leader {
			return name
		}
	}
	panic("there is no follower")
}

func (c *cluster) seat(id ID) {
	c.lead(func(ctx context.Context, g *numbers) error { return g.Add(ctx, id) })
	c.lead(func(ctx context.Context, g *numbers) error { return g.Promote(ctx, id) })
}

// propose commits the next numbers, each once.
func (c *cluster) propose(count int) {
	c.Helper()
	for range count {
		n := len(c.proposed)
		c.proposed = append(c.proposed, n)
		c.lead(func(ctx context.Context, g *numbers) error {
			if _, state := g.State(); len(state) > n {
				return nil // An attempt whose outcome was unknown was committed.
			}
			length, err := g.Propose(ctx, command{N: n})
			if err == nil && length != n+1 {
				c.Fatalf("command %d gave %d", n, length)
			}
			return err
		})
	}
}

// agree waits until every running member has all that was proposed, and no more.
func (c *cluster) agree() {
	c.Helper()
	var last Hash
	for name, g := range c.running {
		c.await(name+" has every command", func() bool {
			_, state := g.State()
			return slices.Equal(state, c.proposed)
		})
		hashes, err := g.Hashes()
		c.check(err)
		if own := hashes[len(hashes)-1]; last != (Hash{}) && own != last {
			c.Fatalf("%s has %v, and another %v", name, own, last)
		}
		last = hashes[len(hashes)-1]
	}
}

// failure waits for a member to stop by itself.
func (c *cluster) failure(name string) error {
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	return c.running[name].Lead(ctx, func(context.Context) {})
}
