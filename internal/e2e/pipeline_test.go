package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/testenv"
)

// A folder holds a pipeline's files, and is where its commands run.
type folder struct {
	t   *testing.T
	dir string
	env []string
}

func newFolder(t *testing.T, files map[string]string, env ...string) folder {
	f := folder{t, t.TempDir(), env}
	for name, text := range files {
		must(0, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
		must(0, os.WriteFile(f.path(name), []byte(text), 0o644))
	}
	return f
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }
func (f folder) read(name string) string { return string(must(os.ReadFile(f.path(name)))) }

// run runs a command that must succeed.
func (f folder) run(cmd *exec.Cmd) (stdout, stderr string) {
	f.t.Helper()
	var results, messages bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = f.dir, append(os.Environ(), f.env...), &results, &messages
	if err := cmd.Run(); err != nil {
		f.t.Fatalf("%s: %v\n%s%s", cmd, err, &results, &messages)
	}
	return results.String(), messages.String()
}

func (f folder) local(args ...string) *exec.Cmd {
	return exec.CommandContext(f.t.Context(), binary(f.t, "spate"), args...)
}

// lastValues returns the last number that JSON Lines give each key.
func lastValues(text, key, number string) map[string]int64 {
	values := map[string]int64{}
	for line := range strings.Lines(text) {
		var row map[string]json.RawMessage
		must(0, json.Unmarshal([]byte(line), &row))
		values[strings.Trim(string(row[key]), `"`)] = must(json.Number(row[number]).Int64())
	}
	return values
}

func expectValues(t *testing.T, what string, got, want map[string]int64) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// nodeOf returns the node that runs a task.
func (c *cluster) nodeOf(topology, task string) string {
	now := c.status(topology).Topologies[0]
	return now.Workers[now.Tasks[slices.IndexFunc(now.Tasks, func(t client.Task) bool { return t.Name == task })].Slot].Node
}

func (c *cluster) awaitAccepted(topology string, records int) {
	c.t.Helper()
	c.await("records to be accepted", func() bool { return c.status(topology).Topologies[0].Ledger.Accepted >= uint64(records) })
}

const hourly = `
spouts:
  requests:
    file: {path: "${INPUT}", format: combined}
    event_time: {field: time, out_of_order: 2m}
bolts:
  served: {from: requests, filter: method != "HEAD"}
  named: {from: served, lookup: {table: statuses.csv, by: status}}
  hourly:
    from: named
    parallelism: 3
    aggregate: {by: [meaning], window: {tumbling: 1h}, compute: {bytes: sum(bytes)}}
  keyed: {from: hourly, map: {key: 'window_start.Format("15h ") + meaning'}}
  out: {from: keyed, file: "${OUTPUT}"}
`

func TestAPipelineGivesTheSameWindowsLocallyAndOnACluster(t *testing.T) {
	c := up(t, trio)
	var log strings.Builder
	want := map[string]int64{}
	for i := range 3000 {
		at := time.Date(2031, 5, 1, 0, 1, i*10-i%7*9, 0, time.UTC)
		method, status := []string{"GET", "GET", "HEAD"}[i%3], []string{"200", "404"}[i%2]
		if fmt.Fprintf(&log, `192.0.2.1 - - [%s] "%s / HTTP/1.1" %s %d "-" "curl`, at.Format("02/Jan/2006:15:04:05 -0700"), method, status, i); i == 1233 {
			log.WriteString("\n")
			continue
		}
		if log.WriteString("\"\n"); method != "HEAD" {
			want[at.Format("15h ")+[]string{"found", "missing"}[i%2]] += int64(i)
		}
	}
	f := newFolder(t, map[string]string{
		"access.log": log.String(), "code/hourly.yaml": hourly, "code/statuses.csv": "status,meaning\n200,found\n404,missing\n",
	}, "INPUT=access.log", "OUTPUT=local.jsonl")

	if _, said := f.run(f.local("run", "code/hourly.yaml")); !strings.Contains(said, "access.log:1234") || !strings.Contains(said, " 1 rejected, 0 late") {
		t.Errorf("run said:\n%s", said)
	}
	expectValues(t, "locally", lastValues(f.read("local.jsonl"), "key", "bytes"), want)

	f.env = append(f.env, "OUTPUT=cluster.jsonl")
	if _, said := f.run(c.command("submit", "code/hourly.yaml")); !strings.Contains(said, "uploading statuses.csv") {
		t.Errorf("submit said:\n%s", said)
	}
	c.spate("wait", "hourly", "--timeout", patience.String())
	if got, local := slices.Sorted(strings.Lines(f.read("cluster.jsonl"))), slices.Sorted(strings.Lines(f.read("local.jsonl"))); !slices.Equal(got, local) {
		t.Errorf("the cluster wrote %v, and the local run %v", got, local)
	}
	if letters := c.spate("dead-letters", "hourly", "--json"); strings.Count(letters, "\n") != 1 || !strings.Contains(letters, "access.log:1234") {
		t.Errorf("the dead letters are:\n%s", letters)
	}
	if out, _ := f.run(c.command("submit", f.path("code/hourly.yaml"))); !strings.Contains(out, "unchanged") {
		t.Errorf("the same pipeline again gave: %s", out)
	}
}

const totals = `
workers: 3
spouts:
  events: {http: {}}
bolts:
  balances:
    from: events
    parallelism: 6
    aggregate: {by: [account], compute: {total: sum(amount)}}
`

func TestAPipelinesTotalsAreExactWhenTheReceivingNodeIsWiped(t *testing.T) {
	const step = 10_000
	c := up(t, trio)
	f := newFolder(t, map[string]string{"totals.yaml": totals})
	var chunks [3]string
	want := map[string]int64{}
	for n := range chunks {
		var chunk strings.Builder
		for i := n * step; i < (n+1)*step; i++ {
			account, amount := fmt.Sprint("a", i%17), int64(1<<50+i)
			fmt.Fprintf(&chunk, `{"account": %q, "amount": %d}`+"\n", account, amount)
			want[account] += amount
		}
		chunks[n] = chunk.String()
	}
	run := f.local("run", "totals.yaml")
	run.Stdin = strings.NewReader(strings.Join(chunks[:], ""))
	printed, _ := f.run(run)
	expectValues(t, "from standard input", lastValues(printed, "account", "total"), want)

	f.run(c.command("submit", "totals.yaml"))
	send := c.command("send", "totals", "events")
	stdin := must(send.StdinPipe())
	c.check(send.Start())
	must(io.WriteString(stdin, chunks[0]))
	c.awaitAccepted("totals", step)
	receiver := c.nodeOf("totals", "events/0")
	must(io.WriteString(stdin, chunks[1]))
	c.check(c.Wipe(receiver))
	must(io.WriteString(stdin, chunks[2]))
	c.check(stdin.Close())
	c.check(send.Wait())
	c.spate("wait", "totals", "--timeout", patience.String())
	expectValues(t, "on the cluster", lastValues(c.spate("query", "totals", "balances", "--json"), "account", "total"), want)
}

const (
	shellWords = `
spouts:
  lines: {file: "${INPUT}"}
bolts:
  words:
    from: lines
    parallelism: 2
    shell: {command: ["${PYTHON}", split.py], emits: [word], env: {MARK: "${MARK}"}}
  counts: {from: words, aggregate: {by: [word], compute: {count: count()}}}
  out: {from: counts, file: "${OUTPUT}"}
`
	// The first process to see the word "halfway" dies in the middle of its line.
	splitScript = `
import os, signal
from pystorm import Bolt
from lib.words import words

class Split(Bolt):
    def process(self, tup):
        for word in words(tup.values[0]):
            self.emit([word])
            if word == "halfway" and not os.path.exists(os.environ["MARK"]):
                open(os.environ["MARK"], "w").close()
                os.kill(os.getpid(), signal.SIGKILL)

Split().run()
`
)

func TestAPipelinesScriptRunsFromItsUploadAndMayBeKilled(t *testing.T) {
	python := testenv.Pystorm(t)
	c := up(t, dev.Shape{Nodes: 1})
	half := strings.Repeat("to be or not to be\n", 300)
	data := newFolder(t, map[string]string{"in.txt": half + "be halfway or\n" + half})
	want := map[string]int64{"to": 1200, "be": 1201, "or": 601, "not": 600, "halfway": 1}
	code := newFolder(t, map[string]string{"words.yaml": shellWords, "split.py": splitScript, "lib/words.py": "words = str.split\n"})
	for _, name := range []string{"local", "cluster"} {
		data.env = []string{"PYTHON=" + python, "INPUT=in.txt", "OUTPUT=" + name + ".jsonl", "MARK=" + data.path(name)}
		if name == "local" {
			data.run(data.local("run", code.path("words.yaml")))
		} else {
			data.run(c.command("submit", code.path("words.yaml")))
			c.check(os.RemoveAll(code.dir))
			c.spate("wait", "words", "--timeout", patience.String())
		}
		expectValues(t, name, lastValues(data.read(name+".jsonl"), "word", "count"), want)
		if _, err := os.Stat(data.path(name)); err != nil {
			t.Errorf("no script was killed: %v", err)
		}
	}
}

func TestAProgramOfYourOwnRunsPipelines(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 1})
	example := must(filepath.Abs("../../examples/pipelines/custom"))
	line := `192.0.2.1 - - [01/May/2031:00:00:00 +0000] "GET / HTTP/1.1" 200 1 "https://example.com/a" "curl"` + "\n"
	f := newFolder(t, map[string]string{"access.log": line + line}, "INPUT=access.log")
	f.run(c.command("submit", example, "--", filepath.Join(example, "referrers.yaml")))
	c.spate("wait", "referrers", "--timeout", patience.String())
	expectValues(t, "hits", lastValues(c.spate("query", "referrers", "hits", "--json"), "host", "hits"), map[string]int64{"example.com": 2})
}
