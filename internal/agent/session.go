package agent

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/supervisor"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A session serves one worker process. It, and not the process, says which
// topology, slot and incarnation a call is for.
type session struct {
	*Agent
	spec        supervisor.Spec
	process     catalog.Process
	incarnation atomic.Uint64
}

func (s *session) owner() catalog.Owner {
	return catalog.Owner{Topology: s.spec.Topology, Slot: s.spec.Slot, Incarnation: meta.Generation(s.incarnation.Load())}
}

func (s *session) topology() (*catalog.Topology, error) {
	return s.cfg.Link.View.State().Owned(s.owner())
}

func (s *session) Register(ctx context.Context, r workerapi.Registration) (workerapi.Start, error) {
	fault.Point("register.before-commit")
	result, err := s.cfg.Link.Propose(ctx, catalog.Command{Register: &catalog.Register{
		Topology: s.spec.Topology, Slot: s.spec.Slot, Revision: s.spec.Revision, Process: s.process,
		Addr: net.JoinHostPort(s.cfg.AdvertiseHost, strconv.Itoa(r.Port)),
	}})
	if err != nil {
		return workerapi.Start{}, err
	}
	fault.Point("register.after-commit")
	s.incarnation.Store(uint64(result.Incarnation))
	return s.start()
}

// start follows a command, so the view is at least as new as that.
func (s *session) start() (workerapi.Start, error) {
	t, err := s.topology()
	if err != nil {
		return workerapi.Start{}, err
	}
	return workerapi.Start{Incarnation: s.owner().Incarnation, Slots: t.Placement, Progress: t.Progress, Plan: t.Plan()}, nil
}

func (s *session) Certify(ctx context.Context, request []byte) (workerapi.Certificate, error) {
	return uplink.Call(ctx, s.cfg.Link, nodeapi.Sign, nodeapi.Signing{Request: request, Worker: new(s.owner()), Revision: s.spec.Revision})
}

func (s *session) Watch(ctx context.Context, after uint64) (meta.Plan, error) {
	state, err := s.cfg.Link.View.Await(ctx, func(state *catalog.State) bool {
		t, err := state.Owned(s.owner())
		return err != nil || t.PlanVersion > after
	})
	if err != nil {
		return meta.Plan{}, err
	}
	t, err := state.Owned(s.owner())
	if err != nil {
		return meta.Plan{}, err
	}
	return t.Plan(), nil
}

func (s *session) Commit(ctx context.Context, c meta.Commit) error {
	fault.Point("checkpoint.before-commit")
	_, err := s.cfg.Link.Propose(ctx, catalog.Command{Commit: &catalog.Commit{Owner: s.owner(), Commit: c}})
	fault.Point("checkpoint.after-commit")
	return err
}

func (s *session) PutBlob(ctx context.Context, data []byte) error {
	t, err := s.topology()
	if err != nil {
		return err
	}
	if limit := t.Graph.DiskLimit; limit > 0 && t.LetterBytes() >= limit {
		return rpc.Errorf(rpc.Overloaded, "the dead letters of %s fill its disk limit of %d bytes; redrive them, or submit it with a higher limit", t.Name, limit)
	}
	return s.cfg.Depot.Put(ctx, meta.HashOf(data), bytes.NewReader(data))
}

func (s *session) GetBlob(ctx context.Context, hash meta.Hash) ([]byte, error) {
	t, err := s.topology()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(slices.Concat(t.Redrive, t.Letters), func(file meta.LetterFile) bool { return file.Hash == hash }) {
		return nil, rpc.Errorf(rpc.NotFound, "%s has no such file of dead letters", t.Name)
	}
	return s.cfg.Depot.Read(ctx, hash)
}

func (s *session) HandleLogs(mux *http.ServeMux) {
	workerapi.LogLayout.Handle(mux, func(ctx context.Context, task meta.TaskName) (logmeta.Layout, error) {
		return logMasters{s.cfg.Link, new(s.owner())}.Layout(ctx, meta.LogID{Topology: s.spec.Topology, Task: task})
	})
	workerapi.ChangeLog.Handle(mux, func(ctx context.Context, c workerapi.LogChange) (logmeta.Layout, error) {
		return logMasters{s.cfg.Link, new(s.owner())}.Change(ctx, meta.LogID{Topology: s.spec.Topology, Task: c.Task}, c.Change)
	})
}

// logMasters is a spoutlog.Masters for a worker or, with a nil owner, a keeper.
type logMasters struct {
	link  *uplink.Uplink
	owner *catalog.Owner
}

func (m logMasters) Layout(_ context.Context, log meta.LogID) (logmeta.Layout, error) {
	state := m.link.View.State()
	if m.owner != nil {
		if _, err := state.Owned(*m.owner); err != nil {
			return logmeta.Layout{}, err
		}
	}
	t := state.TopologyByID(log.Topology)
	if t == nil {
		return logmeta.Layout{}, rpc.Errorf(rpc.NotFound, "the log %s was purged", log)
	}
	return logmeta.Layout{Cluster: state.Keepers(), State: t.Logs[log.Task]}, nil
}

func (m logMasters) Change(ctx context.Context, log meta.LogID, change logmeta.Change) (logmeta.Layout, error) {
	if _, err := m.link.Propose(ctx, catalog.Command{ChangeLog: &catalog.ChangeLog{Owner: m.owner, Log: log, Change: change}}); err != nil {
		return logmeta.Layout{}, err
	}
	return m.Layout(ctx, log)
}
