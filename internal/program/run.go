package program

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spate-stream/spate/internal/workerapi"
)

// Run runs the program in local mode, with this process's standard files and
// signals. If the program fails, the error wraps an *exec.ExitError. A pipeline
// file runs in this process, which then exits.
func (p *Program) Run(args []string) error {
	if p.isPipeline {
		return p.runPipeline(args)
	}
	// Linux sends the parent-death signal when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd := exec.Command(p.Path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(s string) bool { return strings.HasPrefix(s, workerapi.EnvMode+"=") })
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = dieWithParent()

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("run %s: %w", p.target, err)
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil {
				return fmt.Errorf("%s: %w", p.target, err)
			}
			return nil
		case sig := <-signals:
			// Ctrl-C has reached the program already, and a second would cut its drain short.
			if sig != os.Interrupt || !inForeground() {
				_ = cmd.Process.Signal(sig) // It fails only if the program has ended.
			}
		}
	}
}

func inForeground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
