// Package disk holds what every durable store needs of the file system.
package disk

import (
	"errors"
	"os"
	"syscall"
)

// Full reports whether a write failed for lack of room, and may work once some is freed.
func Full(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// Strained reports whether an error shows that the machine lacks something, such as
// descriptors or a permission, and so says nothing of the file concerned.
func Strained(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && errno != syscall.EIO && errno != syscall.EISDIR && errno != syscall.ENOENT
}

// Space returns the bytes that are free on a path's disk, and its size.
func Space(path string) (free, size uint64, err error) {
	var disk syscall.Statfs_t
	err = syscall.Statfs(path, &disk)
	return disk.Bavail * uint64(disk.Bsize), disk.Blocks * uint64(disk.Bsize), err
}

// SyncDir makes the names in a folder durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
