package ui

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
)

// silenceLimit is how long a node may leave a handshake or a ping unanswered.
const silenceLimit = 2 * time.Second

// Proxy returns a handler for loopback that serves the pages, and passes their
// calls to a cluster's nodes over TLS. It adds no token, so it lends nothing to
// others on the machine. After a failure it turns to the next node, and the page
// repeats its call.
func Proxy(cluster client.Context) (http.Handler, error) {
	ca, err := pki.DecodePEM([]byte(cluster.CA))
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: silenceLimit}, Config: pki.AnonymousConfig(ca)}
	dialer.Config.NextProtos = []string{"h2"}
	transport := &http.Transport{
		DialTLSContext: dialer.DialContext, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{SendPingTimeout: silenceLimit / 2, PingTimeout: silenceLimit},
	}
	var current atomic.Int64
	mux, none := http.NewServeMux(), func() []string { return nil }
	Handle(mux, none)
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		at := current.Load()
		moveOn := func() { current.CompareAndSwap(at, (at+1)%int64(len(cluster.Nodes))) }
		(&httputil.ReverseProxy{
			Transport: transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "https", cluster.Nodes[at], ""
			},
			ModifyResponse: func(reply *http.Response) error {
				if reply.StatusCode >= http.StatusInternalServerError {
					moveOn()
				}
				return nil
			},
			ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
				if r.Context().Err() == nil {
					moveOn()
				}
				rpc.WriteError(w, rpc.Errorf(rpc.Unknown, "%s does not answer: %v", cluster.Nodes[at], err))
			},
		}).ServeHTTP(w, r)
	})
	return Guard(mux, none), nil
}
