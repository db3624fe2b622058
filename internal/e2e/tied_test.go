package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

const tiedPipeline = `
name: tied
spouts:
  in: {file: {path: logs/app.log, node: "${NODE}", follow: true}}
  quiet:
    file: {path: logs/quiet.jsonl, node: "${NODE}", follow: true, format: jsonl}
    event_time: {field: time, unit: s, idle_after: 100ms}
bolts:
  counts: {from: quiet, aggregate: {window: {tumbling: 1m}, compute: {n: count()}}}
  out: {from: in, file: {path: out.txt, node: "${NODE}", format: lines}}
`

func TestAFileTiedToANodeOutlastsIt(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 3})
	home := c.Nodes()[1].Name
	f := newFolder(t, map[string]string{"tied.yaml": tiedPipeline, "untied.yaml": "spouts: {in: {file: elsewhere.log}}", "logs/app.log": ""}, "NODE="+home)
	if graph, _ := f.run(f.local("check", "tied.yaml")); !strings.Contains(graph, "the node "+home+"; in waits") {
		t.Errorf("check does not point out the node:\n%s", graph)
	}
	wrong := c.command("submit", "tied.yaml")
	wrong.Dir, wrong.Env = f.dir, append(os.Environ(), "NODE=nowhere")
	if out, err := wrong.CombinedOutput(); err == nil || !strings.Contains(string(out), "the worker nodes are") {
		t.Errorf("a node that there is not: %v: %s", err, out)
	}
	untied := c.command("submit", "untied.yaml")
	untied.Dir = f.dir
	if out, err := untied.CombinedOutput(); err == nil || !strings.Contains(string(out), "`node: NAME` beside the path") {
		t.Errorf("a file that not every node has: %v: %s", err, out)
	}
	f.run(c.command("submit", "tied.yaml"))
	idle := func() bool {
		return slices.ContainsFunc(c.status("tied").Topologies[0].Tasks, func(t client.Task) bool { return t.Name == "quiet/0" && t.Idle })
	}

	var want strings.Builder
	write := func() {
		from := want.Len()
		for i := range 5000 {
			fmt.Fprintln(&want, "line", from, i)
		}
		log := must(os.OpenFile(f.path("logs/app.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644))
		defer log.Close()
		must(log.WriteString(want.String()[from:]))
	}
	copied := func() {
		t.Helper()
		var got []byte
		c.await("the copy", func() bool { got, _ = os.ReadFile(f.path("out.txt")); return len(got) >= want.Len() })
		if !slices.Equal(slices.Sorted(strings.Lines(string(got))), slices.Sorted(strings.Lines(want.String()))) {
			t.Fatalf("the copy has %d bytes and the input %d, and their lines differ", len(got), want.Len())
		}
	}
	write()
	copied()
	c.await("the quiet spout to be idle", idle)

	// The nodes share a disk, so only the tie keeps the others from reading on.
	c.check(c.Kill(home))
	before := f.read("out.txt")
	write()
	must(0, os.Rename(f.path("logs/app.log"), f.path("logs/app.log.1")))
	write()
	c.await("the outage to be reported", func() bool {
		return strings.Contains(c.spate("logs", "tied"), "the files of the node "+home+" are out of reach")
	})
	c.await("the quiet spout to hold its windows open", func() bool { return !idle() })
	if f.read("out.txt") != before {
		t.Error("the output changed while its node was down")
	}
	c.check(c.Start(t.Context(), home))
	copied()
	c.await("the quiet spout to be idle again", idle)
}
