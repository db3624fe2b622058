package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/metrics"
	"github.com/spate-stream/spate/internal/monitor"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/profile"
	"github.com/spate-stream/spate/internal/rpc"
)

// public is the scope of a route that needs no token.
const public client.Scope = "public"

// masterPatience keeps a frozen master from holding up an answer that another has.
const masterPatience = time.Second

// Observers are the parts of a node that watch the rest.
type Observers struct{ Monitor *monitor.Monitor }

// observeRoutes adds the calls that say how things are going. None needs a quorum.
func (s *server) observeRoutes(route router) {
	const read, admin = client.ScopeRead, client.ScopeAdmin
	route("GET /v1/topologies/{name}/why", read, answer(s.why))
	route("GET /v1/topologies/{name}/history", read, answer(s.history))
	route("GET /v1/events", read, answer(s.events))
	route("GET /metrics", read, s.metrics)
	route("GET /v1/nodes/{name}/pprof/{kind}", admin, s.profileNode)
	route("GET /v1/topologies/{name}/workers/{slot}/pprof/{kind}", admin, s.profileWorker)
	route("GET /healthz", public, probe(func() bool { return true }))
	route("GET /readyz", public, probe(s.serving))
}

// probe answers with a status and one word, which is all that a stranger learns.
func probe(ok func() bool) handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		if ok() {
			_, _ = io.WriteString(w, "ok\n") // It fails only when the caller has gone.
		} else {
			http.Error(w, "unavailable", http.StatusServiceUnavailable)
		}
		return nil
	}
}

// serving reports whether the node can serve any request, and is not about to stop.
func (s *server) serving() bool {
	self, _ := s.Link.View.State().NodeByID(s.Link.Self)
	return s.Link.Led() && s.Link.View.Version() > 0 && self.Alive && !self.Draining && !self.Leaving && self.Voter == self.Master
}

// known returns a topology as the leader has it or, failing that, as this node does.
func (s *server) known(r *http.Request) (*catalog.State, *catalog.Topology, error) {
	ctx, cancel := context.WithTimeout(r.Context(), masterPatience)
	defer cancel()
	state, unread := s.latest(ctx)
	t, err := state.Topology(r.PathValue("name"))
	if err != nil && unread != nil {
		err = unread
	}
	return state, t, err
}

// diagnoses returns this master's, or else the leader's.
func (s *server) diagnoses(ctx context.Context) map[meta.TopologyID]client.Diagnosis {
	if leader := s.Link.Leader(); s.Master == nil && leader != "" {
		ctx, cancel := context.WithTimeout(ctx, masterPatience)
		defer cancel()
		if found, err := nodeapi.Diagnoses.Call(ctx, s.Link.Target(leader), rpc.Empty{}); err == nil {
			return found
		}
	}
	return s.Monitor.Diagnoses()
}

func (s *server) why(r *http.Request) (client.Diagnosis, error) {
	_, t, err := s.known(r)
	if err != nil {
		return client.Diagnosis{}, err
	}
	if s.Master == nil && s.Link.Leader() != "" {
		if d, ok := s.diagnoses(r.Context())[t.ID]; ok {
			return d, nil
		}
	}
	return s.Monitor.Diagnose(r.Context(), t)
}

// askMasters returns the replies of the masters that answer, the leader's first.
func askMasters[Request, Reply any](ctx context.Context, s *server, method rpc.Method[Request, Reply], request Request) (replies []Reply, _ error) {
	ctx, cancel := context.WithTimeout(ctx, masterPatience)
	defer cancel()
	masters := s.Link.Masters()
	all, errs := make([]Reply, len(masters)), make([]error, len(masters))
	var wg sync.WaitGroup
	for i, id := range masters {
		wg.Go(func() { all[i], errs[i] = method.Call(ctx, s.Link.Target(id), request) })
	}
	wg.Wait()
	for i, reply := range all {
		if errs[i] == nil {
			replies = append(replies, reply)
		}
	}
	if len(replies) == 0 {
		return nil, rpc.Errorf(rpc.Unavailable, "no master answers: %v", errors.Join(errs...))
	}
	return replies, nil
}

// history fills the gaps in one master's samples from the others'.
func (s *server) history(r *http.Request) ([]client.Sample, error) {
	_, t, err := s.known(r)
	if err != nil {
		return nil, err
	}
	span := nodeapi.Span{Topology: t.ID}
	if text := r.FormValue("since"); text != "" && span.Since.UnmarshalText([]byte(text)) != nil {
		return nil, rpc.Errorf(rpc.Invalid, "since must be a time such as 2030-01-02T15:04:05Z, and not %.40q", text)
	}
	histories, err := askMasters(r.Context(), s, nodeapi.History, span)
	bySecond := make(map[int64]client.Sample)
	for _, history := range slices.Backward(histories) {
		for _, sample := range history {
			bySecond[sample.Time.Unix()] = sample
		}
	}
	samples := slices.AppendSeq([]client.Sample{}, maps.Values(bySecond))
	slices.SortFunc(samples, func(a, b client.Sample) int { return a.Time.Compare(b.Time) })
	return samples, err
}

func (s *server) events(r *http.Request) ([]client.Event, error) {
	return s.eventsOf(r.Context(), r.FormValue("topology"))
}

func (s *server) eventsOf(ctx context.Context, topology string) ([]client.Event, error) {
	for _, id := range s.Link.Masters() {
		ctx, cancel := context.WithTimeout(ctx, masterPatience)
		events, failed := nodeapi.Events.Call(ctx, s.Link.Target(id), rpc.Empty{})
		if cancel(); failed == nil {
			return catalog.EventsOf(events, topology), nil
		}
	}
	return nil, rpc.Errorf(rpc.Unavailable, "no master answers")
}

func (s *server) metrics(w http.ResponseWriter, r *http.Request) error {
	scrape := metrics.Scrape{State: s.Link.View.State(), Leader: s.Link.Leader(), Diagnoses: s.Monitor.Diagnoses(), FreeBytes: -1}
	scrape.Self, _ = scrape.State.NodeByID(s.Link.Self)
	scrape.Reports = s.Link.Inspect(r.Context(), scrape.State.SortedNodes(func(n catalog.Node) bool {
		return n.Worker && (n.ID == s.Link.Self || n.Alive && scrape.Leader == s.Link.Self)
	}), "")
	if free, _, err := disk.Space(scrape.Self.Dir); err == nil {
		scrape.FreeBytes = float64(free)
	}
	scrape.ServeHTTP(w, r)
	return nil
}

func (s *server) profileNode(w http.ResponseWriter, r *http.Request) error {
	n, ok := s.Link.View.State().Nodes[meta.NodeName(r.PathValue("name"))]
	if !ok {
		return rpc.Errorf(rpc.NotFound, "there is no node %.80q; `spate status` shows those there are", r.PathValue("name"))
	}
	return serveProfile(w, r, func(p profile.Request) ([]byte, error) {
		return nodeapi.ProfileNode.Call(r.Context(), s.Link.Target(n.ID), p)
	})
}

func (s *server) profileWorker(w http.ResponseWriter, r *http.Request) error {
	state, t, err := s.known(r)
	if err != nil {
		return err
	}
	slot, err := strconv.Atoi(r.PathValue("slot"))
	if err != nil || slot < 0 || slot >= len(t.Slots) {
		return rpc.Errorf(rpc.NotFound, "%s has %d workers, numbered from 0", t.Name, len(t.Slots))
	}
	return serveProfile(w, r, func(p profile.Request) ([]byte, error) {
		host := s.Link.Target(state.Nodes[t.Slots[slot].Node].ID)
		return nodeapi.ProfileWorker.Call(r.Context(), host, nodeapi.Profiling{Topology: t.ID, Slot: meta.Slot(slot), Request: p})
	})
}

func serveProfile(w http.ResponseWriter, r *http.Request, take func(profile.Request) ([]byte, error)) error {
	seconds, err := strconv.Atoi(cmp.Or(r.FormValue("seconds"), "0"))
	if err != nil {
		return rpc.Errorf(rpc.Invalid, "seconds must be a whole number")
	}
	data, err := take(profile.Request{Kind: r.PathValue("kind"), Seconds: seconds})
	if err == nil {
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(data) // It fails only when the caller has gone.
	}
	return err
}
