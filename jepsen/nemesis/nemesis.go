// Package nemesis plays a schedule of faults against a cluster, and records
// which of them took effect.
package nemesis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/cluster"
	"github.com/spate-stream/spate/jepsen/schedule"
)

const (
	poll = 100 * time.Millisecond
	// crashPatience is how long past its hold an episode waits for a crash point to be reached.
	crashPatience = 2 * time.Second
	// leaderPatience is how long an episode waits to learn who leads.
	leaderPatience = 500 * time.Millisecond
)

// ErrNotWhole means that a cluster with no fault in force did not repair itself in time.
var ErrNotWhole = errors.New("the cluster did not repair itself")

// Config is what a Nemesis is made from.
type Config struct {
	Cluster *cluster.Cluster
	// Patience is how long the cluster has to repair itself.
	Patience time.Duration
	// Text is in the workload's records, for schedule.Rot to find.
	Text string
	// Act takes an operator's action, and reports whether that changed anything.
	// Calls come one at a time, while faults are in force.
	Act func(ctx context.Context, action string) bool
}

// A Record is a fault as it happened, with schedule.Leader replaced by a name.
type Record struct {
	schedule.Fault
	Began  time.Time `json:"began"`
	Healed time.Time `json:"healed,omitzero"`
	// Fired means that the fault met a process, a file or a packet.
	Fired bool `json:"fired"`
}

// A Nemesis is for use by one goroutine. It keeps within the cluster's promises:
// once a disk is lost, it takes no other until the copies are made again.
type Nemesis struct {
	cfg     Config
	api     *client.Client
	leader  string
	strikes []*strike
	// healed counts the strikes that are over.
	healed   int
	diskLost bool

	acting  sync.Mutex
	actions sync.WaitGroup
}

// A strike is a fault that has begun.
type strike struct {
	Record
	fired func() bool
}

// New returns a nemesis that has done nothing yet.
func New(cfg Config) (*Nemesis, error) {
	api, err := cfg.Cluster.Client(0, len(cfg.Cluster.Nodes()), client.WithPatience(time.Second))
	return &Nemesis{cfg: cfg, api: api, leader: cfg.Cluster.Names(client.RoleMaster)[0]}, err
}

// Close waits for the actions under way, and returns what was done. It heals nothing.
func (n *Nemesis) Close() []Record {
	n.actions.Wait()
	n.api.Close()
	records := make([]Record, len(n.strikes))
	for i, s := range n.strikes {
		s.Fired = s.fired()
		records[i] = s.Record
	}
	return records
}

// Last returns the latest fault to have begun. There must be one.
func (n *Nemesis) Last() Record {
	s := n.strikes[len(n.strikes)-1]
	s.Fired = s.fired()
	return s.Record
}

// Play runs episodes, and returns when they are healed and their actions are over.
func (n *Nemesis) Play(ctx context.Context, episodes []schedule.Episode) error {
	for _, e := range episodes {
		if err := n.Strike(ctx, e.Faults); err != nil {
			return err
		}
		cluster.Sleep(ctx, e.Hold)
		if err := n.heal(ctx, true); err != nil {
			return err
		}
		cluster.Sleep(ctx, e.Rest)
	}
	n.actions.Wait()
	return ctx.Err()
}

// Strike begins faults, which last until Heal.
func (n *Nemesis) Strike(ctx context.Context, faults []schedule.Fault) error {
	if slices.ContainsFunc(faults, func(f schedule.Fault) bool { return f.Kind.LosesDisk() }) {
		if err := n.AwaitCopies(ctx); err != nil {
			return err
		}
		n.diskLost = true
	}
	if slices.ContainsFunc(faults, func(f schedule.Fault) bool { return slices.Contains(f.Nodes, schedule.Leader) }) {
		n.findLeader(ctx)
	}
	for _, f := range faults {
		if !cluster.Sleep(ctx, f.After) {
			break
		}
		if i := slices.Index(f.Nodes, schedule.Leader); i >= 0 {
			f.Nodes = slices.Clone(f.Nodes)
			f.Nodes[i] = n.leader
		}
		record := Record{Fault: f, Began: time.Now()}
		fired, err := n.inject(ctx, f)
		if err != nil {
			return fmt.Errorf("%s: %w", f, err)
		}
		n.strikes = append(n.strikes, &strike{record, fired})
	}
	return ctx.Err()
}

// findLeader keeps the last leader in mind if there is none now.
func (n *Nemesis) findLeader(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	if s, err := n.api.Status(ctx, ""); err == nil && s.Leader != "" {
		n.leader = s.Leader
	}
}

// Heal ends the faults in force, and does not wait for the cluster to recover.
func (n *Nemesis) Heal(ctx context.Context) error { return n.heal(ctx, false) }

// heal may leave crash points armed a little longer, since they often lie in the recovery.
func (n *Nemesis) heal(ctx context.Context, awaitCrashes bool) error {
	c, open := n.cfg.Cluster, n.strikes[n.healed:]
	n.healed = len(n.strikes)
	err := errors.Join(c.Mend(), resume(c))
	for _, s := range open {
		c.Start(ctx, s.Nodes...)
		s.Healed = time.Now()
	}
	unreached := func(s *strike) bool { return s.Kind == schedule.Crash && !s.fired() }
	for until := time.Now().Add(crashPatience); awaitCrashes && slices.ContainsFunc(open, unreached) && time.Now().Before(until); {
		awaitCrashes = cluster.Sleep(ctx, poll)
	}
	return errors.Join(err, c.Disarm())
}

// AwaitCopies is AwaitWhole if a disk has been lost since the cluster was last whole.
func (n *Nemesis) AwaitCopies(ctx context.Context) error {
	if !n.diskLost {
		return nil
	}
	return n.AwaitWhole(ctx)
}

// AwaitWhole waits until the cluster has repaired itself, or fails with ErrNotWhole.
func (n *Nemesis) AwaitWhole(ctx context.Context) error {
	for until := time.Now().Add(n.cfg.Patience); ctx.Err() == nil; cluster.Sleep(ctx, poll) {
		status, err := n.api.Status(ctx, "")
		lacks := n.cfg.Cluster.Lacks(status)
		switch {
		case err != nil:
			lacks = err.Error()
		case lacks == "":
			n.diskLost = false
			return nil
		}
		if time.Now().After(until) {
			return fmt.Errorf("%w in %s: %s", ErrNotWhole, n.cfg.Patience, lacks)
		}
	}
	return ctx.Err()
}
