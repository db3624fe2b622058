package store

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	// readBytes ends a read, after the record that passes it.
	readBytes = 2 << 20
	// scrubPause follows each readBytes of a scrub, for at most 40 MB/s.
	scrubPause = 50 * time.Millisecond
)

var errNoCopy = protocol.Refuse(protocol.Unknown, "it has no copy of that part of the log")

// find calls pick with a copy, under its shelf's lock. Files are read outside
// that lock, so that a slow read holds up no append.
func (s *Store) find(log meta.LogID, segment logmeta.SegmentID, pick func(*segmentCopy)) *shelf {
	s.mu.Lock()
	sh := s.shelves[log]
	s.mu.Unlock()
	if sh != nil {
		sh.mu.Lock()
		defer sh.mu.Unlock()
		// A copy that the index has yet to list is only read, which is harmless.
		if c := sh.copies[segment]; c != nil {
			pick(c)
		}
	}
	return sh
}

// failed deals with an error from reading a file, and returns the one to report.
func (s *shelf) failed(segment logmeta.SegmentID, f *file, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.suspect(segment, f, err)
	_ = s.commit() // The shelf stays dirty, and answers nothing until it succeeds.
	return err
}

// Read answers protocol.OpRead.
func (s *Store) Read(req protocol.Request) ([]record.Record, error) {
	var f *file
	to := req.To
	sh := s.find(req.Log, req.Segment, func(c *segmentCopy) {
		if i := slices.IndexFunc(c.files, func(f *file) bool { return req.From.Before(f.end) }); i >= 0 {
			if f = c.files[i]; f.end.Before(to) {
				to = f.end
			}
		}
	})
	if f == nil {
		return nil, errNoCopy
	}
	var records []record.Record
	size := 0
	err := f.scan(req.From, to, func(r record.Record) bool {
		records, size = append(records, bytes.Clone(r)), size+len(r)
		return size < readBytes
	})
	if err != nil {
		return nil, sh.failed(req.Segment, f, err)
	}
	return records, nil
}

// Cursors answers protocol.OpCursors.
func (s *Store) Cursors(req protocol.Request) (record.Record, error) {
	var f *file
	var base record.Record
	sh := s.find(req.Log, req.Segment, func(c *segmentCopy) {
		if c.live != nil && c.last().end == req.To {
			base = record.Base(req.To, c.live)
		}
		for _, candidate := range c.files {
			if !req.To.Before(candidate.start) && !candidate.end.Before(req.To) {
				f = candidate
			}
		}
	})
	if base != nil {
		return base, nil
	}
	if f == nil {
		return nil, errNoCopy
	}
	live, err := f.cursors(req.To)
	if err != nil {
		return nil, sh.failed(req.Segment, f, err)
	}
	return record.Base(req.To, live), nil
}

// Scrub reads every record once, slowly, so that damage is found while the
// other copies are still good.
func (s *Store) Scrub(ctx context.Context) {
	type span struct {
		shelf   *shelf
		segment logmeta.SegmentID
		file    *file
		end     logmeta.Position
	}
	var spans []span
	for _, sh := range s.all() {
		sh.mu.Lock()
		for segment, c := range sh.copies {
			for _, f := range c.files {
				spans = append(spans, span{sh, segment, f, f.end})
			}
		}
		sh.mu.Unlock()
	}
	size := 0
	for _, sp := range spans {
		for at := (logmeta.Position{}); at.Before(sp.end) && ctx.Err() == nil; {
			err := sp.file.scan(at, sp.end, func(r record.Record) bool {
				at, size = r.End(), size+len(r)
				return size < readBytes
			})
			if err != nil {
				_ = sp.shelf.failed(sp.segment, sp.file, err) // It logs any damage.
				break
			}
			if size >= readBytes {
				select {
				case <-ctx.Done():
				case <-time.After(scrubPause * time.Duration(size/readBytes)):
				}
				size = 0
			}
		}
	}
}
