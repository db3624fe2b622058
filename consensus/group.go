// Package consensus replicates a state machine with Raft.
//
// States are immutable: a command turns one into the next, so readers need no
// lock and a snapshot needs no copy. States and commands are stored as JSON.
//
// A member's ID is kept inside its log store, and is checked on every
// connection. A member that loses its store therefore comes back as a stranger,
// and is never counted as the voter whose promises it has forgotten.
package consensus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/spate-stream/spate/internal/fault"
)

const (
	// A dead leader is replaced in one to three times this.
	heartbeatTimeout = 250 * time.Millisecond
	// Idle followers learn of a commit in one to two times this.
	commitTimeout = 250 * time.Millisecond

	defaultSnapshotEvery = 4096
)

// MaxCommandBytes bounds one command, as JSON.
const MaxCommandBytes = 1 << 20

// Errors after which a command was certainly not applied. After any other, it
// may have been.
var (
	ErrNotLeader = errors.New("this member is not the leader")
	ErrTooLarge  = fmt.Errorf("the command is larger than %d bytes", MaxCommandBytes)
)

// Apply is a state machine. It must be deterministic, and must not change the
// state that it is given. The first state is the zero S.
type Apply[S, C, R any] func(state S, command C) (S, R)

// Config describes one member of a group.
type Config[S, C, R any] struct {
	// Dir is the member's own folder.
	Dir string
	// Name is the lasting part of the member's ID.
	Name  string
	Apply Apply[S, C, R]
	// Publish is called with each new state, in order. It must not block. After a
	// restart it goes over old states again.
	Publish func(index uint64, state S)
	// Listener and Dial carry Raft's traffic, and must authenticate both ends.
	// The group closes Listener.
	Listener net.Listener
	Dial     func(ctx context.Context, name string) (net.Conn, error)
	Log      *slog.Logger
	// SnapshotEvery is the number of entries between snapshots, and the number
	// kept behind one. It defaults to 4096.
	SnapshotEvery uint64
}

// A Group is one member's handle on a Raft group.
type Group[S, C, R any] struct {
	id      ID
	raft    *raft.Raft
	machine *machine[S, C, R]
	store   *store
	links   *transport

	// alive ends when the member closes or fails; its cause is the failure.
	alive context.Context
	stop  context.CancelCauseFunc
	wg    sync.WaitGroup
	// terms holds the context of the latest spell as leader, until Lead takes it.
	terms chan context.Context
}

// Open starts a member. One with an empty folder waits to be added by the
// leader. So does one whose files are damaged, after setting them aside.
func Open[S, C, R any](cfg Config[S, C, R]) (*Group[S, C, R], error) {
	g := &Group[S, C, R]{terms: make(chan context.Context, 1)}
	g.alive, g.stop = context.WithCancelCause(context.Background())
	var err error
	g.store, err = openStore(g.alive, cfg.Dir, cfg.Name, g.stop, cfg.Log)
	if errors.Is(err, ErrDamaged) {
		cfg.Log.Error("setting the Raft files aside; this master will be rebuilt from the others", "kept_in", cfg.Dir+asideSuffix, "cause", err)
		if err = setAside(cfg.Dir); err == nil {
			g.store, err = openStore(g.alive, cfg.Dir, cfg.Name, g.stop, cfg.Log)
		}
	}
	if err != nil {
		return nil, err
	}
	g.id = g.store.id
	g.machine = &machine[S, C, R]{apply: cfg.Apply, publish: cfg.Publish, fail: g.stop, stuck: g.store.condemn}
	g.links = newTransport(g.alive, g.id, cfg.Listener, cfg.Dial, g.store.stalled, cfg.Log)

	leading := make(chan bool, 1)
	conf := raftConfig(g.id, cfg.Log)
	conf.NotifyCh = leading
	if fault.Strained() {
		cfg.SnapshotEvery = 16
	}
	if cfg.SnapshotEvery > 0 {
		conf.SnapshotThreshold, conf.TrailingLogs = cfg.SnapshotEvery, cfg.SnapshotEvery
	}
	// Lowering the timeout afterwards makes a sole voter stand at once.
	conf.ElectionTimeout++
	conf.HeartbeatTimeout++
	cache, err := raft.NewLogCache(512, g.store)
	if err == nil {
		g.raft, err = raft.NewRaft(conf, g.machine, cache, g.store, g.store.snapshots, g.links)
	}
	if err != nil {
		g.stop(err)
		return nil, errors.Join(fmt.Errorf("start Raft: %w", err), g.links.Close(), g.store.Close())
	}
	g.links.raft.Store(g.raft)
	g.wg.Go(func() { g.followLeadership(leading) })
	if len(g.Members()) == 1 {
		timeouts := g.raft.ReloadableConfig()
		timeouts.HeartbeatTimeout = heartbeatTimeout
		if err := g.raft.ReloadConfig(timeouts); err != nil {
			return nil, errors.Join(err, g.Close())
		}
	}
	return g, nil
}

func raftConfig(id ID, log *slog.Logger) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(id)
	conf.HeartbeatTimeout, conf.ElectionTimeout, conf.LeaderLeaseTimeout = heartbeatTimeout, heartbeatTimeout, heartbeatTimeout
	conf.CommitTimeout = commitTimeout
	conf.SnapshotThreshold, conf.TrailingLogs = defaultSnapshotEvery, defaultSnapshotEvery
	conf.SnapshotInterval = time.Second
	conf.BatchApplyCh = true
	conf.ShutdownOnRemove = false
	conf.Logger = raftLogger(log)
	return conf
}

// followLeadership never waits on Raft, whose main loop waits on it.
func (g *Group[S, C, R]) followLeadership(leading <-chan bool) {
	endTerm := func() {}
	for {
		select {
		case <-g.alive.Done():
			endTerm()
			return
		case leads := <-leading:
			endTerm()
			if leads {
				term, cancel := context.WithCancel(g.alive)
				endTerm = cancel
				select {
				case <-g.terms:
				default:
				}
				g.terms <- term
			}
		}
	}
}

// Lead calls work for each spell as leader, once the state holds all that
// earlier leaders committed, and with a context that ends with the spell. It
// returns nil when ctx ends, or else the failure that stopped the member.
func (g *Group[S, C, R]) Lead(ctx context.Context, work func(context.Context)) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-g.alive.Done():
			return context.Cause(g.alive)
		case term := <-g.terms:
			term, cancel := context.WithCancel(term)
			release := context.AfterFunc(ctx, cancel)
			if g.Barrier(term) == nil {
				work(term)
			}
			release()
			cancel()
		}
	}
}

// Propose replicates a command, and returns the result of applying it.
func (g *Group[S, C, R]) Propose(ctx context.Context, command C) (R, error) {
	var none R
	data, err := json.Marshal(command)
	if err != nil {
		return none, fmt.Errorf("encode the command: %w", err)
	}
	if len(data) > MaxCommandBytes {
		return none, ErrTooLarge
	}
	fault.Point("raft.propose")
	future, err := await(ctx, g.alive, func() raft.ApplyFuture { return g.raft.Apply(data, stallLimit) })
	if err != nil {
		return none, err
	}
	fault.Point("raft.committed")
	result, ok := future.Response().(R)
	if !ok {
		return none, context.Cause(g.alive)
	}
	return result, nil
}

// Barrier returns once State reflects every command that was committed before
// the call. Only the leader can do that.
func (g *Group[S, C, R]) Barrier(ctx context.Context) error {
	_, err := await(ctx, g.alive, func() raft.Future { return g.raft.Barrier(stallLimit) })
	return err
}

// State returns this member's latest state, and the index of its last command.
func (g *Group[S, C, R]) State() (uint64, S) {
	latest := g.machine.latest()
	return latest.Index, latest.State
}

// await starts a future and waits for it. Raft leaves some futures unanswered at
// shutdown, so the waiting goroutine may outlive the group.
func await[F raft.Future](ctx, alive context.Context, start func() F) (F, error) {
	type outcome struct {
		future F
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		future := start()
		done <- outcome{future, future.Error()}
	}()
	var none F
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case <-alive.Done():
		return none, context.Cause(alive)
	case o := <-done:
		if errors.Is(o.err, raft.ErrNotLeader) || errors.Is(o.err, raft.ErrEnqueueTimeout) || errors.Is(o.err, raft.ErrLeadershipTransferInProgress) {
			return none, ErrNotLeader
		}
		return o.future, o.err
	}
}

// Close stops the member. A leader first hands over, so that writes barely
// pause. It does so at no other time: a transfer that is interrupted can leave
// Raft refusing writes for as long as the process lives.
func (g *Group[S, C, R]) Close() error {
	if g.raft.State() == raft.Leader {
		ctx, cancel := context.WithTimeout(context.Background(), heartbeatTimeout)
		_, _ = await(ctx, g.alive, g.raft.LeadershipTransfer) // If it fails, the others hold an election.
		cancel()
	}
	shutdown := g.raft.Shutdown()
	g.stop(raft.ErrRaftShutdown)
	err := shutdown.Error()
	g.links.CloseStreams()
	g.wg.Wait()
	return errors.Join(err, g.store.Close())
}
