package multilang

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxUnwritten bounds what waits for a child that emits without reading the
	// replies. Tuples and commands are held back well before that.
	maxUnwritten = 2 * MaxMessage
	// breather is how long the output of a child with a backlog is left to gather.
	// Waking for each of its small writes would cost both sides more than they do.
	breather = time.Millisecond
)

// A child is the conversation with one process. It is read, written and watched by
// three goroutines, so that none of them waits for another.
type child struct {
	*process

	mu        sync.Mutex
	unwritten []byte
	wake      chan struct{}

	// working is set by the first sync.
	working atomic.Bool
	// owed counts the syncs that the child has yet to send.
	owed atomic.Int64
	// backlog means that it has many more messages to get through.
	backlog atomic.Bool
	// reads is odd while the reader waits for the child.
	reads atomic.Uint64

	// The rest is the reader's.
	greeted     bool
	waitsForIDs bool
	// complaint is the child's last error, until it settles a tuple.
	complaint string
}

// send queues what add appends, and never blocks.
func (c *child) send(add func([]byte) []byte) (size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.unwritten)
	if c.unwritten = add(c.unwritten); before == 0 {
		signal(c.wake)
	}
	return len(c.unwritten) - before
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// write gives the child all that has gathered since the last write. If that fails,
// the reader or the watcher finds out why.
func (c *child) write(ctx context.Context) {
	for buf := []byte(nil); ; {
		c.mu.Lock()
		buf, c.unwritten = c.unwritten, buf[:0]
		c.mu.Unlock()
		if _, err := c.stdin.Write(buf); err != nil {
			return
		}
		if cap(buf) > 4*maxUnreadBytes {
			buf = nil
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (c *child) flooded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.unwritten) > maxUnwritten
}

// read hands over each message, until there is an error.
func (c *child) read(ctx context.Context, handle func(*message) error) error {
	frames := framer{r: c.process}
	for d := new(decoder); ctx.Err() == nil; {
		c.reads.Add(1)
		whole, readErr := frames.read()
		c.reads.Add(1)
		for rest := whole; rest != ""; {
			var text string
			text, rest = cutMessage(rest)
			m, err := d.decode(text)
			if err == nil {
				err = handle(m)
			}
			if err != nil {
				return err
			}
		}
		switch {
		case readErr != nil:
			return c.explain(readErr)
		case c.flooded():
			return errors.New("does not read the task ids that its emits ask for")
		case whole != "" && len(whole) < readSize/2 && !c.waitsForIDs && c.backlog.Load():
			time.Sleep(breather)
		}
	}
	return nil
}

// synced notes a sync. A child may send more than it owes.
func (c *child) synced() {
	if c.owed.Load() > 0 {
		c.owed.Add(-1)
	}
}

// watch returns an error when the child hangs, or nil when ctx ends. It counts its
// own turns rather than time, and only those that the reader spent waiting, so
// neither back-pressure nor a frozen worker is held against the child.
func (c *child) watch(ctx context.Context, limits Command) error {
	turn := max(min(limits.Timeout, limits.StartTimeout, 4*time.Second)/4, time.Millisecond)
	ticker := time.NewTicker(turn)
	defer ticker.Stop()
	var reads uint64
	// idle is the part of silent since cpu was measured.
	var silent, idle, cpu time.Duration
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		before, working := reads, c.working.Load()
		if reads = c.reads.Load(); reads != before || reads%2 == 0 || working && c.owed.Load() == 0 {
			silent, idle = 0, 0
			continue
		}
		silent += turn
		if !working {
			if silent >= limits.StartTimeout {
				return fmt.Errorf("did not start within %s", limits.StartTimeout)
			}
			continue
		}
		if idle == 0 {
			cpu, _ = cpuTime(c.group())
		}
		if idle += turn; idle < limits.Timeout {
			continue
		}
		// The threads of an idle runtime use far less than this share. So may a
		// busy child on a crowded machine, but that is runnable.
		if used, runnable := cpuTime(c.group()); !runnable && used-cpu <= idle/50 {
			return fmt.Errorf("hung: it was silent and idle for %s", limits.Timeout)
		}
		if idle = 0; silent >= limits.BusyTimeout {
			return fmt.Errorf("hung: it was busy but silent for %s", limits.BusyTimeout)
		}
	}
}
