package file

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodefile"
	"github.com/spate-stream/spate/topology"
)

type (
	disk      = nodefile.Disk
	localDisk = nodefile.Local
	handle    = nodefile.Handle
	info      = nodefile.Info
	fileID    = nodefile.ID
)

// isRemote reports whether a task reaches its files through a node. In a local run,
// all are on this machine.
func isRemote(task *topology.Task, node string) bool { return node != "" && task.Node.Client != nil }

func checkNode(node, path string) error {
	if node == "" {
		return nil
	}
	if path == Standard {
		return errors.New("standard input and output cannot be tied to a node")
	}
	if err := meta.CheckName(node); err != nil {
		return fmt.Errorf("the node: %w", err)
	}
	return nil
}

const wildcards = `*?[\`

func isPattern(path string) bool { return strings.ContainsAny(path, wildcards) }

// escape returns the pattern that matches only path.
var escape = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `\\`).Replace

// list returns the regular files that match a pattern, by name. As in a shell, a
// wildcard matches no leading dot, and a file whose name only looks like a pattern is found too.
func list(d disk, pattern string) ([]info, error) {
	if file, err := d.Stat(pattern); err == nil && file.Kind.IsDir() {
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
		if file, err := d.Stat(name); err == nil && file.Kind.IsRegular() {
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
	if _, remote := d.(*nodefile.Remote); remote {
		return false // A node serves only regular files.
	}
	if path == Standard || strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") {
		return true
	}
	file, err := d.Stat(path)
	return err == nil && file.Kind&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0
}
