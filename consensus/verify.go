package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/spate-stream/spate/internal/disk"
)

// verify reads all of a member's log, and returns its ID, or "" if it is new.
func verify(dir string, snapshot uint64) (id ID, err error) {
	var floor uint64
	if sealed, err := os.ReadFile(filepath.Join(dir, witnessFile)); err == nil {
		if value, err := unseal(nil, sealed); err == nil && len(value) == 8 {
			floor = binary.BigEndian.Uint64(value)
		}
	}
	path := filepath.Join(dir, logFile)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && snapshot == 0 && floor == 0 {
		return "", nil
	} else if err == nil && info.Size() == 0 { // bbolt would take it for a new one.
		return "", fmt.Errorf("%w: %s is empty", ErrDamaged, path)
	}

	// bbolt meets damage with a panic, and a short file with a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, bolterrors.ErrTimeout) && !disk.Strained(err) {
			err = fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		if err != nil {
			err = fmt.Errorf("check %s: %w", path, err)
		}
	}()
	if id, err = verifyPages(path); err != nil {
		return "", err
	}
	return id, verifyEntries(path, snapshot, floor)
}

func readOnly() *bbolt.Options { return &bbolt.Options{ReadOnly: true, Timeout: time.Second} }

// verifyPages checks bbolt's own structure, and the stable values.
func verifyPages(path string) (id ID, err error) {
	db, err := bbolt.Open(path, 0o600, readOnly())
	if err != nil {
		return "", err
	}
	defer db.Close()
	file, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	// With one bad meta page of the two, bbolt silently goes back a commit. Each
	// is | page header: 16 | meta: 56 | FNV-1a of meta: 8 |.
	for page := range 2 {
		meta := file[page*db.Info().PageSize+16:]
		sum := fnv.New64a()
		sum.Write(meta[:56])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[56:]) {
			return "", fmt.Errorf("meta page %d fails its checksum", page)
		}
	}
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > int64(len(file)) {
			return fmt.Errorf("the file has %d of its %d bytes", len(file), tx.Size())
		}
		// Walk here first: Check runs in a goroutine where a fault is fatal.
		stable := make(map[string][]byte)
		err := tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(key, sealed []byte) (err error) {
				if string(name) == "logs" {
					checksum(key, sealed)
				} else {
					stable[string(key)], err = unseal(key, sealed)
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		if id = ID(stable[string(idKey)]); id == "" {
			return errors.New("it has no member id")
		}
		if first, _ := tx.Bucket([]byte("logs")).Cursor().First(); first != nil && stable[string(termKey)] == nil {
			return errors.New("it has entries and no term")
		}
		for problem := range tx.Check() {
			err = problem
		}
		return err
	})
	return id, err
}

// verifyEntries checks that the log goes on from the snapshot and reaches floor.
func verifyEntries(path string, snapshot, floor uint64) error {
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: readOnly()})
	if err != nil {
		return err
	}
	defer db.Close()
	first, err := db.FirstIndex()
	if err != nil {
		return err
	}
	last, err := db.LastIndex()
	if err != nil {
		return err
	}
	if max(last, snapshot) < floor {
		return fmt.Errorf("the log ends at entry %d, and had reached %d", last, floor)
	}
	for index := max(min(first, snapshot+1), 1); index <= last; index++ {
		err := readEntry(db, index, new(raft.Log))
		// Installing a snapshot can leave a gap behind it.
		if err != nil && (index > snapshot || !errors.Is(err, raft.ErrLogNotFound)) {
			return fmt.Errorf("read entry %d: %w", index, err)
		}
	}
	return nil
}

// setAside moves a member's folder away, in place of any that was moved before.
func setAside(dir string) error {
	if err := os.RemoveAll(dir + asideSuffix); err != nil {
		return err
	}
	return os.Rename(dir, dir+asideSuffix)
}
