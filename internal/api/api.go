// Package api serves the HTTP API, which docs/api.md describes. Every node
// serves all of it, and passes on to the leader or a worker what it must.
package api

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/agent"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/depot"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/master"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/profile"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	maxRequestBytes = 1 << 20
	maxJoinBytes    = 16 << 10
	maxRequestID    = 128
	// strangerTimeout is how long a stranger has to send a request's body.
	strangerTimeout = 10 * time.Second
	pollInterval    = 25 * time.Millisecond
)

// Config is what the API is made from.
type Config struct {
	Link  *uplink.Uplink
	Depot *depot.Depot
	// Master and Agent are nil where the node lacks that role.
	Master *master.Master
	Agent  *agent.Agent
	// CA is the cluster's, in DER.
	CA []byte
	Observers
}

type server struct {
	Config
	// sending bounds the bytes of the records that are being passed on.
	sending *semaphore.Weighted
	// querying bounds the queries that run at once; more wait their turn.
	querying *semaphore.Weighted
	// tailing bounds the subscribers, and asking the open requests.
	tailing, asking *semaphore.Weighted
	turn            atomic.Uint64
}

// New returns the handler of a node's port, for clients and other nodes.
func New(cfg Config) http.Handler {
	s := &server{Config: cfg, sending: semaphore.NewWeighted(maxSendingBytes), querying: semaphore.NewWeighted(maxQueries)}
	s.tailing, s.asking = semaphore.NewWeighted(maxSubscribers), semaphore.NewWeighted(maxAskingBytes)
	mux := http.NewServeMux()
	route := func(pattern string, scope client.Scope, serve handler) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			err := s.authorize(r, scope)
			if err == nil {
				err = serve(w, r)
			}
			if rpc.CodeOf(err) == rpc.Unauthorized {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			if err != nil {
				rpc.WriteError(w, err)
			}
		})
	}
	s.routes(route)
	s.uiRoutes(mux, route)
	route("/", "", func(_ http.ResponseWriter, r *http.Request) error {
		return rpc.Errorf(rpc.NotFound, "the API has no %.10s %.200q", r.Method, r.URL.Path)
	})
	mux.Handle("POST "+string(nodeapi.Join), s.joins())
	mux.Handle(nodeapi.Prefix, s.nodes())
	return mux
}

// routes adds the API's calls, each of which openapi_calls.go describes.
func (s *server) routes(route router) {
	const read, admin = client.ScopeRead, client.ScopeAdmin
	route("GET /v1/openapi.json", public, answer(describeAPI))
	route("GET /v1/topologies", read, answer(s.list))
	route("GET /v1/topologies/{name}", read, answer(s.topology))
	route("GET /v1/topologies/{name}/wait", read, answer(s.wait))
	route("GET /v1/topologies/{name}/logs", read, s.logs)
	route("GET /v1/topologies/{name}/dead-letters", read, s.deadLetters)
	route("GET /v1/topologies/{name}/state/{bolt}", read, s.query)
	route("POST /v1/topologies/{name}/spouts/{spout}", client.ScopeSend, s.send)
	route("GET /v1/topologies/{name}/streams/{component}", read, s.tail)
	route("POST /v1/topologies/{name}/ask/{spout}", client.ScopeSend, s.ask)
	route("PUT /v1/code/{hash}", admin, answer(s.upload))
	route("POST /v1/code/{hash}/keep", admin, answer(s.keep))
	route("POST /v1/topologies", admin, change(s.submit))
	route("POST /v1/topologies/{name}/activate", admin, change(s.activate))
	route("POST /v1/topologies/{name}/deactivate", admin, change(s.deactivate))
	route("POST /v1/topologies/{name}/rebalance", admin, change(s.rebalance))
	route("POST /v1/topologies/{name}/rollback", admin, change(s.rollback))
	route("POST /v1/topologies/{name}/kill", admin, change(s.kill))
	route("POST /v1/topologies/{name}/dead-letters/redrive", admin, change(s.redrive))
	s.clusterRoutes(route)
	s.observeRoutes(route)
}

// nodes serves the calls that need a member's certificate.
func (s *server) nodes() http.Handler {
	mux := http.NewServeMux()
	s.Depot.Handle(mux)
	nodeapi.ProfileNode.Handle(mux, profile.Take)
	if s.Master != nil {
		s.Master.Handle(mux)
	}
	if s.Agent != nil {
		s.Agent.Handle(mux)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := pki.Peer(*r.TLS)
		switch _, removed := s.Link.View.State().Removed[catalog.NodeID(caller.Disk)]; {
		case err != nil || !caller.IsNode():
			rpc.WriteError(w, rpc.Errorf(rpc.Unauthorized, "this needs a node's certificate"))
		case removed && r.URL.Path == string(nodeapi.Beat):
			rpc.WriteError(w, uplink.Removed(string(caller.Node)))
		case removed:
			rpc.WriteError(w, rpc.Errorf(rpc.Unavailable, "%v", uplink.Removed(string(caller.Node))))
		default:
			mux.ServeHTTP(w, r.WithContext(nodeapi.WithCaller(r.Context(), caller)))
		}
	})
}

func (s *server) joins() http.Handler {
	mux := http.NewServeMux()
	nodeapi.Join.Handle(mux, func(ctx context.Context, a nodeapi.Application) (nodeapi.Admission, error) {
		return uplink.Call(ctx, s.Link, nodeapi.Admit, a)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(strangerTimeout)) // Both versions of HTTP can.
		http.MaxBytesHandler(mux, maxJoinBytes).ServeHTTP(w, r)
	})
}

// authorize checks the request's token. An empty scope is any.
func (s *server) authorize(r *http.Request, need client.Scope) error {
	if need == public {
		return nil
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || secret == "" {
		return rpc.Errorf(rpc.Unauthorized, "this needs the header \"Authorization: Bearer TOKEN\"")
	}
	err := s.Link.View.State().Authorize(secret, need, time.Now())
	if rpc.CodeOf(err) == rpc.Unauthorized { // It may have been made a moment ago.
		latest, readErr := s.Link.Read(r.Context(), false)
		if readErr != nil {
			return rpc.Errorf(rpc.Unavailable, "this node does not know the token, and cannot ask the masters: %v", readErr)
		}
		err = latest.State.Authorize(secret, need, time.Now())
	}
	if need == "" && rpc.CodeOf(err) == rpc.Forbidden {
		return nil
	}
	return err
}

// A router adds a call to the API, for tokens of a scope.
type router = func(pattern string, scope client.Scope, serve handler)

// A handler returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func answer[Reply any](serve func(*http.Request) (Reply, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		reply, err := serve(r)
		if err == nil {
			rpc.WriteJSON(w, http.StatusOK, reply)
		}
		return err
	}
}

// An order is what every change has: its request id, and the name in its path.
type order struct{ id, name string }

// change serves a request whose JSON body may be left out.
func change[Body, Reply any](serve func(context.Context, order, Body) (Reply, error)) handler {
	return answer(func(r *http.Request) (reply Reply, err error) {
		var body Body
		dec := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxRequestBytes))
		dec.DisallowUnknownFields()
		if err := dec.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
			return reply, rpc.BodyError(err)
		}
		id, err := requestID(r)
		if err != nil {
			return reply, err
		}
		return serve(r.Context(), order{id, r.PathValue("name")}, body)
	})
}

// requestID returns the id by which the masters recognise a repeat of the request.
func requestID(r *http.Request) (string, error) {
	id := r.Header.Get(client.RequestIDHeader)
	if len(id) > maxRequestID {
		return "", rpc.Errorf(rpc.Invalid, "the %s is longer than %d bytes", client.RequestIDHeader, maxRequestID)
	}
	if id == "" {
		id = rand.Text() // This node may have to repeat the command too.
	}
	// With the path in it, an id that is used again for something else is another id.
	return string(meta.HashOf([]byte(r.Method + " " + r.URL.Path + " " + id))[:24]), nil
}

// read returns a state that holds every change which finished before the call.
func (s *server) read(ctx context.Context) (*catalog.State, error) {
	if fault.Off(fault.ReadBarrier) {
		return s.Link.View.State(), nil
	}
	snapshot, err := s.Link.Read(ctx, true)
	return snapshot.State, err
}

// latest returns the leader's state. A node that is cut off fails, so that the
// client moves on.
func (s *server) latest(ctx context.Context) (*catalog.State, error) {
	snapshot, err := s.Link.Read(ctx, false)
	return snapshot.State, err
}

// poll calls pending until it lists nothing, fails, or timeout has passed, and
// returns its last answer.
func poll(ctx context.Context, timeout time.Duration, pending func() ([]string, error)) ([]string, error) {
	began := time.Now()
	for {
		left, err := pending()
		waited := time.Since(began)
		if err != nil || len(left) == 0 || waited >= timeout {
			return left, err
		}
		if !uplink.Pause(ctx, min(max(pollInterval, waited/20), 4*pollInterval, timeout-waited)) {
			return nil, ctx.Err()
		}
	}
}

func parseDuration(field, text string, byDefault time.Duration) (time.Duration, error) {
	if text == "" {
		return byDefault, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, rpc.Errorf(rpc.Invalid, "%s must be a duration such as 30s or 24h, and not %.40q", field, text)
	}
	return d, nil
}
