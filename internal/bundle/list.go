package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/meta"
)

// The limits of the files in a bundle, beside its program.
const (
	MaxSize  = 64 << 20
	MaxFiles = 10_000
)

// ErrTooLarge means that files pass MaxSize or MaxFiles.
var ErrTooLarge = errors.New("an upload holds at most 64 MiB in 10,000 files and folders")

// credentials is the file that a node or a dev cluster keeps beside its keys.
const credentials = "context.yaml"

// List returns the files that includes stand for, in order of name.
//
// In a folder it leaves out dotfiles, Python's caches, the folders of nodes, and
// whatever matches one of skip, which are absolute patterns. It follows links.
func List(includes []meta.Include, skip []string) ([]meta.Include, error) {
	l := &lister{files: map[string]meta.Include{}, skip: skip}
	for _, in := range includes {
		if in.Name = path.Clean(in.Name); !filepath.IsLocal(in.Name) || in.Name == programName {
			return nil, fmt.Errorf("cannot upload %s, which is not a path within the working directory", in.Name)
		}
		if in.Path == "" {
			l.files[in.Name] = in
			continue
		}
		abs, err := filepath.Abs(in.Path)
		if err == nil {
			err = l.add(in.Name, abs)
		}
		if err != nil {
			return nil, fmt.Errorf("upload %s: %w", in.Path, err)
		}
	}
	return slices.SortedFunc(maps.Values(l.files), func(a, b meta.Include) int { return cmp.Compare(a.Name, b.Name) }), nil
}

type lister struct {
	files   map[string]meta.Include
	skip    []string
	size    int64
	folders int
}

func (l *lister) add(name, abs string) error {
	info, err := os.Stat(abs)
	if _, listed := l.files[name]; err != nil || listed {
		return err
	}
	if info.Mode().IsRegular() {
		l.files[name], l.size = meta.Include{Name: name, Path: abs}, l.size+info.Size()
	}
	if l.size > MaxSize || len(l.files)+l.folders > MaxFiles {
		return fmt.Errorf("%w, and %s is past that", ErrTooLarge, name)
	}
	if !info.IsDir() {
		return nil
	}
	l.folders++
	entries, err := os.ReadDir(abs)
	for i := 0; i < len(entries) && err == nil; i++ {
		if child := filepath.Join(abs, entries[i].Name()); !l.skips(child) {
			err = l.add(path.Join(name, entries[i].Name()), child)
		}
	}
	return err
}

// rotated matches what is added to the name of a log that has been rotated.
var rotated = regexp.MustCompile(`([.-][\d-]+)?(\.gz)?$`)

func (l *lister) skips(abs string) bool {
	if name := filepath.Base(abs); strings.HasPrefix(name, ".") || name == "__pycache__" || name == credentials {
		return true
	}
	_, dangling := os.Stat(abs)
	if _, err := os.Stat(filepath.Join(abs, credentials)); err == nil || errors.Is(dangling, os.ErrNotExist) {
		return true
	}
	return slices.ContainsFunc(l.skip, func(pattern string) bool {
		itself, _ := filepath.Match(pattern, abs) // A bad pattern matches nothing.
		original, _ := filepath.Match(pattern, rotated.ReplaceAllString(abs, ""))
		return itself || original || pattern == abs
	})
}

// DataPaths returns patterns for the files that a topology reads and writes, given
// the folder at which its relative paths start.
func DataPaths(g *meta.Graph, dir string) (patterns []string) {
	for _, f := range g.Files {
		if !filepath.IsAbs(f.Path) {
			f.Path = filepath.Join(dir, f.Path)
		}
		if patterns = append(patterns, f.Path); f.Write { // Further tasks number their files.
			ext := filepath.Ext(f.Path)
			patterns = append(patterns, strings.TrimSuffix(f.Path, ext)+"-[0-9]*"+ext)
		}
	}
	return patterns
}

// Shared reports whether a folder is one that collects unrelated files, as a home
// folder or /tmp does, and so must not be uploaded whole.
func Shared(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil {
		return false
	}
	shared := []string{"/", os.TempDir()}
	if home, err := os.UserHomeDir(); err == nil {
		shared = append(shared, home, filepath.Join(home, "Desktop"), filepath.Join(home, "Documents"), filepath.Join(home, "Downloads"))
	}
	return info.Mode()&os.ModeSticky != 0 || slices.ContainsFunc(shared, func(other string) bool {
		otherInfo, err := os.Stat(other)
		return err == nil && os.SameFile(info, otherInfo)
	})
}
