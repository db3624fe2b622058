package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
)

const (
	// statusPatience outlasts an election.
	statusPatience = 2 * time.Second
	removeTimeout  = 10 * time.Second
	maxNoteBytes   = 200
)

// clusterRoutes adds the calls about the cluster as a whole.
func (s *server) clusterRoutes(route func(pattern string, scope client.Scope, serve handler)) {
	const read, admin = client.ScopeRead, client.ScopeAdmin
	route("GET /v1/status", read, answer(s.status))
	route("GET /v1/replica", read, answer(s.replica))
	route("GET /v1/backup", admin, s.backup)
	route("POST /v1/restore", admin, s.restore)
	route("GET /v1/tokens", admin, answer(s.tokens))
	route("POST /v1/tokens", admin, change(s.grant))
	route("DELETE /v1/tokens/{name}", admin, change(s.revoke))
	route("POST /v1/nodes/{name}/drain", admin, change(s.drain))
	route("POST /v1/nodes/{name}/undrain", admin, change(s.undrain))
	route("DELETE /v1/nodes/{name}", admin, change(s.remove))
}

func (s *server) status(r *http.Request) (client.Status, error) {
	ctx, cancel := context.WithTimeout(r.Context(), statusPatience)
	defer cancel()
	snapshot, err := s.Link.Read(ctx, !fault.Off(fault.ReadBarrier))
	state := snapshot.State
	status := client.Status{
		Cluster: state.Cluster, Leader: string(snapshot.Leader), Stale: err != nil, Index: state.Version, Copies: state.Copies,
		Topologies: []client.TopologyStatus{},
	}
	gossip := s.Link.Gossip()
	var workers []catalog.Node
	for _, n := range state.SortedNodes(nil) {
		if status.Stale {
			n.Alive = gossip[string(n.ID)].Alive
		}
		status.Nodes = append(status.Nodes, n.Describe(slices.Contains(snapshot.Ready, n.Name)))
		if n.Alive && n.Worker {
			workers = append(workers, n)
		}
	}
	topologies, only := state.SortedTopologies(), meta.TopologyID("")
	if name := r.FormValue("topology"); name != "" {
		t, err := state.Topology(name)
		if err != nil && status.Stale {
			return status, rpc.Errorf(rpc.Unavailable, "the cluster has no leader, and as far as this node knows %v", err)
		} else if err != nil {
			return status, err
		}
		topologies, only = []*catalog.Topology{t}, t.ID
	}
	if len(topologies) == 0 {
		return status, nil
	}
	reports, keepers, diagnoses := s.Link.Inspect(r.Context(), workers, only), state.Keepers(), s.diagnoses(r.Context())
	for _, t := range topologies {
		described := t.Sight(reports).Status(keepers)
		described.Health = diagnoses[t.ID].HealthOf(t.State)
		status.Topologies = append(status.Topologies, described)
	}
	return status, nil
}

func (s *server) replica(*http.Request) (client.Replica, error) {
	self, _ := s.Link.View.State().NodeByID(s.Link.Self)
	replica := client.Replica{Node: string(self.Name), Hashes: []client.StateHash{}}
	if s.Master == nil {
		return replica, rpc.Errorf(rpc.NotFound, "the node %s is not a master", self.Name)
	}
	hashes, err := s.Master.Hashes()
	for _, h := range hashes {
		replica.Hashes = append(replica.Hashes, client.StateHash{Index: h.Index, Hash: h.Sum})
	}
	return replica, err
}

func (s *server) tokens(r *http.Request) ([]client.Token, error) {
	state, err := s.read(r.Context())
	tokens := []client.Token{}
	for _, t := range state.Tokens {
		if !t.Expired(time.Now()) {
			tokens = append(tokens, t.Describe())
		}
	}
	slices.SortFunc(tokens, func(a, b client.Token) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return tokens, err
}

// grant makes a new token each time: the secret of an earlier one is not kept.
func (s *server) grant(ctx context.Context, _ order, r client.TokenRequest) (client.Token, error) {
	var byDefault time.Duration
	switch r.Scope {
	case client.ScopeRead, client.ScopeSend, client.ScopeAdmin:
	case client.ScopeJoin:
		byDefault = client.DefaultJoinTTL
	default:
		return client.Token{}, rpc.Errorf(rpc.Invalid, "the scope must be read, send, admin or join, and not %.40q", r.Scope)
	}
	ttl, err := parseDuration("ttl", r.TTL, byDefault)
	if err != nil {
		return client.Token{}, err
	}
	if len(r.Note) > maxNoteBytes {
		return client.Token{}, rpc.Errorf(rpc.Invalid, "the note is longer than %d bytes", maxNoteBytes)
	}
	secret := nodeapi.NewSecret()
	token := catalog.NewToken(secret, r.Scope, r.Note, time.Now(), cmp.Or(ttl, byDefault))
	if _, err := s.Link.Propose(ctx, catalog.Command{Grant: &token}); err != nil {
		return client.Token{}, err
	}
	made := token.Describe()
	if made.Secret = secret; r.Scope == client.ScopeJoin {
		invitation := nodeapi.Invitation{Pin: pki.Pin(s.CA), Secret: secret}
		for _, n := range s.Link.View.State().Masters() {
			invitation.Nodes = append(invitation.Nodes, n.Addr)
		}
		made.Secret = invitation.Encode()
	}
	return made, nil
}

func (s *server) revoke(ctx context.Context, o order, _ rpc.Empty) (rpc.Empty, error) {
	_, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Revoke: &catalog.Revoke{Token: o.name}})
	return rpc.Empty{}, err
}

func (s *server) drain(ctx context.Context, o order, d client.Drain) (client.Drained, error) {
	timeout, err := parseDuration("timeout", d.Timeout, client.DefaultDrainTimeout)
	if err != nil {
		return client.Drained{}, err
	}
	name := meta.NodeName(o.name)
	if _, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Drain: &catalog.Drain{Node: name}}); err != nil {
		return client.Drained{}, err
	}
	pending, err := poll(ctx, timeout, func() ([]string, error) {
		state, err := s.latest(ctx)
		return state.DrainPending(name), err
	})
	return client.Drained{Done: len(pending) == 0, Pending: pending}, afterChange(err)
}

func (s *server) undrain(ctx context.Context, o order, _ rpc.Empty) (rpc.Empty, error) {
	_, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Drain: &catalog.Drain{Node: meta.NodeName(o.name), Undo: true}})
	return rpc.Empty{}, err
}

func (s *server) remove(ctx context.Context, o order, r client.Removal) (rpc.Empty, error) {
	name := meta.NodeName(o.name)
	if _, err := s.Link.Propose(ctx, catalog.Command{ID: o.id, Remove: &catalog.Remove{Node: name, Force: r.Force}}); err != nil {
		return rpc.Empty{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	_, err := s.Link.View.Await(ctx, func(state *catalog.State) bool { return !state.Nodes[name].Leaving })
	return rpc.Empty{}, afterChange(err)
}
