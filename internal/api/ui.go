package api

import (
	"net/http"
	"strings"

	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/ui"
)

// uiRoutes adds the pages of the web UI.
func (s *server) uiRoutes(mux *http.ServeMux, _ router) { ui.Handle(mux, s.addresses) }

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
