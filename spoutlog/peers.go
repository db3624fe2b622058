package spoutlog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	dialTimeout = 2 * time.Second
	// hedgeDelay is how long a read waits for one keeper before it also asks the next.
	hedgeDelay = 200 * time.Millisecond
	maxIdle    = 2 // connections to one keeper
)

// transferTime is how long the other end may take over a frame of that size.
func transferTime(size int) time.Duration {
	return 5*time.Second + time.Duration(size>>20)*time.Second
}

// A conn is either end of a connection to a keeper.
type conn struct {
	net.Conn
	r *bufio.Reader
	w *bufio.Writer
}

func newConn(c net.Conn) *conn {
	return &conn{Conn: c, r: bufio.NewReader(c), w: bufio.NewWriterSize(c, 16<<10)}
}

// drop closes beneath TLS, whose own Close would wait for a frozen peer.
func (c *conn) drop() {
	if t, ok := c.Conn.(interface{ NetConn() net.Conn }); ok {
		t.NetConn().Close()
		return
	}
	c.Close()
}

// allow sets the deadline. It fails only on a closed conn, as the next use will.
func (c *conn) allow(d time.Duration) { _ = c.SetDeadline(time.Now().Add(d)) }

func (c *conn) exchange(req protocol.Request) (protocol.Reply, error) {
	c.allow(transferTime(record.Bytes(req.Records)))
	if err := protocol.WriteFrame(c.w, req, req.Records); err != nil {
		return protocol.Reply{}, err
	}
	if err := c.w.Flush(); err != nil {
		return protocol.Reply{}, err
	}
	reply, size, err := protocol.ReadHeader[protocol.Reply](c.r)
	if err == nil && size > 0 {
		c.allow(transferTime(size))
		reply.Records, err = protocol.ReadRecords(c.r, make([]byte, size))
	}
	return reply, err
}

// peers makes calls to keepers, over connections that it keeps.
type peers struct {
	dial Dialer

	mu      sync.Mutex
	members map[meta.NodeName]logmeta.Member // as last heard, alive or not
	idle    map[meta.NodeName][]*conn        // nil once closed
	// suspect nodes failed or dawdled in their last call, and are read from last.
	suspect map[meta.NodeName]bool
}

func newPeers(dial Dialer) *peers {
	return &peers{
		dial: dial, members: map[meta.NodeName]logmeta.Member{},
		idle: map[meta.NodeName][]*conn{}, suspect: map[meta.NodeName]bool{},
	}
}

func (p *peers) learn(members []logmeta.Member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range members {
		p.members[m.Node] = m
	}
}

func (p *peers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conns := range p.idle {
		for _, c := range conns {
			c.drop()
		}
	}
	p.idle = nil
}

// call makes one request. Its error names the node, and wraps any refusal.
func (p *peers) call(ctx context.Context, node meta.NodeName, req protocol.Request) (protocol.Reply, error) {
	reply, err := p.send(ctx, node, req)
	p.mu.Lock()
	p.suspect[node] = err != nil
	p.mu.Unlock()
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer")
	} else if err == nil && reply.Refusal != nil {
		err = reply.Refusal
	}
	if err != nil {
		return protocol.Reply{}, fmt.Errorf("%s: %w", node, err)
	}
	return reply, nil
}

func (p *peers) send(ctx context.Context, node meta.NodeName, req protocol.Request) (protocol.Reply, error) {
	for {
		c, reused, err := p.connect(ctx, node)
		if err != nil {
			return protocol.Reply{}, err
		}
		stop := context.AfterFunc(ctx, c.drop)
		reply, err := c.exchange(req)
		if stop() && err == nil {
			p.release(node, c)
			return reply, nil
		}
		c.drop()
		if ctx.Err() != nil {
			return protocol.Reply{}, ctx.Err()
		}
		// A kept connection may have died with an earlier run of the keeper.
		if !reused || errors.Is(err, os.ErrDeadlineExceeded) {
			return protocol.Reply{}, err
		}
	}
}

func (p *peers) connect(ctx context.Context, node meta.NodeName) (c *conn, reused bool, err error) {
	p.mu.Lock()
	member, known := p.members[node]
	if idle := p.idle[node]; len(idle) > 0 {
		c, p.idle[node] = idle[len(idle)-1], idle[:len(idle)-1]
	}
	p.mu.Unlock()
	if c != nil {
		return c, true, nil
	}
	if !known {
		return nil, false, errors.New("the node is down")
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := p.dial(ctx, member)
	if err != nil {
		return nil, false, err
	}
	return newConn(raw), false, nil
}

func (p *peers) release(node meta.NodeName, c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil || len(p.idle[node]) == maxIdle {
		c.drop()
		return
	}
	p.idle[node] = append(p.idle[node], c)
}

// read returns the next records of a segment, from whichever node has them.
func (p *peers) read(ctx context.Context, nodes []meta.NodeName, req protocol.Request) ([]record.Record, error) {
	req.Op = protocol.OpRead
	return p.fetch(ctx, nodes, req, func(records []record.Record) error { return protocol.CheckRead(records, req.From, req.To) })
}

// fetch asks one node after another for records that pass check, without
// waiting long for any.
func (p *peers) fetch(ctx context.Context, nodes []meta.NodeName, req protocol.Request, check func([]record.Record) error) ([]record.Record, error) {
	type result struct {
		records []record.Record
		err     error
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	results := make(chan result, len(nodes))
	var causes []string
	for untried := p.suspectsLast(nodes); len(causes) < len(nodes); {
		var hedge <-chan time.Time
		if len(untried) > 0 {
			node := untried[0]
			untried, hedge = untried[1:], time.After(hedgeDelay)
			wg.Go(func() {
				reply, err := p.call(ctx, node, req)
				if err == nil {
					if err = check(reply.Records); err != nil {
						err = fmt.Errorf("%s: %w", node, err)
					}
				}
				results <- result{reply.Records, err}
			})
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.records, nil
			}
			causes = append(causes, r.err.Error())
		case <-hedge:
		}
	}
	return nil, fmt.Errorf("no keeper can supply segment %d (%s)", req.Segment, strings.Join(causes, "; "))
}

func (p *peers) suspectsLast(nodes []meta.NodeName) []meta.NodeName {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sound, suspect []meta.NodeName
	for _, node := range nodes {
		if p.suspect[node] {
			suspect = append(suspect, node)
		} else {
			sound = append(sound, node)
		}
	}
	return append(sound, suspect...)
}

// fill brings a copy up to end with records from the sources. write sends a
// request to the copy's keeper, whose last reply is returned.
func (p *peers) fill(ctx context.Context, req protocol.Request, end logmeta.Position, sources []meta.NodeName, write func(protocol.Request) (protocol.Reply, error)) (protocol.Reply, error) {
	req.Op, req.Restore = protocol.OpWrite, true
	for {
		reply, err := write(req)
		if err != nil || !reply.Tail.Before(end) {
			return reply, err
		}
		req.Records, err = p.read(ctx, sources, protocol.Request{Log: req.Log, Segment: req.Segment, From: reply.Tail, To: end})
		if err != nil {
			return reply, err
		}
	}
}

// sources lists the nodes to read a sealed segment from: its keepers, then the
// rest, which may have a copy that the masters do not count.
func sources(g logmeta.Segment, c logmeta.Cluster) []meta.NodeName {
	var nodes []meta.NodeName
	for _, k := range g.Keepers {
		if _, alive := c.Member(k.Node); alive {
			nodes = append(nodes, k.Node)
		}
	}
	add := func(node meta.NodeName) {
		if !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	for _, k := range g.Keepers {
		add(k.Node)
	}
	for _, m := range c.Members {
		add(m.Node)
	}
	return nodes
}
