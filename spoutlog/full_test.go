package spoutlog_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A limit on the size of files makes the kernel refuse bbolt's writes as a full
// disk would, and needs no root. It binds the whole process, so this runs in its own.
func TestAFullDiskSlowsTheSourceUntilSpaceIsFreed(t *testing.T) {
	t.Parallel()
	const child = "SPOUTLOG_TEST_CHILD"
	if os.Getenv(child) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}

	var free syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &free); err != nil {
		t.Fatal(err)
	}
	limit := func(size uint64) {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: free.Max}); err != nil {
			t.Fatal(err)
		}
	}
	c := newCluster(t, 3, 3)
	s := c.source()
	s.append(1, 100)
	disks := c.layout().Members

	limit(1 << 20)
	finish := s.appendUntilStalled(10, 200<<10, "its disk is full")
	limit(free.Cur)
	finish()

	// The keepers must also start with no room at all, and leave no broken file.
	limit(0)
	for _, n := range c.nodes {
		c.kill(n)
		c.start(n)
	}
	finish = s.appendUntilStalled(2, 100, "its disk is full")
	limit(free.Cur)
	finish()

	s.verify(0)
	for i, n := range c.nodes {
		c.kill(n)
		if c.start(n); n.keeper.Disk() != disks[i].Disk {
			t.Errorf("%s took a full disk for a damaged one:\n%s", n.name, n.output.String())
		}
	}
}
