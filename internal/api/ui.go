package api

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/ui"
	"github.com/spate-stream/spate/internal/ui/layout"
)

// uiRoutes adds the pages of the web UI, and what the node draws for them, which is no part of the API.
func (s *server) uiRoutes(mux *http.ServeMux, route router) {
	ui.Handle(mux, s.addresses)
	route("GET "+ui.Drawings+"{name}/layout", client.ScopeRead, answer(s.layout))
	route("GET "+ui.Drawings+"{name}/past", client.ScopeRead, answer(s.past))
}

func (s *server) layout(r *http.Request) (layout.Layout, error) {
	_, t, err := s.known(r)
	if err != nil {
		return layout.Layout{}, err
	}
	l, err := layout.Of(&t.Graph)
	if err != nil {
		return l, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	return l, nil
}

// past takes the width of a chart, and the page's time zone in minutes east of UTC.
func (s *server) past(r *http.Request) (ui.Past, error) {
	width, badWidth := strconv.Atoi(r.FormValue("width"))
	east, badZone := strconv.ParseInt(r.FormValue("east"), 10, 16)
	if badWidth != nil || badZone != nil {
		return ui.Past{}, rpc.Errorf(rpc.Invalid, "width and east must be whole numbers")
	}
	samples, err := s.history(r)
	if err != nil {
		return ui.Past{}, err
	}
	events, err := s.eventsOf(r.Context(), r.PathValue("name"))
	if err != nil {
		return ui.Past{}, err
	}
	return ui.DrawPast(samples, events, width, time.FixedZone("", int(east)*60))
}

// WithPlain adapts a handler from New to take plain HTTP from loopback as well.
// What nodes ask of each other still needs TLS.
func (cfg Config) WithPlain(api http.Handler) http.Handler {
	plain := ui.Guard(api, cfg.addresses)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.TLS != nil:
			api.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, nodeapi.Prefix) || r.URL.Path == string(nodeapi.Join):
			rpc.WriteError(w, rpc.Errorf(rpc.Forbidden, "this needs TLS"))
		default:
			plain.ServeHTTP(w, r)
		}
	})
}

func (cfg Config) addresses() (addrs []string) {
	for _, n := range cfg.Link.View.State().SortedNodes(nil) {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}
