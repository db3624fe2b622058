package node_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/node"
)

func TestMastersAreOffTheDataPath(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	masters := []string{"m1", "m2", "m3"}
	c.found("m1", masterOnly)
	c.join("m2", masterOnly)
	c.join("m3", masterOnly)
	c.join("w1", workerOnly)
	c.join("w2", workerOnly)
	c.awaitReady()
	before := c.deploy()
	c.send(100)
	undisturbed := func() {
		t.Helper()
		if now := c.awaitReady().Topologies[0]; now.Generation != before.Generation || !slices.Equal(processes(now), processes(before)) {
			t.Fatalf("the workers changed from %+v to %+v", before.Workers, now.Workers)
		}
	}

	leader := c.awaitReady().Leader
	c.kill(leader)
	must(c.CreateToken(c.ctx(), client.TokenRequest{Scope: client.ScopeRead}))(t)
	c.send(100)
	c.settle()
	undisturbed()

	for _, name := range masters {
		if name != leader {
			c.kill(name)
		}
	}
	c.send(100)
	c.eventually("the records flow without masters", func() bool { return len(c.seen()) == c.sent })
	status := must(c.Status(c.ctx(), ""))(t)
	if !status.Stale || status.Leader != "" || status.Topologies[0].Ledger.Accepted != 300 {
		t.Fatalf("without masters the status is %+v", status)
	}
	_, err := c.through("w1").List(c.ctx())
	refused(t, err, client.Unavailable, "no leader")

	for _, name := range masters {
		c.start(name)
	}
	c.settle()
	undisturbed()
	c.replicasAgree(masters...)
}

func TestFrozenLeaderIsReplacedAndFenced(t *testing.T) {
	t.Parallel()
	c := trio(t)
	before := c.deploy()
	c.send(100)
	leader := c.awaitReady().Leader
	frozen := before.Workers[slices.IndexFunc(before.Workers, func(w client.Worker) bool { return w.Node == leader })].PID

	// This client is connected to the leader, and has to notice.
	all := c.Context()
	all.Nodes = append([]string{c.addr(leader)}, all.Nodes...)
	c.Client = c.connect(all)
	must(c.List(c.ctx()))(t)
	c.signal(leader, syscall.SIGSTOP)
	check(t, syscall.Kill(frozen, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(frozen, syscall.SIGCONT) }()
	c.send(100)
	c.settle()
	if now := must(c.Status(c.ctx(), ""))(t); now.Leader == leader || runsOn(now.Topologies[0], leader) {
		t.Fatalf("%s is frozen, and the status is %+v", leader, now)
	}

	check(t, syscall.Kill(frozen, syscall.SIGCONT))
	c.signal(leader, syscall.SIGCONT)
	c.eventually("the replaced worker has gone", func() bool { return syscall.Kill(frozen, 0) != nil })
	c.awaitReady()
	c.send(100)
	c.settle()
	c.replicasAgree("a", "b", "c")
}

func TestEveryDiskIsLostOrDamagedInTurn(t *testing.T) {
	t.Parallel()
	c := trio(t)
	code := c.deploy().Code
	c.send(100)
	healed := func(name string) {
		t.Helper()
		c.awaitReady()
		c.send(100)
		c.settle()
		c.awaitCopies()
		c.eventually(name+" has the code", func() bool {
			data, _ := os.ReadFile(filepath.Join(c.specs[name].Dir, "blobs", "v1", code))
			return meta.HashOf(data) == meta.Hash(code)
		})
	}

	c.token = must(c.CreateToken(c.ctx(), client.TokenRequest{Scope: client.ScopeJoin}))(t).Secret
	c.wipe("a")
	c.join("a", nil)
	healed("a")

	c.kill("b")
	for _, file := range []string{"raft/log-v1.db", "view.json", "credentials.pem", "blobs/v1/" + code} {
		check(t, os.Truncate(filepath.Join(c.specs["b"].Dir, file), 100))
	}
	c.start("b")
	healed("b")
	if !strings.Contains(c.output("b"), "rebuilt from the others") {
		t.Error("b did not say that its Raft files were damaged")
	}

	c.kill("c")
	check(t, os.Truncate(c.path("c", "node.json"), 100))
	check(t, os.Truncate(c.path("c", "node.json.spare"), 100))
	c.join("c", nil)
	healed("c")
	c.replicasAgree("a", "b", "c")
}

func TestRecoverFromLostQuorum(t *testing.T) {
	t.Parallel()
	c := trio(t)
	c.deploy()
	c.send(100)
	c.settle()
	if _, err := node.Recover(c.specs["c"].Dir); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Fatalf("recovering a running node gave %v", err)
	}
	c.replicasAgree("a", "b", "c")
	c.wipe("a")
	c.kill("b")
	c.stop("c")

	c.adopt(must(node.Recover(c.specs["c"].Dir))(t))
	c.start("c")
	c.start("b")
	if c.awaitExit("b") == 0 || !strings.Contains(c.output("b"), "was removed") {
		t.Fatal("a master from before the recovery was not turned away")
	}
	check(t, os.Remove(c.path("b", "node.json")))
	c.join("b", nil)
	c.join("d", nil)
	c.awaitReady()
	c.send(100)
	c.settle()
	c.replicasAgree("b", "c", "d")
}

func TestALogWaitsForItsLostKeepersUntilTheyAreWrittenOff(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.found("m", masterOnly)
	for _, name := range []string{"w1", "w2", "w3"} {
		c.join(name, workerOnly)
	}
	c.awaitReady()
	c.deploy()
	c.send(100)
	c.settle()
	c.wipe("w1")
	c.wipe("w2")
	c.awaitStatus("each spout says why it accepts nothing", func(s client.Status) bool {
		return !slices.ContainsFunc(s.Topologies[0].Tasks, func(t client.Task) bool {
			return t.Spout != nil && !strings.Contains(t.Spout.Stalled, "keepers")
		})
	})
	refused(t, c.RemoveNode(c.ctx(), "w1", client.Removal{}), client.Conflict, "too few other copies")
	for _, name := range []string{"w1", "w2"} {
		check(t, c.RemoveNode(c.ctx(), name, client.Removal{Force: true}))
	}
	c.join("w4", workerOnly)
	c.awaitReady()
	c.send(100)
	c.settle()
}
