package dev

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/spate-stream/spate/client"
)

// Clusters that run are tested in package e2e.

func TestLayouts(t *testing.T) {
	for shape, want := range map[Shape]struct {
		last            string
		masters, copies int
	}{
		{}:                       {"worker-3", 3, 3},
		{Masters: 5, Workers: 1}: {"worker-1", 5, 1},
		{Nodes: 1}:               {"node-1", 1, 1},
		{Nodes: 2}:               {"node-2", 1, 1},
		{Nodes: 5}:               {"node-5", 3, 3},
	} {
		ownIPs := runtime.GOOS == "linux"
		l, err := newLayout(shape, ownIPs)
		if err != nil {
			t.Fatal(err)
		}
		masters, ports, ips := 0, map[uint16]bool{}, map[netip.Addr]bool{}
		for _, n := range l.Nodes {
			if n.Has(client.RoleMaster) {
				masters++
			}
			ports[n.Addr.Port()], ips[n.Addr.Addr()] = true, true
			if !n.Addr.Addr().IsLoopback() {
				t.Errorf("%v is not on loopback", n)
			}
		}
		if l.Nodes[len(l.Nodes)-1].Name != want.last || masters != want.masters || l.Shape.copies() != want.copies ||
			len(ports) != len(l.Nodes) || ownIPs && len(ips) != len(l.Nodes) {
			t.Errorf("%+v gave %+v", shape, l)
		}
	}
}

// idle returns a cluster of one node that has never run.
func idle(t *testing.T, binary string) *Cluster {
	t.Helper()
	dir := t.TempDir()
	l, err := newLayout(Shape{Nodes: 1}, false)
	if err := errors.Join(err, l.write(dir), os.Mkdir(filepath.Join(dir, "run"), 0o700), os.Mkdir(filepath.Join(dir, "logs"), 0o700)); err != nil {
		t.Fatal(err)
	}
	c, err := Open(Options{Dir: dir, Binary: binary})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAStalePIDIsNeverSignalled(t *testing.T) {
	bystander := exec.CommandContext(t.Context(), "sleep", "60")
	if err := bystander.Start(); err != nil {
		t.Fatal(err)
	}
	c := idle(t, "")
	if err := os.WriteFile(c.pidPath("node-1"), fmt.Appendln(nil, bystander.Process.Pid), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := c.Signal("node-1", syscall.SIGKILL); !errors.Is(err, ErrNotRunning) {
		t.Errorf("Signal gave %v", err)
	}
	if err := errors.Join(c.Kill("node-1"), c.Down(), bystander.Process.Signal(syscall.SIGUSR1)); err != nil {
		t.Error(err)
	}
	if err := bystander.Wait(); bystander.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGUSR1 {
		t.Errorf("the bystander ended with %v", err)
	}
}

func TestANodeThatCannotStartSaysWhy(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "spate")
	if err := os.WriteFile(binary, []byte("#!/bin/sh\necho the port is taken >&2\nexit 1\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := idle(t, binary).Start(t.Context(), "node-1"); err == nil || !strings.Contains(err.Error(), "the port is taken") {
		t.Errorf("got %v", err)
	}
}

func TestUpKeepsAnotherClustersContext(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(ContextPath(dir), []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Up(t.Context(), Options{Dir: dir, Binary: "/nonexistent"})
	if data, _ := os.ReadFile(ContextPath(dir)); err == nil || !strings.Contains(err.Error(), "choose another folder") || string(data) != "precious" {
		t.Errorf("got %v, and the context is %q", err, data)
	}
}
