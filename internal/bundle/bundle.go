// Package bundle packs a topology's code and files into one blob, and unpacks it
// as the working directory of its workers.
//
//	"spate bundle 1\n"
//	a tar archive of regular files, in order of name:
//	  .spate/program   the executable; without one, the worker is spate itself
//	  any others       with mode 0644 or 0755, and no owner or time
//
// So the same files always give the same bytes, whose hash names the blob and
// guards it against damage.
package bundle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spate-stream/spate/internal/meta"
)

const (
	magic  = "spate bundle "
	header = magic + "1\n"

	// Reserved is the folder of the files that Spate adds.
	Reserved    = ".spate"
	programName = Reserved + "/program"

	// OwnWorker is the argument that makes spate the worker of a bundle with no program.
	OwnWorker = "pipeline-worker"

	maxUnpacked = 1 << 30
)

// ErrNotBundle means that a blob is something else, such as a bare program.
var ErrNotBundle = errors.New("not a bundle")

// Write packs files, as List returns them, and a program unless that is "".
func Write(w io.Writer, program string, files []meta.Include) error {
	if program != "" {
		files = append(slices.Clone(files), meta.Include{Name: programName, Path: program})
		slices.SortFunc(files, func(a, b meta.Include) int { return cmp.Compare(a.Name, b.Name) })
	}
	if _, err := io.WriteString(w, header); err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, f := range files {
		if err := writeFile(archive, f); err != nil {
			return fmt.Errorf("pack %s: %w", f.Name, err)
		}
	}
	return archive.Close()
}

func writeFile(archive *tar.Writer, f meta.Include) error {
	h := &tar.Header{Name: f.Name, Mode: 0o644, Size: int64(len(f.Data))}
	var content io.Reader = bytes.NewReader(f.Data)
	if f.Path != "" {
		file, err := os.Open(f.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		content, h.Size, h.Mode = file, info.Size(), int64(plainMode(info.Mode()))
	}
	if err := archive.WriteHeader(h); err != nil {
		return err
	}
	_, err := io.CopyN(archive, content, h.Size)
	return err
}

func plainMode(mode fs.FileMode) fs.FileMode {
	if mode&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

// Unpack makes the folder dir, which must not exist, out of a bundle. Nothing is
// written outside it, whatever the bundle holds. After an error it may be half made.
func Unpack(r io.Reader, dir string) error {
	start := make([]byte, len(header))
	if _, err := io.ReadFull(r, start); !strings.HasPrefix(string(start), magic) {
		return ErrNotBundle
	} else if err != nil || string(start) != header {
		return errors.New("the bundle is of a version that this node cannot read; submit it with the nodes' release of Spate")
	}
	if err := errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: root, made: map[string]bool{".": true}}
	for archive, room := tar.NewReader(r), int64(maxUnpacked); ; {
		h, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read the bundle: %w", err)
		case h.Typeflag != tar.TypeReg || !filepath.IsLocal(h.Name) || h.Name != path.Clean(h.Name):
			return fmt.Errorf("the bundle holds %.200q, which is not a plain file within its folder", h.Name)
		case h.Size > room:
			return ErrTooLarge
		}
		room -= h.Size
		if err := u.file(h.Name, plainMode(fs.FileMode(h.Mode)), archive); err != nil {
			return fmt.Errorf("unpack %.200q: %w", h.Name, err)
		}
	}
}

// An unpacker sets modes outright, since workers may run as another user whatever the umask.
type unpacker struct {
	root *os.Root
	made map[string]bool
}

// note counts a file or folder. The limit leaves room for those that Spate adds.
func (u unpacker) note(name string) error {
	if u.made[name] = true; len(u.made) > 2*MaxFiles {
		return ErrTooLarge
	}
	return nil
}

func (u unpacker) folder(name string) error {
	if u.made[name] {
		return nil
	}
	if err := u.note(name); err != nil {
		return err
	}
	if err := u.folder(path.Dir(name)); err != nil {
		return err
	}
	return cmp.Or(u.root.Mkdir(name, 0o755), u.root.Chmod(name, 0o755))
}

func (u unpacker) file(name string, mode fs.FileMode, content io.Reader) error {
	if err := cmp.Or(u.folder(path.Dir(name)), u.note(name)); err != nil {
		return err
	}
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), CloseExecutable(file))
}

// CloseExecutable closes a file that may be run next. A child that is being forked
// holds its descriptor until it execs, and a file that is open for writing cannot
// be run, so this waits for such forks.
func CloseExecutable(file *os.File) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return file.Close()
}

// Program returns the path of the program in an unpacked bundle, or "" if it has none.
func Program(dir string) string {
	program := filepath.Join(dir, programName)
	if _, err := os.Stat(program); err != nil {
		return ""
	}
	return program
}
