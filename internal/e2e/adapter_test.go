package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os/exec"
	"path/filepath"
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

func (c *cluster) pull(through *client.Client, name, component string, o client.TailOptions) subscriber {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	pull, stop := iter.Pull2(through.Tail(ctx, name, component, o))
	c.t.Cleanup(func() { cancel(); stop() })
	return subscriber{c.t, pull}
}

func (c *cluster) subscribe(name, component string, o client.TailOptions) subscriber {
	s := c.pull(c.api, name, component, o)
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

	c.expectSubscriberLimits("relay", "kept", 2)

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

// expectSubscriberLimits fills the first node and the workers, which have some subscribers
// already, with others. Their token is then revoked, which must make room again.
func (c *cluster) expectSubscriberLimits(name, component string, already int) {
	token := must(c.api.CreateToken(c.t.Context(), client.TokenRequest{Scope: client.ScopeRead}))
	through := func(node int, secret string) subscriber {
		to := c.api.Context()
		to.Nodes, to.Token = to.Nodes[node:node+1], secret
		return c.pull(must(client.New(to, client.WithPatience(0))), name, component, client.TailOptions{})
	}
	var last subscriber
	for range 64 - already {
		last = through(0, token.Secret)
		last.until(func(e client.TailEvent) bool { return e.Ready })
	}
	if _, err, _ := through(0, token.Secret).pull(); client.CodeOf(err) != client.Overloaded {
		c.t.Errorf("one too many for a node: %v", err)
	}
	waiting := through(1, c.api.Context().Token)
	waiting.until(func(e client.TailEvent) bool {
		return e.Missed != nil && strings.Contains(e.Missed.Reason, "at most 64 subscribers")
	})
	c.check(c.api.RevokeToken(c.t.Context(), token.ID))
	waiting.until(func(e client.TailEvent) bool { return e.Ready })
	var err error
	for err == nil {
		_, err, _ = last.pull()
	}
	if client.CodeOf(err) != client.Unauthorized {
		c.t.Errorf("with its token revoked: %v", err)
	}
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

	// Requests that are never answered stay open, until there is no room for more.
	const room = 512
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	failures := make(chan error, room+1)
	hasty := must(c.Client(client.WithPatience(0)))
	for range cap(failures) {
		go func() {
			_, err := hasty.Ask(ctx, "quote", "price", []byte(`{"item":"rum","count":3}`), client.AskOptions{Timeout: patience})
			failures <- err
		}()
	}
	if err := <-failures; client.CodeOf(err) != client.Overloaded || len(failures) > 0 {
		t.Errorf("of one request too many, %d failed: %v", 1+len(failures), err)
	}
	giveUp()
	if answer, err := c.api.Ask(t.Context(), "quote", "price", []byte(`{"item":"tea","count":1}`), client.AskOptions{Timeout: patience}); string(answer) != `{"cents":250}` {
		t.Errorf("once those were given up, got %s, %v", answer, err)
	}
}
