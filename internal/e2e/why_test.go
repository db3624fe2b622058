package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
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
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/pki"
)

// expectCause waits until a topology's only finding has the cause and the health, and checks that
// it names the task and says the words.
func (c *cluster) expectCause(name string, cause client.Cause, health client.Health, task string, words ...string) (d client.Diagnosis) {
	c.t.Helper()
	for deadline := time.Now().Add(patience / 3); len(d.Findings) == 0 || d.Findings[0].Cause != cause || d.Health != health; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Errorf("%s: want %s, and still got %+v", name, cause, d)
			return d
		}
		d = must(c.api.Why(c.t.Context(), name))
	}
	c.t.Log(d.Summary)
	missing := slices.ContainsFunc(append(words, task), func(word string) bool { return !strings.Contains(d.Summary, word) })
	if missing || !strings.HasPrefix(d.Findings[0].Task, task) || len(d.Findings) > 1 && !d.Stale {
		c.t.Errorf("%s: want only %s in %s, with %q, and got %+v", name, cause, task, words, d)
	}
	return d
}

// fetch gets a path from a node, as Prometheus or a load balancer would.
func (c *cluster) fetch(node, path, token string) (status int, body string) {
	c.t.Helper()
	nodes := c.Nodes()
	addr := nodes[slices.IndexFunc(nodes, func(n dev.Node) bool { return n.Name == node })].Addr
	req := must(http.NewRequestWithContext(c.t.Context(), http.MethodGet, "https://"+addr.String()+path, nil))
	req.Header.Set("Authorization", "Bearer "+token)
	config := pki.AnonymousConfig(must(pki.DecodePEM([]byte(c.api.Context().CA))))
	resp, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(req)
	c.check(err)
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

func (c *cluster) expectPage(node, path, token string, status int, lines ...string) {
	c.t.Helper()
	got, body := c.fetch(node, path, token)
	for _, line := range lines {
		if !strings.Contains(body, line) {
			c.t.Errorf("%s of %s lacks %s", path, node, line)
		}
	}
	if got != status {
		c.t.Errorf("%s of %s: got %d, want %d: %s", path, node, got, status, body)
	}
}

func TestWhyNamesEachCause(t *testing.T) {
	// Only the workers are built to heed faults, and the node passes the settings on.
	faults := must(fault.NewFolder(t.TempDir()))
	c := up(t, dev.Shape{Masters: 1, Workers: 1}, func(o *dev.Options) {
		o.Env = func(n dev.Node) []string { return faults.Env(n.Name) }
	})
	program := filepath.Join(c.Dir(), "ailing")
	if out, err := exec.Command("go", "build", "-tags=chaos", "-buildvcs=false", "-ldflags=-w", "-o", program, "./ailing").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, trouble := range []string{"link", "disk", "watermark", "clock", "checkpoint", "ack", "hot", "slow", "sink", "idle", "well"} {
		c.spate("submit", program, "--", trouble)
	}
	_ = c.command("submit", program, "--", "crash").Run() // It may or may not see the crashes.
	loopback := []netip.Addr{c.Nodes()[1].Addr.Addr()}
	c.check(faults.Set(fault.Rules{Links: []fault.Link{{ID: 1, From: loopback, To: loopback, Plane: fault.Data, Loss: 1}}}))

	c.expectCause("crash", client.CrashLoop, client.Stalled, "in/0", "status 3", "spate logs crash")
	c.expectCause("sink", client.BlockedSink, client.Stalled, "sink/0")
	c.expectCause("slow", client.SlowBolt, client.Degraded, "work/", "spate rebalance slow work=4")
	c.expectCause("hot", client.HotKey, client.Degraded, "work/", `"celebrity"`)
	c.expectCause("ack", client.ForgottenAck, client.Stalled, "work/", "managed state")
	c.expectCause("checkpoint", client.StuckCheckpoint, client.Stalled, "work/", "managed state")
	c.expectCause("watermark", client.StuckWatermark, client.Stalled, "in/1", "IdleAfter")
	c.expectCause("clock", client.StuckWatermark, client.Degraded, "in/0", `"time"`)
	c.expectCause("disk", client.FullDisk, client.Stalled, "in/0", "disk limit")
	c.expectCause("link", client.BrokenLink, client.Stalled, "", "UDP")
	for name, want := range map[string]string{"idle": "idle is healthy. It is idle", "well": "well is healthy. It keeps up"} {
		c.await(want, func() bool { return strings.HasPrefix(c.spate("why", name), want) })
	}
	if health := c.status("sink").Topologies[0].Health; health != client.Stalled {
		t.Errorf("the status of a stall is %s", health)
	}

	token := c.api.Context().Token
	c.expectPage("master-1", "/metrics", token, http.StatusOK,
		`spate_topology_finding{cause="blocked-sink",task="sink/0",topology="sink"} 1`, `spate_records_accepted_total{topology="idle"} 0`)
	c.expectPage("worker-1", "/metrics", token, http.StatusOK,
		`spate_user_seen_total{component="work",task="work/0",topology="well"}`, `spate_record_latency_seconds_bucket{component="in",task="in/0",topology="well",le="0.001"}`)
	c.expectPage("worker-1", "/metrics", "", http.StatusUnauthorized)
	c.expectPage("worker-1", "/readyz", "", http.StatusOK, "ok")
	reader := must(c.api.CreateToken(t.Context(), client.TokenRequest{Scope: client.ScopeRead})).Secret
	c.expectPage("master-1", "/v1/nodes/worker-1/pprof/heap", reader, http.StatusForbidden)
	c.expectPage("master-1", "/v1/nodes/worker-1/pprof/heap", token, http.StatusOK, "\x1f\x8b")
	saved := filepath.Join(c.Dir(), "profile")
	if c.spate("profile", "sink", "goroutine", "-o", saved); !strings.HasPrefix(string(must(os.ReadFile(saved))), "\x1f\x8b") {
		t.Error("the profile is not gzip")
	}

	c.check(c.Kill("master-1"))
	if d := c.expectCause("well", client.NoQuorum, client.Stalled, "", "master-1"); !d.Stale {
		t.Error("an answer without a quorum is not stale")
	}
	c.expectPage("worker-1", "/readyz", "", http.StatusServiceUnavailable)
	c.expectPage("worker-1", "/healthz", "", http.StatusOK)
	c.check(c.Kill("worker-1"))
	c.check(c.Start(t.Context(), "master-1"))
	c.expectCause("well", client.NoRoom, client.Stalled, "in/0")
}

func TestReceiptsAndHistoryOutliveTheLeader(t *testing.T) {
	s := up(t, trio).startCounter()
	receipt := func(died string) (found client.Failover) {
		s.await("a receipt for "+died, func() bool {
			var events []client.Event
			s.check(json.Unmarshal([]byte(s.spate("events", s.name, "--json")), &events))
			return slices.ContainsFunc(events, func(e client.Event) bool {
				if e.Receipt != nil {
					found = *e.Receipt
				}
				return strings.Contains(e.Message, died) && e.Receipt != nil && !found.Resumed.IsZero()
			})
		})
		return found
	}
	s.check(syscall.Kill(s.flowing().Workers[1].PID, syscall.SIGKILL))
	if r := receipt("worker 1 on"); len(r.Moved) != 1 || r.Moved[0].From != r.Moved[0].To || r.PausedSeconds <= 0 {
		t.Errorf("the receipt for a worker is %+v", r)
	}

	s.flowing()
	s.await("some history to lose", func() bool {
		history := must(s.api.History(t.Context(), s.name, time.Time{}))
		return len(slices.DeleteFunc(history, func(sample client.Sample) bool { return sample.Throughput == 0 || sample.P99 == 0 })) >= 2
	})
	leader, killed := s.status("").Leader, time.Now()
	s.check(s.Kill(leader))
	r := receipt("node " + leader)
	if r.LastSeen.Sub(killed) > time.Second || r.Noticed.Before(killed) || r.Resumed.Before(r.Noticed) || len(r.Moved) != 1 || r.Moved[0].From != leader || r.Moved[0].To == leader {
		t.Errorf("the receipt for %s, killed at %s, is %+v", leader, killed, r)
	}
	s.await("the replay to be counted", func() bool { return receipt("node "+leader).Replayed > 0 })
	out := s.spate("events")
	t.Log(out)
	if strings.Count(out, "output paused for") < 2 || strings.Count(out, "leads the cluster") < 2 || !strings.Contains(out, "exact was submitted") {
		t.Error("the history lacks something")
	}
	history := must(s.api.History(t.Context(), s.name, time.Time{}))
	if !slices.ContainsFunc(history, func(sample client.Sample) bool {
		return sample.Time.Before(killed) && sample.Throughput > 0 && sample.P99 > 0
	}) {
		t.Errorf("nothing is left of the time before %s: %+v", killed, history)
	}
}
