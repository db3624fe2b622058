package file

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// A disk is all that the connector needs of the place where its files are.
type disk interface {
	Glob(pattern string) ([]string, error)
	Stat(name string) (info, error)
	Open(name string) (handle, error)
	// Edit opens a file for writing too, and makes it and its folder if need be.
	Edit(name string) (handle, error)
	// Replace gives a file its content, all at once and durably.
	Replace(name string, content io.Reader) error
	Remove(name string) error
}

// A handle is an open file. It stays with the file when that is renamed or deleted.
type handle interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Info() (info, error)
	Truncate(size int64) error
	Sync() error
}

// A fileID tells a file from the others that exist beside it, whatever its name.
type fileID uint64

type info struct {
	name     string
	id       fileID
	size     int64
	modified time.Time
	kind     fs.FileMode
}

// localDisk is the file system of the worker's own machine.
type localDisk struct{}

type localFile struct{ *os.File }

func describe(name string, stat fs.FileInfo, err error) (info, error) {
	if err != nil {
		return info{}, err
	}
	// The device is left out, since machines number a shared one differently.
	return info{name, fileID(stat.Sys().(*syscall.Stat_t).Ino), stat.Size(), stat.ModTime(), stat.Mode().Type()}, nil
}

func (f localFile) Info() (info, error) {
	stat, err := f.Stat()
	return describe(f.Name(), stat, err)
}

func (localDisk) Glob(pattern string) ([]string, error) { return filepath.Glob(pattern) }

func (localDisk) Remove(name string) error { return os.Remove(name) }

func (localDisk) Stat(name string) (info, error) {
	stat, err := os.Stat(name)
	return describe(name, stat, err)
}

func (localDisk) Open(name string) (handle, error) {
	f, err := os.Open(name)
	return localFile{f}, err
}

func (localDisk) Edit(name string) (handle, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
	return localFile{f}, err
}

func (localDisk) Replace(name string, content io.Reader) error {
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := renameio.NewPendingFile(name, renameio.WithTempDir(dir.Name()), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // It leaves at worst a temporary file.
	if _, err := io.Copy(f, content); err != nil {
		return err
	}
	if err := f.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return dir.Sync()
}

const wildcards = `*?[\`

func isPattern(path string) bool { return strings.ContainsAny(path, wildcards) }

// escape returns the pattern that matches only path.
var escape = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `\\`).Replace

// list returns the regular files that match a pattern, by name. As in a shell, a
// wildcard matches no leading dot, and a file whose name only looks like a pattern is found too.
func list(d disk, pattern string) ([]info, error) {
	if file, err := d.Stat(pattern); err == nil && file.kind.IsDir() {
		return nil, fmt.Errorf("%s is a folder; to read its files, give the path %s", pattern, filepath.Join(pattern, "*"))
	} else if err == nil {
		return []info{file}, nil
	} else if !errors.Is(err, fs.ErrNotExist) && !isPattern(pattern) {
		return nil, err
	}
	names, err := d.Glob(pattern)
	if err != nil {
		return nil, err
	}
	var files []info
	for _, name := range names {
		if isHidden(name) && !isHidden(pattern) {
			continue
		}
		if file, err := d.Stat(name); err == nil && file.kind.IsRegular() {
			files = append(files, file)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

func isHidden(name string) bool { return strings.HasPrefix(filepath.Base(name), ".") }

// find is list for an input that must have a file.
func find(d disk, pattern string) ([]info, error) {
	files, err := list(d, pattern)
	if err == nil && len(files) == 0 {
		err = &fs.PathError{Op: "read", Path: pattern, Err: syscall.ENOENT}
	}
	return files, err
}

// isPipe reports whether a path can only be read or written from front to back, once.
func isPipe(d disk, path string) bool {
	if path == Standard || strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") {
		return true
	}
	file, err := d.Stat(path)
	return err == nil && file.kind&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0
}
