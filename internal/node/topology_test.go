package node_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

// curl makes a request as an outside client would: HTTP/1.1, the CA from the data
// directory, and the host name checked.
func (c *cluster) curl(name, token, method, path string, body io.Reader) (int, string) {
	c.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(c.specs[name].Dir, "ca.pem")))(c))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	req := must(http.NewRequestWithContext(c.ctx(), method, "https://"+c.addr(name)+path, body))(c)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := transport.RoundTrip(req)
	check(c, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body))(c))
}

func TestTopologyFromSubmitToPurge(t *testing.T) {
	t.Parallel()
	c := trio(t)
	ctx := c.ctx()
	s := c.submission(2)

	for says, spoil := range map[string]func(*client.Submission){
		"protocol":        func(s *client.Submission) { s.Protocol++ },
		"upload it first": func(s *client.Submission) { s.Code = strings.Repeat("0", 64) },
		"must be 1 to 63": func(s *client.Submission) { s.Name = "../x" },
		"no spout":        func(s *client.Submission) { s.Graph.Components = nil },
		"no such file":    func(s *client.Submission) { s.Graph.Files = []meta.File{{Path: filepath.Join(c.sink, "absent")}} },
	} {
		bad := s
		spoil(&bad)
		_, err := c.Submit(ctx, bad)
		refused(t, err, client.Invalid, says)
	}

	s.RequestID = "first"
	first := must(c.Submit(ctx, s))(t)
	if !first.Changed || first.Topology.Slots != 3 {
		t.Fatalf("the submit gave %+v, want 3 new slots", first)
	}
	if again := must(c.Submit(ctx, s))(t); again.Topology != first.Topology || !again.Changed {
		t.Fatalf("the same request gave %+v, want %+v", again, first)
	}
	s.RequestID = ""
	if must(c.Submit(ctx, s))(t).Changed {
		t.Fatal("submitting what runs changed it")
	}
	_, err := c.Submit(ctx, c.submission(3))
	refused(t, err, client.Conflict, "spate kill recorder")

	c.send(200)
	for _, name := range []string{"a", "b", "c"} {
		// A reader of unknown length is sent in chunks.
		body := io.MultiReader(strings.NewReader(`{"id": -1}`))
		if status, reply := c.curl(name, c.Context().Token, "POST", "/v1/topologies/recorder/spouts/events", body); status != http.StatusOK {
			t.Fatalf("a send through %s gave %d %s", name, status, reply)
		}
	}
	_, err = c.Send(ctx, "recorder", "record", client.Batch{})
	refused(t, err, client.NotFound, `"events"`)
	_, err = c.Send(ctx, "recorder", "events", client.Batch{Producer: "gap", Seq: 5, Records: []byte(`{"id":1}`)})
	refused(t, err, client.Conflict, "")
	_, err = c.Send(ctx, "recorder", "events", client.Batch{Records: make([]byte, client.MaxSendBytes+1)})
	refused(t, err, client.TooLarge, "split it")

	if waited := must(c.Wait(ctx, "recorder", patience))(t); waited.Ledger != (client.Ledger{Accepted: 203, Completed: 200, DeadLettered: 3}) {
		t.Fatalf("wait gave %+v", waited)
	}
	letters := 0
	for letter, err := range c.DeadLetters(ctx, "recorder") {
		if letters++; err != nil || letter.Component != "record" || !strings.Contains(letter.Error, "negative") {
			t.Fatalf("got the letter %+v, %v", letter, err)
		}
	}
	if letters != 3 {
		t.Fatalf("got %d letters, want 3", letters)
	}

	if outcome := must(c.Deactivate(ctx, "recorder", patience))(t); outcome.Topology.State != client.Inactive || len(outcome.Pending) > 0 {
		t.Fatalf("deactivate gave %+v", outcome)
	}
	_, err = c.through("b").Send(ctx, "recorder", "events", client.Batch{Records: []byte(`{"id":1}`)})
	refused(t, err, client.Unavailable, "inactive")
	must(c.Activate(ctx, "recorder"))(t)
	c.send(100)

	pids := processes(c.awaitReady().Topologies[0])
	if outcome := must(c.Kill(ctx, "recorder", patience))(t); outcome.Topology.State != client.Killed || len(outcome.Pending) > 0 {
		t.Fatalf("kill gave %+v", outcome)
	}
	if len(c.seen()) != 300 || slices.ContainsFunc(pids, func(pid int) bool { return syscall.Kill(pid, 0) == nil }) {
		t.Fatalf("after the kill %d of 300 ids are recorded, or one of %v runs", len(c.seen()), pids)
	}
	_, err = c.Submit(ctx, c.submission(3))
	refused(t, err, client.Conflict, "parallelism of 2")

	following, stop := context.WithCancel(ctx)
	defer stop()
	started := 0
	for line, err := range c.Logs(following, "recorder", client.LogOptions{Follow: true}) {
		check(t, err)
		if line.Text != "recording" {
			continue
		}
		if started++; started == 3 { // These were the past lines, and three more follow.
			must(c.Submit(ctx, s))(t)
		} else if started == 6 {
			break
		}
	}
	check(t, os.WriteFile(filepath.Join(c.sink, "fixed"), nil, 0o600))
	if redriven := must(c.Redrive(ctx, "recorder"))(t); redriven.Letters != 3 {
		t.Fatalf("redrove %d letters, want 3", redriven.Letters)
	}
	if waited := must(c.Wait(ctx, "recorder", patience))(t); waited.Ledger != (client.Ledger{Accepted: 303, Completed: 303}) || !c.seen()[-1] {
		t.Fatalf("after the redrive wait gave %+v", waited)
	}

	must(c.Purge(ctx, "recorder", patience))(t)
	if list := must(c.List(ctx))(t); len(list) > 0 || must(c.Purge(ctx, "recorder", 0))(t).Changed {
		t.Fatalf("after the purge there is %+v", list)
	}
	c.eventually("no node has a file of the topology", func() bool {
		left := false
		_ = filepath.WalkDir(c.dir, func(path string, entry os.DirEntry, err error) error {
			left = left || err == nil && !entry.IsDir() && strings.Contains(path, first.Topology.ID)
			return nil
		})
		return !left
	})
	c.replicasAgree("a", "b", "c")
}
