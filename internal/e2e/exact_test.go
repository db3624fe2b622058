package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

var buildExact = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binDir, "./exact").CombinedOutput()
})

// A counter is a deployment of the program in ./exact.
type counter struct {
	subject
	// seen is the latest checkpoint that a query has given.
	seen uint64
}

func (c *cluster) startCounter(args ...string) *counter {
	c.t.Helper()
	if out, err := buildExact(); err != nil {
		c.t.Fatalf("%v: %s", err, out)
	}
	s := &counter{subject: subject{cluster: c, name: "exact"}}
	s.spate(s.submission(args...)...)
	return s
}

func (s *counter) submission(args ...string) []string {
	return append([]string{"submit", filepath.Join(binDir, "exact"), "--"}, args...)
}

// fails runs a command that must exit with 1 and give the reason.
func (s *counter) fails(reason string, args ...string) {
	s.t.Helper()
	cmd := s.command(args...)
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), reason) {
		s.t.Fatalf("spate %s: want a failure with %q, and got %v:\n%s", strings.Join(args, " "), reason, cmd.ProcessState, out)
	}
}

// countsOf returns the counts for the first lines, by the JSON of each word.
func countsOf(lines int) map[string]int {
	counts := map[string]int{}
	for n := range lines {
		counts[fmt.Sprintf(`"w%d"`, n%500)]++
		counts[fmt.Sprint(n%7)]++
	}
	return counts
}

func (s *counter) counts() (counts map[string]int, total int) {
	s.t.Helper()
	counts = map[string]int{}
	fresh, err := s.api.Query(s.t.Context(), s.name, "count", client.Query{}, func(object json.RawMessage) error {
		var row struct {
			Word  json.RawMessage
			Value int
		}
		err := json.Unmarshal(object, &row)
		counts[string(row.Word)], total = row.Value, total+row.Value
		return err
	})
	if s.check(err); fresh.Checkpoint < s.seen || fresh.AsOf.IsZero() {
		s.t.Errorf("a query gave %+v after checkpoint %d", fresh, s.seen)
	}
	s.seen = fresh.Checkpoint
	return counts, total
}

// expectExact waits for progress. The state must then be that of a whole number of
// lines: as many as the ledger has completed, some time during the query.
func (s *counter) expectExact() {
	s.t.Helper()
	least := s.flowing().Ledger.Completed
	got, total := s.counts()
	most := s.now().Ledger.Completed
	if lines := total / 2; uint64(lines) < least || uint64(lines) > most || !maps.Equal(got, countsOf(lines)) {
		s.t.Fatalf("%d words are counted %d times in all, for %d to %d lines", len(got), total, least, most)
	}
}

func (s *counter) tasksOf(bolt string) int {
	return len(slices.DeleteFunc(s.now().Tasks, func(t client.Task) bool { return !strings.HasPrefix(t.Name, bolt+"/") }))
}

func (s *counter) stateFiles(node string) []string {
	return must(filepath.Glob(filepath.Join(s.NodeDir(node), "blobs", "state", "*", "v1", "*")))
}

func TestCountsStayExactThroughKillsAndWipes(t *testing.T) {
	s := up(t, trio).startCounter()
	for _, slot := range []int{0, 2} { // Slot 0 commits for all.
		s.check(syscall.Kill(s.flowing().Workers[slot].PID, syscall.SIGKILL))
		s.expectExact()
	}
	// Each wipe leaves only the copies that were made after the one before.
	for _, n := range s.Nodes() {
		s.check(s.Wipe(n.Name))
		s.expectExact()
		s.check(s.Start(t.Context(), n.Name))
		s.check(s.AwaitReady(t.Context()))
		s.await("three copies of the log", func() bool { return s.now().Logs[0].Copies == 3 })
	}

	// The nodes that came back have no worker until they are given a share.
	s.spate("rebalance", s.name)
	s.expectExact()
	nodes := map[string]bool{}
	for _, w := range s.now().Workers {
		nodes[w.Node] = true
	}
	if len(nodes) != 3 {
		t.Errorf("it runs on %v", nodes)
	}
}

func TestStateFollowsARebalanceAndAnswersQueries(t *testing.T) {
	s := up(t, dev.Shape{Masters: 1, Workers: 2}).startCounter()
	s.expectExact()
	for _, size := range []struct{ tasks, workers int }{{7, 3}, {3, 2}} {
		args := []string{"rebalance", s.name, fmt.Sprint("count=", size.tasks), "-n", fmt.Sprint(size.workers)}
		s.spate(args...)
		s.expectExact()
		if out := s.spate(args...); !strings.Contains(out, "unchanged") || s.tasksOf("count") != size.tasks || s.now().Slots != size.workers {
			t.Errorf("for %+v it has %+v, and a repeat says: %s", size, s.now(), out)
		}
	}
	s.fails("is a spout", "rebalance", s.name, "lines=2")

	s.spate("kill", s.name)
	want := countsOf(int(s.now().Ledger.Accepted))
	row := func(word string) string { return fmt.Sprintf("{\"word\":%s,\"value\":%d}\n", word, want[word]) }
	for query, rows := range map[string]string{
		"w7":                    row(`"w7"`),
		"3":                     row("3"),
		"absent":                "",
		"--from w497 --to w499": row(`"w497"`) + row(`"w498"`),
	} {
		if got := s.spate(append([]string{"query", s.name, "count", "--json"}, strings.Fields(query)...)...); got != rows {
			t.Errorf("%s: got\n%swant\n%s", query, got, rows)
		}
	}
	if got := strings.Fields(s.spate("query", s.name, "count", "--top", "1")); len(got) != 4 || got[1] != "value" || got[3] != fmt.Sprint(want["0"]) {
		t.Errorf("the top row is %q", got)
	}
	s.fails(`it has ["count"]`, "query", s.name, "split")

	s.fails("--drop count", s.submission("--bolt", "tally")...)
	s.spate(s.submission()...)
	s.expectExact()

	first := s.stateFiles("master-1")
	s.await("a replaced file to go", func() bool {
		return slices.ContainsFunc(first, func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
	})
	s.spate("kill", s.name, "--purge", "--yes")
	s.await("its state to go", func() bool { return len(s.stateFiles("master-1")) == 0 })
}

func TestUpgradesAndRollbacksKeepCountsExact(t *testing.T) {
	s := up(t, dev.Shape{Nodes: 1}).startCounter()
	s.spate("rebalance", s.name, "count=3", "--workers", "2")
	before := s.flowing()
	s.fails("has not been upgraded", "rollback", s.name)
	s.fails("count has state, and the new graph has no bolt of that name", s.submission("--bolt", "tally")...)
	s.expectUndisturbed(before)

	if out := s.spate(s.submission("--version", "2")...); !strings.HasPrefix(out, "upgraded exact: 2 workers") || s.tasksOf("count") != 3 {
		t.Errorf("got %q, and %d tasks", out, s.tasksOf("count"))
	}
	s.expectExact()

	s.spate(s.submission("--step", "1000")...)
	lines := s.flowing().Ledger.Completed
	if _, total := s.counts(); uint64(total) < 10*lines {
		t.Errorf("the wrong version counted %d words in %d lines", total, lines)
	}
	s.spate("rollback", s.name)
	s.expectExact()
	if out := s.spate("rollback", s.name); !strings.Contains(out, "already rolled back") {
		t.Error(out)
	}
}

func TestAVersionThatCannotStartIsRolledBack(t *testing.T) {
	s := up(t, dev.Shape{Nodes: 1}).startCounter()
	s.flowing()
	for how, reason := range map[string]string{"exit": "exited with status 3", "error": "no such database"} {
		s.fails(reason, s.submission("--broken", how)...)
		s.expectExact()
	}
}

func TestARollbackPointMakesWayForRecords(t *testing.T) {
	args := []string{"--disk-limit", "16000000", "--padding", "2000"}
	s := up(t, dev.Shape{Nodes: 1}).startCounter(args...)
	s.spate(s.submission(append(args, "--version", "2")...)...)
	s.await("more records than the disk limit holds", func() bool { return s.now().Ledger.Completed > 10_000 })
	s.fails("half of its disk limit", "rollback", s.name)
	s.expectExact()
}

func TestAStatelessTopologyIsChangedWithoutLoss(t *testing.T) {
	c := up(t, dev.Shape{Nodes: 1})
	s := c.submit("orders", 2, "--spout", "numbers")
	s.flowing()
	s.spate("rebalance", s.name, "-e", "check=5", "sink=2")
	s.flowing()
	c.submit(s.name, 2, "--spout", "numbers", "--disk-limit", "100000000").flowing()
	s.spate("rollback", s.name)
	s.flowing()
	if _, repeats := s.expectNoLoss(); repeats == 0 {
		t.Error("the rollback processed nothing again")
	}
}
