package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

var trio = dev.Shape{Nodes: 3}

func TestWordCount(t *testing.T) {
	c := up(t, dev.DefaultShape)
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, 20_000)
	want := map[string]int{}
	var text strings.Builder
	for range 30_000 {
		for range random.IntN(15) {
			n := zipf.Uint64()
			word := []string{"w", "W", "é", "語", "\"", "a,"}[n%6] + strconv.FormatUint(n/6, 36)
			want[word]++
			text.WriteString(word + []string{" ", "\t", "  "}[random.IntN(3)])
		}
		text.WriteString("\n")
	}
	input, output := filepath.Join(c.Dir(), "input.txt"), filepath.Join(c.Dir(), "counts.tsv")
	c.check(os.WriteFile(input, []byte(text.String()), 0o644))

	c.spate("submit", "../../examples/wordcount", "--", "--input", input, "--output", output)
	c.spate("wait", "wordcount", "--timeout", patience.String())

	got := map[string]int{}
	for line := range strings.Lines(string(must(os.ReadFile(output)))) {
		word, n, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		got[word] = must(strconv.Atoi(n))
	}
	if !maps.Equal(got, want) {
		t.Errorf("the counts of %d words differ from those of the %d in the text", len(got), len(want))
	}
	nodes := map[string]bool{}
	for _, w := range c.status("wordcount").Topologies[0].Workers {
		nodes[w.Node] = true
	}
	if len(nodes) != 3 {
		t.Errorf("it ran on %v", nodes)
	}
}

func TestKillingTheLeaderRestartsNoTask(t *testing.T) {
	c := up(t, dev.DefaultShape)
	s := c.submit("steady", 3, "--spout", "numbers")
	before := s.flowing()

	leader := c.status("").Leader
	c.check(c.Kill(leader))
	c.submit("next", 1, "--spout", "numbers").flowing()
	if now := c.status("").Leader; now == leader {
		t.Errorf("%s still leads", now)
	}
	s.expectUndisturbed(before)
	if _, repeats := s.expectNoLoss(); repeats > 0 {
		t.Errorf("%d records were replayed", repeats)
	}
}

func TestKillingEachWorkerLosesNothing(t *testing.T) {
	s := up(t, dev.DefaultShape).submit("orders", 3, "--spout", "numbers")
	for slot := range 3 { // One of them has the spout.
		pid := s.flowing().Workers[slot].PID
		s.check(syscall.Kill(pid, syscall.SIGKILL))
		s.await("a new worker", func() bool {
			w := s.now().Workers[slot]
			return w.Ready && w.PID != pid
		})
	}
	for _, w := range s.flowing().Workers {
		if w.Restarts != 1 {
			t.Errorf("got %+v, and want one restart", w)
		}
	}
	s.expectNoLoss()
}

func TestAFailingTopologyLeavesOthersAlone(t *testing.T) {
	c := up(t, trio)
	s := c.submit("steady", 3, "--spout", "numbers")
	before := s.flowing()
	for spout, reason := range map[string]string{"crash": "panic: out of", "hog": "memory limit of 64 MiB"} {
		failing := c.submit(spout, 1, "--spout", spout)
		c.await(reason, func() bool {
			w := failing.now().Workers[0]
			return w.Restarts >= 2 && strings.Contains(w.LastExit, reason)
		})
		for _, command := range []string{"status", "logs"} {
			if out := c.spate(command, spout); !strings.Contains(out, reason) || strings.Contains(out, "\x1b") {
				t.Errorf("%s shows:\n%q", command, out)
			}
		}
		c.spate("kill", spout, "--timeout", "10ms")
	}
	s.expectUndisturbed(before)
	if _, repeats := s.expectNoLoss(); repeats > 0 {
		t.Errorf("%d records were replayed", repeats)
	}
}

func TestNodesAndClustersResume(t *testing.T) {
	c := up(t, trio)
	s := c.submit("orders", 3, "--spout", "numbers")

	// A frozen worker cannot notice that its node is gone, and must go all the same.
	w := s.flowing().Workers[0]
	if _, err := os.Stat("/proc/self"); err == nil {
		c.check(syscall.Kill(w.PID, syscall.SIGSTOP))
	}
	c.check(c.Kill(w.Node))
	c.await("the worker to die with its node", func() bool { return !alive(w.PID) })
	c.check(c.Start(t.Context(), w.Node))
	c.check(c.AwaitReady(t.Context()))

	before := s.flowing()
	c.check(c.Down())
	for _, w := range before.Workers {
		if alive(w.PID) {
			t.Errorf("worker %d outlived the cluster", w.Slot)
		}
	}
	_, err := dev.Up(t.Context(), c.options)
	c.check(err)
	s.flowing()
	s.expectNoLoss()
}

func TestAWipedNodeJoinsAgain(t *testing.T) {
	c := up(t, trio)
	s := c.submit("orders", 3, "--spout", "numbers")
	now := s.flowing()
	spout := now.Tasks[slices.IndexFunc(now.Tasks, func(t client.Task) bool { return t.Spout != nil })]
	lost := now.Workers[spout.Slot].Node

	c.check(c.Wipe(lost))
	c.await("the spout to move", func() bool { return s.now().Workers[spout.Slot].Node != lost })
	s.flowing()
	c.check(c.Start(t.Context(), lost))
	c.check(c.AwaitReady(t.Context()))
	c.await("three copies", func() bool { return s.now().Logs[0].Copies == 3 })
	s.expectNoLoss()
}

func TestAKillKeepsProgressAndAPurgeDoesNot(t *testing.T) {
	c := up(t, trio)
	s := c.submit("orders", 2, "--spout", "numbers")
	s.flowing()
	paused, _ := s.expectNoLoss()
	c.spate("wait", s.name)
	if now := s.now(); now.State != client.Inactive || now.Ledger.Accepted != paused {
		t.Errorf("it accepted %d records, and then became %+v", paused, now)
	}
	c.spate("activate", s.name)
	workers := s.flowing().Workers

	c.spate("kill", s.name)
	c.await("the workers to end", func() bool {
		return !slices.ContainsFunc(workers, func(w client.Worker) bool { return alive(w.PID) })
	})
	c.submit(s.name, 3, "--spout", "numbers").flowing()
	if _, repeats := s.expectNoLoss(); repeats > 0 {
		t.Errorf("%d records were processed again", repeats)
	}

	id := s.now().ID
	c.spate("kill", s.name, "--purge", "--yes")
	c.await("its files to go", func() bool { return len(c.filesOf(id)) == 0 })
	c.submit(s.name, 1, "--spout", "numbers", "--limit", "5")
	if out := c.spate("wait", s.name); !strings.Contains(out, ": 5 accepted, 5 completed") || s.ids("sunk")[4] != 2 {
		t.Errorf("after the purge: %s", out)
	}
}

// filesOf returns the sizes of the files that nodes keep under a topology's id.
func (c *cluster) filesOf(id string) map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.Walk(filepath.Join(c.Dir(), "nodes"), func(path string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() && strings.Contains(path, id) { // Files come and go meanwhile.
			sizes[path] = info.Size()
		}
		return nil
	})
	return sizes
}

// records returns JSON Lines with the ids from one number up to another.
func records(from, to int, note func() string) string {
	var lines strings.Builder
	for id := from; id < to; id++ {
		fmt.Fprintf(&lines, "{\"id\": %d, \"note\": %q}\n", id, note())
	}
	return lines.String()
}
