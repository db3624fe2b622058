package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A file is a bbolt database that holds a base and the groups after it:
//
//	records/<end>/v   a record, under the position at which it ends
//	stamp/v           format u8 (1), txid u64, <end> of the last record,
//	                  CRC-32 u32 of those and the file's name
//
// A position is its offset and seq, each a big-endian u64. Each record has a
// bucket to itself because bbolt rewrites a whole leaf to add a key: as plain
// values, records would be written four or five times. The stamp shows that the
// tree is that of the last commit, and that this is the right file.
//
// A file is only ever written by the process that made it, so bbolt never
// allocates pages from a freelist that it read from disk.
type file struct {
	path  string
	start logmeta.Position

	// The log's lock guards these.
	end    logmeta.Position
	size   int64
	base   int // bytes of the base, if known
	groups int

	mu     sync.Mutex
	writer *handle // nil once the file is finished
}

const (
	fileFormat   = 1
	positionSize = 16
)

var (
	recordsBucket = []byte("records")
	stampBucket   = []byte("stamp")
	valueKey      = []byte("v")
)

func appendPosition(b []byte, p logmeta.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(p.Offset)), p.Seq)
}

func key(p logmeta.Position) []byte { return appendPosition(make([]byte, 0, positionSize), p) }

func (f *file) stamp(txid uint64, end logmeta.Position) []byte {
	b := appendPosition(binary.BigEndian.AppendUint64([]byte{fileFormat}, txid), end)
	sum := crc32.Update(crc32.ChecksumIEEE(b), crc32.IEEETable, []byte(filepath.Base(f.path)))
	return binary.BigEndian.AppendUint32(b, sum)
}

// createFile makes a durable file of records, of which the first is a base.
func createFile(path string, records []record.Record) (*file, error) {
	f := &file{path: path, start: records[0].Start(), base: len(records[0])}
	var err error
	if f.writer, err = openHandle(path, true); err != nil {
		os.Remove(path)
		return nil, err
	}
	if err = f.commit(records); err == nil {
		err = disk.SyncDir(filepath.Dir(path))
	}
	if err != nil {
		f.finish()
		os.Remove(path)
		return nil, err
	}
	f.writer.db.NoSync = fault.Off(fault.LogSync)
	return f, nil
}

// append adds groups. The log's lock must be held.
func (f *file) append(groups []record.Record) error {
	err := f.view(lastPages, func(_ *bbolt.Bucket, end logmeta.Position) error {
		if end != f.end {
			return damagef("it ends at %v, not at %v", end, f.end)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return classify(f.commit(groups))
}

func (f *file) commit(records []record.Record) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	end := records[len(records)-1].End()
	fault.Point("log.append.before")
	err := f.writer.guard(func() error {
		return f.writer.db.Update(func(tx *bbolt.Tx) error { return f.put(tx, records, end) })
	})
	if err != nil {
		return err
	}
	if !f.writer.db.NoSync {
		fault.Synced(f.path)
	}
	fault.Point("log.append.after")
	f.end, f.groups = end, f.groups+len(records)
	if info, err := f.writer.file.Stat(); err == nil {
		f.size = info.Size()
	}
	return nil
}

func (f *file) put(tx *bbolt.Tx, records []record.Record, end logmeta.Position) error {
	all, err := tx.CreateBucketIfNotExists(recordsBucket)
	if err != nil {
		return err
	}
	all.FillPercent = 1
	for _, r := range records {
		b, err := all.CreateBucket(key(r.End()))
		if err != nil {
			return err
		}
		if err := b.Put(valueKey, r); err != nil {
			return err
		}
	}
	b, err := tx.CreateBucketIfNotExists(stampBucket)
	if err != nil {
		return err
	}
	return b.Put(valueKey, f.stamp(uint64(tx.ID()), end))
}

// finish ends writing. The file is then opened for each read, so that old files
// cost neither descriptors nor resident pages.
func (f *file) finish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writer != nil {
		f.writer.close()
		f.writer = nil
	}
}

// view checks the file that is now at the path, and calls read with its records
// and the end that its stamp gives.
func (f *file) view(pages reach, read func(records *bbolt.Bucket, end logmeta.Position) error) (err error) {
	defer func() { err = classify(err) }()
	f.mu.Lock()
	defer f.mu.Unlock()
	raw, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer raw.Close()
	m, err := readMeta(raw)
	if err != nil {
		return err
	}
	if err := checkTree(raw, m, pages); err != nil {
		return err
	}
	h := f.writer
	if h == nil {
		if h, err = openHandle(f.path, false); err != nil {
			return err
		}
		defer h.close()
	}
	return h.guard(func() error {
		return h.db.View(func(tx *bbolt.Tx) error {
			records, stamps := tx.Bucket(recordsBucket), tx.Bucket(stampBucket)
			if records == nil || stamps == nil {
				return damagef("a bucket is missing")
			}
			last, _ := records.Cursor().Last()
			if len(last) != positionSize {
				return damagef("its last key is malformed")
			}
			end := logmeta.Position{Offset: meta.Offset(binary.BigEndian.Uint64(last)), Seq: binary.BigEndian.Uint64(last[8:])}
			if !bytes.Equal(stamps.Get(valueKey), f.stamp(m.txid, end)) {
				return damagef("it does not match its stamp")
			}
			return read(records, end)
		})
	})
}

// scan passes each record that ends after from to visit, until one reaches to or
// visit returns false. The file must have some. A record is valid during the call.
func (f *file) scan(from, to logmeta.Position, visit func(record.Record) bool) error {
	return f.view(allPages, func(records *bbolt.Bucket, _ logmeta.Position) error {
		c := records.Cursor()
		k, _ := c.Seek(key(from))
		if bytes.Equal(k, key(from)) {
			k, _ = c.Next()
		}
		for at := from; at.Before(to); k, _ = c.Next() {
			if len(k) != positionSize {
				return damagef("the record after %v is missing", at)
			}
			b := records.Bucket(k)
			if b == nil {
				return damagef("the record after %v is unreachable", at)
			}
			r, err := record.Parse(b.Get(valueKey))
			if err != nil {
				return damagef("%v, after %v", err, at)
			}
			if !bytes.Equal(k, key(r.End())) || !f.follows(r, at) {
				return damagef("the record after %v is out of place", at)
			}
			if at = r.End(); !visit(r) {
				break
			}
		}
		return nil
	})
}

// follows reports whether r is the first record to end after a position.
func (f *file) follows(r record.Record, at logmeta.Position) bool {
	if at.Before(f.start) {
		return r.IsBase() && r.Start() == f.start
	}
	return !at.Before(r.Start()) && at.Before(r.End())
}

// cursors returns those that are live at a position within the file.
func (f *file) cursors(at logmeta.Position) (record.Cursors, error) {
	live := record.Cursors{}
	return live, f.scan(logmeta.Position{}, at, func(r record.Record) bool {
		r.Update(live)
		return true
	})
}
