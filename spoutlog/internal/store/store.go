// Package store keeps one node's copies of spout logs in a directory of bbolt
// files. It trusts nothing that it reads back.
//
// Locks are taken in this order: a shelf, then a file or the index, then the Store.
package store

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// maxReserve bounds the space that appends leave free, a sixteenth of the disk.
// Trimming needs some to write, and so does whatever else shares the disk.
const maxReserve = 64 << 20

// lowSpace is the least room, beyond the reserve, at which a disk is not pressed.
const lowSpace = 256 << 20

// A Store is safe for concurrent use, up to Close.
type Store struct {
	dir    string
	logger *slog.Logger
	lock   *flock.Flock
	index  *index

	mu      sync.Mutex
	shelves map[meta.LogID]*shelf
	usage   map[meta.TopologyID]int64
	limits  map[meta.TopologyID]int64 // from the last view
}

// Open checks a directory, which it creates if need be. Damage is not an error:
// it is logged and set aside, and changes the disk id.
func Open(dir string, logger *slog.Logger) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{
		dir: dir, logger: logger, lock: flock.New(filepath.Join(dir, "lock")),
		index:   &index{dir: dir, logs: map[meta.LogID]logEntry{}},
		shelves: map[meta.LogID]*shelf{}, usage: map[meta.TopologyID]int64{},
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another process is using %s", dir)
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close releases the files. No other call may be running.
func (s *Store) Close() error {
	for _, sh := range s.all() {
		sh.mu.Lock()
		sh.gone = true
		for _, c := range sh.copies {
			c.finish()
		}
		for _, f := range slices.Concat(sh.trash, sh.spent) {
			f.finish()
		}
		sh.mu.Unlock()
	}
	return s.lock.Close()
}

// Disk returns the present disk id.
func (s *Store) Disk() logmeta.DiskID { return s.index.diskID() }

// Update lets decide answer a request from its log's shelf, and returns the
// reply once what it rests on is durable.
func (s *Store) Update(req protocol.Request, decide func(protocol.Shelf, protocol.Request) (protocol.Reply, error)) (protocol.Reply, error) {
	sh := s.lockShelf(req.Log, req.Version)
	defer sh.mu.Unlock()
	reply, err := decide(sh, req)
	// A refused write counts too: on a full disk, this is what lets space be freed.
	if c := sh.copies[req.Segment]; c != nil && c.accepted.Before(req.Accepted) {
		c.accepted = req.Accepted
	}
	if commitErr := sh.commit(); err == nil {
		err = commitErr
	}
	if disk.Full(err) {
		return protocol.Reply{}, protocol.Refuse(protocol.Full, "its disk is full (%v); free some space", err)
	}
	return reply, err
}

// lockShelf returns a log's shelf, locked, and makes it if there is none.
func (s *Store) lockShelf(id meta.LogID, version uint64) *shelf {
	for {
		s.mu.Lock()
		sh := s.shelves[id]
		if sh == nil {
			sh = &shelf{store: s, id: id, version: version, limit: s.limits[id.Topology], copies: map[logmeta.SegmentID]*segmentCopy{}}
			s.shelves[id] = sh
		}
		s.mu.Unlock()
		sh.mu.Lock()
		if !sh.gone {
			sh.version = max(sh.version, version)
			return sh
		}
		sh.mu.Unlock() // It was purged meanwhile, and has left the map.
	}
}

func (s *Store) all() []*shelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.shelves))
}

func (s *Store) used(topology meta.TopologyID) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage[topology]
}

// Pressed reports whether a topology has used half its limit, or space is short.
func (s *Store) Pressed(topology meta.TopologyID) bool {
	s.mu.Lock()
	used, limit := s.usage[topology], s.limits[topology]
	s.mu.Unlock()
	return limit > 0 && used > limit/2 || s.checkSpace(lowSpace) != nil
}

func (s *Store) count(topology meta.TopologyID, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.usage[topology] += bytes; s.usage[topology] == 0 {
		delete(s.usage, topology)
	}
}

func (s *Store) checkSpace(size int) error {
	free, total, err := disk.Space(s.dir)
	if err != nil {
		return fmt.Errorf("find the free space in %s: %w", s.dir, err)
	}
	if total > 0 && free < uint64(size)+min(total/16, maxReserve) {
		return protocol.Refuse(protocol.Full, "its disk is full (%s left); free some space", humanize.IBytes(free))
	}
	return nil
}

func (s *Store) asideDir() string { return filepath.Join(s.dir, "damaged") }

func (s *Store) setAside(path string) {
	err := os.MkdirAll(s.asideDir(), 0o700)
	if err == nil {
		err = os.Rename(path, filepath.Join(s.asideDir(), filepath.Base(path)))
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		s.logger.Warn("a damaged spout log file could not be set aside", "file", path, "error", err)
	}
}
