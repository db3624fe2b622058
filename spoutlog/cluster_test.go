package spoutlog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var testLog = meta.LogID{Topology: "words-1", Task: "lines/0"}

// A cluster is real keepers on loopback, with masters in memory.
type cluster struct {
	t      testing.TB
	copies int
	nodes  []*node

	mu      sync.Mutex
	version uint64
	state   logmeta.State
	limit   int64
	down    bool // the masters
	deaf    bool // they apply changes, and their replies are lost
	stopped bool
	purged  bool
}

type node struct {
	name     meta.NodeName
	dir      string
	addr     string
	output   lockedBuffer
	received atomic.Int64
	frozen   atomic.Bool
	delay    atomic.Int64 // before each reply, in nanoseconds

	// The cluster's lock guards these.
	keeper   *spoutlog.Keeper // nil while stopped
	listed   logmeta.DiskID   // a stopped node that the masters take for alive
	draining bool
	stop     func()
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func newCluster(t testing.TB, nodes, copies int) *cluster {
	c := &cluster{t: t, copies: copies}
	for i := range nodes {
		c.nodes = append(c.nodes, &node{name: meta.NodeName(fmt.Sprintf("n%d", i)), dir: t.TempDir()})
	}
	for _, n := range c.nodes {
		c.start(n)
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for t.Context().Err() == nil {
			c.publish()
			time.Sleep(20 * time.Millisecond)
		}
	})
	t.Cleanup(func() {
		wg.Wait()
		for _, n := range c.nodes {
			c.kill(n)
			if t.Failed() {
				t.Logf("%s logged:\n%s", n.name, n.output.String())
			}
		}
	})
	return c
}

func (c *cluster) with(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.version++
}

// start gives the node a new port, under the same address: see dial.
func (c *cluster) start(n *node) {
	c.t.Helper()
	keeper, err := spoutlog.OpenKeeper(spoutlog.KeeperConfig{
		Dir: n.dir, Node: n.name, Masters: c, Dial: c.dial, Logger: slog.New(slog.NewTextHandler(&n.output, nil)),
	})
	if err != nil {
		c.t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		c.t.Fatal(err)
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				keeper.Serve(&faultyConn{Conn: conn, node: n}, func(id meta.TopologyID) bool { return id == testLog.Topology })
			})
		}
	})
	c.with(func() {
		n.keeper, n.addr, n.listed = keeper, listener.Addr().String(), ""
		n.stop = func() {
			listener.Close()
			if err := keeper.Close(); err != nil {
				c.t.Error(err)
			}
			wg.Wait()
		}
	})
}

func (c *cluster) kill(n *node) {
	stop := func() {}
	c.with(func() {
		if n.keeper != nil {
			stop, n.keeper = n.stop, nil
		}
	})
	stop()
}

// killUnnoticed leaves the node among the members.
func (c *cluster) killUnnoticed(n *node) {
	c.with(func() { n.listed = n.keeper.Disk() })
	c.kill(n)
}

func (c *cluster) wipe(n *node) {
	c.kill(n)
	if err := os.RemoveAll(n.dir); err != nil {
		c.t.Fatal(err)
	}
	c.start(n)
}

type faultyConn struct {
	net.Conn
	node   *node
	closed atomic.Bool
}

func (f *faultyConn) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	for f.node.frozen.Load() && !f.closed.Load() {
		time.Sleep(5 * time.Millisecond)
	}
	f.node.received.Add(int64(n))
	return n, err
}

func (f *faultyConn) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(f.node.delay.Load()))
	return f.Conn.Write(p)
}

func (f *faultyConn) Close() error {
	f.closed.Store(true)
	return f.Conn.Close()
}

// dial never tries the port of a stopped node, which another process may have taken.
func (c *cluster) dial(ctx context.Context, to logmeta.Member) (net.Conn, error) {
	c.mu.Lock()
	n := c.node(meta.NodeName(to.Addr))
	addr, running := n.addr, n.keeper != nil
	c.mu.Unlock()
	if !running {
		return nil, errors.New("connection refused")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func (c *cluster) node(name meta.NodeName) *node {
	return c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == name })]
}

func (c *cluster) layoutLocked() logmeta.Layout {
	layout := logmeta.Layout{Cluster: logmeta.Cluster{Version: c.version, Copies: c.copies}, State: c.state}
	for _, n := range c.nodes {
		disk := n.listed
		if n.keeper != nil {
			disk = n.keeper.Disk()
		}
		if disk != "" {
			layout.Members = append(layout.Members, logmeta.Member{Keeper: logmeta.Keeper{Node: n.name, Disk: disk}, Addr: string(n.name), Draining: n.draining})
		}
	}
	return layout
}

func (c *cluster) layout() logmeta.Layout {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.layoutLocked()
}

func (c *cluster) Layout(context.Context, meta.LogID) (logmeta.Layout, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down {
		return logmeta.Layout{}, rpc.Errorf(rpc.Unavailable, "no leader")
	}
	return c.layoutLocked(), nil
}

func (c *cluster) Change(_ context.Context, _ meta.LogID, change logmeta.Change) (layout logmeta.Layout, err error) {
	c.with(func() {
		if c.down {
			err = rpc.Errorf(rpc.Unavailable, "no leader")
		} else if c.state, err = c.state.Apply(change, c.copies); c.deaf {
			err = rpc.Errorf(rpc.Unknown, "leadership was lost")
		}
	})
	return c.layout(), err
}

func (c *cluster) trim(offset meta.Offset) { c.with(func() { c.state = c.state.Trim(offset) }) }

func (c *cluster) publish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := logmeta.View{Cluster: c.layoutLocked().Cluster}
	if !c.purged {
		view.Topologies = map[meta.TopologyID]logmeta.Topology{
			testLog.Topology: {DiskLimit: c.limit, Stopped: c.stopped, Logs: map[meta.TaskName]logmeta.State{testLog.Task: c.state}},
		}
	}
	for _, n := range c.nodes {
		if n.keeper != nil && !c.down && !n.frozen.Load() {
			n.keeper.Observe(view)
		}
	}
}

// keepers returns the nodes of the last segment.
func (c *cluster) keepers() []*node {
	segments := c.layout().State.Segments
	var nodes []*node
	for _, k := range segments[len(segments)-1].Keepers {
		nodes = append(nodes, c.node(k.Node))
	}
	return nodes
}

func (c *cluster) awaitRepair() {
	c.t.Helper()
	eventually(c.t, "every segment has all its copies", func() bool {
		layout := c.layout()
		return layout.State.Health(layout.Cluster).Short == 0 && len(layout.State.Open()) < 2
	})
}

func (n *node) files() []string {
	files, _ := filepath.Glob(filepath.Join(n.dir, "*.db"))
	return files
}

func (n *node) usage() (total int64) {
	for _, f := range n.files() {
		if info, err := os.Stat(f); err == nil {
			total += info.Size()
		}
	}
	return total
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// A source appends numbered entries, and remembers what the log must hold.
type source struct {
	t       testing.TB
	writer  func() *spoutlog.Writer
	w       *spoutlog.Writer
	ctx     context.Context
	sizes   []int // of each entry; every entry counts two records
	cursors spoutlog.Cursors
}

func newSource(t testing.TB, writer func() *spoutlog.Writer) *source {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	s := &source{t: t, writer: writer, ctx: ctx, cursors: spoutlog.Cursors{}}
	s.reopen()
	return s
}

func (c *cluster) writer() *spoutlog.Writer {
	return spoutlog.NewWriter(c.config())
}

func (c *cluster) source() *source { return newSource(c.t, c.writer) }

func (s *source) end() meta.Offset { return meta.Offset(2 * len(s.sizes)) }

func entryData(index, size int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "entry %07d, ", index), size/15+1)[:size]
}

// reopen replaces the writer, and checks what the new one recovers.
func (s *source) reopen() {
	s.t.Helper()
	if s.w != nil {
		s.w.Close()
	}
	s.w = s.writer()
	s.t.Cleanup(s.w.Close)
	end, cursors, err := s.w.Open(s.ctx)
	if err != nil {
		s.t.Fatal(err)
	}
	if end != s.end() || !maps.EqualFunc(cursors, s.cursors, bytes.Equal) {
		s.t.Fatalf("recovered offset %d and %d cursors, want %d and %d with the same values", end, len(cursors), s.end(), len(s.cursors))
	}
}

func (s *source) tryAppend(size int, cursors spoutlog.Cursors) error {
	var entries []spoutlog.Entry
	if size > 0 {
		entries = append(entries, spoutlog.Entry{Count: 2, Data: entryData(len(s.sizes), size)})
	}
	if err := s.w.Append(s.ctx, entries, cursors); err != nil {
		return err
	}
	if size > 0 {
		s.sizes = append(s.sizes, size)
	}
	for name, value := range cursors {
		if s.cursors[name] = value; value == nil {
			delete(s.cursors, name)
		}
	}
	return nil
}

func (s *source) tryAppends(n, size int) error {
	for range n {
		if err := s.tryAppend(size, spoutlog.Cursors{"position": fmt.Append(nil, len(s.sizes))}); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) append(n, size int) {
	s.t.Helper()
	if err := s.tryAppends(n, size); err != nil {
		s.t.Fatal(err)
	}
}

// appendUntilStalled starts appends, waits for a stall that mentions cause, and
// returns a function that waits for them to finish.
func (s *source) appendUntilStalled(n, size int, cause string) (finish func()) {
	s.t.Helper()
	done := make(chan error, 1)
	go func() { done <- s.tryAppends(n, size) }()
	eventually(s.t, "the writer stalls with "+cause, func() bool { return strings.Contains(s.w.Stalled(), cause) })
	if len(done) > 0 {
		s.t.Fatalf("the appends returned %v, though %s", <-done, s.w.Stalled())
	}
	return func() {
		s.t.Helper()
		if err := <-done; err != nil {
			s.t.Fatal(err)
		}
	}
}

// verify reopens the log, and reads it from an offset.
func (s *source) verify(from meta.Offset) {
	s.t.Helper()
	s.reopen()
	i := int(from / 2)
	for e, err := range s.w.Read(s.ctx, from) {
		if err != nil {
			s.t.Fatal(err)
		}
		if i >= len(s.sizes) || e.Count != 2 || !bytes.Equal(e.Data, entryData(i, s.sizes[i])) {
			s.t.Fatalf("entry %d is wrong: %d records, %.40q", i, e.Count, e.Data)
		}
		i++
	}
	if i != len(s.sizes) {
		s.t.Fatalf("read up to entry %d of %d", i, len(s.sizes))
	}
}
