package spoutlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// stallAfter is how long an append may take, with no keeper refusing it, before
// the Writer calls itself stalled.
const stallAfter = time.Second

// WriterConfig describes a Writer. Logger may be nil.
type WriterConfig struct {
	Log     meta.LogID
	Masters Masters
	Dial    Dialer
	Logger  *slog.Logger
}

func (cfg WriterConfig) owner() *owner {
	return &owner{log: cfg.Log, masters: cfg.Masters, peers: newPeers(cfg.Dial), logger: orDiscard(cfg.Logger).With("log", cfg.Log.String())}
}

// A Writer owns one log. One caller calls Open, then Append, one at a time.
// Read may run beside Append, and Stalled and Close beside anything.
//
// Open, Append and Read wait out every fault. They fail with ErrFenced,
// ErrClosed or their context's error, or at once if they are misused.
type Writer struct {
	owner  *owner
	ctx    context.Context // its cause is why the Writer is finished
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup
	done   chan struct{} // signalled when pending is accepted

	// Open sets these.
	sealed    []logmeta.Segment
	recovered logmeta.Position

	mu          sync.Mutex // taken before owner.mu
	segment     *segment   // nil until opened
	cursors     Cursors    // at the accepted position
	cursorBytes int
	pending     record.Record // the append under way
	since       time.Time     // when it began
	patience    time.Duration // how long a keeper may be silent
}

// NewWriter returns a Writer that has yet to be opened. Close it when done.
func NewWriter(cfg WriterConfig) *Writer {
	w := &Writer{owner: cfg.owner(), done: make(chan struct{}, 1), patience: minPatience}
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	return w
}

// Close stops the Writer and waits for its goroutines. The next owner seals
// what it wrote.
func (w *Writer) Close() {
	w.mu.Lock()
	w.cancel(ErrClosed)
	w.mu.Unlock()
	w.wg.Wait()
	w.owner.peers.close()
}

// within returns a context that also ends when the Writer is finished.
func (w *Writer) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(w.ctx, func() { cancel(context.Cause(w.ctx)) })
	return ctx, func() { stop(); cancel(nil) }
}

// Open fences the last owner and recovers the log. It returns the offset of the
// next record, and the live cursors, whose values must not be changed.
func (w *Writer) Open(ctx context.Context) (meta.Offset, Cursors, error) {
	if w.owner.epoch != 0 {
		return 0, nil, errors.New("a spout log's writer can be opened only once")
	}
	ctx, cancel := w.within(ctx)
	defer cancel()
	first, cursors, err := w.open(ctx)

	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.cancel(err)
	}
	if err := context.Cause(w.ctx); err != nil {
		return 0, nil, err
	}
	w.cursors, w.cursorBytes = cursors, record.Size(cursors)
	w.start(first, w.recovered)
	w.wg.Go(w.supervise)
	return w.recovered.Offset, maps.Clone(cursors), nil
}

func (w *Writer) open(ctx context.Context) (first logmeta.Segment, cursors Cursors, err error) {
	o := w.owner
	if err := o.takeOver(ctx); err != nil {
		return first, nil, err
	}
	before := o.latest().State
	seals, answered, err := o.recover(ctx)
	if err != nil {
		return first, nil, err
	}
	segments := slices.Clone(before.Sealed())
	for _, seal := range seals {
		if len(seal.Holders) > 0 {
			segments = append(segments, logmeta.Segment{ID: seal.Segment, Keepers: seal.Holders, End: seal.End})
		}
	}
	if cursors, err = o.readCursors(ctx, segments); err != nil {
		return first, nil, err
	}
	first = logmeta.Segment{ID: nextSegment(before), Epoch: o.epoch}
	if first.Keepers, err = w.firstKeepers(ctx, before.Open(), answered); err != nil {
		return first, nil, err
	}
	change := logmeta.Change{Epoch: o.epoch, Seals: seals, Open: &logmeta.Opening{Segment: first.ID, Keepers: first.Keepers}}
	if err := o.change(ctx, change, o.wait); err != nil {
		return first, nil, err
	}
	state := o.latest().State
	w.sealed, w.recovered = state.Sealed(), state.End()
	if err := o.superseded(); err != nil {
		return first, nil, err
	}
	return first, cursors, o.retry(ctx, func() error {
		if w.recovered.Offset < state.Trimmed {
			return fmt.Errorf("the log's copies end at offset %d, before its checkpoint at %d: a majority of their disks lost synced writes", w.recovered.Offset, state.Trimmed)
		}
		return nil
	})
}

// firstKeepers prefers those that answered the recovery, since they make a quorum
// that is known to be well.
func (w *Writer) firstKeepers(ctx context.Context, recovered []logmeta.Segment, answered []logmeta.Keeper) (keepers []logmeta.Keeper, err error) {
	var silent []logmeta.Keeper
	if len(recovered) > 0 {
		silent = slices.DeleteFunc(recovered[len(recovered)-1].Remaining(), func(k logmeta.Keeper) bool { return slices.Contains(answered, k) })
	}
	err = w.owner.retry(ctx, func() error {
		cluster := w.owner.latest().Cluster
		spares := protocol.Spares(w.owner.log, cluster, slices.Concat(answered, silent))
		if keepers = protocol.Choose(w.owner.log, cluster, answered, silent, spares); keepers == nil {
			return fmt.Errorf("the log needs %d worker nodes for its copies, and the cluster has %d alive", logmeta.Quorum(cluster.Copies), len(cluster.Members))
		}
		return nil
	})
	return keepers, err
}

// Append adds entries and changes cursors, where nil deletes, all or nothing. It
// returns once they are accepted, and keeps neither argument.
//
// If the context ends first, the append may or may not be in the log. The Writer
// is then finished, and the next Open tells which.
func (w *Writer) Append(ctx context.Context, entries []Entry, cursors Cursors) error {
	if err := context.Cause(w.ctx); err != nil || len(entries)+len(cursors) == 0 {
		return err
	}
	at, cursorBytes, err := w.prepare(cursors)
	if err != nil {
		return err
	}
	group, err := record.Group(at, entries, cursors)
	if err != nil {
		return err
	}
	w.mu.Lock()
	w.pending, w.since, w.cursorBytes = group, time.Now(), cursorBytes
	w.segment.push(group)
	w.mu.Unlock()

	select {
	case <-w.done:
		fault.Point("log.accepted")
		return nil
	case <-ctx.Done():
		w.cancel(context.Cause(ctx))
	case <-w.ctx.Done():
	}
	return context.Cause(w.ctx)
}

// prepare returns where an append starts, and the size of the cursors after it.
func (w *Writer) prepare(changes Cursors) (logmeta.Position, int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.segment == nil || w.pending != nil {
		return logmeta.Position{}, 0, errors.New("a spout log takes appends after Open, one at a time")
	}
	size := w.cursorBytes
	for name, value := range changes {
		if old, ok := w.cursors[name]; ok {
			size -= record.CursorSize(name, old)
		}
		if value != nil {
			size += record.CursorSize(name, value)
		}
	}
	if size > MaxAppendBytes {
		return logmeta.Position{}, 0, fmt.Errorf("cursors of %d bytes in all are past the limit of %d; delete some", size, MaxAppendBytes)
	}
	return w.segment.stream.Accepted(), size, nil
}

// confirm completes the pending append if a quorum has it. The lock is held.
func (w *Writer) confirm() {
	if w.pending != nil && w.segment.stream.Accepted() == w.pending.End() {
		w.pending.Update(w.cursors)
		w.pending, w.patience = nil, minPatience
		signal(w.done)
	}
}

// Stalled says in a sentence why the log takes no records, or returns "".
func (w *Writer) Stalled() string {
	if err := context.Cause(w.ctx); err != nil {
		return err.Error()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.segment != nil {
		if why := w.lacksQuorum(); why != "" {
			return why
		}
	}
	w.owner.mu.Lock()
	defer w.owner.mu.Unlock()
	return w.owner.waiting
}

func (w *Writer) lacksQuorum() string {
	now := time.Now()
	var causes []string
	for i, l := range w.segment.links {
		overdue := w.pending != nil && now.Sub(w.since) > stallAfter && w.segment.stream.Tail(i).Before(w.pending.End())
		switch {
		case l.err != nil:
			causes = append(causes, l.err.Error())
		case overdue && !l.behindSince.IsZero():
			causes = append(causes, fmt.Sprintf("%s: catching up", l.keeper.Node))
		case overdue || longer(now, l.troubledSince, minPatience):
			causes = append(causes, fmt.Sprintf("%s: no answer", l.keeper.Node))
		}
	}
	able, quorum := len(w.segment.links)-len(causes), logmeta.Quorum(w.owner.latest().Copies)
	if able >= quorum {
		return ""
	}
	return fmt.Sprintf("the log needs %d of its keepers to take a record, and %d can (%s)", quorum, able, strings.Join(causes, "; "))
}
