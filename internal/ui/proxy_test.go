package ui

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/pki"
)

func TestTheProxyLeavesANodeThatIsCutOff(t *testing.T) {
	ca, err := pki.NewCA("c")
	if err != nil {
		t.Fatal(err)
	}
	credentials, err := ca.Issue(pki.Identity{Node: "a", Disk: "d"}, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	const stale, led = `{"stale":true}`, `{"leader":"b"}`
	cluster := client.Context{CA: string(pki.EncodePEM(ca.Certificate()))}
	for _, status := range []string{stale, led} {
		node := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, status) }))
		node.Listener = tls.NewListener(node.Listener, credentials.OptionalServerConfig(pki.AnyNode))
		node.Start()
		defer node.Close()
		cluster.Nodes = append(cluster.Nodes, node.Listener.Addr().String())
	}
	proxy, err := Proxy(cluster)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for range 3 {
		w := httptest.NewRecorder()
		proxy.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost/v1/status", nil))
		got = append(got, w.Body.String())
	}
	if want := []string{stale, led, led}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
