package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/testenv"
)

// hostile would add an element with the id "injected" wherever it was taken for markup.
const hostile = `"'></td><img id=injected src=x onerror=alert(1)>&amp;`

var buildShop = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binDir, "./uisubject").CombinedOutput()
})

// submitShop deploys ./uisubject.
func (c *cluster) submitShop(args ...string) subject {
	c.t.Helper()
	if out, err := buildShop(); err != nil {
		c.t.Fatalf("%v: %s", err, out)
	}
	c.spate(append([]string{"submit", filepath.Join(binDir, "uisubject"), "--"}, args...)...)
	return subject{cluster: c, name: "shop"}
}

func (s subject) note(text any, bad string) {
	s.t.Helper()
	_, err := s.api.Send(s.t.Context(), s.name, "notes", client.Batch{Records: must(json.Marshal(map[string]any{hostile: text, "bad": bad}))})
	s.check(err)
}

func TestTheUIShowsUsersTextAsTextAndMakesEachChange(t *testing.T) {
	chromium := testenv.Program(t, "chromium")
	c := up(t, dev.Shape{Nodes: 1})
	lenient := filepath.Join(t.TempDir(), "lenient")
	s := c.submitShop("--field", hostile, "--lenient", lenient)
	link := strings.TrimSpace(c.spate("ui"))
	b := browse(t, chromium, link)
	for _, text := range []any{hostile, hostile, "\u202eplain", 1<<62 + 1} {
		s.note(text, "no")
	}
	s.note(hostile, "yes")

	b.see("#leader", "node-1")
	if address := b.eval(`() => location.href`); strings.Contains(address, "token") {
		t.Errorf("the address is still %s", address)
	}
	b.click("main a", "shop")
	tab := func(title string) {
		t.Helper()
		b.gone("#injected")
		b.shoot(b.eval(`() => document.querySelector(".tabs [aria-current]").textContent`))
		b.click(".tabs a", title)
		b.see(".tabs [aria-current]", title)
	}
	b.see(".label title", "by "+hostile)
	b.see(".label.flowing title", "classify → price: stream orders")
	b.await(`() => document.querySelector(".chart .s0.stroke")?.getBBox().width > 0`)
	tab("Tasks")
	b.see("td", "classify/2")
	tab("Errors")
	b.see("pre", "choked on "+hostile)
	tab("Logs")
	b.see(".log div", "refused "+hostile)
	tab("Checkpoints")
	b.see("td", "views/0")

	tab("State")
	b.fill("bolt", "tally")
	b.see("th", hostile)
	b.see("td", `\u202eplain`)
	b.see("td", "4611686018427387905")
	only := `(row) => [...document.querySelectorAll("tbody td")].map((td) => td.textContent).join(" ") === row`
	b.fill("top", "1")
	b.click("button", "Look up")
	b.await(only, hostile+" 2")
	b.fill("top", "")
	b.fill("key", "\u202eplain")
	b.click("button", "Look up")
	b.await(only, `\u202eplain 1`)

	tab("Sample")
	b.see(".footnote", "100 tuples, taken at")
	b.see("td", "/item/")
	b.fill("stream", "vet")
	b.see(".footnote", "Listening")
	s.await("the sample to have a note", func() bool {
		s.note(hostile, "no")
		return strings.Contains(b.eval(`() => document.querySelector("tbody")?.textContent`), hostile)
	})

	tab("Dead letters")
	b.see("td", "refused "+hostile)
	b.shoot("Letters")
	c.check(os.WriteFile(lenient, nil, 0o644))
	b.confirm("Redrive")
	s.await("the letter to be processed", func() bool { return s.now().Ledger.DeadLettered == 0 })
	tab("Overview")

	b.confirm("Rebalance", "views", "2")
	b.see(".component title", "views: 2 tasks")
	b.confirm("Deactivate")
	b.see("header .badge", "inactive")
	b.confirm("Activate")
	b.click("main button", "Kill")
	b.fill("name", "shoe")
	b.click("dialog button", "Kill")
	b.shoot("Kill")
	b.gone("dialog .notice")
	b.click("dialog button", "Cancel")
	b.gone("dialog")
	if state := s.now().State; state != client.Active {
		t.Fatalf("a kill that was not confirmed left it %s", state)
	}
	b.confirm("Kill", "name", "shop")
	b.see("header .badge", "killed")
	checkPressure(b)

	// A read token may look, and is told why it may not act. A revoked one is logged out.
	reader := must(c.api.CreateToken(t.Context(), client.TokenRequest{Scope: client.ScopeRead}))
	b.click("button", "Log out")
	b.eval(`(secret) => { document.querySelector("[type=password]").value = secret }`, reader.Secret)
	b.click("button", "Log in")
	b.click("main button", "Kill")
	b.fill("name", "shop")
	b.click("dialog button", "Kill")
	b.see("dialog .notice", "the scope admin")
	c.check(c.api.RevokeToken(t.Context(), reader.ID))
	b.see(".login .notice", "revoked")
	b.shoot("Login")

	_, secret, _ := strings.Cut(link, "#token=")
	if secret == c.api.Context().Token || bytes.Contains(must(os.ReadFile(c.LogPath("node-1"))), []byte(secret)) {
		t.Error("the link's token is the lasting one, or is in the node's log")
	}
}

// checkPressure draws readings that the cluster does not have.
func checkPressure(b browser) {
	b.t.Helper()
	if labels := b.eval(string(must(os.ReadFile("testdata/ui_graphs.js")))); labels != "bad 1.5K/s held back 80%, flowing 1.5K/s shuffle" {
		b.t.Errorf("the edges of a task that is held back say: %s", labels)
	}
}

func TestPlainHTTPServesOnlyThisMachinesOwnPages(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 1})
	addr, token := c.api.Context().Nodes[0], "Bearer "+c.api.Context().Token
	for _, call := range []struct {
		method, path, host, origin, token string
		status                            int
	}{
		{"GET", "/", addr, "", "", http.StatusOK},
		{"GET", "/v1/status", addr, "", token, http.StatusOK},
		{"GET", "/v1/status", addr, "", "", http.StatusUnauthorized},
		{"GET", "/ui/topologies/shop/layout", addr, "", "", http.StatusUnauthorized},
		{"GET", "/ui/topologies/shop/past", addr, "", "", http.StatusUnauthorized},
		{"GET", "/ui/topologies/shop/past?width=wide", addr, "", token, http.StatusBadRequest},
		{"GET", "/v1/status", "rebound.example", "", token, http.StatusForbidden},
		{"POST", "/v1/tokens", addr, "http://other.example", token, http.StatusForbidden},
		{"POST", string(nodeapi.Join), addr, "", token, http.StatusForbidden},
		{"POST", string(nodeapi.Beat), addr, "", token, http.StatusForbidden},
	} {
		r := must(http.NewRequestWithContext(t.Context(), call.method, "http://"+addr+call.path, nil))
		r.Host, r.Header = call.host, http.Header{"Origin": {call.origin}, "Authorization": {call.token}}
		reply, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		body := must(io.ReadAll(reply.Body))
		reply.Body.Close()
		if reply.StatusCode != call.status {
			t.Errorf("%s %s as %s from %q: %s, want %d: %s", call.method, call.path, call.host, call.origin, reply.Status, call.status, body)
		}
	}
}
