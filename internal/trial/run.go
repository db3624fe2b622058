package trial

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/trial/tap"
	"github.com/spate-stream/spate/jepsen/cluster"
)

const (
	nodes = 3
	poll  = 100 * time.Millisecond
	// patience is how long a topology may go without progress.
	patience = time.Minute
	// beat is the least time between two words of progress.
	beat = 5 * time.Second
	// maxTimers bounds the wait for output that never falls quiet.
	maxTimers = 15 * time.Second
)

// A run is the topology on one cluster.
type run struct {
	Options
	graph   *meta.Graph
	cluster *cluster.Cluster
	api     *client.Client
	tap     tap.Folder
	watch   *watch
	// group owns the run's goroutines, which end with its context.
	group *errgroup.Group
	// tables are what it left.
	tables []*table
}

// A stall is the error of a topology that has stopped making progress.
type stall struct{ error }

// on deploys the topology on a new cluster, has drive take it through its input, and
// returns the run once it has ended.
func on(ctx context.Context, o Options, dir string, drive func(context.Context, *run) error) (_ *run, err error) {
	r := &run{Options: o, graph: &o.Submission.Graph, tap: tap.Folder(filepath.Join(dir, "tap")), watch: &watch{}}
	if err := r.tap.Create(r.graph); err != nil {
		return nil, err
	}
	r.cluster, err = cluster.Up(ctx, cluster.Options{Dir: dir, Shape: dev.Shape{Nodes: nodes}, Plain: true, Env: []string{r.tap.Env()}, WorkerEnv: o.WorkerEnv})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.cluster.Close()) }()
	if r.api, err = r.cluster.Client(0, nodes, client.WithPatience(2*patience)); err != nil {
		return nil, err
	}
	defer r.api.Close()
	if r.Submission.Code, err = r.api.Upload(ctx, o.Program); err != nil {
		return nil, err
	}
	if _, err := r.api.Submit(ctx, r.Submission); err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(ctx)
	r.group, ctx = errgroup.WithContext(ctx)
	for i := range nodes {
		r.group.Go(func() error { return r.watch.follow(ctx, r.cluster, i, r.graph.Name) })
	}
	r.group.Go(func() (err error) {
		if err = drive(ctx, r); err == nil {
			err = r.awaitTimers(ctx)
		}
		if err == nil {
			r.tables, err = r.collect(ctx)
		}
		if err == nil {
			stop()
		}
		return err
	})
	defer stop()
	return r, r.group.Wait()
}

// await polls until done, and fails with a stall if the ledger stands still for too long.
func (r *run) await(ctx context.Context, done func() (bool, error)) error {
	moved, said, last := time.Now(), time.Now(), r.watch.ledger()
	for ; ctx.Err() == nil; cluster.Sleep(ctx, poll) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		// A spout that reads by position accepts the same records again after each crash, which is no progress.
		if now := r.watch.ledger(); now.Accepted > last.Accepted || settled(now) > settled(last) {
			now.Accepted = max(now.Accepted, last.Accepted)
			moved, last = time.Now(), now
		} else if time.Since(moved) > patience {
			return stall{fmt.Errorf("no progress for %s, with %d of %d accepted records committed. %s", patience, settled(last), last.Accepted, r.why(ctx))}
		}
		if still := time.Since(moved); time.Since(said) > max(beat, still/2) {
			if said = time.Now(); still < beat {
				r.Say("  %s records committed", commas(settled(last)))
			} else {
				r.Say("  no progress for %.0f s, of the %.0f allowed. %s", still.Seconds(), patience.Seconds(), r.why(ctx))
			}
		}
	}
	return ctx.Err()
}

// why returns the topology's diagnosis, or nothing if no node gives it soon.
func (r *run) why(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	d, _ := r.api.Why(ctx, r.graph.Name) // A stall stands without it.
	return d.Summary
}

// settle stops the spouts, and waits until no output at all is held. While input may
// still come, a wait leaves out what the latest checkpoint holds.
func (r *run) settle(ctx context.Context) error {
	outcome, err := r.api.Deactivate(ctx, r.graph.Name, patience)
	if err == nil && len(outcome.Pending) > 0 {
		return stall{fmt.Errorf("not drained after %s: %s", patience, strings.Join(outcome.Pending, "; "))}
	}
	return err
}

// awaitTimers lets output fall quiet. Where input has no end to flush them, running
// results are emitted some time after their records are committed.
func (r *run) awaitTimers(ctx context.Context) error {
	recorded := func(c meta.Component) bool { return tap.Recorded(r.graph, c.Name) }
	open := func(c meta.Component) bool { return c.Endless }
	if err := r.settle(ctx); err != nil || !slices.ContainsFunc(r.graph.Components, open) || !slices.ContainsFunc(r.graph.Components, recorded) {
		return err
	}
	for began, size := time.Now(), int64(-1); size != r.tap.RowBytes() && time.Since(began) < maxTimers; {
		size = r.tap.RowBytes()
		cluster.Sleep(ctx, quiet)
		if err := r.settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

// drained reports whether bounded input has ended, and all that was accepted is committed.
func (r *run) drained(ctx context.Context) bool {
	waited, err := r.api.Wait(ctx, r.graph.Name, time.Second)
	return err == nil && waited.Done
}

// feed sends the inputs at the pace of their quotas, and returns a way to ask whether it is done.
func (r *run) feed(ctx context.Context) (fed func() bool) {
	done := make(chan struct{}, len(r.Inputs))
	for spout, path := range r.Inputs {
		r.group.Go(func() error {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			lines := &pacedLines{ctx: ctx, from: bufio.NewReader(file), quota: func() uint64 { return r.tap.Quota(meta.NameTask(spout, 0)) }}
			if _, err := r.api.SendLines(ctx, r.graph.Name, spout, "chaos", lines, nil); err != nil {
				return fmt.Errorf("send %s: %w", path, err)
			}
			done <- struct{}{}
			return nil
		})
	}
	return func() bool { return len(done) == cap(done) }
}

// pacedLines reads no more lines that are not blank than its quota.
type pacedLines struct {
	ctx   context.Context
	from  *bufio.Reader
	quota func() uint64
	ready bytes.Buffer
	count uint64
}

func (p *pacedLines) Read(buf []byte) (int, error) {
	for p.ready.Len() == 0 {
		for quota := p.quota(); p.count < quota && p.ready.Len() < len(buf); {
			line, err := p.from.ReadSlice('\n')
			if p.ready.Write(line); errors.Is(err, bufio.ErrBufferFull) {
				continue
			}
			if errors.Is(err, io.EOF) && p.ready.Len() > 0 {
				break
			} else if err != nil {
				return 0, err
			}
			if len(bytes.TrimSpace(line)) > 0 {
				p.count++
			}
		}
		if p.ready.Len() == 0 && !cluster.Sleep(p.ctx, tap.Beat) {
			return 0, p.ctx.Err()
		}
	}
	return p.ready.Read(buf)
}
