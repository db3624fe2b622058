package store

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A file is finished at an eighth of the topology's limit, within these bounds.
const (
	minFileBytes  = 128 << 10
	maxFileBytes  = 32 << 20
	maxFileGroups = 8192
	fileSuffix    = ".db"
)

// A shelf is one log's copies on this disk. It is a protocol.Shelf while locked.
type shelf struct {
	store *Store
	id    meta.LogID

	mu      sync.Mutex
	gone    bool // purged, or the store is closed
	fence   logmeta.Epoch
	version uint64
	limit   int64
	trimmed meta.Offset
	copies  map[logmeta.SegmentID]*segmentCopy
	counted int64   // bytes that the store's usage includes
	dirty   bool    // the index lacks a change
	trash   []*file // given up, but still in the index
	spent   []*file // out of the index; Tidy removes them, outside the lock
}

// A segmentCopy is a run of files, each starting where the last one ends. Files
// meet only at accepted positions, so none straddles the sealed end unseen.
type segmentCopy struct {
	begunOn  logmeta.DiskID
	files    []*file // never empty
	accepted logmeta.Position
	// live are the cursors at the end, or nil while the last file takes no appends.
	live record.Cursors
}

func (c *segmentCopy) last() *file { return c.files[len(c.files)-1] }

func (c *segmentCopy) finish() {
	c.last().finish()
	c.live = nil
}

func (s *shelf) Disk() logmeta.DiskID { return s.store.Disk() }

func (s *shelf) Fence() logmeta.Epoch { return s.fence }

func (s *shelf) SetFence(epoch logmeta.Epoch) {
	s.dirty = s.dirty || epoch != s.fence
	s.fence = epoch
}

func (s *shelf) Copy(segment logmeta.SegmentID) (logmeta.Position, logmeta.DiskID) {
	if c := s.copies[segment]; c != nil {
		return c.last().end, c.begunOn
	}
	return logmeta.Position{}, ""
}

func (s *shelf) Room(req protocol.Request, size int) error {
	if err := s.store.checkSpace(size); err != nil {
		return err
	}
	// A log that has nothing left to checkpoint may always take one more append.
	// Otherwise a large append, or other logs, could shut it out for good.
	tail, _ := s.Copy(req.Segment)
	if req.Restore || tail.Offset <= s.trimmed || s.limit <= 0 || s.store.used(s.id.Topology)+int64(size) <= s.limit {
		return nil
	}
	return protocol.Refuse(protocol.AtLimit, "the topology's logs fill its disk limit of %s until a checkpoint frees some", humanize.IBytes(uint64(s.limit)))
}

func (s *shelf) Append(segment logmeta.SegmentID, records []record.Record) error {
	c := s.copies[segment]
	switch {
	case records[0].IsBase():
		return s.begin(segment, records)
	case c.live == nil || s.filled(c.last()):
		return s.roll(segment, records)
	}
	if err := c.last().append(records); err != nil {
		return s.suspect(segment, c.last(), err)
	}
	for _, r := range records {
		r.Update(c.live)
	}
	return nil
}

// filled never holds for a file that is mostly base, or a log with many cursors
// would write little else.
func (s *shelf) filled(f *file) bool {
	target := int64(maxFileBytes)
	if s.limit > 0 {
		target = min(max(s.limit/8, minFileBytes), maxFileBytes)
	}
	return f.groups >= maxFileGroups || f.size >= max(target, 2*int64(f.base))
}

// begin makes a copy of records that start with a base, in place of any other.
func (s *shelf) begin(segment logmeta.SegmentID, records []record.Record) error {
	f, live, err := s.create(segment, records)
	if err != nil {
		return err
	}
	c := &segmentCopy{begunOn: s.Disk(), files: []*file{f}, live: live}
	if old := s.copies[segment]; old != nil {
		c.begunOn, s.trash = old.begunOn, append(s.trash, old.files...)
	}
	s.copies[segment] = c
	return nil
}

// roll starts a copy's next file with the live cursors and any groups.
func (s *shelf) roll(segment logmeta.SegmentID, groups []record.Record) error {
	c := s.copies[segment]
	live := c.live
	if live == nil {
		var err error
		if live, err = c.last().cursors(c.last().end); err != nil {
			return s.suspect(segment, c.last(), err)
		}
	}
	f, live, err := s.create(segment, append([]record.Record{record.Base(c.last().end, live)}, groups...))
	if err != nil {
		return err
	}
	c.finish()
	c.files, c.live = append(c.files, f), live
	return nil
}

func (s *shelf) create(segment logmeta.SegmentID, records []record.Record) (*file, record.Cursors, error) {
	// Only the random part identifies the file; the rest is for people.
	name := fmt.Sprintf("%.120s.%d.%d.%s%s", url.PathEscape(fmt.Sprintf("%s.%s", s.id.Topology, s.id.Task.Component())),
		segment, records[0].Start().Offset, rand.Text()[:10], fileSuffix)
	f, err := createFile(filepath.Join(s.store.dir, name), records)
	if err != nil {
		return nil, nil, err
	}
	live := record.Cursors{}
	for _, r := range records {
		r.Update(live)
	}
	s.dirty = true
	return f, live, nil
}

// suspect gives up a copy if err shows that one of its files is damaged. It
// returns the error to report.
func (s *shelf) suspect(segment logmeta.SegmentID, f *file, err error) error {
	c := s.copies[segment]
	if !isDamage(err) {
		return err
	}
	if s.gone || c == nil || !slices.Contains(c.files, f) {
		return protocol.Refuse(protocol.Failed, "its copy was trimmed or closed during the read")
	}
	// Under the old id, the lack of this copy would pass for an empty one.
	disk := s.store.index.renewDisk()
	delete(s.copies, segment)
	s.dirty = true
	c.finish()
	for _, f := range c.files {
		s.store.setAside(f.path)
	}
	s.store.logger.Error("a spout log file is damaged; its copy is set aside, and will be made again if another node has one",
		"log", s.id, "segment", segment, "file", filepath.Base(f.path), "cause", err, "moved_to", s.store.asideDir(), "new_disk", disk)
	return protocol.Refuse(protocol.Unknown, "its copy was damaged: %v", err)
}

// commit makes the shelf's changes durable.
func (s *shelf) commit() error {
	var err error
	if s.dirty {
		if s.gone {
			s.store.index.drop(s.id)
		} else {
			s.store.index.put(s.entry())
		}
		err = s.store.index.sync()
		s.dirty = err != nil
	}
	// On a full disk the files go first, to make room for the index. At worst a
	// crash then makes them look lost, and the disk id changes.
	if err == nil || disk.Full(err) {
		s.spent, s.trash = append(s.spent, s.trash...), nil
	}
	var size int64
	for _, c := range s.copies {
		for _, f := range c.files {
			size += f.size
		}
	}
	s.store.count(s.id.Topology, size-s.counted)
	s.counted = size
	return err
}

func (s *shelf) entry() logEntry {
	e := logEntry{ID: s.id, Fence: s.fence, Version: s.version, Limit: s.limit, Trimmed: s.trimmed}
	for _, segment := range slices.Sorted(maps.Keys(s.copies)) {
		c := copyEntry{Segment: segment, BegunOn: s.copies[segment].begunOn}
		for _, f := range s.copies[segment].files {
			c.Files = append(c.Files, fileEntry{Name: filepath.Base(f.path), Start: f.start})
		}
		e.Copies = append(e.Copies, c)
	}
	return e
}
