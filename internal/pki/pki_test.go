package pki_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spate-stream/spate/internal/pki"
)

var (
	nodeA   = pki.Identity{Node: "a", Master: true, Disk: "d&isk=1"}
	nodeB   = pki.Identity{Node: "b", Worker: true, Disk: "2"}
	orders0 = pki.Identity{Topology: "orders"}
	orders7 = pki.Identity{Topology: "orders", Slot: 7}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// handshake returns who the server saw, and the errors of both ends.
func handshake(t *testing.T, client, server *tls.Config) (pki.Identity, error) {
	t.Helper()
	listener := must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer listener.Close()
	dialled := make(chan error, 1)
	go func() {
		conn, err := tls.Dial("tcp", listener.Addr().String(), client)
		if err == nil {
			defer conn.Close()
			_, err = conn.Read(make([]byte, 1))
		}
		dialled <- err
	}()
	conn := must(listener.Accept()).(*tls.Conn)
	defer conn.Close()
	_, err := conn.Write([]byte{1})
	if err := errors.Join(err, <-dialled); err != nil {
		return pki.Identity{}, err
	}
	return pki.Peer(conn.ConnectionState())
}

func TestWhoMayConnect(t *testing.T) {
	ca, otherCA := must(pki.NewCA("ours")), must(pki.NewCA("ours"))
	issue := func(id pki.Identity) *pki.Credentials { return must(ca.Issue(id, time.Hour)) }
	anyone := func(pki.Identity) error { return nil }
	orders := pki.WorkersOf("orders")
	server := issue(nodeA)

	// These clients trust the server, so that only the server can refuse.
	trusting := func(c *pki.Credentials) *tls.Config {
		config := c.ClientConfig(anyone)
		config.VerifyConnection = nil
		return config
	}
	stranger := trusting(must(otherCA.Issue(nodeB, time.Hour)))
	old := pki.AnonymousConfig(ca.Certificate())
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12

	for _, tc := range []struct {
		name           string
		client, server *tls.Config
		peer           pki.Identity
		refusal        string
	}{
		{"node", issue(nodeB).ClientConfig(pki.AnyNode), server.ServerConfig(pki.AnyNode), nodeB, ""},
		{"node at the API", issue(nodeA).ClientConfig(pki.AnyNode), server.OptionalServerConfig(pki.AnyNode), nodeA, ""},
		{"fellow worker", issue(orders7).ClientConfig(orders), issue(orders0).ServerConfig(orders), orders7, ""},
		{"worker of another topology", issue(pki.Identity{Topology: "x"}).ClientConfig(anyone), issue(orders0).ServerConfig(orders), pki.Identity{}, "not a worker of"},
		{"worker as a node", issue(orders0).ClientConfig(anyone), server.ServerConfig(pki.AnyNode), pki.Identity{}, "not a node"},
		{"worker serving as a node", pki.AnonymousConfig(ca.Certificate()), issue(orders0).OptionalServerConfig(anyone), pki.Identity{}, "not a node"},
		{"another cluster's client", stranger, server.ServerConfig(anyone), pki.Identity{}, "does not belong"},
		{"another cluster's client at the API", stranger, server.OptionalServerConfig(anyone), pki.Identity{}, "does not belong"},
		{"another cluster's server", server.ClientConfig(anyone), must(otherCA.Issue(nodeA, time.Hour)).OptionalServerConfig(anyone), pki.Identity{}, "does not belong"},
		{"expired", trusting(must(ca.Issue(nodeB, -time.Minute))), server.ServerConfig(anyone), pki.Identity{}, "expired"},
		{"no certificate", pki.AnonymousConfig(ca.Certificate()), server.ServerConfig(anyone), pki.Identity{}, "certificate required"},
		{"wrong pin", pki.PinnedConfig(pki.Pin(otherCA.Certificate())), server.OptionalServerConfig(anyone), pki.Identity{}, "does not belong"},
		{"TLS 1.2", old, server.OptionalServerConfig(anyone), pki.Identity{}, "version"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			peer, err := handshake(t, tc.client, tc.server)
			if peer != tc.peer || (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
				t.Errorf("got %+v, %v; want %+v, refusal %q", peer, err, tc.peer, tc.refusal)
			}
		})
	}
	if _, err := handshake(t, pki.PinnedConfig(pki.Pin(ca.Certificate())), server.OptionalServerConfig(anyone)); !errors.Is(err, pki.ErrAnonymous) {
		t.Errorf("a pinned client got %v, and should connect anonymously", err)
	}
}

func TestShowingThePinnedCAIsNotEnough(t *testing.T) {
	ca := must(pki.NewCA("ours"))
	config := must(must(pki.NewCA("ours")).Issue(nodeA, time.Hour)).OptionalServerConfig(pki.AnyNode)
	chain := *must(config.GetCertificate(nil))
	chain.Certificate = [][]byte{chain.Certificate[0], ca.Certificate()}
	_, err := handshake(t, pki.PinnedConfig(pki.Pin(ca.Certificate())), &tls.Config{Certificates: []tls.Certificate{chain}})
	if !errors.Is(err, pki.ErrStranger) {
		t.Errorf("got %v", err)
	}
}

func TestOrdinaryClientsCheckHosts(t *testing.T) {
	ca := must(pki.NewCA("ours"))
	server := must(ca.Issue(nodeA, time.Hour, "a.example.com", "127.0.0.1")).OptionalServerConfig(pki.AnyNode)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pki.EncodePEM(ca.Certificate()))
	for host, want := range map[string]bool{"a.example.com": true, net.IPv4(127, 0, 0, 1).String(): true, "b.example.com": false} {
		if _, err := handshake(t, &tls.Config{RootCAs: roots, ServerName: host}, server); errors.Is(err, pki.ErrAnonymous) != want {
			t.Errorf("%s: got %v", host, err)
		}
	}
}

func TestSaveAndLoad(t *testing.T) {
	ca := must(pki.ParseCA(must(must(pki.NewCA("ours")).Marshal())))
	path := filepath.Join(t.TempDir(), "node.pem")
	if _, err := pki.Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a missing file gave %v", err)
	}
	if err := errors.Join(os.WriteFile(path, nil, 0o644), must(ca.Issue(nodeB, time.Hour)).Save(path)); err != nil {
		t.Fatal(err)
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("the mode is %v", mode)
	}
	peer, err := handshake(t, must(pki.Load(path)).ClientConfig(pki.AnyNode), must(ca.Issue(nodeA, time.Hour)).ServerConfig(pki.AnyNode))
	if peer != nodeB {
		t.Errorf("got %v, %v", peer, err)
	}

	data := must(os.ReadFile(path))
	for size := 0; size < len(data)-1; size += 37 {
		if err := os.WriteFile(path, data[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := pki.Load(path); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Fatalf("cut to %d bytes, it gave %v", size, err)
		}
	}
}

func TestInstallRefusesWhatDoesNotFit(t *testing.T) {
	ca, otherCA := must(pki.NewCA("ours")), must(pki.NewCA("theirs"))
	c := must(ca.Issue(nodeA, time.Hour))
	for want, err := range map[string]error{
		"another key":     c.Install(must(ca.Issue(nodeB, time.Hour)).Leaf().Raw, ca.Certificate()),
		"not signed":      c.Install(must(otherCA.Sign(c.Request(), nodeB, time.Hour)), ca.Certificate()),
		"another cluster": c.Install(must(otherCA.Sign(c.Request(), nodeB, time.Hour)), otherCA.Certificate()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if c.Identity() != nodeA {
		t.Errorf("the identity became %v", c.Identity())
	}
}

func TestKeepFreshOutlastsAnOutage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "node.pem")
	synctest.Test(t, func(t *testing.T) {
		const life = 30 * time.Hour
		ca, start := must(pki.NewCA("ours")), time.Now()
		c := must(ca.Issue(nodeA, life))
		renewals := 0
		sign := func(_ context.Context, request []byte) ([]byte, []byte, error) {
			if time.Since(start) < life*9/10 {
				return nil, nil, errors.New("no masters")
			}
			renewals++
			leaf, err := ca.Sign(request, nodeA, life)
			return leaf, ca.Certificate(), err
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*life)
		defer cancel()
		done := make(chan struct{})
		go func() {
			defer close(done)
			c.KeepFresh(ctx, sign, path, slog.New(slog.DiscardHandler))
		}()
		for ctx.Err() == nil {
			if time.Sleep(time.Hour); time.Now().After(c.Leaf().NotAfter) {
				t.Fatalf("the certificate had expired after %s", time.Since(start))
			}
		}
		<-done
		if renewals != 4 { // at 27, 37, 47 and 57 hours
			t.Errorf("it was renewed %d times", renewals)
		}
		if !must(pki.Load(path)).Leaf().Equal(c.Leaf()) {
			t.Error("the latest certificate was not saved")
		}
	})
}
