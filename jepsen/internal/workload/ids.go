package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/jepsen/internal/subject"
	"github.com/spate-stream/spate/jepsen/schedule"
)

// recordInterval is the time between two records of one source.
const recordInterval = 8 * time.Millisecond

// A Load says how much to send.
type Load struct {
	// Records is the least number that must be accepted.
	Records int
	// Beat is the time between two batches of one source.
	Beat time.Duration
}

// Stateless returns the workload of a topology with no managed state: an HTTP, a
// logged and a seekable spout feed a sink, while operators use the control API.
func Stateless(load Load) Workload { return &ids{Load: load, kind: subject.Stateless} }

// ids is what the workloads share whose records have ids.
type ids struct {
	*run
	Load
	kind       subject.Kind
	subject    subject.Config
	submission client.Submission
	producers  []*producer
	control    *control
	// generated is the spouts' own records, once they are told where to end.
	generated []history.Send
	// actions counts those taken.
	actions uint64
}

func (w *ids) describe(ctx context.Context, cfg subject.Config) (client.Submission, error) {
	arg, err := json.Marshal(cfg)
	if err != nil {
		return client.Submission{}, err
	}
	return w.prepare(ctx, string(arg))
}

func (w *ids) deploy(ctx context.Context, r *run) (_ string, err error) {
	w.run = r
	w.subject = subject.Config{Kind: w.kind, Dir: subject.Dir(r.cluster.Dir()), Pace: subject.Pace{Start: time.Now(), Each: recordInterval, Beat: w.Beat}}
	if w.submission, err = w.describe(ctx, w.subject); err != nil {
		return "", err
	}
	if w.kind == subject.Stateless {
		w.control = &control{run: r, began: time.Now()}
		if w.control.idle, err = w.describe(ctx, subject.Config{Kind: subject.Idle}); err != nil {
			return "", err
		}
	}
	return w.submission.Name, r.submit(ctx, w.submission)
}

func (w *ids) drive(ctx context.Context, s schedule.Schedule) error {
	var clients crew
	defer clients.stop()
	if err := w.startClients(ctx, &clients); err != nil {
		return err
	}
	err := w.nemesis.Play(ctx, s.Episodes)
	if err == nil && len(s.Lasting) > 0 {
		if err = w.nemesis.AwaitCopies(ctx); err == nil {
			err = w.nemesis.Strike(ctx, s.Lasting)
		}
	}
	clients.stop()
	least := w.Records/(subject.Sources+len(w.producers)-1) + 1
	var ending error
	if w.generated, ending = w.subject.End(least); err != nil || ending != nil {
		return errors.Join(err, ending)
	}
	return w.finish(ctx, least)
}

// startClients starts a producer for each task of the HTTP spout and one with no
// id, on different nodes.
func (w *ids) startClients(ctx context.Context, clients *crew) error {
	tasks := w.submission.Graph.Component(subject.Posted).Parallelism
	for i := range tasks + 1 {
		api, err := w.cluster.Client((i+1)*(len(w.pinned)-1), len(w.pinned))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, api.Close)
		p := &producer{run: w.run, api: api, source: subject.Sources + 1 + i}
		if i < tasks {
			p.id = producerFor(i, tasks)
		}
		w.producers = append(w.producers, p)
		clients.every(ctx, w.Beat, func(ctx context.Context, _ int) { _ = p.send(ctx, w.subject.Pace.Due()) }) // It is in the history.
	}
	if w.control != nil {
		return w.control.start(ctx, clients)
	}
	return nil
}

// finish requires progress of every kind, whatever faults are still in force.
func (w *ids) finish(ctx context.Context, least int) error {
	group, running := errgroup.WithContext(ctx)
	for _, p := range w.producers {
		group.Go(func() error {
			return w.await(running, fmt.Sprintf("source %d to have records accepted", p.source), func(ctx context.Context) (err error) {
				for again := true; again; again = err == nil && p.id != "" && p.accepted < least {
					err = p.send(ctx, least)
				}
				return err
			})
		})
	}
	if w.control != nil {
		group.Go(func() error {
			return w.await(running, "a change through the control API", func(ctx context.Context) error { return w.control.call(ctx, w.api, history.Purge) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := w.drain(ctx); err != nil {
		return err
	}
	for i := range w.generated {
		w.generated[i].Outcome = history.Done
	}
	return nil
}

func (w *ids) collect(ctx context.Context) (err error) {
	h := &w.history
	h.Sends = slices.Concat(h.Sends, w.generated)
	if h.Confirmed, err = w.subject.Dir.Confirmed().Read(); err != nil {
		return err
	}
	// A send that was given up on can be accepted late, once its node is healed.
	if h.Ledger != nil {
		if err := w.noteStall(w.drain(ctx)); err != nil {
			return err
		}
	}
	if h.Delivered, err = w.subject.Dir.Delivered().Read(); err != nil {
		return err
	}
	return w.await(ctx, "the dead letters", func(ctx context.Context) error {
		h.DeadLetters = nil
		for letter, err := range w.api.DeadLetters(ctx, w.name) {
			var r history.Record
			if err == nil {
				err = json.Unmarshal(letter.Tuple, &r)
			}
			if err != nil {
				return err
			}
			h.DeadLetters = append(h.DeadLetters, r)
		}
		return nil
	})
}
