package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/workerapi"
)

// A process is one run of a worker.
type process struct {
	setup   workerapi.Setup
	cmd     *exec.Cmd
	pid     int
	started time.Time

	calls          net.Conn // the worker calls on this
	caller         *workerapi.Caller
	stdout, stderr *os.File

	// stop asks for the end of the process; the first cause is the one reported.
	stop context.CancelCauseFunc

	greeted     atomic.Bool
	incarnation atomic.Uint64
	memory      atomic.Int64
	report      atomic.Pointer[meta.Report]
}

// A fatal is a cause for which a process is killed with no grace.
type fatal string

func (f fatal) Error() string { return string(f) }

// runOnce runs a process to its end. Healthy means that the end is no sign of a
// crash loop.
func (s *slot) runOnce(ctx context.Context, spec Spec, out *output, log *slog.Logger) (exit Exit, healthy bool) {
	// Linux sends the parent-death signal when the starting thread ends, so that
	// thread must be kept for as long as the process runs.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	p, err := s.start(ctx, spec)
	if err != nil {
		return Exit{Reason: "could not start: " + err.Error()}, false
	}
	ctx, p.stop = context.WithCancelCause(ctx)
	defer p.stop(nil)
	s.mu.Lock()
	s.process = p
	s.mu.Unlock()
	log.Info("worker started", "pid", p.pid)
	out.note(fmt.Sprintf("worker started with pid %d", p.pid))

	// Calls are served through the grace period, so that a last commit gets out.
	alive, died := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	var stderr lastWords
	handler := p.handler(s.config.Node.Attach(spec, p.pid))
	helpers.Go(func() { workerapi.Serve(alive, p.calls, handler) })
	helpers.Go(func() { out.copyLines(p.stdout, func(string) {}) })
	helpers.Go(func() { out.copyLines(p.stderr, stderr.add) })
	helpers.Go(func() { p.watchAnswers(alive, s.timing) })
	helpers.Go(func() { p.watchMemory(alive) })
	helpers.Go(func() { p.enforceStop(ctx, alive, s.timing.grace) })

	_ = p.cmd.Wait() // ProcessState says all that the error does.
	cause := context.Cause(ctx)
	died()
	p.signal(syscall.SIGKILL) // whatever it left in its group
	// A child that left the group may hold the pipes open.
	deadline := time.Now().Add(100 * time.Millisecond)
	_ = errors.Join(p.stdout.SetReadDeadline(deadline), p.stderr.SetReadDeadline(deadline))
	helpers.Wait()
	p.closeFiles()

	exit, killed := p.describeExit(cause, &stderr)
	// A kill from outside is not the program's fault, unless it never gets going.
	ran := time.Since(p.started)
	return exit, ran >= s.timing.steady || killed && exit.Incarnation != 0 && ran >= s.timing.going
}

func (s *slot) start(ctx context.Context, spec Spec) (*process, error) {
	program, err := s.program(ctx, spec.Code)
	if err != nil {
		return nil, err
	}
	scratch, err := s.makeScratch()
	if err != nil {
		return nil, err
	}
	p := &process{setup: workerapi.Setup{
		Topology:   spec.Topology,
		Slot:       spec.Slot,
		Graph:      spec.Graph,
		BindHost:   s.config.BindHost,
		SubmitDir:  spec.SubmitDir,
		ScratchDir: scratch,
	}}
	p.cmd = &exec.Cmd{
		Path:        program,
		Args:        append([]string{fmt.Sprintf("spate-worker:%s/%d", spec.Name, spec.Slot)}, spec.Args...),
		Dir:         scratch,
		Env:         environment(os.Environ(), s.config.Env, scratch, spec.Graph.MemoryLimit),
		SysProcAttr: processAttributes(s.account.credential()),
	}
	if info, err := os.Stat(spec.SubmitDir); err == nil && info.IsDir() && s.account.canEnter(spec.SubmitDir) == nil {
		p.cmd.Dir = spec.SubmitDir
	}
	if err := s.programs.enterBundle(p.cmd); err != nil {
		return nil, err
	}
	if err := p.launch(); err != nil {
		p.closeFiles()
		return nil, err
	}
	return p, nil
}

func (s *slot) makeScratch() (string, error) {
	if err := makeDir(s.path(scratchDir, string(s.key.Topology)), passable); err != nil {
		return "", err
	}
	dir := s.path(scratchDir, string(s.key.Topology), strconv.Itoa(int(s.key.Slot)))
	if err := makeDir(dir, private); err != nil || s.account == nil {
		return dir, err
	}
	return dir, os.Lchown(dir, int(s.account.Uid), int(s.account.Gid))
}

// launch connects and starts p.cmd.
func (p *process) launch() (err error) {
	var stdout, stderr, nodeFD, workerFD *os.File
	defer func() { _ = errors.Join(stdout.Close(), stderr.Close(), nodeFD.Close(), workerFD.Close()) }()
	if p.stdout, stdout, err = os.Pipe(); err != nil {
		return err
	}
	if p.stderr, stderr, err = os.Pipe(); err != nil {
		return err
	}
	if p.calls, nodeFD, err = socketPair(); err != nil {
		return err
	}
	toWorker, workerFD, err := socketPair()
	if err != nil {
		return err
	}
	if p.caller, err = workerapi.NewCaller(toWorker); err != nil {
		return err
	}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.ExtraFiles = stdout, stderr, []*os.File{nodeFD, workerFD}
	if err := p.cmd.Start(); errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("the program was not built for this node's %s/%s: %w", runtime.GOOS, runtime.GOARCH, err)
	} else if err != nil {
		return err
	}
	p.pid, p.started = p.cmd.Process.Pid, time.Now()
	return nil
}

// socketPair returns our end and the worker's of a new connection.
func socketPair() (net.Conn, *os.File, error) {
	// No other worker may be forked before close-on-exec is set.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "node"), os.NewFile(uintptr(fds[1]), "worker")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	return conn, theirs, err
}

func (p *process) closeFiles() {
	p.stdout.Close()
	p.stderr.Close()
	if p.calls != nil {
		p.calls.Close()
	}
	if p.caller != nil {
		p.caller.Close()
	}
}

// signal goes to the worker's whole process group, which may be empty by now.
func (p *process) signal(sig syscall.Signal) { _ = syscall.Kill(-p.pid, sig) }

// enforceStop ends the process once wanted ends, unless alive ends first.
func (p *process) enforceStop(wanted, alive context.Context, grace time.Duration) {
	select {
	case <-alive.Done():
		return
	case <-wanted.Done():
	}
	if _, now := errors.AsType[fatal](context.Cause(wanted)); !now {
		p.signal(syscall.SIGTERM)
		p.signal(syscall.SIGCONT) // A stopped process would sit out the grace period.
		select {
		case <-alive.Done():
			return
		case <-time.After(grace):
		}
	}
	p.signal(syscall.SIGKILL)
}

// describeExit also reports whether someone else killed the process. Cause is
// why the supervisor stopped it, if it did.
func (p *process) describeExit(cause error, stderr *lastWords) (exit Exit, killed bool) {
	exit = Exit{PID: p.pid, Incarnation: meta.Generation(p.incarnation.Load()), Stderr: stderr.lines}
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	_, isFatal := errors.AsType[fatal](cause)
	switch {
	case isFatal:
		exit.Reason = cause.Error()
	case errors.Is(cause, context.Canceled):
		exit.Planned, exit.Reason = true, "its node is stopping"
	case cause != nil:
		exit.Planned, exit.Reason = true, cause.Error()
	case status.ExitStatus() == workerapi.ExitReplaced:
		exit.Planned, exit.Reason = true, errReplaced.Error()
	case status.Signaled():
		exit.Reason = fmt.Sprintf("received signal %d (%s)", status.Signal(), status.Signal())
		killed = status.Signal() == syscall.SIGKILL
	default:
		exit.Reason = fmt.Sprintf("exited with status %d", status.ExitStatus())
		if !p.greeted.Load() {
			exit.Reason += " before it reached spate.Main"
		}
		if line := stderr.summary(); line != "" {
			exit.Reason += ": " + line
		}
	}
	return exit, killed
}
