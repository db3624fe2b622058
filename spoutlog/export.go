package spoutlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	// chunkBytes is what Export gathers into one chunk, unless one entry is larger.
	chunkBytes = 1 << 20
	// transferLimit is how long an export or an import waits out a fault.
	transferLimit = 20 * time.Second
)

// Export passes to emit, in chunks of up to MaxAppendBytes, the log from an offset
// to an end that covers all that was accepted before the call, and then the cursors
// at that end. The log's writer is not disturbed. The log must be held meanwhile:
// see logmeta.State.Hold.
func Export(ctx context.Context, cfg WriterConfig, from meta.Offset, emit func(chunk []byte) error) error {
	o := cfg.owner()
	defer o.peers.close()
	o.limit = transferLimit
	if err := o.export(ctx, from, emit); err != nil {
		return fmt.Errorf("read the log of %s: %w", cfg.Log.Task, err)
	}
	return nil
}

func (o *owner) export(ctx context.Context, from meta.Offset, emit func([]byte) error) error {
	if err := o.refresh(ctx); err != nil {
		return err
	}
	var segments []logmeta.Segment
	var end logmeta.Position
	err := o.retry(ctx, func() (err error) {
		segments, end, err = o.survey(ctx)
		return err
	})
	if err != nil {
		return err
	}
	cursors, err := o.readCursors(ctx, segments)
	if err != nil {
		return err
	}

	var entries []Entry
	at, size := logmeta.Position{Offset: from, Seq: 1}, 0
	flush := func() error {
		if len(entries) == 0 {
			return nil
		}
		group, err := record.Group(at, entries, nil)
		if err != nil {
			return err
		}
		at, entries, size = group.End(), nil, 0
		return emit(group)
	}
	var stopped error
	err = o.read(ctx, segments, from, end.Offset, func(e Entry, lost error) bool {
		if stopped = lost; stopped == nil && size+len(e.Data) > chunkBytes {
			stopped = flush()
		}
		entries, size = append(entries, e), size+len(e.Data)+1
		return stopped == nil
	})
	if err := errors.Join(err, stopped); err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	return emit(record.Base(at, cursors))
}

// survey returns the log's segments, with the open ones ended where a recovery
// might end them now.
func (o *owner) survey(ctx context.Context) ([]logmeta.Segment, logmeta.Position, error) {
	layout := o.latest()
	segments, end := slices.Clone(layout.State.Sealed()), layout.State.End()
	for _, g := range layout.State.Open() {
		tail, err := o.longestTail(ctx, layout, g)
		if err != nil {
			return nil, end, err
		}
		if end.Before(tail) {
			g.End, end = tail, tail
			segments = append(segments, g)
		}
	}
	return segments, end, nil
}

// longestTail asks enough keepers to include one with every accepted append. A
// fence at the log's present epoch shuts out nobody who was not replaced already.
func (o *owner) longestTail(ctx context.Context, layout logmeta.Layout, g logmeta.Segment) (longest logmeta.Position, err error) {
	type result struct {
		reply protocol.Reply
		err   error
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keepers := g.Remaining()
	results := make(chan result, len(keepers))
	for _, k := range keepers {
		wg.Go(func() {
			req := o.request(protocol.OpFence, g.ID, k)
			req.Epoch = layout.State.Epoch
			reply, err := o.peers.call(ctx, k.Node, req)
			results <- result{reply, err}
		})
	}
	for need, left := min(len(g.Keepers)-logmeta.Quorum(layout.Copies)+1, len(keepers)), len(keepers); need > 0; left-- {
		switch r := <-results; {
		case r.err == nil:
			need--
			if longest.Before(r.reply.Tail) {
				longest = r.reply.Tail
			}
		case left == need:
			return longest, fmt.Errorf("too few of its keepers answer (%w)", r.err)
		}
	}
	return longest, nil
}

// Import fills an empty log, which starts where the export did, with the chunks
// that next returns. It knows the last one, and asks for no more. Bad chunks fail
// with rpc.Invalid.
func Import(ctx context.Context, cfg WriterConfig, next func() ([]byte, error)) error {
	w := NewWriter(cfg)
	defer w.Close()
	if err := w.fill(ctx, next); err != nil {
		return fmt.Errorf("write the log of %s: %w", cfg.Log.Task, err)
	}
	return nil
}

func (w *Writer) fill(ctx context.Context, next func() ([]byte, error)) error {
	watchdog := time.AfterFunc(transferLimit, func() { w.cancel(fmt.Errorf("it has stalled: %s", w.Stalled())) })
	defer watchdog.Stop()
	end, _, err := w.Open(ctx)
	for err == nil {
		watchdog.Stop()
		var chunk record.Record
		if chunk, err = next(); err != nil {
			return err
		}
		if chunk, err = record.Parse(chunk); err != nil {
			return rpc.Errorf(rpc.Invalid, "%v", err)
		}
		if chunk.Start().Offset != end {
			return rpc.Errorf(rpc.Invalid, "the records at offset %d are followed by those at %d", end, chunk.Start().Offset)
		}
		var entries []Entry
		for _, e := range chunk.Entries() {
			entries = append(entries, e)
		}
		cursors := Cursors{}
		chunk.Update(cursors)
		watchdog.Reset(transferLimit)
		if err = w.Append(ctx, entries, cursors); chunk.IsBase() {
			break
		}
		end = chunk.End().Offset
	}
	return err
}
