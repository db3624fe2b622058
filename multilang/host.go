package multilang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spate-stream/spate/topology"
)

// A child that ends soon after it started is started again after a wait, which
// doubles each time.
const minBackoff, maxBackoff = 10 * time.Millisecond, 2 * time.Second

var errTooLarge = errors.New("the child emitted a tuple of more than 8 MiB")

// A role is what differs between spouts and bolts. Its methods are called one at a time.
type role interface {
	// greet is called when a child has answered the handshake. It must send
	// something that the child answers with a sync.
	greet(c *child)
	// handle takes the messages that are not for the host.
	handle(c *child, m *message) error
	// lost is called when the child is gone, and reports whether a tuple was blamed.
	lost(why error) bool
}

// A host keeps one task's child running.
type host struct {
	Command
	task    *topology.Task
	metrics metrics
}

func newHost(c Command, task *topology.Task) (*host, error) {
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.StartTimeout = cmp.Or(c.StartTimeout, max(DefaultStartTimeout, c.Timeout))
	c.BusyTimeout = cmp.Or(c.BusyTimeout, 10*c.Timeout)
	return &host{Command: c, task: task, metrics: metrics{shown: map[string]*gauges{}}}, c.Validate()
}

// supervise runs one child after another until ctx ends. It returns an error only
// if the first never began to work, which is most likely a mistake in the command.
func (h *host) supervise(ctx context.Context, r role) error {
	defer h.metrics.log(h.task.Logger())
	for backoff, first := minBackoff, true; ; first = false {
		start := time.Now()
		worked, err := h.run(ctx, r)
		switch {
		case ctx.Err() != nil:
			return nil
		case first && !worked:
			return err
		case time.Since(start) > maxBackoff:
			backoff = minBackoff
		}
		if !r.lost(err) {
			h.task.Report(err)
		}
		select {
		case <-time.After(backoff):
			backoff = min(2*backoff, maxBackoff)
		case <-ctx.Done():
			return nil
		}
	}
}

// run serves one child, and says why it ended.
func (h *host) run(ctx context.Context, r role) (worked bool, err error) {
	pidDir, err := os.MkdirTemp("", "spate-multilang-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(pidDir)
	hello, err := h.handshake(pidDir)
	if err != nil {
		return false, err
	}
	p, err := startProcess(h.Command, h.task.Logger())
	if err != nil {
		return false, fmt.Errorf("start %s: %w", h.Args[0], err)
	}
	h.task.Logger().Debug("child started", "pid", p.cmd.Process.Pid)

	c := &child{process: p, unwritten: hello, wake: make(chan struct{}, 1)}
	ctx, stop := context.WithCancelCause(ctx)
	var goroutines sync.WaitGroup
	goroutines.Go(func() { c.write(ctx) })
	goroutines.Go(func() {
		stop(c.watch(ctx, h.Command))
		p.terminate()
		p.stdin.Close()
	})
	stop(c.read(ctx, func(m *message) error { return h.handle(c, r, m) }))
	goroutines.Wait()
	p.close()

	var words strings.Builder
	if c.complaint != "" {
		fmt.Fprintf(&words, "\nits last error: %s", c.complaint)
	}
	if len(p.tail) > 0 {
		fmt.Fprintf(&words, "\nits last lines on stderr:\n%s", strings.Join(p.tail, "\n"))
	}
	return c.working.Load(), fmt.Errorf("%s (pid %d) %w%s", h.Args[0], p.cmd.Process.Pid, context.Cause(ctx), &words)
}

func (h *host) handle(c *child, r role, m *message) error {
	switch {
	case m.command == "log":
		h.task.Logger().Log(h.task.Context(), logLevel(m.level), m.text)
	case m.command == "error":
		c.complaint = lastPart(strings.TrimSpace(m.text))
		h.task.Report(errors.New(c.complaint))
	case m.command == "metrics":
		h.metrics.add(m.name, m.params, h.task)
	case !c.greeted && m.hasPID:
		c.greeted = true
		r.greet(c)
	case !c.greeted:
		return fmt.Errorf("sent %.40q before its pid", m.command)
	case m.command == "emit":
		if err := h.check(m); err != nil {
			return err
		}
		c.waitsForIDs = m.wantsReply()
		return r.handle(c, m)
	default:
		if m.command == "sync" {
			c.working.Store(true)
		}
		return r.handle(c, m)
	}
	return nil
}

// check refuses an emit that fits no stream, which would otherwise be lost if it
// had no anchor to fail.
func (h *host) check(m *message) error {
	switch s := h.task.Self.Component.Stream(m.stream); {
	case s == nil:
		return fmt.Errorf("emitted on the stream %.100q, which the component does not declare", m.stream)
	case len(s.Fields) != len(m.tuple):
		return fmt.Errorf("emitted %d values on the stream %q, which has %d fields (%s)", len(m.tuple), s.Name, len(s.Fields), strings.Join(s.Fields, ", "))
	}
	return nil
}

// lastPart shortens an error to its end, where a traceback has the cause.
func lastPart(text string) string {
	const limit = 1500
	if len(text) > limit {
		text = "…" + strings.ToValidUTF8(text[len(text)-limit:], "")
	}
	return strings.Clone(text)
}

func logLevel(v topology.Value) slog.Level {
	switch v {
	case topology.Int(0), topology.Int(1):
		return slog.LevelDebug
	case topology.Int(3):
		return slog.LevelWarn
	case topology.Int(4):
		return slog.LevelError
	}
	return slog.LevelInfo
}
