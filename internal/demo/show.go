package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/workerapi"
)

const (
	// downFor is how many seconds a killed node stays down.
	downFor = 8
	// hintEvery is how many rows pass before the header and the hints come again.
	hintEvery = 15
	rowFormat = "%10s %10s %10s  %-9s %s\n"
)

// Deploy submits the running program, whose main function must pass Topology
// to spate.Main when it is started as a worker.
func Deploy(ctx context.Context, c *client.Client) error {
	program, err := Topology().Build()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	code, err := c.Upload(ctx, self)
	if err != nil {
		return err
	}
	_, err = c.Submit(ctx, client.Submission{Code: code, Protocol: workerapi.Protocol, Graph: program.Graph})
	return err
}

// A show is the view of the running demo.
type show struct {
	cluster *dev.Cluster
	out     io.Writer
	result  atomic.Pointer[string] // the latest that is not shown yet
	last    client.Status
	down    map[string]int // for how many seconds each node has been down
	rows    int            // since the last hints
}

// Show prints a row each second until ctx ends. It tells what has changed in
// the cluster, and starts a node again some time after it was killed.
func Show(ctx context.Context, cluster *dev.Cluster, c *client.Client, out io.Writer) error {
	s := &show{cluster: cluster, out: out, down: map[string]int{}}
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	follower.Go(func() { s.followResults(ctx, c) })

	fmt.Fprintf(out, `
The topology %q writes made-up taxi rides to a log with three copies, prices
them, and adds up the takings by city. Ctrl-C stops it and cleans up.
To look closer:  export SPATE_CONTEXT=%s; spate status %s
`, Name, cluster.ContextPath(), Name)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		limited, cancel := context.WithTimeout(ctx, 2*time.Second)
		status, err := c.Status(limited, Name)
		cancel()
		if ctx.Err() != nil {
			return nil
		}
		if err == nil && len(status.Topologies) == 1 {
			s.print(status)
		} else {
			s.tell("the cluster gave no status")
		}
		if err := s.revive(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (s *show) followResults(ctx context.Context, c *client.Client) {
	for {
		for line, err := range c.Logs(ctx, Name, client.LogOptions{Tail: 1, Follow: true}) {
			if result, ok := strings.CutPrefix(line.Text, resultPrefix); ok && err == nil {
				s.result.Store(&result)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (s *show) tell(format string, args ...any) {
	fmt.Fprintf(s.out, "  * "+format+"\n", args...)
}

func (s *show) print(status client.Status) {
	t := status.Topologies[0]
	if !status.Stale && s.tellChanges(status) || s.rows >= hintEvery {
		s.rows = 0
	}
	if s.rows++; s.rows == 1 {
		s.hint(status)
	}
	result, leader := "", cmp.Or(status.Leader, "none")
	if r := s.result.Swap(nil); r != nil {
		result = *r
	}
	comma := func(n uint64) string { return humanize.Comma(int64(n)) }
	fmt.Fprintf(s.out, rowFormat, comma(t.Ledger.Accepted), comma(t.Ledger.Completed), comma(t.Ledger.InFlight), leader, result)
}

// tellChanges reports whether the pids in the hints are out of date.
func (s *show) tellChanges(status client.Status) (changed bool) {
	last := s.last
	s.last = status
	if len(last.Topologies) == 0 {
		return false
	}
	if status.Leader != last.Leader {
		s.tell("%s was elected leader", status.Leader)
		changed = true
	}
	before := last.Topologies[0].Workers
	for i, w := range status.Topologies[0].Workers {
		if i < len(before) && w.PID != 0 && w.PID != before[i].PID {
			s.tell("worker %d runs again, on %s; the rides that were in flight are replayed", w.Slot, w.Node)
			changed = true
		}
	}
	return changed
}

func (s *show) hint(status client.Status) {
	fmt.Fprintln(s.out, "\nBreak it from another terminal, and watch it carry on:")
	suggest := func(pid int, what string) {
		if pid != 0 {
			fmt.Fprintf(s.out, "  kill -9 %-8d # %s\n", pid, what)
		}
	}
	suggest(s.cluster.PID(status.Leader), "the leader, "+status.Leader)
	if workers := status.Topologies[0].Workers; len(workers) > 0 {
		suggest(workers[0].PID, "a worker process")
		suggest(s.cluster.PID(workers[0].Node), "its whole node, "+workers[0].Node)
	}
	fmt.Fprintf(s.out, "\n"+rowFormat, "ACCEPTED", "COMPLETED", "IN FLIGHT", "LEADER", "TOP CITIES THIS SECOND")
}

// revive is called once a second.
func (s *show) revive(ctx context.Context) error {
	for _, n := range s.cluster.Nodes() {
		if s.cluster.PID(n.Name) != 0 {
			continue
		}
		switch s.down[n.Name]++; s.down[n.Name] {
		case 1:
			s.tell("%s is down; it will be started again in %d seconds", n.Name, downFor)
		case 1 + downFor:
			delete(s.down, n.Name)
			if err := s.cluster.Start(ctx, n.Name); err != nil {
				return err
			}
			s.tell("%s is started again", n.Name)
		}
	}
	return nil
}
