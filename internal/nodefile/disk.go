// Package nodefile reaches files on this machine, or on a node that they are tied to.
package nodefile

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// A Disk is all that the file connector needs of the place where its files are.
type Disk interface {
	Glob(pattern string) ([]string, error)
	Stat(name string) (Info, error)
	Open(name string) (Handle, error)
	// Edit opens a file for writing too, and makes it and its folder if need be. No
	// other editor can open it until it is closed.
	Edit(name string, by Editor) (Handle, error)
	// Replace gives a file its content, all at once and durably.
	Replace(name string, content io.Reader) error
	Remove(name string) error
}

// A Handle is an open file. It stays with the file when that is renamed or deleted.
type Handle interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Info() (Info, error)
	Truncate(size int64) error
	Sync() error
}

// An ID tells a file from the others that exist beside it, whatever its name.
type ID uint64

// Info describes a file.
type Info struct {
	Name     string
	ID       ID
	Size     int64
	Modified time.Time
	Kind     fs.FileMode
}

// Local is the file system of this machine.
type Local struct{}

type localFile struct{ *os.File }

func describe(name string, stat fs.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	// The device is left out, since machines number a shared one differently.
	return Info{name, ID(stat.Sys().(*syscall.Stat_t).Ino), stat.Size(), stat.ModTime(), stat.Mode().Type()}, nil
}

func (f localFile) Info() (Info, error) {
	stat, err := f.Stat()
	return describe(f.Name(), stat, err)
}

// Glob is part of Disk.
func (Local) Glob(pattern string) ([]string, error) { return filepath.Glob(pattern) }

// Remove is part of Disk.
func (Local) Remove(name string) error { return os.Remove(name) }

// Stat is part of Disk.
func (Local) Stat(name string) (Info, error) {
	stat, err := os.Stat(name)
	return describe(name, stat, err)
}

// Open is part of Disk.
func (Local) Open(name string) (Handle, error) {
	f, err := os.Open(name)
	return localFile{f}, err
}

// Edit is part of Disk.
func (Local) Edit(name string, by Editor) (Handle, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := by.awaitTurn(f); err != nil {
		f.Close()
		return nil, err
	}
	return localFile{f}, nil
}

// Replace is part of Disk.
func (Local) Replace(name string, content io.Reader) error {
	f, err := stage(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, content); err != nil {
		return err
	}
	return f.commit()
}

// A staged file takes its name when it is committed, and is removed if it is closed before.
type staged struct {
	localFile
	pending *renameio.PendingFile
}

func stage(name string) (staged, error) {
	f, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithPermissions(0o666))
	if err != nil {
		return staged{}, err
	}
	return staged{localFile{f.File}, f}, nil
}

func (f staged) Close() error { return f.pending.Cleanup() }

func (f staged) commit() error {
	dir, err := os.Open(filepath.Dir(f.Name()))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := f.pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return dir.Sync()
}
