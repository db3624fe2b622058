package dev

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spate-stream/spate/client"
)

// stopGrace is how long a node has to stop its workers before it is killed.
const stopGrace = 15 * time.Second

// ErrNotRunning means that a node has no process.
var ErrNotRunning = errors.New("the node is not running")

// command returns a run of the spate program that is given the node's flags.
func (c *Cluster) command(n Node, args ...string) *exec.Cmd {
	var roles []string
	for _, role := range n.Roles {
		roles = append(roles, string(role))
	}
	args = append(args, "--dir", c.NodeDir(n.Name), "--name", n.Name, "--roles", strings.Join(roles, ","), "--bind", n.Addr.String())
	cmd := exec.Command(c.options.Binary, args...)
	cmd.Dir = c.Dir()
	if c.options.Env != nil {
		cmd.Env = append(cmd.Environ(), c.options.Env(n)...)
	}
	// In a session of its own, a node is spared the signals of the terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// Start starts a node unless it is running, and returns once it has a process;
// AwaitReady waits for the rest. A node whose data is gone joins anew.
func (c *Cluster) Start(ctx context.Context, name string) error {
	n, err := c.node(name)
	if err != nil || c.PID(name) != 0 {
		return err
	}
	log, err := os.OpenFile(c.LogPath(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := c.command(n, "node", "--join", c.path(tokenFile), "--pid-file", c.pidPath(name))
	for _, name := range c.options.WorkerEnv {
		cmd.Args = append(cmd.Args, "--worker-env", name)
	}
	cmd.Stdout, cmd.Stderr = log, log
	if c.options.Attached {
		cmd.Args = append(cmd.Args, "--stop-with-stdin")
		if _, err := cmd.StdinPipe(); err != nil { // cmd holds it open until Wait returns.
			return err
		}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	exited := make(chan struct{})
	go func() { // It lasts as long as the node, which would otherwise leave a zombie.
		defer close(exited)
		_ = cmd.Wait() // The node's log says why it ended.
	}()
	for c.PID(name) == 0 {
		select {
		case <-exited:
			return c.stoppedError(name)
		case <-ctx.Done():
			_ = cmd.Process.Kill() // Nothing else could find it yet.
			return ctx.Err()
		case <-time.After(pollInterval / 2):
		}
	}
	return nil
}

// PID returns the id of a node's process, or 0 if none is known to run.
func (c *Cluster) PID(name string) int {
	pid, _ := holder(c.pidPath(name))
	return pid
}

func (c *Cluster) pidPath(name string) string { return c.path("run", name+".pid") }

// Signal sends a signal to a node's process, and not to its workers, or fails
// with ErrNotRunning.
func (c *Cluster) Signal(name string, sig syscall.Signal) error {
	if _, err := c.node(name); err != nil {
		return err
	}
	pid, err := holder(c.pidPath(name))
	if err != nil {
		return err
	}
	if pid != 0 {
		err = syscall.Kill(pid, sig)
	}
	if pid == 0 || errors.Is(err, syscall.ESRCH) {
		err = ErrNotRunning
	}
	if err != nil {
		return fmt.Errorf("signal %s: %w", name, err)
	}
	return nil
}

// Kill ends a node at once, if it is running, and waits until it has gone. Its
// workers die with it.
func (c *Cluster) Kill(name string) error { return c.end(name, syscall.SIGKILL) }

// Stop ends a node in good order, if it is running, and kills it if that takes too long.
func (c *Cluster) Stop(name string) error {
	if c.end(name, syscall.SIGTERM, syscall.SIGCONT) == nil {
		return nil
	}
	return c.Kill(name)
}

func (c *Cluster) end(name string, signals ...syscall.Signal) error {
	for _, sig := range signals {
		if err := c.Signal(name, sig); err != nil && !errors.Is(err, ErrNotRunning) {
			return err
		}
	}
	for deadline := time.Now().Add(stopGrace); c.PID(name) != 0; time.Sleep(pollInterval / 2) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%s has not ended after %s", name, stopGrace)
		}
	}
	return nil
}

// Wipe kills a node and deletes its data, as if the machine had been lost.
func (c *Cluster) Wipe(name string) error {
	if err := c.Kill(name); err != nil {
		return err
	}
	// A worker that is dying may still add a file to its scratch folder.
	if os.RemoveAll(c.NodeDir(name)) == nil {
		return nil
	}
	time.Sleep(10 * pollInterval)
	return os.RemoveAll(c.NodeDir(name))
}

// Down stops every node and keeps the data.
func (c *Cluster) Down() error { return c.stopAll(c.layout.Nodes) }

// stopAll stops masters last, so that workers can make a last commit.
func (c *Cluster) stopAll(nodes []Node) error {
	errs := make([]error, len(nodes))
	for _, masters := range []bool{false, true} {
		var wg sync.WaitGroup
		for i, n := range nodes {
			if n.Has(client.RoleMaster) == masters {
				wg.Go(func() { errs[i] = c.Stop(n.Name) })
			}
		}
		wg.Wait()
	}
	return errors.Join(errs...)
}

func (c *Cluster) stoppedError(name string) error {
	return fmt.Errorf("%s: %w%s", name, ErrNotRunning, c.logTail(name))
}

// logTail returns the last lines of a node's log, as the end of an error message.
func (c *Cluster) logTail(name string) string {
	const maxBytes, maxLines = 4 << 10, 5
	file, err := os.Open(c.LogPath(name))
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-maxBytes, io.SeekEnd) // A shorter file is read from its start.
	data, _ := io.ReadAll(io.LimitReader(file, maxBytes))
	lines := strings.Split(string(bytes.TrimSpace(data)), "\n")
	return fmt.Sprintf("; %s ends:\n  %s", file.Name(), strings.Join(lines[max(0, len(lines)-maxLines):], "\n  "))
}
