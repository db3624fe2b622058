package e2e

import (
	"bufio"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/internal/ui"
)

func TestTheUIOutlivesTheLeaderThatServedIt(t *testing.T) {
	chromium := testenv.Program(t, "chromium")
	c := up(t, trio)
	s := c.submitShop()
	s.flowing()
	status := c.status("")
	first := slices.IndexFunc(status.Nodes, func(n client.Node) bool { return n.Name == status.Leader })
	leader := status.Nodes[first]

	// The command's proxy starts with the leader too.
	context := c.api.Context()
	context.Nodes = append([]string{leader.Addr}, context.Nodes...)
	path := filepath.Join(t.TempDir(), "context.yaml")
	c.check(context.Save(path))
	proxy := c.command("--context", path, "ui", "--port", "0")
	out := bufio.NewReader(must(proxy.StdoutPipe()))
	c.check(proxy.Start())
	t.Cleanup(func() { _ = proxy.Wait() }) // The test's end kills it.
	proxied := strings.TrimSpace(must(out.ReadString('\n')))

	b := browse(t, chromium, must(ui.LinkAt(t.Context(), c.api, leader.Addr)))
	b.see("#leader", leader.Name)
	c.check(c.Kill(leader.Name))
	b.await(`(old) => ["#leader", "#serving"].every((id) => (document.querySelector(id)?.textContent ?? old) !== old)`, leader.Name)
	b.see(".badge.bad", "down")
	b.see("td", "output paused for")
	b.shoot("Cluster")
	b.click("main a", "shop")
	b.see(".chart .band", "failover")
	b.await(`(text) => {
		const band = [...document.querySelectorAll(".chart:first-child .band.fill")].at(-1);
		band.dispatchEvent(new PointerEvent("pointermove", { bubbles: true, clientX: band.getBoundingClientRect().left }));
		return document.querySelector(".chart title").textContent.includes(text);
	}`, "node "+leader.Name)
	b.await(`(before) => Number(document.querySelector("#completed").textContent.replaceAll(",", "")) > before`, s.now().Ledger.Accepted)
	b.shoot("Failover")
	b.confirm("Deactivate")

	b.open(proxied)
	b.click("main a", "shop")
	b.see(".component", "classify")
	b.confirm("Activate")
	if state := s.now().State; state != client.Active {
		t.Errorf("after an activation through the proxy it is %s", state)
	}

	// With the quorum gone it still shows what one node knows, and with that node, that it is out of date.
	c.check(c.Kill(status.Nodes[(first+1)%3].Name))
	b.see("#banner", "has no leader")
	c.check(c.Kill(status.Nodes[(first+2)%3].Name))
	b.see("#banner", "No node answers")
}
