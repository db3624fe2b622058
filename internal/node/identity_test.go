package node_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/pki"
)

func (c *cluster) path(name, file string) string { return filepath.Join(c.specs[name].Dir, file) }

func (c *cluster) credentials(name string) *pki.Credentials {
	return must(pki.Load(c.path(name, "credentials.pem")))(c)
}

// reissue gives a stopped node a certificate that lasts as long as told.
func (c *cluster) reissue(name, master string, lifetime time.Duration) {
	var file struct{ Content struct{ Authority []byte } }
	check(c, json.Unmarshal(must(os.ReadFile(c.path(master, "node.json")))(c), &file))
	ca := must(pki.ParseCA(file.Content.Authority))(c)
	check(c, must(ca.Issue(c.credentials(name).Identity(), lifetime, "127.0.0.1"))(c).Save(c.path(name, "credentials.pem")))
}

func TestCertificatesRenewThemselvesAndIdentitiesAreMended(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.found("a", nil)
	c.join("w", workerOnly)
	c.awaitReady()
	renewed := func(name string) bool { return time.Until(c.credentials(name).Leaf().NotAfter) > pki.NodeLifetime/2 }

	c.stop("w")
	c.stop("a")
	c.reissue("a", "a", -time.Minute)
	c.start("a")
	c.awaitReady()
	c.reissue("w", "a", 9*time.Second)
	c.start("w")
	c.eventually("both have new certificates", func() bool { return renewed("a") && renewed("w") })

	// With no join token, a damaged file is replaced by its spare.
	c.stop("w")
	spec := c.specs["w"]
	spec.JoinToken, spec.Advertise = "", "localhost"
	c.specs["w"] = spec
	for _, file := range []string{"node.json", "credentials.pem"} {
		check(t, os.Truncate(c.path("w", file), 100))
	}
	c.start("w")
	c.awaitReady()
	c.eventually("its new host is certified", func() bool { return c.credentials("w").Leaf().VerifyHostname("localhost") == nil })

	c.stop("w")
	c.reissue("w", "a", -time.Minute)
	c.start("w")
	if c.awaitExit("w") == 0 || !strings.Contains(c.output("w"), "expired while the node was off; start the node with its name and a join token") {
		t.Fatal("a worker node with an expired certificate did not say what to do")
	}
	c.token = must(c.CreateToken(c.ctx(), client.TokenRequest{Scope: client.ScopeJoin}))(t).Secret
	c.join("w", nil)
	if nodes := c.awaitReady().Nodes; len(nodes) != 2 || len(nodes[1].Roles) != 1 {
		t.Errorf("the nodes are %+v", nodes)
	}
}
