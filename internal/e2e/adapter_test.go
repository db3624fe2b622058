package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

// A subscriber reads only when it is asked to.
type subscriber struct {
	t    *testing.T
	pull func() (client.TailEvent, error, bool)
}

func (c *cluster) subscribe(name, component string, o client.TailOptions) subscriber {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	pull, stop := iter.Pull2(c.api.Tail(ctx, name, component, o))
	c.t.Cleanup(func() { cancel(); stop() })
	s := subscriber{c.t, pull}
	s.until(func(e client.TailEvent) bool { return e.Ready })
	return s
}

func (s subscriber) until(done func(client.TailEvent) bool) {
	s.t.Helper()
	for {
		event, err, ok := s.pull()
		if err != nil || !ok {
			s.t.Fatalf("the subscription ended: %v", err)
		}
		if done(event) {
			return
		}
	}
}

// account reads until n tuples have been given or counted as missed.
func (s subscriber) account(n uint64) (tuples []string, missed uint64) {
	s.t.Helper()
	s.until(func(e client.TailEvent) bool {
		if e.Tuple != nil {
			tuples = append(tuples, string(e.Tuple))
		} else if e.Missed != nil {
			missed += e.Missed.Count
		}
		return uint64(len(tuples))+missed >= n
	})
	if uint64(len(tuples))+missed != n {
		s.t.Errorf("of %d tuples, %d were given and %d missed", n, len(tuples), missed)
	}
	return tuples, missed
}

func (c *cluster) sendText(name, spout, lines string) error {
	cmd := c.command("send", name, spout)
	cmd.Stdin = strings.NewReader(lines)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.500s", err, out)
	}
	return nil
}

const relayPipeline = `
name: relay
workers: 2
spouts:
  in: {http: {}, parallelism: 2}
bolts:
  kept: {from: in, filter: text != ""}
  out: {from: kept, file: out.jsonl}
`

func TestTailTellsWhatItMisses(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 3})
	f := newFolder(t, map[string]string{"relay.yaml": relayPipeline})
	f.run(c.command("submit", "relay.yaml"))
	record := func(text string) string { return string(must(json.Marshal(map[string]string{"text": text}))) }
	sub := c.subscribe("relay", "kept", client.TailOptions{})
	passes := func(text string) {
		t.Helper()
		c.check(c.sendText("relay", "in", record(text)))
		sub.until(func(e client.TailEvent) bool { return string(e.Tuple) == record(text) })
	}
	passes("a\n\nevent: end\r\rdata: {}\n\n")
	passes(strings.Repeat("x", 8<<20-len(record(""))))
	if err := c.sendText("relay", "in", record(strings.Repeat("x", 9<<20))); err == nil || !strings.Contains(err.Error(), "8 MiB") {
		t.Errorf("a record of 9 MiB: %v", err)
	}

	// Neither subscriber reads until the topology is done with more than the way holds.
	const n = 3000
	rated := c.subscribe("relay", "kept", client.TailOptions{Rate: 1})
	c.check(c.sendText("relay", "in", strings.Repeat(record(strings.Repeat("y", 10_000))+"\n", n)))
	c.spate("wait", "relay", "--timeout", patience.String())
	if _, missed := sub.account(n); missed == 0 {
		t.Error("a subscriber that did not read missed nothing")
	}
	if tuples, _ := rated.account(n); len(tuples) > int(patience.Seconds()) {
		t.Errorf("at a rate of 1, got %d tuples", len(tuples))
	}

	followsThrough := func(change func()) {
		t.Helper()
		change()
		sub.until(func(e client.TailEvent) bool { return e.Missed != nil && e.Missed.Lost })
		sub.until(func(e client.TailEvent) bool { return e.Ready })
	}
	followsThrough(func() { c.spate("rebalance", "relay", "--workers", "3") })
	passes("rebalanced")
	followsThrough(func() { c.check(c.Kill(c.Nodes()[0].Name)) }) // It is the one that the client uses.
	passes("failed over")
	c.spate("kill", "relay")
	sub.until(func(e client.TailEvent) bool { return e.End != nil })
}

func TestAskThroughAFailover(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 3})
	program := filepath.Join(t.TempDir(), "reach")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", program, "../../examples/reach").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c.spate("submit", program)
	c.check(c.sendText("reach", "follows", `{"user":"ann","follower":"bo"}`+"\n"+`{"user":"cy","follower":"dee"}`))
	c.check(c.sendText("reach", "shares", `{"url":"a","user":"ann"}`+"\n"+`{"url":"a","user":"cy"}`))
	c.spate("wait", "reach", "--timeout", patience.String())
	ask := func(spout, request string, o client.AskOptions) (string, error) {
		answer, err := c.api.Ask(t.Context(), "reach", spout, []byte(request), o)
		return string(answer), err
	}
	answers := func() {
		t.Helper()
		c.await("an answer", func() bool {
			answer, err := ask("reach", `{"url":"a"}`, client.AskOptions{Timeout: patience, Retry: true})
			if client.CodeOf(err) != client.Unknown && answer != `{"reach":2}` {
				t.Fatalf("got %s, %v", answer, err)
			}
			return err == nil
		})
	}
	refuses := func(code client.Code, spout, request string, o client.AskOptions) {
		t.Helper()
		if answer, err := ask(spout, request, o); client.CodeOf(err) != code {
			t.Errorf("%s %s: got %s, %v; want %s", spout, request, answer, err, code)
		}
	}
	answers()
	refuses(client.NotFound, "shares", `{}`, client.AskOptions{})
	refuses(client.Invalid, "reach", `{"uri":"a"}`, client.AskOptions{Timeout: patience})

	// Frozen workers leave it to the node to say that time is up.
	workers := c.status("reach").Topologies[0].Workers
	for _, w := range workers {
		c.check(syscall.Kill(w.PID, syscall.SIGSTOP))
	}
	refuses(client.Timeout, "reach", `{"url":"a"}`, client.AskOptions{Timeout: 100 * time.Millisecond})
	for _, w := range workers {
		c.check(syscall.Kill(w.PID, syscall.SIGCONT))
	}
	c.check(c.Kill(c.Nodes()[0].Name))
	answers()
}

const tiedPipeline = `
name: tied
spouts:
  in: {file: {path: logs/app.log, node: "${NODE}", follow: true}}
bolts:
  out: {from: in, file: {path: out.txt, node: "${NODE}", format: lines}}
`

func TestAFileTiedToANodeOutlastsIt(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 3})
	home := c.Nodes()[1].Name
	f := newFolder(t, map[string]string{"tied.yaml": tiedPipeline, "logs/app.log": ""}, "NODE="+home)
	if graph, _ := f.run(f.local("check", "tied.yaml")); !strings.Contains(graph, "the node "+home+"; in waits") {
		t.Errorf("check does not point out the node:\n%s", graph)
	}
	wrong := c.command("submit", "tied.yaml")
	wrong.Dir, wrong.Env = f.dir, append(os.Environ(), "NODE=nowhere")
	if out, err := wrong.CombinedOutput(); err == nil || !strings.Contains(string(out), "the worker nodes are") {
		t.Errorf("a node that there is not: %v: %s", err, out)
	}
	f.run(c.command("submit", "tied.yaml"))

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

	// The nodes share a disk, so only the tie keeps the others from reading on.
	c.check(c.Kill(home))
	before := f.read("out.txt")
	write()
	must(0, os.Rename(f.path("logs/app.log"), f.path("logs/app.log.1")))
	write()
	c.await("the outage to be reported", func() bool {
		return strings.Contains(c.spate("logs", "tied"), "the files of the node "+home+" are out of reach")
	})
	if f.read("out.txt") != before {
		t.Error("the output changed while its node was down")
	}
	c.check(c.Start(t.Context(), home))
	copied()
}

const quotePipeline = `
name: quote
spouts:
  price: {ask: [item, count]}
bolts:
  known: {from: price, filter: item == "tea", parallelism: 2}
  priced: {from: known, map: {cents: count * 250}}
  reply: {from: priced, answer: {to: price, fields: [cents]}}
`

func TestAPipelineAnswers(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 1})
	newFolder(t, map[string]string{"quote.yaml": quotePipeline}).run(c.command("submit", "quote.yaml", "--workers", "2"))
	answer, err := c.api.Ask(t.Context(), "quote", "price", []byte(`{"item":"tea","count":3}`), client.AskOptions{Timeout: patience, Retry: true})
	if string(answer) != `{"cents":750}` {
		t.Fatalf("got %s, %v", answer, err)
	}
	c.await("a timeout that says why", func() bool {
		_, err = c.api.Ask(t.Context(), "quote", "price", []byte(`{"item":"rum","count":3}`), client.AskOptions{Timeout: 200 * time.Millisecond})
		return client.CodeOf(err) == client.Timeout && strings.Contains(err.Error(), "the topology is done with it")
	})
}
