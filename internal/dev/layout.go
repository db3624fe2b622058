package dev

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/spate-stream/spate/client"
)

// MaxNodes bounds a dev cluster.
const MaxNodes = 64

// A Shape is how many nodes of each kind a cluster has.
type Shape struct {
	// Masters and Workers have one role each, and are named master-N and worker-N.
	Masters, Workers int
	// Nodes have both roles, and are named node-N. Past the third they only work.
	Nodes int
}

// DefaultShape is that of a new cluster for which none is given.
var DefaultShape = Shape{Masters: 3, Workers: 3}

// Check reports whether a cluster can have this shape.
func (s Shape) Check() error {
	switch {
	case min(s.Masters, s.Workers, s.Nodes) < 0 || max(s.Masters, s.Workers, s.Nodes, s.Masters+s.Workers) > MaxNodes:
		return fmt.Errorf("a dev cluster has 1 to %d nodes", MaxNodes)
	case s.Nodes > 0 && s.Masters+s.Workers > 0:
		return errors.New("give either nodes with both roles, or masters and workers")
	case s.Nodes == 0 && !slices.Contains([]int{1, 3, 5}, s.Masters):
		return fmt.Errorf("a cluster has 1, 3 or 5 masters, not %d", s.Masters)
	case s.Nodes == 0 && s.Workers == 0:
		return errors.New("a cluster needs at least one worker node")
	}
	return nil
}

func (s Shape) String() string {
	if s.Nodes > 0 {
		return fmt.Sprintf("--nodes %d", s.Nodes)
	}
	return fmt.Sprintf("--masters %d --workers %d", s.Masters, s.Workers)
}

// copies is the most copies of a log, up to three, that the workers can hold.
// The number is odd, since two copies survive no more failures than one.
func (s Shape) copies() int { return trioOrOne(s.Workers + s.Nodes) }

func trioOrOne(n int) int {
	if n >= 3 {
		return 3
	}
	return 1
}

// A Node is one member of a dev cluster.
type Node struct {
	Name  string         `json:"name"`
	Roles []client.Role  `json:"roles"`
	Addr  netip.AddrPort `json:"addr"`
}

// Has reports whether the node has a role.
func (n Node) Has(role client.Role) bool { return slices.Contains(n.Roles, role) }

const layoutFormat = 1

// A layout is the JSON in dev.json.
type layout struct {
	Format int    `json:"format"`
	Shape  Shape  `json:"shape"`
	Nodes  []Node `json:"nodes"`
	// Formed means that every node has joined, and that the join token lasts.
	Formed bool `json:"formed"`
}

// ErrNoCluster means that a folder holds no dev cluster.
var ErrNoCluster = errors.New("no dev cluster")

func readLayout(dir string) (layout, error) {
	var l layout
	path := filepath.Join(dir, layoutFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, fmt.Errorf("%w is in %s; start one with: spate dev up --dir %s", ErrNoCluster, dir, dir)
	} else if err != nil {
		return l, err
	}
	if err := json.Unmarshal(data, &l); err != nil {
		return l, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if l.Format != layoutFormat {
		return l, fmt.Errorf("%s has format %d, and this release reads format %d", path, l.Format, layoutFormat)
	}
	return l, nil
}

func (l layout) write(dir string) error {
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, layoutFile), append(data, '\n'), 0o600)
}

func newLayout(shape Shape, ownIPs bool) (layout, error) {
	l := layout{Format: layoutFormat, Shape: cmp.Or(shape, DefaultShape)}
	if err := l.Shape.Check(); err != nil {
		return l, err
	}
	add := func(prefix string, from, to int, roles ...client.Role) {
		for i := from; i < to; i++ {
			l.Nodes = append(l.Nodes, Node{Name: fmt.Sprintf("%s-%d", prefix, i+1), Roles: roles})
		}
	}
	voters := min(l.Shape.Nodes, trioOrOne(l.Shape.Nodes))
	add("master", 0, l.Shape.Masters, client.RoleMaster)
	add("worker", 0, l.Shape.Workers, client.RoleWorker)
	add("node", 0, voters, client.RoleMaster, client.RoleWorker)
	add("node", voters, l.Shape.Nodes, client.RoleWorker)

	// The ports are below those that the system hands out by itself, so that no
	// passing connection takes the port of a node that is down.
	const firstPort, ports = 10000, 20000
	candidates := rand.Perm(ports)[:4*MaxNodes]
	for i := range l.Nodes {
		ip := netip.AddrFrom4([4]byte{127, 0, 0, 1})
		if ownIPs {
			ip = netip.AddrFrom4([4]byte{127, 0, 0, byte(11 + i)})
		}
		for !l.Nodes[i].Addr.IsValid() {
			addr := netip.AddrPortFrom(ip, uint16(firstPort+candidates[0]))
			candidates = candidates[1:]
			if err := checkFree(addr); err == nil {
				l.Nodes[i].Addr = addr
			} else if len(candidates) <= len(l.Nodes) {
				return l, fmt.Errorf("find a free port: %w", err)
			}
		}
	}
	return l, nil
}

func checkFree(addr netip.AddrPort) error {
	tcp, err := net.Listen("tcp", addr.String())
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", addr.String())
	if err != nil {
		return err
	}
	return udp.Close()
}
