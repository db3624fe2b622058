package ui

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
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
// others on the machine. After a failure or a stale status it turns to the next node,
// and the page repeats its call.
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
	pass := func(w http.ResponseWriter, r *http.Request) {
		at := current.Load()
		moveOn := func() { current.CompareAndSwap(at, (at+1)%int64(len(cluster.Nodes))) }
		(&httputil.ReverseProxy{
			Transport: transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "https", cluster.Nodes[at], ""
			},
			ModifyResponse: func(reply *http.Response) error {
				stale, err := isStale(reply)
				if stale || reply.StatusCode >= http.StatusInternalServerError {
					moveOn()
				}
				return err
			},
			ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
				if r.Context().Err() == nil {
					moveOn()
				}
				rpc.WriteError(w, rpc.Errorf(rpc.Unknown, "%s does not answer: %v", cluster.Nodes[at], err))
			},
		}).ServeHTTP(w, r)
	}
	mux.HandleFunc("/v1/", pass)
	mux.HandleFunc(Drawings, pass)
	return Guard(mux, none), nil
}

// isStale reports whether a reply is the status of a node that has no leader. Such
// a node answers well enough, though the rest may have one. The body can be read again.
func isStale(reply *http.Response) (bool, error) {
	if reply.Request.URL.Path != "/v1/status" || reply.StatusCode != http.StatusOK {
		return false, nil
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return false, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	var status struct{ Stale bool }
	err = json.Unmarshal(body, &status)
	return status.Stale, err
}
