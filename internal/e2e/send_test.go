package e2e

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spate-stream/spate/client"
)

func (s subject) spout() (client.Spout, client.Worker) {
	now := s.now()
	task := now.Tasks[slices.IndexFunc(now.Tasks, func(t client.Task) bool { return t.Name == "in/0" })]
	if task.Spout == nil {
		return client.Spout{}, now.Workers[task.Slot]
	}
	return *task.Spout, now.Workers[task.Slot]
}

func TestSendIsExactThroughFailuresAndResumes(t *testing.T) {
	const step = 5000
	s := up(t, trio).submit("orders", 3)
	chunk := func(n int) string { return records(n*step, (n+1)*step, func() string { return "" }) }

	send := s.command("send", s.name, "in", "--id", "batch-1")
	stdin := must(send.StdinPipe())
	s.check(send.Start())
	feed := func(n int) { must(io.WriteString(stdin, chunk(n))) }
	accepted := func(chunks uint64) {
		s.await("the records", func() bool { return s.now().Ledger.Accepted >= chunks*step })
	}

	// Each feed returns while the last of its records are still on their way.
	feed(0)
	accepted(1)
	_, worker := s.spout()
	feed(1)
	s.check(syscall.Kill(worker.PID, syscall.SIGKILL))
	feed(2)
	s.check(s.Kill(s.Nodes()[0].Name)) // the one that the command talks to
	accepted(3)
	feed(3)
	s.check(send.Process.Kill())
	_ = send.Wait()

	file := filepath.Join(s.dir, "input.jsonl")
	s.check(os.WriteFile(file, []byte(chunk(0)+chunk(1)+chunk(2)+chunk(3)+chunk(4)), 0o644))
	if out := s.spate("send", s.name, "in", file, "--id", "batch-1"); !strings.Contains(out, "skipped as sent before") {
		t.Errorf("the resumed send said: %s", out)
	}
	if n, _ := s.expectNoLoss(); n != 5*step {
		t.Errorf("%d records were accepted, not %d", n, 5*step)
	}
}

func TestTheDiskLimitHoldsBackOnlyItsOwnSource(t *testing.T) {
	const limit, count = 16 << 20, 3000 // records of 10 KiB: twice the limit
	c := up(t, trio)
	s := c.submit("full", 1, "--disk-limit", "16777216")
	blocked := filepath.Join(s.dir, "blocked")
	c.check(os.WriteFile(blocked, nil, 0o644))

	var output bytes.Buffer
	send := c.command("send", s.name, "in")
	send.Stdin = strings.NewReader(records(0, count, func() string { return strings.Repeat(rand.Text(), 400) }))
	send.Stdout, send.Stderr = &output, &output
	c.check(send.Start())
	c.await("the spout to stall", func() bool {
		spout, _ := s.spout()
		return strings.Contains(spout.Stalled, "limit")
	})
	c.submit("other", 1, "--spout", "numbers").flowing()

	now := s.now()
	for _, n := range c.Nodes() {
		var used int64
		for path, size := range c.filesOf(now.ID) {
			if strings.HasPrefix(path, c.NodeDir(n.Name)) {
				used += size
			}
		}
		if used == 0 || used > limit*5/4 || now.Ledger.Accepted >= count {
			t.Errorf("%s holds %d bytes, and %d records are accepted", n.Name, used, now.Ledger.Accepted)
		}
	}

	c.check(os.Remove(blocked))
	if err := send.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &output)
	}
	if n, repeats := s.expectNoLoss(); n != count || repeats > 0 {
		t.Errorf("%d records were accepted, and %d repeated", n, repeats)
	}
}
