package dev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// HoldPIDFile writes this process's id to a file, and locks the file until it
// is closed or the process ends. The kernel names the holder of such a lock, so
// a pid that is read from the lock, and not from the file, is never stale.
func HoldPIDFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		file.Close()
		return nil, fmt.Errorf("another process holds %s: %w", path, err)
	}
	// The text is a courtesy to scripts. A full disk must not keep a node down.
	if file.Truncate(0) == nil {
		fmt.Fprintln(file, os.Getpid())
	}
	return file, nil
}

// holder returns the process that holds a pid file, or 0.
func holder(path string) (int, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock); err != nil {
		return 0, fmt.Errorf("read the lock on %s: %w", path, err)
	}
	switch {
	case lock.Type == syscall.F_UNLCK:
		return 0, nil
	case lock.Pid <= 0:
		return 0, fmt.Errorf("%s is held from another container or machine", path)
	}
	return int(lock.Pid), nil
}
