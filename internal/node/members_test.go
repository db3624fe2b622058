package node_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/mesh"
	"github.com/spate-stream/spate/internal/node"
	"github.com/spate-stream/spate/internal/pki"
)

func TestRollingRestartAndReplacement(t *testing.T) {
	t.Parallel()
	c := trio(t)
	c.deploy()
	for _, name := range []string{"a", "b", "c"} {
		c.send(100)
		if drained := must(c.DrainNode(c.ctx(), name, patience))(t); !drained.Done || runsOn(c.awaitReady().Topologies[0], name) {
			t.Fatalf("draining %s gave %+v", name, drained)
		}
		if name == "a" {
			_, err := c.DrainNode(c.ctx(), "b", patience)
			refused(t, err, client.Conflict, "no quorum")
		}
		c.stop(name)
		if name == "b" { // It comes back under another address.
			spec := c.specs[name]
			spec.Advertise = "localhost"
			c.specs[name] = spec
		}
		c.start(name)
		c.awaitReady()
	}
	c.settle()
	if status, reply := c.curl("b", c.Context().Token, "GET", "/v1/status", nil); status != http.StatusOK || !strings.Contains(reply, `"addr":"localhost:`) {
		t.Fatalf("by its new name b answers %d %s", status, reply)
	}

	c.join("d", []client.Role{client.RoleMaster, client.RoleWorker})
	leader := c.awaitReady().Leader
	if !must(c.DrainNode(c.ctx(), leader, patience))(t).Done {
		t.Fatal("the leader was not drained")
	}
	check(t, c.RemoveNode(c.ctx(), leader, client.Removal{}))
	if c.awaitExit(leader) == 0 || !strings.Contains(c.output(leader), "was removed") {
		t.Fatal("the removed node did not say so")
	}
	if status := c.awaitReady(); len(status.Nodes) != 3 {
		t.Fatalf("the nodes are %+v", status.Nodes)
	}
	c.send(100)
	c.settle()
	c.awaitCopies()

	// Its certificate is still in date, and opens nothing.
	staying := slices.DeleteFunc([]string{"a", "b", "c", "d"}, func(name string) bool { return name == leader })
	c.noServiceAdmits(must(pki.Load(filepath.Join(c.specs[leader].Dir, "credentials.pem")))(t), staying[0])

	c.kill(staying[0])
	c.awaitStatus("the node is seen to be down", func(s client.Status) bool { return !s.Nodes[0].Alive })
	refused(t, c.RemoveNode(c.ctx(), staying[1], client.Removal{Force: true}), client.Conflict, "no quorum")
	check(t, c.RemoveNode(c.ctx(), staying[0], client.Removal{}))
	c.send(100)
	c.settle()
}

// noServiceAdmits checks that a node hangs up on creds with a TLS alert.
func (c *cluster) noServiceAdmits(creds *pki.Credentials, name string) {
	c.Helper()
	port := must(mesh.Listen("127.0.0.1:0"))(c)
	defer port.Close()
	config := creds.ClientConfig(nil)
	config.VerifyConnection = nil // It is the node's check that is tested.
	for _, service := range []mesh.Service{mesh.Raft, mesh.Gossip, mesh.Probe, mesh.Keeper} {
		conn := must(port.Dial(c.ctx(), c.addr(name), service, config))(c)
		check(c, conn.SetDeadline(time.Now().Add(patience)))
		if _, err := conn.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "remote error: tls") {
			c.Errorf("%v answered with %v", service.Protocols, err)
		}
		conn.Close()
	}
}

func TestTokensAndStrangers(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.found("a", nil)
	c.join("w", workerOnly)
	c.awaitReady()
	ctx := c.ctx()
	token := func(scope client.Scope, ttl string) client.Token {
		return must(c.CreateToken(ctx, client.TokenRequest{Scope: scope, TTL: ttl}))(t)
	}
	read, send, expired := token(client.ScopeRead, ""), token(client.ScopeSend, ""), token(client.ScopeAdmin, "1ns")
	const sendPath = "/v1/topologies/none/spouts/events"
	for _, tc := range []struct {
		token, method, path string
		want                int
	}{
		{read.Secret, "GET", "/v1/status", http.StatusOK},
		{read.Secret, "POST", sendPath, http.StatusForbidden},
		{read.Secret, "POST", "/v1/tokens", http.StatusForbidden},
		{read.Secret, "GET", "/v1/nothing", http.StatusNotFound},
		{send.Secret, "POST", sendPath, http.StatusNotFound},
		{send.Secret, "GET", "/v1/status", http.StatusForbidden},
		{expired.Secret, "GET", "/v1/status", http.StatusUnauthorized},
		{"wrong", "GET", "/v1/status", http.StatusUnauthorized},
		{"", "GET", "/v1/status", http.StatusUnauthorized},
		{"", "GET", "/", http.StatusFound}, // To the UI, which asks for a login.
		{"", "GET", "/nothing", http.StatusUnauthorized},
		{c.Context().Token, "POST", "/node/v1/read", http.StatusUnauthorized},
	} {
		if got, reply := c.curl("w", tc.token, tc.method, tc.path, nil); got != tc.want {
			t.Errorf("%s %s gave %d %s, want %d", tc.method, tc.path, got, reply, tc.want)
		}
	}
	check(t, c.RevokeToken(ctx, read.ID))
	c.eventually("the revoked token is refused", func() bool {
		status, _ := c.curl("w", read.Secret, "GET", "/v1/status", nil)
		return status == http.StatusUnauthorized
	})
	refused(t, c.RevokeToken(ctx, must(c.Tokens(ctx))(t)[0].ID), client.Conflict, "last admin token")

	plain := must(net.Dial("tcp", c.addr("a")))(t)
	defer plain.Close()
	must(io.WriteString(plain, "GET / HTTP/1.0\r\n\r\n"))(t)
	if reply, _ := io.ReadAll(plain); !strings.Contains(string(reply), "use https") {
		t.Errorf("plain HTTP got %q", reply)
	}

	other := nodeSpec{Dir: t.TempDir(), Name: "x", Bind: "127.0.0.1:0"}
	must(node.Found(other.config(), node.Founding{}))(t)
	c.noServiceAdmits(must(pki.Load(filepath.Join(other.Dir, "credentials.pem")))(t), "a")

	for says, spec := range map[string]nodeSpec{
		"has expired":            {Name: "late", JoinToken: token(client.ScopeJoin, "1ns").Secret},
		"not a whole join token": {Name: "cut", JoinToken: c.token[:40]},
		"another name":           {Name: "w", JoinToken: c.token},
	} {
		spec.Dir, spec.Bind = t.TempDir(), "127.0.0.1:0"
		if err := node.Run(ctx, spec.config()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("joining gave %v, want %q", err, says)
		}
	}

	for _, file := range []string{"node.json", "credentials.pem", "view.json", "raft/log-v1.db"} {
		if mode := must(os.Stat(filepath.Join(c.specs["a"].Dir, file)))(t).Mode(); mode != 0o600 {
			t.Errorf("%s has the mode %v", file, mode)
		}
	}
	if strings.Contains(string(must(os.ReadFile(filepath.Join(c.specs["w"].Dir, "node.json")))(t)), "authority") {
		t.Error("a node that is no master was given the CA's key")
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	t.Parallel()
	founded := t.TempDir()
	must(node.Found(node.Config{Dir: founded, Name: "a", Bind: "127.0.0.1:0"}, node.Founding{}))(t)
	for says, cfg := range map[string]node.Config{
		"already holds a node": {Dir: founded},
		"must be a master":     {Dir: t.TempDir(), Roles: workerOnly},
		"master or worker":     {Dir: t.TempDir(), Roles: []client.Role{"boss"}},
		"address to advertise": {Dir: t.TempDir(), Name: "a"},
		"not HOST or":          {Dir: t.TempDir(), Name: "a", Bind: "127.0.0.1:port"},
	} {
		if _, err := node.Found(cfg, node.Founding{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("founding gave %v, want %q", err, says)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for says, cfg := range map[string]node.Config{
		"cannot be renamed": {Dir: founded, Name: "b"},
		"has the roles":     {Dir: founded, Roles: workerOnly},
	} {
		if err := node.Run(ctx, cfg); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("running gave %v, want %q", err, says)
		}
	}
	if err := node.Run(ctx, node.Config{Dir: t.TempDir()}); !errors.Is(err, node.ErrNotMember) {
		t.Errorf("running in an empty directory gave %v", err)
	}
}
