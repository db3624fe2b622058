package consensus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/hashicorp/raft"
)

// An ID names a member for as long as its store lasts: "NAME/RANDOM". It is also
// the member's Raft address, so that network addresses may change freely.
type ID string

func newID(name string) ID { return ID(name + "/" + strings.ToLower(rand.Text()[:10])) }

// Name returns the Config.Name of the member.
func (id ID) Name() string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

func (id ID) soleVoter() raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}}
}

// ID returns this member's ID.
func (g *Group[S, C, R]) ID() ID { return g.id }

// Leader returns the leader that this member knows of, or "", and its own term.
func (g *Group[S, C, R]) Leader() (ID, uint64) {
	_, id := g.raft.LeaderWithID()
	if g.Stalled() {
		id = ""
	}
	return ID(id), g.raft.CurrentTerm()
}

// Stalled reports whether this member's disk is full or hung, so that it cannot vote.
func (g *Group[S, C, R]) Stalled() bool { return g.store.stalled() }

// Members maps each member to whether it votes. The latest change may not be
// committed yet.
func (g *Group[S, C, R]) Members() map[ID]bool {
	members := make(map[ID]bool)
	for _, server := range g.raft.GetConfiguration().Configuration().Servers {
		members[ID(server.ID)] = server.Suffrage == raft.Voter
	}
	return members
}

// Add starts replicating to a new member, which does not vote until Promote.
func (g *Group[S, C, R]) Add(ctx context.Context, id ID) error {
	return g.reconfigure(ctx, func() raft.IndexFuture {
		return g.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, stallLimit)
	})
}

// Promote gives a member a vote. It should have caught up, or commits wait for it.
func (g *Group[S, C, R]) Promote(ctx context.Context, id ID) error {
	return g.reconfigure(ctx, func() raft.IndexFuture {
		return g.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(id), 0, stallLimit)
	})
}

// Remove drops a member. A leader that removes itself steps down.
func (g *Group[S, C, R]) Remove(ctx context.Context, id ID) error {
	return g.reconfigure(ctx, func() raft.IndexFuture { return g.raft.RemoveServer(raft.ServerID(id), 0, stallLimit) })
}

func (g *Group[S, C, R]) reconfigure(ctx context.Context, change func() raft.IndexFuture) error {
	_, err := await(ctx, g.alive, change)
	return err
}

// Found writes, into an empty folder, a group of one member whose first command
// is the given one.
func Found[C any](dir, name string, first C, log *slog.Logger) error {
	return offline(dir, name, log, func(s *store, conf *raft.Config, links raft.Transport) error {
		if err := raft.BootstrapCluster(conf, s, s, s.snapshots, links, s.id.soleVoter()); err != nil {
			return fmt.Errorf("found the Raft group: %w", err)
		}
		return appendCommand(s, first)
	})
}

// Recover makes the stopped member in dir the only one, applies one last
// command, and returns the state. Everything in its log counts as committed, and
// whatever only other members had is lost. They must never return.
func Recover[S, C, R any](dir, name string, apply Apply[S, C, R], last C, log *slog.Logger) (S, error) {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	m := &machine[S, C, R]{apply: apply, publish: func(uint64, S) {}, fail: fail}
	err := offline(dir, name, log, func(s *store, conf *raft.Config, links raft.Transport) error {
		if err := appendCommand(s, last); err != nil {
			return err
		}
		if err := raft.RecoverCluster(conf, m, s, s, s.snapshots, links, s.id.soleVoter()); err != nil {
			return fmt.Errorf("recover the Raft group: %w", err)
		}
		return context.Cause(ctx)
	})
	return m.latest().State, err
}

func offline(dir, name string, log *slog.Logger, do func(*store, *raft.Config, raft.Transport) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	s, err := openStore(ctx, dir, name, func(error) {}, log)
	if err != nil {
		return err
	}
	_, links := raft.NewInmemTransport(raft.ServerAddress(s.id))
	return errors.Join(do(s, raftConfig(s.id, log), links), s.Close())
}

func appendCommand[C any](s *store, command C) error {
	data, err := json.Marshal(command)
	if err != nil {
		return fmt.Errorf("encode the command: %w", err)
	}
	last, err := s.LastIndex()
	if err != nil {
		return err
	}
	if last = max(last, s.snapshots.index()); last == 0 {
		return errors.New("this member has no state; use one that had caught up")
	}
	term, err := s.GetUint64(termKey)
	if err != nil {
		return err
	}
	return s.StoreLog(&raft.Log{Index: last + 1, Term: term, Type: raft.LogCommand, Data: data})
}
