package consensus

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestCommandsOutliveEachLeaderAndARestartOfAll(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a", "b", "c")
	for range 3 {
		c.propose(3)
		leader := c.leader()
		c.stop(leader)
		c.propose(3)
		c.start(leader)
		c.agree()
	}
	follower := c.running[c.follower()]
	if _, err := follower.Propose(t.Context(), command{Pad: strings.Repeat("x", MaxCommandBytes)}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a large command gave %v", err)
	}
	for _, name := range []string{"a", "b", "c"} {
		c.stop(name)
	}
	if _, err := c.start("a").Propose(t.Context(), command{N: -1}); !errors.Is(err, ErrNotLeader) {
		t.Errorf("one member of three answered %v", err)
	}
	c.start("b")
	c.agree()
}

func TestWorkEndsWithItsSpellAsLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a", "b")
	leader := c.leader()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c.check(c.running[leader].Lead(ctx, func(term context.Context) {
		c.stop(map[string]string{"a": "b", "b": "a"}[leader])
		if <-term.Done(); ctx.Err() != nil {
			t.Error("a leader without a quorum went on working")
		}
		cancel()
	}))
}

func TestALaggingMemberIsSentASnapshot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, "a", "b", "c")
	lagging := c.follower()
	reached := c.running[lagging].raft.LastIndex()
	c.stop(lagging)
	c.propose(12)
	for name, g := range c.running {
		c.await(name+" has dropped old entries", func() bool {
			first, _ := g.store.FirstIndex()
			return first > reached+2
		})
	}
	c.start(lagging)
	c.propose(1)
	c.agree()

	// Its log now has a gap behind the snapshot, which is no damage.
	id := c.running[lagging].ID()
	c.stop(lagging)
	if c.start(lagging).ID() != id {
		t.Error("its files were set aside")
	}
	c.agree()
}

func TestAWipedMemberIsNotTakenForTheVoterThatItWas(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a", "b")
	c.propose(2)
	old := c.running["b"].ID()
	c.stop("b")
	c.check(os.RemoveAll(c.dir("b")))
	if c.start("b").ID() == old {
		t.Fatal("it kept its id")
	}
	if _, err := c.running["a"].links.streams.Dial(raft.ServerAddress(old), time.Minute); err == nil || !strings.Contains(err.Error(), "answers in its place") {
		t.Errorf("calling the old member gave %v", err)
	}
	if err := c.running["a"].Barrier(t.Context()); err == nil {
		t.Error("the newcomer made up a quorum")
	}
}

func TestRecoverGoesOnWithOneMember(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a", "b", "c")
	c.propose(3)
	c.agree()
	for _, name := range []string{"a", "b", "c"} {
		c.stop(name)
	}
	c.proposed = append(c.proposed, 4)
	state, err := Recover(c.dir("c"), "c", record, command{N: 4}, quiet)
	if err != nil || len(state) != 5 {
		t.Fatalf("it recovered %v, %v", state, err)
	}
	c.start("c")
	c.propose(1)
	c.seat(c.start("d").ID())
	c.agree()
	if members := c.running["c"].Members(); len(members) != 2 {
		t.Errorf("the members are %v", members)
	}
	if _, err := Recover(c.dir("e"), "e", record, command{}, quiet); err == nil || !strings.Contains(err.Error(), "no state") {
		t.Errorf("recovering an empty member gave %v", err)
	}
}

func TestAnUnknownCommandStopsTheMember(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a")
	c.running["a"].raft.Apply([]byte(`{"n": 1, "novelty": true}`), 0)
	if err := c.failure("a"); err == nil || !strings.Contains(err.Error(), "upgrade this node") {
		t.Errorf("it stopped with %v", err)
	}
	c.agree()
}

// On Raft's fast path a heartbeat raises the term beside the main loop, and a
// deposed leader can then stamp entries with its successor's term.
func TestHeartbeatsGoThroughTheMainLoop(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a", "b")
	stuck := c.running["b"]
	_, term := stuck.Leader()
	heartbeat := func(term uint64) error {
		header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("x"), Addr: []byte("x")}
		id := stuck.ID()
		return c.running["a"].links.NetworkTransport.AppendEntries(raft.ServerID(id), raft.ServerAddress(id),
			&raft.AppendEntriesRequest{RPCHeader: header, Term: term}, &raft.AppendEntriesResponse{})
	}
	c.check(heartbeat(term))
	// Its main loop is held up in a write, whether it leads or follows.
	last := stuck.raft.LastIndex()
	stuck.store.mu.Lock()
	defer stuck.store.mu.Unlock()
	c.await("a heartbeat waits behind the write", func() bool {
		for _, g := range c.running {
			g.raft.Barrier(time.Millisecond)
		}
		return heartbeat(term) != nil && stuck.raft.LastIndex() <= last+1
	})
}

func TestALeaderWithAHungDiskIsReplaced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a", "b", "c")
	name := c.leader()
	hung, release := c.running[name], make(chan struct{})
	go func() { _ = hung.store.write(func() error { <-release; return nil }) }()
	c.await("the write has begun", func() bool { return hung.store.writingSince.Load() != nil })
	hung.raft.Barrier(time.Second)

	delete(c.running, name)
	c.propose(2)
	c.running[name] = hung
	close(release)
	c.agree()
}

func TestAMemberThatCannotWriteStops(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a")
	c.check(c.running["a"].store.witness.Close())
	_, _ = c.running["a"].Propose(t.Context(), command{N: 1}) // Its outcome is unknown.
	if err := c.failure("a"); !errors.Is(err, os.ErrClosed) {
		t.Errorf("it stopped with %v", err)
	}
	_ = c.running["a"].Close() // The witness is closed already.
	delete(c.running, "a")
}

// A follower with a diverged tail can be sent the same snapshot for ever.
func TestAMemberThatIsStuckOnSnapshotsIsRebuilt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a")
	g := c.running["a"]
	for range restoresWhenStuck {
		if context.Cause(g.alive) != nil {
			t.Fatal("it stopped too soon")
		}
		c.check(g.machine.Restore(io.NopCloser(strings.NewReader(`{"index": 2, "state": [0]}`))))
	}
	if err := c.failure("a"); !errors.Is(err, ErrDamaged) {
		t.Errorf("it stopped with %v", err)
	}
	if c.stop("a"); c.start("a").ID() == g.ID() {
		t.Error("it came back with the same files")
	}
}

// A limit on the size of files fails writes as a full disk would, and needs no
// root. It binds the whole process, so this runs in its own.
func TestAFullDiskHoldsUpCommandsUntilSpaceIsFreed(t *testing.T) {
	t.Parallel()
	const child = "CONSENSUS_TEST_CHILD"
	if os.Getenv(child) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	c := newCluster(t, 0, "a")
	g := c.running["a"]
	var free syscall.Rlimit
	c.check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &free))
	c.check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 256 << 10, Max: free.Max}))
	done := make(chan error, 1)
	go func() {
		_, err := g.Propose(t.Context(), command{N: 1, Pad: strings.Repeat("x", 512<<10)})
		done <- err
	}()
	c.await("it gives up leading", func() bool {
		leader, _ := g.Leader()
		return leader == "" || len(done) > 0
	})
	if len(done) > 0 {
		t.Fatalf("on a full disk the command gave %v", <-done)
	}
	c.check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &free))
	c.check(<-done)
	c.proposed = append(c.proposed, 1)
	c.stop("a")
	c.start("a")
	c.agree()
}
