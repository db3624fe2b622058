package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"github.com/spate-stream/spate/internal/disk"
)

// mapSize holds the largest file, so that bbolt never has to map it again.
const mapSize = 256 << 20

// A damage is an error after which a file cannot be trusted.
type damage struct{ cause string }

func (d *damage) Error() string { return d.cause }

func damagef(format string, args ...any) error { return &damage{fmt.Sprintf(format, args...)} }

func isDamage(err error) bool {
	_, ok := errors.AsType[*damage](err)
	return ok
}

// classify takes any error about an existing file for damage, unless it is the
// machine that is short of something.
func classify(err error) error {
	if err == nil || isDamage(err) {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return damagef("it is missing")
	}
	if disk.Strained(err) {
		return err
	}
	return damagef("%v", err)
}

// A handle is an open bbolt database whose panics and faults become errors.
type handle struct {
	db     *bbolt.DB
	file   *os.File
	broken bool // bbolt panicked, perhaps with its locks held
}

func openHandle(path string, create bool) (*handle, error) {
	h := &handle{}
	options := &bbolt.Options{
		Timeout: time.Second, PageSize: pageSize, ReadOnly: !create, NoStatistics: true,
		// Writes extend the file and fdatasync covers its new length, which saves
		// a third sync and keeps the file's size true.
		NoGrowSync: true,
		OpenFile: func(name string, flag int, mode os.FileMode) (f *os.File, err error) {
			h.file, err = os.OpenFile(name, flag, mode)
			return h.file, err
		},
	}
	if create {
		options.InitialMmapSize = mapSize
	}
	err := h.guard(func() (err error) {
		h.db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	if h.broken {
		h.close()
	}
	return h, err
}

func (h *handle) guard(use func() error) (err error) {
	if h.broken {
		return damagef("bbolt has already failed on it")
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			h.broken, err = true, damagef("bbolt failed on it: %v", p)
		}
	}()
	return use()
}

// close has no error to report: every commit was synced.
func (h *handle) close() {
	if h.broken {
		h.file.Close() // The mapping leaks, since DB.Close could wait for ever.
		return
	}
	h.db.Close()
}
