package spoutlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A LostError stands for records whose every copy an operator wrote off.
type LostError struct {
	From, To meta.Offset // To is the first offset after them
}

func (e *LostError) Error() string {
	return fmt.Sprintf("the %d records from offset %d are lost: the nodes that had their copies were written off", e.To-e.From, e.From)
}

// Read yields the entries from an offset to the end that Open returned. The
// offset must start an entry, and not be trimmed. Read goes on after yielding a
// *LostError, and ends with any other error.
//
// It holds about 2 MiB at a time, or one append, and never reuses an entry's Data.
func (w *Writer) Read(ctx context.Context, from meta.Offset) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		ctx, cancel := w.within(ctx)
		defer cancel()
		err := errors.New("it is not open")
		if w.recovered != (logmeta.Position{}) {
			err = w.owner.read(ctx, w.sealed, from, w.recovered.Offset, yield)
		}
		if err != nil {
			yield(Entry{}, fmt.Errorf("read the spout log %s: %w", w.owner.log, err))
		}
	}
}

// read yields the entries from next to last, where the segments end.
func (o *owner) read(ctx context.Context, segments []logmeta.Segment, next, last meta.Offset, yield func(Entry, error) bool) error {
	if next > last {
		return fmt.Errorf("it ends at offset %d, before %d", last, next)
	}
	at := logmeta.Position{Offset: next}
	for _, g := range segments {
		for next < g.End.Offset {
			records, err := o.readFrom(ctx, g, at)
			if err != nil {
				return err
			}
			// Nothing from next on is checkpointed, so what is not there was not trimmed.
			resume := g.End
			if len(records) > 0 {
				resume = records[0].Start()
			}
			if next < resume.Offset {
				if !yield(Entry{}, &LostError{From: next, To: resume.Offset}) {
					return nil
				}
				next, at = resume.Offset, resume
			}
			for _, r := range records {
				for offset, e := range r.Entries() {
					end := offset + meta.Offset(e.Count)
					if end <= next {
						continue
					}
					if offset != next {
						return fmt.Errorf("offset %d is inside an entry", next)
					}
					if next = end; !yield(e, nil) {
						return nil
					}
				}
				at = r.End()
			}
		}
	}
	if next < last {
		return trimmedError(next)
	}
	return nil
}

func trimmedError(offset meta.Offset) error { return fmt.Errorf("offset %d is trimmed", offset) }

func (o *owner) readFrom(ctx context.Context, g logmeta.Segment, at logmeta.Position) ([]record.Record, error) {
	if at.Offset < o.latest().State.Trimmed {
		return nil, trimmedError(at.Offset)
	}
	return o.fetch(ctx, g, func(nodes []meta.NodeName) ([]record.Record, error) {
		return o.peers.read(ctx, nodes, protocol.Request{Log: o.log, Segment: g.ID, From: at, To: g.End})
	})
}

// readCursors returns those that are live at the end of the segments. If the
// last is lost, older ones will do: the source then repeats, but does not skip.
func (o *owner) readCursors(ctx context.Context, segments []logmeta.Segment) (Cursors, error) {
	live := Cursors{}
	for _, g := range slices.Backward(segments) {
		base, err := o.fetch(ctx, g, func(nodes []meta.NodeName) ([]record.Record, error) {
			req := protocol.Request{Op: protocol.OpCursors, Log: o.log, Segment: g.ID, To: g.End}
			return o.peers.fetch(ctx, nodes, req, func(records []record.Record) error {
				if len(records) != 1 || !records[0].IsBase() || records[0].End() != g.End {
					return errors.New("it sent the wrong cursors")
				}
				return nil
			})
		})
		if err != nil {
			return nil, err
		}
		if base != nil {
			base[0].Update(live)
			break
		}
		o.logger.Error("the spout's latest cursors are lost: the nodes that had their copies were written off", "offset", g.End.Offset)
	}
	return live, nil
}

// fetch repeats a read from wherever a segment is by now. It gives up, and returns
// no records, only if every keeper is written off and no other node has a copy.
func (o *owner) fetch(ctx context.Context, g logmeta.Segment, read func([]meta.NodeName) ([]record.Record, error)) (records []record.Record, err error) {
	err = o.retry(ctx, func() (err error) {
		layout := o.latest()
		if now, _ := layout.State.Segment(g.ID); now.Sealed() {
			g = now
		}
		if records, err = read(sources(g, layout.Cluster)); len(g.Keepers) == 0 {
			return ctx.Err()
		}
		return err
	})
	return records, err
}
