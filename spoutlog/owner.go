package spoutlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	retryDelay    = 50 * time.Millisecond
	masterTimeout = 3 * time.Second
	// refreshPeriod is how often a layout is read while something is wrong.
	refreshPeriod = 250 * time.Millisecond
)

// An owner holds an epoch of a log. A Writer is one, and so is a Keeper while it
// seals a log that has no writer. An export is one with no epoch, which only reads.
type owner struct {
	log     meta.LogID
	masters Masters
	peers   *peers
	logger  *slog.Logger
	epoch   logmeta.Epoch // set by claim, before anything else runs
	// limit, unless 0, is how long retry goes on.
	limit time.Duration

	mu      sync.Mutex
	layout  logmeta.Layout
	waiting string // why Open or Read is held up
}

func (o *owner) latest() logmeta.Layout {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.layout
}

func (o *owner) note(layout logmeta.Layout) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if layout.Version >= o.layout.Version {
		o.layout = layout
		o.peers.learn(layout.Members)
	}
}

func (o *owner) wait(why string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = why
}

// refresh reads the layout once.
func (o *owner) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, masterTimeout)
	defer cancel()
	layout, err := o.masters.Layout(ctx, o.log)
	if err == nil {
		o.note(layout)
	}
	return fencedIfReplaced(err)
}

func fencedIfReplaced(err error) error {
	if rpc.CodeOf(err) == rpc.Replaced {
		return fmt.Errorf("%w: %w", ErrFenced, err)
	}
	return err
}

// change repeats a change until the masters take or refuse it, since one whose
// outcome is unknown may still be applied. It tells delayed of each failure.
func (o *owner) change(ctx context.Context, c logmeta.Change, delayed func(why string)) error {
	fault.Point("log.change.before")
	for delay := retryDelay; ; delay = min(2*delay, refreshPeriod) {
		attempt, cancel := context.WithTimeout(ctx, masterTimeout)
		layout, err := o.masters.Change(attempt, o.log, c)
		cancel()
		if err == nil {
			fault.Point("log.change.after")
			o.note(layout)
			return nil
		}
		if code := rpc.CodeOf(err); code == rpc.Replaced || code == rpc.Conflict && c.Claim != "" {
			return fencedIfReplaced(err)
		}
		delayed("the masters have not recorded a change to the log: " + err.Error())
		if !sleep(ctx, delay) {
			return context.Cause(ctx)
		}
	}
}

// claim takes the epoch after the given one, or fails with rpc.Conflict.
func (o *owner) claim(ctx context.Context, after logmeta.Epoch) error {
	o.epoch = after + 1
	return o.change(ctx, logmeta.Change{Epoch: o.epoch, Claim: rand.Text()}, o.wait)
}

// takeOver claims the next epoch, whichever that is.
func (o *owner) takeOver(ctx context.Context) error {
	for {
		err := o.refresh(ctx)
		if err == nil {
			err = o.claim(ctx, o.latest().State.Epoch)
		}
		if err == nil || errors.Is(err, ErrFenced) {
			return err
		}
		o.wait("the masters have not given the log a new epoch: " + err.Error())
		if !sleep(ctx, retryDelay) {
			return context.Cause(ctx)
		}
	}
}

// superseded returns ErrFenced if the layout shows a later owner.
func (o *owner) superseded() error {
	if epoch := o.latest().State.Epoch; o.epoch > 0 && epoch > o.epoch && !rules().NoFencing {
		return fmt.Errorf("%w: epoch %d has followed %d", ErrFenced, epoch, o.epoch)
	}
	return nil
}

// recover runs a protocol.Recovery to its outcome. It returns the seals for the
// caller to commit, and the keepers that answered.
func (o *owner) recover(ctx context.Context) ([]logmeta.Seal, []logmeta.Keeper, error) {
	type result struct {
		step  protocol.Step
		reply protocol.Reply
		err   error
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() {
		for sleep(ctx, refreshPeriod) {
			_ = o.refresh(ctx) // Recovery goes on with the members that it knows.
		}
	})

	recovery := protocol.NewRecovery(o.log, o.latest())
	results := make(chan result)
	ticker := time.NewTicker(retryDelay)
	defer ticker.Stop()
	for {
		if seals, ok := recovery.Seals(); ok {
			return seals, recovery.Answered(), nil
		}
		for _, step := range recovery.Next() {
			wg.Go(func() {
				reply, err := o.perform(ctx, step)
				select {
				case results <- result{step, reply, err}:
				case <-ctx.Done():
				}
			})
		}
		select {
		case r := <-results:
			if protocol.ReasonOf(r.err) == protocol.Fenced {
				return nil, nil, fmt.Errorf("%w: %w", ErrFenced, r.err)
			}
			recovery.Done(r.step, r.reply, r.err)
		case <-ticker.C:
			if err := o.superseded(); err != nil {
				return nil, nil, err
			}
			recovery.Tick(o.latest())
			o.wait(recovery.Waiting())
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
}

func (o *owner) perform(ctx context.Context, step protocol.Step) (protocol.Reply, error) {
	call := func(req protocol.Request) (protocol.Reply, error) { return o.peers.call(ctx, step.Keeper.Node, req) }
	if len(step.Sources) == 0 {
		return call(o.request(protocol.OpFence, step.Segment, step.Keeper))
	}
	return o.peers.fill(ctx, o.request(protocol.OpWrite, step.Segment, step.Keeper), step.End, step.Sources, call)
}

func (o *owner) request(op protocol.Op, segment logmeta.SegmentID, to logmeta.Keeper) protocol.Request {
	return protocol.Request{Op: op, Log: o.log, Segment: segment, Disk: to.Disk, Epoch: o.epoch, Version: o.latest().Version}
}

// retry calls attempt until it succeeds, saying meanwhile why it has not.
func (o *owner) retry(ctx context.Context, attempt func() error) error {
	began := time.Now()
	for delay := retryDelay; ; delay = min(2*delay, refreshPeriod) {
		err := attempt()
		if err == nil || o.limit > 0 && time.Since(began) > o.limit {
			o.wait("")
			return err
		}
		o.wait(err.Error())
		if !sleep(ctx, delay) {
			return context.Cause(ctx)
		}
		if err := o.refresh(ctx); errors.Is(err, ErrFenced) {
			return err
		}
		if err := o.superseded(); err != nil {
			return err
		}
	}
}
