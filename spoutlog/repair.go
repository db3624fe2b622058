package spoutlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	parallelRepairs = 2
	// repairTurn bounds one attempt, so that a long or stuck repair starves no
	// other. The next attempt resumes it.
	repairTurn = 15 * time.Second
	// repairRest lets a view catch up with the repairs just made.
	repairRest = 200 * time.Millisecond
	// repairWarning is the least time between two warnings about repairs.
	repairWarning = 30 * time.Second
)

// repair makes this node's share of the copies that the cluster lacks.
func (k *Keeper) repair() {
	var warned time.Time
	for {
		select {
		case <-k.ctx.Done():
			return
		case <-k.repairWake:
		}
		view, self := k.view.Load(), logmeta.Keeper{Node: k.node, Disk: k.Disk()}
		repairs := protocol.Repairs(*view, self)
		if len(repairs) == 0 || fault.Off(fault.LogRepair) {
			continue
		}
		var g errgroup.Group
		g.SetLimit(parallelRepairs)
		for _, r := range repairs {
			g.Go(func() error {
				ctx, cancel := context.WithTimeout(k.ctx, repairTurn)
				defer cancel()
				if r.Segment.Sealed() {
					return k.adopt(ctx, view.Cluster, self, r)
				}
				return k.seal(ctx, r)
			})
		}
		if err := g.Wait(); err != nil && k.ctx.Err() == nil {
			signal(k.repairWake)
			if time.Since(warned) > repairWarning {
				warned = time.Now()
				k.logger.Warn("a lost copy of a spout log is not yet made again", "error", err)
			}
		}
		sleep(k.ctx, repairRest)
	}
}

var errObsolete = errors.New("the segment is trimmed")

// adopt copies what this disk lacks of a sealed segment, and tells the masters.
func (k *Keeper) adopt(ctx context.Context, c logmeta.Cluster, self logmeta.Keeper, r protocol.Repair) error {
	obsolete := func() bool {
		_, listed := k.view.Load().Topologies[r.Log.Topology].Logs[r.Log.Task].Segment(r.Segment.ID)
		return !listed
	}
	others := slices.DeleteFunc(sources(r.Segment, c), func(node meta.NodeName) bool { return node == k.node })
	req := protocol.Request{Log: r.Log, Segment: r.Segment.ID, Version: c.Version}
	reply, err := k.peers.fill(ctx, req, r.Segment.End, others, func(req protocol.Request) (protocol.Reply, error) {
		if obsolete() {
			return protocol.Reply{}, errObsolete
		}
		return k.store.Update(req, protocol.Extend)
	})
	if obsolete() || err == nil && reply.Disk != self.Disk {
		return nil // The next view decides.
	}
	if err == nil {
		fault.Point("log.adopt.before")
		attempt, cancel := context.WithTimeout(ctx, masterTimeout)
		defer cancel()
		_, err = k.masters.Change(attempt, r.Log, logmeta.Change{Adopt: &logmeta.Adoption{Segment: r.Segment.ID, Keeper: self, Replaces: r.Replaces}})
		fault.Point("log.adopt.after")
	}
	if err != nil {
		return fmt.Errorf("copy segment %d of %s: %w", r.Segment.ID, r.Log, err)
	}
	return nil
}

// seal recovers a log that has no writer. It claims only the epoch after the one
// in the view, so it cannot take the log from a writer that has started since.
func (k *Keeper) seal(ctx context.Context, r protocol.Repair) error {
	o := &owner{log: r.Log, masters: k.masters, peers: k.peers, logger: k.logger}
	err := o.claim(ctx, r.State.Epoch)
	var seals []logmeta.Seal
	if err == nil {
		seals, _, err = o.recover(ctx)
	}
	if err == nil {
		err = o.change(ctx, logmeta.Change{Epoch: o.epoch, Seals: seals}, o.wait)
	}
	if err == nil || errors.Is(err, ErrFenced) || rpc.CodeOf(err) == rpc.Conflict {
		return nil
	}
	return fmt.Errorf("seal %s: %w: %s", r.Log, err, o.waiting)
}
