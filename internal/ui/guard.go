package ui

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/rpc"
)

// Guard stands before a handler that is served in plain HTTP on loopback. It
// refuses a request under any other host name, which is how a site would reach it
// through DNS, and one from any page but the UI of a member on loopback.
func Guard(next http.Handler, members Members) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Vary", "Origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		origin := r.Header.Get("Origin")
		switch {
		case !isLoopback(r.Host):
			rpc.WriteError(w, rpc.Errorf(rpc.Forbidden, "plain HTTP is served only as localhost: use https, or `spate ui`"))
		case origin == "" || origin == "http://"+r.Host:
			next.ServeHTTP(w, r)
		case !slices.ContainsFunc(members(), func(addr string) bool { return isOriginOf(origin, addr) }):
			rpc.WriteError(w, rpc.Errorf(rpc.Forbidden, "pages of other sites may not call this cluster"))
		case r.Method == http.MethodOptions:
			h.Set("Access-Control-Allow-Origin", origin)
			h.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, "+client.RequestIDHeader)
			h.Set("Access-Control-Max-Age", "600")
			w.WriteHeader(http.StatusNoContent)
		default:
			h.Set("Access-Control-Allow-Origin", origin)
			h.Set("Access-Control-Expose-Headers", client.AsOfHeader+", "+client.CheckpointHeader)
			next.ServeHTTP(w, r)
		}
	})
}

// isLoopback reports whether HOST or HOST:PORT means this machine without asking DNS.
func isLoopback(addr string) bool {
	host := (&url.URL{Host: addr}).Hostname()
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func isOriginOf(origin, addr string) bool {
	_, port, _ := net.SplitHostPort(addr)
	return isLoopback(addr) && (origin == "http://"+addr || origin == "http://localhost:"+port)
}

// loopbackOrigins returns the nodes that a page may call in plain HTTP.
func loopbackOrigins(addrs []string) (origins []string) {
	for _, addr := range addrs {
		if isLoopback(addr) {
			origins = append(origins, "http://"+addr)
		}
	}
	return origins
}
