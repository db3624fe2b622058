package multilang

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// grace is how long a process gets to exit before it is made to.
	grace = time.Second
	// An error shows this much of the end of stderr.
	tailLines, tailLineRunes = 12, 200
)

// guardScript leads a child's process group, and kills the group when its own
// stdin ends, as it does however the worker dies. A parent-death signal would
// miss what the child has started, and macOS has none.
const guardScript = `trap '' HUP INT TERM; read _; kill -s KILL 0`

// A process is a running command, with whatever that starts.
type process struct {
	cmd, guard            *exec.Cmd
	stdin, stdout, stderr *os.File
	// exited is closed once cmd has its ProcessState.
	exited     chan struct{}
	goroutines sync.WaitGroup
	// tail is the end of stderr, and may be read after close.
	tail []string
}

func (c Command) environment() ([]string, error) {
	env := os.Environ()
	for name, value := range c.Env {
		if path := os.Getenv("PATH"); name == "PATH" && path != "" {
			value = path + string(os.PathListSeparator) + value
		}
		env = append(env, name+"="+value)
	}
	for name, secret := range c.Secrets {
		value, err := secret()
		if err != nil {
			return nil, fmt.Errorf("the variable %s: %w", name, err)
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}

// startProcess starts a command, and logs each line of its stderr.
func startProcess(c Command, log *slog.Logger) (*process, error) {
	env, err := c.environment()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(c.Args[0], c.Args[1:]...), guard: exec.Command("/bin/sh", "-c", guardScript), exited: make(chan struct{})}
	p.guard.Env, p.guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := p.guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.guard.Start(); err != nil {
		return nil, err
	}
	p.cmd.Dir, p.cmd.Env, p.cmd.SysProcAttr = c.Dir, env, &syscall.SysProcAttr{Setpgid: true, Pgid: p.group()}
	if err := p.launch(); err != nil {
		p.close()
		return nil, err
	}
	p.goroutines.Go(func() { p.logStderr(log) })
	p.goroutines.Go(func() {
		_ = p.cmd.Wait() // ProcessState says all that the error does.
		close(p.exited)
		p.signal(syscall.SIGKILL)
		// A process that left the group may hold the pipes open.
		_ = p.stderr.SetReadDeadline(time.Now().Add(grace))
	})
	return p, nil
}

// launch makes the pipes by hand, since Wait would close those of exec.Cmd before
// the child's last words were read.
func (p *process) launch() error {
	var stdin, stdout, stderr *os.File
	var errs [3]error
	stdin, p.stdin, errs[0] = os.Pipe()
	p.stdout, stdout, errs[1] = blockingPipe()
	p.stderr, stderr, errs[2] = os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if dir := p.cmd.Dir; dir != "" {
		if _, err := os.Stat(dir); err != nil { // Start would blame the program.
			return err
		}
	}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = stdin, stdout, stderr
	return p.cmd.Start()
}

// blockingPipe returns a pipe that the runtime does not poll. One that it does
// wakes a thread for each of the child's writes, even while nobody is reading.
func blockingPipe() (r, w *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var fds [2]int
	if err := syscall.Pipe(fds[:]); err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "stdout"), os.NewFile(uintptr(fds[1]), "stdout"), nil
}

// Read reads stdout, which ends with the process even if another holds it open.
func (p *process) Read(buf []byte) (int, error) {
	for fds := [...]unix.PollFd{{Fd: int32(p.stdout.Fd()), Events: unix.POLLIN}}; ; {
		ready, _ := unix.Poll(fds[:], int(grace.Milliseconds())) // A signal may interrupt it.
		if ready > 0 {
			return p.stdout.Read(buf)
		}
		select {
		case <-p.exited:
			return 0, io.EOF
		default:
		}
	}
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// group returns the id of the process group. It is not reused before close.
func (p *process) group() int { return p.guard.Process.Pid }

func (p *process) signal(sig syscall.Signal) { _ = syscall.Kill(-p.group(), sig) }

func (p *process) logStderr(log *slog.Logger) {
	for r := bufio.NewReaderSize(p.stderr, 16<<10); ; {
		line, _, err := r.ReadLine()
		if err != nil {
			return
		}
		if text := strings.ToValidUTF8(string(line), "\uFFFD"); strings.TrimSpace(text) != "" {
			log.Info(text, "from", "stderr")
			p.tail = append(p.tail[max(0, len(p.tail)+1-tailLines):], fmt.Sprintf("%.*s", tailLineRunes, text))
		}
	}
}

// await reports whether the process exits within the grace period.
func (p *process) await() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(grace):
		return false
	}
}

// terminate returns once the process has exited.
func (p *process) terminate() {
	if p.signal(syscall.SIGTERM); !p.await() {
		p.signal(syscall.SIGKILL)
		_ = p.cmd.Process.Kill() // It may have left the group.
		<-p.exited
	}
}

// close frees what is left after terminate.
func (p *process) close() {
	p.signal(syscall.SIGKILL)
	p.goroutines.Wait()
	_ = p.guard.Wait() // It was killed.
	closeAll(p.stdin, p.stdout, p.stderr)
}

// explain says why stdout has ended or cannot be read.
func (p *process) explain(err error) error {
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case p.await():
		return fmt.Errorf("ended with %s", p.cmd.ProcessState)
	}
	return errors.New("closed its stdout")
}
