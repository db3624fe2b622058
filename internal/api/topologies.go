package api

import (
	"context"
	"net/http"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	defaultWait = time.Minute
	// stopTimeout covers a worker's grace between SIGTERM and SIGKILL.
	stopTimeout = 7 * time.Second
)

func (s *server) upload(r *http.Request) (rpc.Empty, error) {
	if r.ContentLength > client.MaxCodeBytes {
		return rpc.Empty{}, rpc.Errorf(rpc.TooLarge, "a program may be at most %d bytes", client.MaxCodeBytes)
	}
	fault.Point("upload.before-store")
	err := s.Depot.Put(r.Context(), meta.Hash(r.PathValue("hash")), r.Body)
	fault.Point("upload.after-store")
	return rpc.Empty{}, err
}

func (s *server) keep(r *http.Request) (rpc.Empty, error) {
	return rpc.Empty{}, s.Depot.Keep(r.Context(), meta.Hash(r.PathValue("hash")))
}

func (s *server) submit(ctx context.Context, o order, submission client.Submission) (client.Outcome, error) {
	result, err := s.Link.Adopt(uplink.Call(ctx, s.Link, nodeapi.Submit, nodeapi.Submission{ID: o.id, Submission: submission}))
	return result.Outcome, err
}

func (s *server) rebalance(ctx context.Context, o order, r client.Rebalance) (client.Outcome, error) {
	result, err := s.Link.Adopt(uplink.Call(ctx, s.Link, nodeapi.Rebalance, nodeapi.Rebalancing{ID: o.id, Name: o.name, Rebalance: r}))
	return result.Outcome, err
}

func (s *server) rollback(ctx context.Context, o order, _ rpc.Empty) (client.Outcome, error) {
	result, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Rollback: &catalog.Rollback{Name: o.name}})
	return result.Outcome, err
}

func (s *server) list(r *http.Request) ([]client.Topology, error) {
	state, err := s.read(r.Context())
	list := []client.Topology{}
	for _, t := range state.SortedTopologies() {
		list = append(list, t.Summary())
	}
	return list, err
}

func (s *server) readTopology(r *http.Request) (*catalog.Topology, error) {
	state, err := s.read(r.Context())
	if err != nil {
		return nil, err
	}
	return state.Topology(r.PathValue("name"))
}

func (s *server) topology(r *http.Request) (client.Topology, error) {
	t, err := s.readTopology(r)
	if err != nil {
		return client.Topology{}, err
	}
	return t.Summary(), nil
}

func (s *server) activate(ctx context.Context, o order, _ rpc.Empty) (client.Outcome, error) {
	result, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Activate: &catalog.Activate{Name: o.name, Active: true}})
	return result.Outcome, err
}

// afterChange gives its code to a failure that follows a change which was made.
// The client repeats the request, which then changes nothing and waits again.
func afterChange(err error) error {
	if err == nil {
		return nil
	}
	return rpc.Errorf(rpc.Unknown, "the change was made, but this node lost track of it: %v", err)
}

func (s *server) deactivate(ctx context.Context, o order, d client.Drain) (client.Outcome, error) {
	timeout, err := parseDuration("timeout", d.Timeout, client.DefaultDrainTimeout)
	if err != nil {
		return client.Outcome{}, err
	}
	result, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Activate: &catalog.Activate{Name: o.name}})
	if err != nil {
		return client.Outcome{}, err
	}
	outcome := result.Outcome
	if timeout == 0 {
		outcome.Pending = []string{"it was given no time to drain"}
		return outcome, nil
	}
	var overtaken []string
	outcome.Pending, err = poll(ctx, timeout, func() ([]string, error) {
		state, err := s.latest(ctx)
		if err != nil {
			return nil, err
		}
		t := state.TopologyByID(meta.TopologyID(outcome.Topology.ID))
		if t == nil || t.State == client.Active || t.State == client.Killed {
			overtaken = []string{"it was activated or killed while it drained"}
			return nil, nil
		}
		return s.Link.Sight(ctx, state, t).Draining(), nil
	})
	outcome.Pending = append(outcome.Pending, overtaken...)
	return outcome, afterChange(err)
}

func (s *server) kill(ctx context.Context, o order, d client.Drain) (client.Outcome, error) {
	timeout, err := parseDuration("timeout", d.Timeout, client.DefaultDrainTimeout)
	if err != nil {
		return client.Outcome{}, err
	}
	result, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Kill: &catalog.Kill{Name: o.name, Timeout: timeout, Purge: d.Purge}})
	outcome, id := result.Outcome, meta.TopologyID(result.Outcome.Topology.ID)
	if err != nil || id == "" {
		return outcome, err
	}
	// The leader ends the drain. A later submit shows that it has.
	current := func(state *catalog.State) *catalog.Topology {
		if t := state.TopologyByID(id); t != nil && t.Submitted.Equal(outcome.Topology.Submitted) {
			return t
		}
		return nil
	}
	for state := s.Link.View.State(); current(state) != nil && current(state).State == client.Killing; {
		uplink.Pause(ctx, pollInterval)
		if state, err = s.latest(ctx); err != nil {
			return outcome, afterChange(err)
		}
	}
	outcome.Topology.State, outcome.Topology.Slots = client.Killed, 0
	if t := current(s.Link.View.State()); t != nil && outcome.Changed {
		outcome.Pending = t.Undrained
	}
	_, err = poll(ctx, min(timeout, stopTimeout), func() (running []string, _ error) {
		state := s.Link.View.State()
		if state.TopologyByID(id) != current(state) {
			return nil, nil
		}
		for _, w := range s.Link.Inspect(ctx, state.LiveWorkers(), id) {
			running = append(running, string(w.Node))
		}
		return running, nil
	})
	return outcome, afterChange(err)
}

func (s *server) wait(r *http.Request) (waited client.Waited, err error) {
	ctx := r.Context()
	timeout, err := parseDuration("timeout", r.FormValue("timeout"), defaultWait)
	if err != nil {
		return waited, err
	}
	first, err := s.readTopology(r)
	if err != nil {
		return waited, err
	}
	goal := new(catalog.Goal)
	waited.Pending, err = poll(ctx, timeout, func() ([]string, error) {
		state, err := s.latest(ctx)
		if err != nil {
			return nil, err
		}
		t := state.TopologyByID(first.ID)
		if t == nil || t.State == client.Killed {
			return nil, rpc.Errorf(rpc.Conflict, "%s was killed, so there is nothing to wait for; submit it to start it again", first.Name)
		}
		sighting := s.Link.Sight(ctx, state, t)
		waited.Ledger = sighting.Ledger()
		return sighting.Awaiting(goal), nil
	})
	waited.Done = len(waited.Pending) == 0
	return waited, err
}

func (s *server) redrive(ctx context.Context, o order, _ rpc.Empty) (client.Redriven, error) {
	result, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Redrive: &catalog.Redrive{Name: o.name}})
	return client.Redriven{Letters: result.Letters}, err
}
