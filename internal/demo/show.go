// Package demo is `spate demo`: click analytics on a cluster that the user may
// break, with every committed total checked against the generator's own.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

// Name is the name of the topology.
const Name = "demo"

// Pipeline is the file that declares the topology.
//
//go:embed clicks.yaml
var Pipeline []byte

const (
	// downFor is how long a killed node stays down.
	downFor = 6 * time.Second
	// finishLimit is how long the last clicks may take to be committed.
	finishLimit = time.Minute
)

// A Show runs on a cluster of three nodes to which Pipeline has been submitted.
type Show struct {
	Cluster *dev.Cluster
	Client  *client.Client
	// Link opens the web UI.
	Link string
	// Duration, unless zero, is when the show finishes by itself.
	Duration time.Duration
	In, Out  *os.File
}

// A stage is the state of a running show. Only sent is shared between goroutines.
type stage struct {
	Show
	view   view
	sent   atomic.Uint64
	audit  *audit
	last   sight // zero before the first
	down   map[string]time.Time
	faults int
	struck time.Time // when a fault was seen, until totals move again
	before uint64    // how many clicks had been sent by then
}

// Run sends clicks and shows their totals until ctx ends, or until it is asked
// to finish and the last click is committed. It fails if a total is ever wrong.
func (show Show) Run(ctx context.Context) error {
	s := &stage{Show: show, audit: newAudit(), down: map[string]time.Time{}}
	keys, restore := takeTerminal(s.In, s.Out)
	if s.view = (&journal{out: s.Out}); keys != nil {
		s.view = &screen{out: s.Out}
	}
	err := s.run(ctx, keys)
	restore()
	if err == nil {
		fmt.Fprintf(s.Out, "Exact: %s of %s clicks were committed and checked, with %s killed.\n",
			comma(s.audit.through), comma(s.sent.Load()), english.Plural(s.faults, "node", ""))
	}
	return err
}

func (s *stage) run(ctx context.Context, keys <-chan byte) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sights, stop, stopped := make(chan sight), make(chan struct{}), make(chan struct{})
	helpers.Go(func() { observe(ctx, s.Client, sights) })
	helpers.Go(func() { generate(ctx, s.Client, &s.sent, stop); close(stopped) })

	var due, overdue <-chan time.Time
	if s.Duration > 0 {
		due = time.After(s.Duration)
	}
	finish := sync.OnceFunc(func() {
		close(stop)
		overdue = time.After(finishLimit)
		s.view.tell("no more clicks are sent; waiting for the last to be committed")
	})
	for ticks := time.Tick(lookEvery); stopped != nil || s.audit.through != s.sent.Load(); {
		if s.view.draw(s) != nil {
			return nil // Nobody is watching.
		}
		var err error
		select {
		case <-ctx.Done():
		case <-due:
			finish()
		case <-stopped:
			stopped = nil
		case <-overdue:
			err = fmt.Errorf("only %d of %d clicks were committed after %s", s.audit.through, s.sent.Load(), finishLimit)
		case now := <-sights:
			err = s.see(now)
		case <-ticks:
			err = s.revive(ctx)
		case key := <-keys:
			switch key {
			case keyInterrupt:
				cancel()
			case 'q':
				finish()
			default:
				err = s.strike(ctx, key)
			}
		}
		if ctx.Err() != nil && s.audit.exact() {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// see checks the totals, and tells what has changed.
func (s *stage) see(now sight) error {
	if err := s.audit.check(now.pages); err != nil {
		return err
	}
	if leader := s.last.status.Leader; leader != "" && leader != now.status.Leader {
		s.view.tell(now.status.Leader + " was elected leader")
	}
	for i, was := range s.workers() {
		switch w := now.status.Topologies[0].Workers[i]; {
		case w.PID == 0 || w.PID == was.PID:
			now.status.Topologies[0].Workers[i] = was // Compare with it until another process comes.
		case was.PID != 0:
			s.view.tell(fmt.Sprintf("worker %d runs again, on %s, from the last checkpoint", w.Slot, w.Node))
		}
	}
	s.last = now
	// Only a click that was sent after the fault shows that the whole path works.
	if !s.struck.IsZero() && s.audit.through > s.before+batchSize {
		s.view.tell(fmt.Sprintf("new clicks committed %.1f s after the crash; totals are exact", time.Since(s.struck).Seconds()))
		s.struck = time.Time{}
	}
	return nil
}

func (s *stage) workers() []client.Worker {
	if len(s.last.status.Topologies) == 0 {
		return nil
	}
	return s.last.status.Topologies[0].Workers
}
