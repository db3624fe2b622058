package spoutlog

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	// A keeper that does nothing for minPatience is replaced if there is a spare.
	// Each move that leaves an append waiting doubles that, so that an append
	// which is slow everywhere still ends.
	minPatience = time.Second
	maxPatience = time.Minute
	// maxLag is how long a keeper may take to catch up before it is replaced.
	maxLag = 5 * time.Second
	// layoutPeriod is how often the layout is read while all is well.
	layoutPeriod = time.Second
	probeTimeout = 500 * time.Millisecond
)

// supervise moves the log to other keepers when its own fail, drain or are too few.
func (w *Writer) supervise() {
	var refreshed time.Time
	for sleep(w.ctx, refreshPeriod) {
		if _, sick := w.triage(); len(sick) == 0 && time.Since(refreshed) < layoutPeriod {
			continue
		}
		err := w.owner.refresh(w.ctx)
		refreshed = time.Now()
		if err == nil {
			err = w.owner.superseded()
		}
		if err == nil && !fault.Off(fault.LogRepair) {
			err = w.regroup()
		}
		if errors.Is(err, ErrFenced) && !rules().NoFencing {
			w.cancel(err)
		}
	}
}

func (w *Writer) triage() (well, sick []logmeta.Keeper) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for i, l := range w.segment.links {
		silent := longer(now, l.troubledSince, w.patience)
		if silent {
			w.segment.stream.Absent(i)
		}
		if silent || longer(now, l.behindSince, max(maxLag, w.patience)) || protocol.ReasonOf(l.err) == protocol.Unknown {
			sick = append(sick, l.keeper)
		} else {
			well = append(well, l.keeper)
		}
	}
	return well, sick
}

// regroup opens a segment on better keepers, if there are any. It takes two
// changes so that appends never wait for the masters: they go to the old segment
// until the new one is known to be recorded, and only then is the old one sealed.
func (w *Writer) regroup() error {
	o := w.owner
	layout := o.latest()
	well, sick := w.triage()
	present := slices.Concat(well, sick)
	var spares []logmeta.Keeper
	if len(well) < layout.Copies || slices.ContainsFunc(well, func(k logmeta.Keeper) bool { return !layout.Steady(k) }) {
		spares = w.probe(protocol.Spares(o.log, layout.Cluster, present), layout.Copies)
	}
	keepers := protocol.Choose(o.log, layout.Cluster, well, sick, spares)
	isNew := func(k logmeta.Keeper) bool { return !slices.Contains(present, k) }
	if keepers == nil || len(keepers) == len(present) && !slices.ContainsFunc(keepers, isNew) {
		return nil
	}

	next := logmeta.Segment{ID: nextSegment(layout.State), Epoch: o.epoch, Keepers: keepers}
	quietly := func(string) {} // Appends do not wait for these changes.
	if err := o.change(w.ctx, logmeta.Change{Epoch: o.epoch, Open: &logmeta.Opening{Segment: next.ID, Keepers: keepers}}, quietly); err != nil {
		return err
	}
	// That may have taken long, and the keepers may have failed meanwhile.
	seal := logmeta.Seal{Segment: next.ID}
	if quorum := logmeta.Quorum(layout.Copies); len(w.probe(keepers, quorum)) >= quorum {
		seal = w.move(next)
		w.owner.logger.Info("the spout log moved to a new segment", "segment", next.ID, "keepers", keepers)
	}
	return o.change(w.ctx, logmeta.Change{Epoch: o.epoch, Seals: []logmeta.Seal{seal}}, quietly)
}

// nextSegment skips a random number of ids. Masters that were recovered from a
// lost quorum may have forgotten segments, and a keeper's copy of one of those
// must not pass for a copy of the new one.
func nextSegment(state logmeta.State) logmeta.SegmentID {
	return state.Last + 1 + rand.N[logmeta.SegmentID](1<<20)
}

// move sends further appends to the next segment, and returns the old one's seal.
func (w *Writer) move(next logmeta.Segment) logmeta.Seal {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.segment.stop()
	seal := w.segment.stream.Seal()
	if w.pending != nil {
		w.patience = min(2*w.patience, maxPatience)
	}
	w.start(next, seal.End)
	return seal
}

// probe returns, in order, those keepers that promptly say that they have room.
// It does not wait for more than enough.
func (w *Writer) probe(keepers []logmeta.Keeper, enough int) []logmeta.Keeper {
	ctx, cancel := context.WithTimeout(w.ctx, probeTimeout)
	defer cancel()
	var (
		wg    sync.WaitGroup
		mu    sync.Mutex
		ready []logmeta.Keeper
	)
	for _, k := range keepers {
		wg.Go(func() {
			req := w.owner.request(protocol.OpWrite, 0, k)
			req.Want = 1
			if _, err := w.owner.peers.call(ctx, k.Node, req); err == nil {
				mu.Lock()
				defer mu.Unlock()
				if ready = append(ready, k); len(ready) == enough {
					cancel()
				}
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(slices.Clone(keepers), func(k logmeta.Keeper) bool { return !slices.Contains(ready, k) })
}
