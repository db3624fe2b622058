package nemesis

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/jepsen/cluster"
	"github.com/spate-stream/spate/jepsen/schedule"
)

// inject begins a fault, and returns a way to ask whether it has taken effect.
func (n *Nemesis) inject(ctx context.Context, f schedule.Fault) (fired func() bool, err error) {
	c := n.cfg.Cluster
	signal := func(sig syscall.Signal, nodes, workers bool) (func() bool, error) {
		count, err := c.Signal(sig, func(p fault.Process) bool {
			return slices.Contains(f.Nodes, p.Node) && (p.Worker && workers || !p.Worker && nodes)
		})
		return func() bool { return count > 0 }, err
	}
	rule := func(id fault.RuleID, err error) (func() bool, error) { return func() bool { return c.Fired(id) }, err }

	switch f.Kind {
	case schedule.KillWorker:
		return signal(syscall.SIGKILL, false, true)
	case schedule.Restart:
		return signal(syscall.SIGTERM, true, false)
	case schedule.Pause:
		return signal(syscall.SIGSTOP, true, true)
	case schedule.PauseNode:
		return signal(syscall.SIGSTOP, true, false)
	case schedule.PauseWorker:
		return signal(syscall.SIGSTOP, false, true)
	case schedule.Kill, schedule.PowerCut, schedule.Wipe, schedule.Damage:
		met, err := n.kill(f)
		return func() bool { return met }, err
	case schedule.Crash:
		return rule(c.CrashAt(f.Point, f.Nodes))
	case schedule.Act:
		var changed atomic.Bool
		n.actions.Go(func() {
			n.acting.Lock()
			defer n.acting.Unlock()
			changed.Store(n.cfg.Act(ctx, f.Action))
		})
		return changed.Load, nil
	}
	if links := links(c, f); links != nil {
		return rule(c.Degrade(links...))
	}
	return nil, errors.New("there is no such fault")
}

func (n *Nemesis) kill(f schedule.Fault) (met bool, err error) {
	c := n.cfg.Cluster
	if met, err = c.Kill(f.Nodes...); err != nil {
		return met, err
	}
	switch f.Kind {
	case schedule.PowerCut:
		return met, c.LoseUnsynced(f.Nodes...)
	case schedule.Wipe:
		return true, c.Wipe(f.Nodes[0])
	case schedule.Damage:
		return c.Damage(f.Nodes[0], f, n.cfg.Text)
	}
	return met, nil
}

// links returns nil for a fault that is not of the network.
func links(c *cluster.Cluster, f schedule.Fault) []fault.Link {
	named, rest := c.Addrs(f.Nodes...)
	cut := fault.Cut(named, rest)
	switch f.Kind {
	case schedule.Partition:
		return cut
	case schedule.Mute:
		return cut[:1]
	case schedule.Deaf:
		return cut[1:]
	case schedule.Bridge:
		return fault.Cut(named[:1], named[1:])
	case schedule.ControlCut:
		cut[0].Plane, cut[1].Plane = fault.Control, fault.Control
		return cut
	case schedule.DataCut:
		cut[0].Plane, cut[1].Plane = fault.Data, fault.Data
		return cut
	case schedule.Loss, schedule.Delay:
		return []fault.Link{
			{From: named, To: slices.Concat(named, rest), Loss: f.Share, Delay: f.Lag},
			{From: rest, To: named, Loss: f.Share, Delay: f.Lag},
		}
	}
	return nil
}

func resume(c *cluster.Cluster) error {
	_, err := c.Signal(syscall.SIGCONT, func(fault.Process) bool { return true })
	return err
}
