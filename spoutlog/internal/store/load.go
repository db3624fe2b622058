package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// load reads the index and checks the files that it lists. It reads the records
// of none, so that a start is quick; Scrub does that.
func (s *Store) load() error {
	names, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	unlisted := map[string]bool{}
	for _, e := range names {
		if strings.HasSuffix(e.Name(), fileSuffix) {
			unlisted[e.Name()] = true
		} else if strings.HasPrefix(e.Name(), "."+indexName) {
			os.Remove(filepath.Join(s.dir, e.Name()))
		}
	}

	path := filepath.Join(s.dir, indexName)
	var file indexFile
	data, err := os.ReadFile(path)
	if err = classify(err); err == nil {
		file, err = decodeIndex(data)
	}
	if isDamage(err) {
		s.startAfresh(unlisted, data != nil, err)
		return nil
	} else if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	// The last process may have died between a write and its sync, and whatever
	// this one reports must be durable.
	if err := disk.SyncDir(s.dir); err != nil {
		return err
	}

	s.index.disk = file.Disk
	for _, e := range file.Logs {
		s.index.logs[e.ID] = e
		for _, c := range e.Copies {
			for _, f := range c.Files {
				delete(unlisted, f.Name)
			}
		}
	}
	for name := range unlisted {
		os.Remove(filepath.Join(s.dir, name)) // It was trimmed, or never confirmed.
	}
	for _, e := range file.Logs {
		if err := s.loadShelf(e); err != nil {
			return err
		}
	}
	return nil
}

// startAfresh takes a new disk id for a directory that has no usable index.
func (s *Store) startAfresh(files map[string]bool, hadIndex bool, cause error) {
	disk := s.index.renewDisk()
	if hadIndex || len(files) > 0 {
		for name := range files {
			s.setAside(filepath.Join(s.dir, name))
		}
		s.setAside(filepath.Join(s.dir, indexName))
		s.logger.Error("the index of the spout logs is damaged; this node's copies are set aside, and will be made again from other nodes",
			"cause", cause, "moved_to", s.asideDir(), "new_disk", disk)
	}
	// On failure the id is saved with the first thing that is promised under it.
	if err := s.index.sync(); err != nil {
		s.logger.Warn("the spout logs' directory cannot be written", "error", err)
	}
}

func (s *Store) loadShelf(e logEntry) error {
	sh := s.lockShelf(e.ID, e.Version)
	defer sh.mu.Unlock()
	sh.fence, sh.limit, sh.trimmed = e.Fence, e.Limit, e.Trimmed
	for _, entry := range e.Copies {
		c := &segmentCopy{begunOn: entry.BegunOn}
		for _, f := range entry.Files {
			if len(c.files) > 0 {
				c.last().end = f.Start
			}
			c.files = append(c.files, &file{path: filepath.Join(s.dir, f.Name), start: f.Start})
		}
		sh.copies[entry.Segment] = c
		for _, f := range c.files {
			err := classify(f.load(f == c.last()))
			if isDamage(err) {
				_ = sh.suspect(entry.Segment, f, err) // It logs the cause.
				break
			} else if err != nil {
				return fmt.Errorf("check %s: %w", f.path, err)
			}
		}
	}
	if err := sh.commit(); err != nil && !disk.Full(err) {
		return err
	}
	return nil
}

// load checks that the file is whole, and finds the end of a copy's last one.
func (f *file) load(last bool) error {
	raw, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer raw.Close()
	m, err := readMeta(raw)
	if f.size = int64(m.pages) * pageSize; err != nil || !last {
		return err
	}
	err = f.view(lastPages, func(_ *bbolt.Bucket, end logmeta.Position) error {
		f.end = end
		return nil
	})
	if err = errors.Join(err, raw.Sync()); err != nil {
		return err
	}
	fault.Synced(f.path)
	return nil
}
