package spoutlog

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// Read yields the entries from an offset to the end that Open returned, or an
// error and no more. The offset must start an entry, and not be trimmed. Read
// holds about 2 MiB at a time, or one append, and never reuses an entry's Data.
func (w *Writer) Read(ctx context.Context, from meta.Offset) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		ctx, cancel := w.within(ctx)
		defer cancel()
		if err := w.read(ctx, from, func(e Entry) bool { return yield(e, nil) }); err != nil {
			yield(Entry{}, fmt.Errorf("read the spout log %s: %w", w.owner.log, err))
		}
	}
}

func (w *Writer) read(ctx context.Context, next meta.Offset, yield func(Entry) bool) error {
	if w.recovered == (logmeta.Position{}) {
		return errors.New("it is not open")
	}
	if next > w.recovered.Offset {
		return fmt.Errorf("it ends at offset %d, before %d", w.recovered.Offset, next)
	}
	at := logmeta.Position{Offset: next}
	for _, g := range w.sealed {
		for next < g.End.Offset {
			records, err := w.readFrom(ctx, g, at)
			if err != nil {
				return err
			}
			for _, r := range records {
				if r.Start().Offset > next {
					return trimmedError(next)
				}
				for offset, e := range r.Entries() {
					end := offset + meta.Offset(e.Count)
					if end <= next {
						continue
					}
					if offset != next {
						return fmt.Errorf("offset %d is inside an entry", next)
					}
					if next = end; !yield(e) {
						return nil
					}
				}
				at = r.End()
			}
		}
	}
	if next < w.recovered.Offset {
		return trimmedError(next)
	}
	return nil
}

func trimmedError(offset meta.Offset) error { return fmt.Errorf("offset %d is trimmed", offset) }

func (w *Writer) readFrom(ctx context.Context, g logmeta.Segment, at logmeta.Position) (records []record.Record, err error) {
	trimmed := false
	err = w.owner.retry(ctx, func() (err error) {
		if trimmed = at.Offset < w.owner.latest().State.Trimmed; !trimmed {
			records, err = w.owner.peers.read(ctx, w.sources(g), protocol.Request{Log: w.owner.log, Segment: g.ID, From: at, To: g.End})
		}
		return err
	})
	if trimmed {
		return nil, trimmedError(at.Offset)
	}
	return records, err
}

// sources follows a segment to wherever it has been copied since Open.
func (w *Writer) sources(g logmeta.Segment) []meta.NodeName {
	layout := w.owner.latest()
	if now, ok := layout.State.Segment(g.ID); ok {
		g = now
	}
	return sources(g, layout.Cluster)
}

// readCursors returns those that are live at the recovered end.
func (w *Writer) readCursors(ctx context.Context) (Cursors, error) {
	live := Cursors{}
	return live, w.owner.retry(ctx, func() error {
		if trimmed := w.owner.latest().State.Trimmed; w.recovered.Offset < trimmed {
			return fmt.Errorf("the log's copies end at offset %d, before its checkpoint at %d; a majority of their disks lost synced writes", w.recovered.Offset, trimmed)
		}
		if len(w.sealed) == 0 {
			return nil
		}
		g := w.sealed[len(w.sealed)-1]
		req := protocol.Request{Op: protocol.OpCursors, Log: w.owner.log, Segment: g.ID, To: g.End}
		base, err := w.owner.peers.fetch(ctx, w.sources(g), req, func(records []record.Record) error {
			if len(records) != 1 || !records[0].IsBase() || records[0].End() != g.End {
				return errors.New("it sent the wrong cursors")
			}
			return nil
		})
		if err == nil {
			base[0].Update(live)
		}
		return err
	})
}
