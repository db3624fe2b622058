package consensus

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
)

// A member's folder, format 1. All integers are big-endian, and each checksum is
// a CRC-32C. The format's number is in the names.
//
//	log-v1.db     raft-boltdb. An entry's Extensions is the checksum of its index,
//	              term, type and data. A stable value ends with the checksum of
//	              its key and value.
//	snapshot-v1   see snapshots
//	witness-v1    | last index: 8 | checksum: 4 |
//
// The witness is written after each append, and is not synced. It is a floor: a
// log that ends below it has lost entries.
const (
	logFile      = "log-v1.db"
	snapshotFile = "snapshot-v1"
	witnessFile  = "witness-v1"
	asideSuffix  = ".damaged"
)

// stallLimit is how long a write may take before the member stops leading.
const stallLimit = 2 * time.Second

// ErrDamaged means that a member's files cannot be trusted. Open cures it.
var ErrDamaged = errors.New("the Raft files are damaged")

var (
	idKey   = []byte("ID")
	termKey = []byte("CurrentTerm") // Raft's own key

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A store is Raft's log and stable store, with checksums. A write to a full disk
// waits for space; any other failure stops the member, which could otherwise
// keep winning elections that it cannot serve.
type store struct {
	*raftboltdb.BoltStore
	id        ID
	path      string
	snapshots *snapshots
	witness   *os.File
	alive     context.Context
	fail      func(error)
	log       *slog.Logger

	mu sync.Mutex // serialises writes
	// writingSince is nil between writes.
	writingSince atomic.Pointer[time.Time]
}

func openStore(alive context.Context, dir, name string, fail func(error), log *slog.Logger) (_ *store, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &store{path: filepath.Join(dir, logFile), alive: alive, fail: fail, log: log}
	if s.snapshots, err = loadSnapshots(filepath.Join(dir, snapshotFile)); err != nil {
		return nil, err
	}
	if s.id, err = verify(dir, s.snapshots.index()); err != nil {
		return nil, err
	}
	if s.witness, err = os.OpenFile(filepath.Join(dir, witnessFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	// bbolt reports a failure to grow the file as bare text, so a full disk would pass
	// for a broken one. With NoGrowSync it is the writes that grow it.
	options := &bbolt.Options{Timeout: time.Second, NoGrowSync: true}
	if s.BoltStore, err = raftboltdb.New(raftboltdb.Options{Path: s.path, BoltOptions: options}); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", s.path, err), s.witness.Close())
	}
	if s.id == "" {
		s.id = newID(name)
		if err := errors.Join(s.Set(idKey, []byte(s.id)), disk.SyncDir(dir), disk.SyncDir(filepath.Dir(dir))); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *store) Close() error { return errors.Join(s.BoltStore.Close(), s.witness.Close()) }

func (s *store) stalled() bool {
	since := s.writingSince.Load()
	return since != nil && time.Since(*since) > stallLimit
}

// condemn stops the member, and has the next Open set its files aside.
func (s *store) condemn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail(errors.Join(fmt.Errorf("%w: the log has diverged and cannot catch up", ErrDamaged), s.attest(1<<63)))
}

func (s *store) write(commit func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.alive); errors.Is(err, ErrDamaged) {
		return err
	}
	s.writingSince.Store(new(time.Now()))
	defer s.writingSince.Store(nil)
	fault.Point("raft.before-sync")
	err := commit()
	if disk.Full(err) {
		s.log.Error("the disk is full; this master waits until space is freed", "file", s.path)
	}
	for disk.Full(err) && pause(s.alive, 250*time.Millisecond) {
		err = commit()
	}
	if err != nil {
		err = fmt.Errorf("write %s: %w", s.path, err)
		s.fail(err)
		return err
	}
	fault.Point("raft.after-sync")
	return nil
}

// synced passes on the outcome of a bbolt commit.
func (s *store) synced(err error) error {
	if err == nil {
		fault.Synced(s.path)
	}
	return err
}

func (s *store) attest(last uint64) error {
	_, err := s.witness.WriteAt(seal(nil, binary.BigEndian.AppendUint64(nil, last)), 0)
	return err
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = new(*entry)
		sealed[i].Extensions = entrySum(entry)
	}
	return s.write(func() error {
		if err := s.synced(s.BoltStore.StoreLogs(sealed)); err != nil {
			return err
		}
		return s.attest(entries[len(entries)-1].Index)
	})
}

func (s *store) DeleteRange(first, last uint64) error {
	return s.write(func() error {
		// If this cuts off the tail, the floor must come down first, and durably.
		if err := errors.Join(s.attest(first-1), s.witness.Sync()); err != nil {
			return err
		}
		return s.synced(s.BoltStore.DeleteRange(first, last))
	})
}

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	err := readEntry(s.BoltStore, index, entry)
	if errors.Is(err, ErrDamaged) {
		s.fail(err)
	}
	return err
}

func (s *store) Set(key, value []byte) error {
	return s.write(func() error { return s.synced(s.BoltStore.Set(key, seal(key, value))) })
}

func (s *store) Get(key []byte) ([]byte, error) {
	sealed, err := s.BoltStore.Get(key)
	if err != nil {
		return nil, err
	}
	return unseal(key, sealed)
}

func (s *store) SetUint64(key []byte, n uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, n))
}

func (s *store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}

func readEntry(from *raftboltdb.BoltStore, index uint64, entry *raft.Log) error {
	err := from.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if err != nil || entry.Index != index || string(entry.Extensions) != string(entrySum(entry)) {
		return fmt.Errorf("%w: entry %d fails its checksum", ErrDamaged, index)
	}
	entry.Extensions = nil
	return nil
}

func entrySum(entry *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(nil, entry.Index)
	head = binary.BigEndian.AppendUint64(head, entry.Term)
	return checksum(append(head, byte(entry.Type)), entry.Data)
}

func checksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value))
}

func seal(key, value []byte) []byte {
	return append(slices.Clip(value), checksum(key, value)...)
}

func unseal(key, sealed []byte) ([]byte, error) {
	n := len(sealed) - crc32.Size
	if n < 0 || string(sealed[n:]) != string(checksum(key, sealed[:n])) {
		return nil, fmt.Errorf("%w: %q fails its checksum", ErrDamaged, key)
	}
	return sealed[:n], nil
}

// pause waits, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
