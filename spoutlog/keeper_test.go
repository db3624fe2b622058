package spoutlog_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
)

func TestEveryDiskCanBeLostInTurn(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		t.Run(map[bool]string{false: "with a writer", true: "with none"}[stopped], func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 3)
			s := c.source()
			s.append(10, 50_000)
			if stopped {
				s.w.Close()
				c.with(func() { c.stopped = true })
			}
			for _, n := range c.nodes {
				c.wipe(n)
				c.awaitRepair()
			}
			c.with(func() { c.stopped = false })
			s.verify(0)
		})
	}
}

func TestADrainEmptiesTheNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, 1)
	s := c.source()
	s.append(5, 100)
	leaving := c.keepers()[0]
	if layout := c.layout(); len(layout.State.DependsOn(layout.Cluster, leaving.name)) == 0 {
		t.Fatal("the log does not depend on its only keeper")
	}
	c.with(func() { leaving.draining = true })
	eventually(t, "no segment is on the node", func() bool { return len(c.layout().State.On(leaving.name)) == 0 })
	c.kill(leaving)
	s.verify(0)
}

// spoilEntry flips a bit in an entry, in whichever of a node's files has it.
func spoilEntry(t *testing.T, n *node, index int) {
	t.Helper()
	var path string
	var at int
	eventually(t, "the node has the entry", func() bool {
		for _, path = range n.files() {
			data, _ := os.ReadFile(path)
			if at = bytes.Index(data, entryData(index, 15)); at >= 0 {
				return true
			}
		}
		return false
	})
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.WriteAt([]byte("E"), int64(at)); err != nil {
		t.Fatal(err)
	}
}

func TestDamageIsSetAsideAndRepaired(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	s.append(10, 5000)
	for _, n := range c.nodes {
		spoilEntry(t, n, 4)
		c.kill(n)
		c.start(n)
		eventually(t, "the scrub finds it", func() bool { return strings.Contains(n.output.String(), "fails its checksum") })
		if aside, _ := filepath.Glob(filepath.Join(n.dir, "damaged", "*.db")); len(aside) == 0 {
			t.Error("no file was set aside")
		}
		c.awaitRepair()
	}
	s.verify(0)
}

func TestReadPassesOverDamagedCopies(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	s.append(10, 5000)
	s.reopen()
	c.awaitRepair()
	for _, k := range c.layout().State.Sealed()[0].Keepers[:2] {
		spoilEntry(t, c.node(k.Node), 4)
	}
	s.verify(0)
}

func TestTheDiskLimitSlowsTheSourceAndNeverDeadlocks(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	c := newCluster(t, 3, 3)
	c.with(func() { c.limit = limit })
	s := c.source()
	c.publish()
	s.append(1, 100)

	// Even an append larger than the limit passes, once all before it is checkpointed.
	for _, size := range []int{3 << 20, 3 << 20, 100} {
		checkpoint := s.end()
		finish := s.appendUntilStalled(1, size, "disk limit of 2.0 MiB")
		c.trim(checkpoint)
		finish()
	}
	for range 40 {
		c.trim(s.end())
		s.append(2, 200<<10)
		for _, n := range c.nodes {
			eventually(t, "the node is within its limit", func() bool { return n.usage() < limit })
		}
	}
	s.verify(c.layout().State.Trimmed)
}

func TestAPurgedLogIsDeleted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	s := c.source()
	s.append(3, 100)
	s.w.Close()
	c.with(func() { c.purged = true })
	eventually(t, "the files are gone", func() bool { return len(c.nodes[0].files()) == 0 })
}

func TestAPeerCannotTouchAnotherTopology(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	w := spoutlog.NewWriter(spoutlog.WriterConfig{Log: meta.LogID{Topology: "other", Task: "lines/0"}, Masters: c, Dial: c.dial})
	defer w.Close()
	if _, _, err := w.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the keeper refuses", func() bool { return strings.Contains(w.Stalled(), "not for that topology") })
	if files := c.nodes[0].files(); len(files) > 0 {
		t.Errorf("it wrote %v", files)
	}
}

func TestADirectoryHasOneKeeper(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	if _, err := spoutlog.OpenKeeper(spoutlog.KeeperConfig{Dir: c.nodes[0].dir}); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Fatalf("got %v", err)
	}
}

func TestLocal(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	local, err := spoutlog.NewLocal(1<<20, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := newSource(t, func() *spoutlog.Writer { return local.Writer(testLog) })
	s.append(1, 2<<20)
	checkpoint := s.end()
	finish := s.appendUntilStalled(3, 100, "disk limit")
	local.Trim(testLog, checkpoint)
	finish()
	s.verify(checkpoint)

	s.w.Close()
	if err := s.tryAppends(1, 1); !errors.Is(err, spoutlog.ErrClosed) {
		t.Errorf("an append after Close returned %v", err)
	}
	if err := local.Close(); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
