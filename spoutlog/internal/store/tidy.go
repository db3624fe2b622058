package store

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A copy's last file is replaced by a bare base once all of it is checkpointed
// and that would free idleBytes, or pressedBytes when space is short.
const (
	idleBytes    = 1 << 20
	pressedBytes = 64 << 10
)

// Tidy takes the limits from a view, and deletes what the view shows to be
// checkpointed or purged. Those facts never revert, so a stale view is safe.
func (s *Store) Tidy(view logmeta.View) error {
	limits := make(map[meta.TopologyID]int64, len(view.Topologies))
	for id, topology := range view.Topologies {
		limits[id] = topology.DiskLimit
	}
	s.mu.Lock()
	s.limits = limits
	s.mu.Unlock()

	var errs []error
	for _, sh := range s.all() {
		if err := sh.tidy(view); err != nil {
			errs = append(errs, fmt.Errorf("trim %s: %w", sh.id, err))
		}
		sh.sweep()
	}
	return errors.Join(errs...)
}

// sweep removes spent files. That can take many milliseconds, so it holds no lock.
func (s *shelf) sweep() {
	s.mu.Lock()
	spent := s.spent
	s.spent = nil
	s.mu.Unlock()
	for _, f := range spent {
		f.remove(len(spent) <= maxGentle)
	}
}

// A disk that discards what is freed holds up its syncs meanwhile, for tens of
// milliseconds in the case of a whole file. So space is freed in steps, with rests
// between them, unless there are more than maxGentle files to go.
const (
	maxGentle = 8
	freeStep  = 1 << 20
	maxRest   = 4 * time.Millisecond
)

// remove deletes a file. One that stays is unlisted, and goes at the next start.
func (f *file) remove(gently bool) {
	f.finish()
	raw, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	f.mu.Lock() // No read may have it mapped once it shrinks.
	os.Remove(f.path)
	f.mu.Unlock()
	if err != nil {
		return
	}
	defer raw.Close()
	info, err := raw.Stat()
	if err != nil || !gently || info.Sys().(*syscall.Stat_t).Nlink > 0 {
		return
	}
	for size := info.Size() - freeStep; size > 0; size -= freeStep {
		began := time.Now()
		if raw.Truncate(size) != nil {
			return
		}
		time.Sleep(min(2*time.Since(began), maxRest))
	}
}

func (s *shelf) tidy(view logmeta.View) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	topology, known := view.Topologies[s.id.Topology]
	state, exists := topology.Logs[s.id.Task]
	switch {
	case s.gone:
		return nil
	case !exists && view.Version >= s.version:
		return s.purge()
	case known && topology.DiskLimit != s.limit:
		s.limit, s.dirty = topology.DiskLimit, true
	}
	s.trimmed = max(s.trimmed, state.Trimmed)

	for id, c := range s.copies {
		segment, listed := state.Segment(id)
		if !listed && id <= state.Last {
			delete(s.copies, id)
			s.discard(c.files...)
			continue
		}
		if segment.Sealed() {
			c.accepted = segment.End
		}
		s.trim(c)
	}
	var err error
	for id, c := range s.copies {
		if s.compactable(c) {
			err = errors.Join(err, s.roll(id, nil))
			s.trim(c)
		}
		if segment, _ := state.Segment(id); segment.Sealed() && !c.last().end.Before(segment.End) {
			c.finish()
		}
	}
	return errors.Join(err, s.commit())
}

func (s *shelf) trim(c *segmentCopy) {
	for len(c.files) > 1 && c.files[0].end.Offset <= s.trimmed {
		s.discard(c.files[0])
		c.files = c.files[1:]
	}
}

// compactable never holds for a file whose last append may yet be dropped by a
// recovery, which would need the cursors from before it.
func (s *shelf) compactable(c *segmentCopy) bool {
	f := c.last()
	if f.end == f.start || f.end.Offset > s.trimmed || c.accepted.Before(f.end) {
		return false
	}
	freed := f.size - 2*int64(f.base)
	if freed >= idleBytes {
		return true
	}
	return freed >= pressedBytes && (s.limit > 0 && s.store.used(s.id.Topology) > s.limit/2 || s.store.checkSpace(idleBytes) != nil)
}

func (s *shelf) discard(files ...*file) {
	s.trash, s.dirty = append(s.trash, files...), true
}

func (s *shelf) purge() error {
	for _, c := range s.copies {
		s.discard(c.files...)
	}
	clear(s.copies)
	s.gone, s.dirty = true, true
	err := s.commit()
	s.spent, s.trash = append(s.spent, s.trash...), nil // There will be no second try.
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	delete(s.store.shelves, s.id)
	return err
}
