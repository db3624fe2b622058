// Package uplink is a node's side of the control plane. It tells the masters that
// the node is alive, follows their state, and passes calls to their leader.
package uplink

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
)

// BeatInterval is the time between heartbeats.
const BeatInterval = 200 * time.Millisecond

const (
	// Heartbeats come faster without a leader, to find the next one, and until the
	// node has its place in the cluster.
	searchInterval = 50 * time.Millisecond
	beatTimeout    = time.Second
	// Calls wait for a leader until there has been none for this long. After that
	// they fail at once, so that a client moves on from a node that is cut off.
	electionPatience = 2 * time.Second
	callTimeout      = 10 * time.Second
	retryPause       = 20 * time.Millisecond
)

// An Uplink is safe for concurrent use.
type Uplink struct {
	*Peers

	mu     sync.Mutex
	pulses map[catalog.NodeID]nodeapi.Pulse // of the masters that answered last time
	leader catalog.NodeID
	lostAt time.Time     // when there was last a leader
	lost   chan struct{} // closed and replaced when there ceases to be one
	// reign ends when another master is found to lead, and with it the calls to
	// the one before, who may be frozen.
	reign    context.Context
	endReign context.CancelFunc
	ruler    catalog.NodeID
}

// New returns an uplink that knows no leader until it is Run.
func New(peers *Peers) *Uplink {
	u := &Uplink{Peers: peers, pulses: make(map[catalog.NodeID]nodeapi.Pulse), lostAt: time.Now(), lost: make(chan struct{})}
	u.reign, u.endReign = context.WithCancel(context.Background())
	return u
}

// Run sends heartbeats and follows the state until ctx ends. A node with no
// replica of its own should ask for checkpoints. It fails if the node was removed.
func (u *Uplink) Run(ctx context.Context, heartbeat func() nodeapi.Heartbeat, checkpoints bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		u.follow(ctx, checkpoints)
		return nil
	})
	beating := make(map[catalog.NodeID]bool)
	for ctx.Err() == nil {
		state, changed := u.View.Watch()
		if name, removed := state.Removed[u.Self]; removed {
			group.Go(func() error { return Removed(string(name)) })
		}
		for _, n := range u.Nodes() {
			if n.Master && !beating[n.ID] {
				beating[n.ID] = true
				group.Go(func() error { return u.beat(ctx, n.ID, heartbeat) })
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return group.Wait()
}

// Removed is the error of a node that is no longer a member.
func Removed(name string) error {
	return rpc.Errorf(rpc.Replaced, "the node %s was removed from its cluster, or replaced; to join again, delete node.json from its directory, and start it with a join token", name)
}

func (u *Uplink) beat(ctx context.Context, master catalog.NodeID, heartbeat func() nodeapi.Heartbeat) error {
	defer u.record(master, nil)
	for u.View.State().Removed[master] == "" {
		call, cancel := context.WithTimeout(ctx, beatTimeout)
		pulse, err := nodeapi.Beat.Call(call, u.Target(master), heartbeat())
		cancel()
		switch {
		case rpc.CodeOf(err) == rpc.Replaced:
			return err
		case err != nil:
			u.record(master, nil)
		default:
			u.record(master, &pulse)
		}
		if !u.awaitBeat(ctx) {
			return nil
		}
	}
	return nil
}

// awaitBeat waits until a heartbeat is due, and reports whether ctx is still live.
func (u *Uplink) awaitBeat(ctx context.Context) bool {
	u.mu.Lock()
	led, lost := u.leader != "", u.lost
	u.mu.Unlock()
	if self, _ := u.View.State().NodeByID(u.Self); led && self.Alive && self.Voter == self.Master {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(UntilTick(BeatInterval)):
			return true
		case <-lost:
		}
	}
	return Tick(ctx, searchInterval)
}

// record takes a master's answer, or nil for none.
func (u *Uplink) record(master catalog.NodeID, pulse *nodeapi.Pulse) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if delete(u.pulses, master); pulse != nil {
		u.pulses[master] = *pulse
	}
	led := u.leader != ""
	if led {
		u.lostAt = time.Now()
	}
	u.leader = ""
	for id, p := range u.pulses {
		if p.Leads && (u.leader == "" || p.Term > u.pulses[u.leader].Term) {
			u.leader = id
		}
	}
	if led && u.leader == "" {
		close(u.lost)
		u.lost = make(chan struct{})
	}
	if u.leader != "" && u.leader != u.ruler {
		u.endReign()
		u.ruler = u.leader
		u.reign, u.endReign = context.WithCancel(context.Background())
	}
}

// Leader returns the master that last claimed to lead and still answers, or "".
func (u *Uplink) Leader() catalog.NodeID {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.leader
}

// Masters returns the masters' ids: the leader, then those that answer, with the
// newest state first, then the rest.
func (u *Uplink) Masters() []catalog.NodeID {
	var ids []catalog.NodeID
	for _, n := range u.Nodes() {
		if n.Master {
			ids = append(ids, n.ID)
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	rank := func(id catalog.NodeID) uint64 {
		if id == u.leader {
			return 1 << 63
		}
		return u.pulses[id].Version
	}
	slices.SortStableFunc(ids, func(a, b catalog.NodeID) int { return cmp.Compare(rank(b), rank(a)) })
	return ids
}

// duringReign returns the leader, or "", and a context that ends when another is found.
func (u *Uplink) duringReign(ctx context.Context) (catalog.NodeID, context.Context, func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(u.reign, cancel)
	return u.leader, ctx, func() { release(); cancel() }
}

// Led reports whether there is a leader, or has been within the time that an election takes.
func (u *Uplink) Led() bool { return !u.leaderless() }

func (u *Uplink) leaderless() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.leader == "" && time.Since(u.lostAt) > electionPatience
}

func (u *Uplink) follow(ctx context.Context, checkpoints bool) {
	for ctx.Err() == nil {
		_, call, done := u.duringReign(ctx)
		var state *catalog.State
		err := ErrNoLeader
		if masters := u.Masters(); len(masters) > 0 {
			state, err = nodeapi.Follow.Call(call, u.Target(masters[0]), nodeapi.Following{Version: u.View.Version(), Checkpoints: checkpoints})
		}
		done()
		u.View.Offer(state)
		if err != nil {
			Pause(ctx, searchInterval)
		}
	}
}

// ErrNoLeader is how calls fail while the masters have no quorum.
var ErrNoLeader = rpc.Errorf(rpc.Unavailable, "the cluster has no leader: a majority of its masters must be running and reach each other")

// ErrNotLeader is how a master that does not lead refuses a call for the leader.
var ErrNotLeader = rpc.Errorf(rpc.Unavailable, "the cluster is changing its leader")

// Call makes a call to the leader, and again through an election.
func Call[Request, Reply any](ctx context.Context, u *Uplink, method rpc.Method[Request, Reply], request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var reply Reply
	err, mayBeRun := ErrNoLeader, false
	for {
		leader, call, done := u.duringReign(ctx)
		if leader != "" {
			reply, err = method.Call(call, u.Target(leader), request)
			err = plain(err)
			mayBeRun = mayBeRun || rpc.CodeOf(err) == rpc.Unknown
		}
		done()
		if !rpc.Temporary(err) {
			return reply, err
		}
		if u.leaderless() {
			err = ErrNoLeader
		} else if Pause(ctx, retryPause) {
			continue
		}
		if mayBeRun {
			err = rpc.Errorf(rpc.Unknown, "%v", err)
		}
		return reply, err
	}
}

// Propose commits a command. Unless it is a checkpoint, the view then includes it.
func (u *Uplink) Propose(ctx context.Context, c catalog.Command) (catalog.Result, error) {
	return u.Adopt(Call(ctx, u, nodeapi.Propose, c))
}

// Adopt takes the reply to a command, and turns a refusal into an error.
func (u *Uplink) Adopt(applied nodeapi.Applied, err error) (catalog.Result, error) {
	if err != nil {
		return catalog.Result{}, err
	}
	u.View.Offer(applied.State)
	return applied.Result, applied.Result.Err()
}

// Read brings the view up to the leader's state, and returns that. With barrier
// it is linearizable.
func (u *Uplink) Read(ctx context.Context, barrier bool) (nodeapi.Snapshot, error) {
	snapshot, err := Call(ctx, u, nodeapi.Read, nodeapi.Reading{Version: u.View.Version(), Barrier: barrier})
	if rpc.Temporary(err) {
		err = rpc.Errorf(rpc.Unavailable, "%v", err) // A read changes nothing.
	}
	u.View.Offer(snapshot.State)
	snapshot.State = u.View.State()
	return snapshot, err
}

// plain drops the URL from an error: a node's id means nothing to a reader.
func plain(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
