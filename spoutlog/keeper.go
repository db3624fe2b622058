package spoutlog

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/internal/store"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	idleTimeout = time.Minute
	// tidyPeriod is how often the last view is used again if no other comes.
	tidyPeriod = 250 * time.Millisecond
	// A scrub starts with the keeper. The next follows after minScrubRest, or
	// after scrubRestFactor times as long as the last one took.
	minScrubRest    = 10 * time.Second
	scrubRestFactor = 20
)

// KeeperConfig describes a Keeper. Logger may be nil.
type KeeperConfig struct {
	// Dir is the keeper's alone: it deletes the log files there that it does not know.
	Dir  string
	Node meta.NodeName
	// Masters takes the keeper's changes, which no incarnation guards.
	Masters Masters
	Dial    Dialer
	Logger  *slog.Logger
}

// A Keeper holds one node's copies of spout logs. It is safe for concurrent use.
type Keeper struct {
	node    meta.NodeName
	masters Masters
	logger  *slog.Logger
	store   *store.Store
	peers   *peers
	buffers sync.Pool // of *[]byte, for the records of a request

	view                 atomic.Pointer[logmeta.View]
	tidyWake, repairWake chan struct{}

	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex // orders Serve's use of wg before Close's
	wg     sync.WaitGroup
}

// OpenKeeper checks the directory, which it creates if need be. Damaged files
// are not an error: they are logged and set aside.
func OpenKeeper(cfg KeeperConfig) (*Keeper, error) {
	logger := orDiscard(cfg.Logger)
	s, err := store.Open(cfg.Dir, logger)
	if err != nil {
		return nil, fmt.Errorf("open the spout logs: %w", err)
	}
	k := &Keeper{
		node: cfg.Node, masters: cfg.Masters, logger: logger, store: s, peers: newPeers(cfg.Dial),
		buffers:  sync.Pool{New: func() any { return new([]byte) }},
		tidyWake: make(chan struct{}, 1), repairWake: make(chan struct{}, 1),
	}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	k.wg.Go(k.tidy)
	k.wg.Go(k.repair)
	k.wg.Go(k.scrub)
	return k, nil
}

// Close stops the Keeper, drops its connections and waits for its goroutines.
func (k *Keeper) Close() error {
	k.mu.Lock()
	k.cancel()
	k.mu.Unlock()
	k.wg.Wait()
	k.peers.close()
	return k.store.Close()
}

// Disk returns the disk id. It can change at any time, so report it regularly.
func (k *Keeper) Disk() logmeta.DiskID { return k.store.Disk() }

// Pressed reports whether a topology's logs fill half of its disk limit here, or
// the disk is nearly full. Records that are kept only in case should then go.
func (k *Keeper) Pressed(id meta.TopologyID) bool { return k.store.Pressed(id) }

// Observe hands over the latest view, which must not be changed afterwards. It
// does not block. Disk space is freed only as fast as views arrive.
func (k *Keeper) Observe(view logmeta.View) {
	k.peers.learn(view.Members)
	k.view.Store(&view)
	signal(k.tidyWake)
	signal(k.repairWake)
}

func (k *Keeper) tidy() {
	ticker := time.NewTicker(tidyPeriod)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-k.ctx.Done():
			return
		case <-k.tidyWake:
		case <-ticker.C:
		}
		if view := k.view.Load(); view != nil {
			err := k.store.Tidy(*view)
			if err != nil && !failing {
				k.logger.Warn("spout logs cannot be trimmed", "error", err)
			}
			failing = err != nil
		}
	}
}

func (k *Keeper) scrub() {
	for {
		start := time.Now()
		k.store.Scrub(k.ctx)
		if !sleep(k.ctx, max(minScrubRest, scrubRestFactor*time.Since(start))) {
			return
		}
	}
}

// Serve answers a connection until it or the Keeper closes, then closes it. The
// peer may touch only the logs of the topologies that allowed accepts.
func (k *Keeper) Serve(raw net.Conn, allowed func(meta.TopologyID) bool) {
	c := newConn(raw)
	defer c.drop()
	k.mu.Lock()
	if k.ctx.Err() != nil {
		k.mu.Unlock()
		return
	}
	k.wg.Add(1)
	k.mu.Unlock()
	defer k.wg.Done()
	defer context.AfterFunc(k.ctx, c.drop)()

	for {
		if err := k.serveOne(c, allowed); err != nil {
			k.logger.Debug("a connection to the log keeper ended", "peer", raw.RemoteAddr(), "error", err)
			return
		}
	}
}

func (k *Keeper) serveOne(c *conn, allowed func(meta.TopologyID) bool) error {
	c.allow(idleTimeout)
	req, size, err := protocol.ReadHeader[protocol.Request](c.r)
	if err != nil {
		return err
	}
	c.allow(transferTime(size))
	var reply protocol.Reply
	if allowed(req.Log.Topology) {
		buf := k.buffers.Get().(*[]byte)
		defer k.buffers.Put(buf)
		*buf = slices.Grow((*buf)[:0], size)[:size]
		if req.Records, err = protocol.ReadRecords(c.r, *buf); err != nil {
			return err
		}
		reply, err = k.answer(req)
	} else {
		if _, err := io.CopyN(io.Discard, c.r, int64(size)); err != nil {
			return err
		}
		err = protocol.Refuse(protocol.Failed, "these credentials are not for that topology")
	}
	if err != nil {
		reply = protocol.Reply{Refusal: &protocol.Refusal{Reason: protocol.ReasonOf(err), Message: err.Error()}}
	}
	c.allow(transferTime(record.Bytes(reply.Records)))
	if err := protocol.WriteFrame(c.w, reply, reply.Records); err != nil {
		return err
	}
	return c.w.Flush()
}

func (k *Keeper) answer(req protocol.Request) (protocol.Reply, error) {
	switch req.Op {
	case protocol.OpFence, protocol.OpWrite:
		return k.store.Update(req, rules().Serve)
	case protocol.OpRead:
		records, err := k.store.Read(req)
		return protocol.Reply{Records: records}, err
	case protocol.OpCursors:
		base, err := k.store.Cursors(req)
		return protocol.Reply{Records: []record.Record{base}}, err
	}
	return protocol.Reply{}, protocol.Refuse(protocol.Failed, "this release has no operation %.32q", req.Op)
}
