package nodefile

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// A Grant is a clean, absolute path that a topology has declared.
//
// One for reading covers the file, or all that is in the folder. One for writing covers
// what a sink makes: the file, and those beside it whose names start with its own, but
// for a leading dot and its extension.
type Grant struct {
	Path  string
	Write bool
}

func (g Grant) covers(name string) bool {
	if !g.Write {
		rel, err := filepath.Rel(g.Path, name)
		return err == nil && filepath.IsLocal(rel)
	}
	base, stem := filepath.Base(name), strings.TrimSuffix(filepath.Base(g.Path), filepath.Ext(g.Path))
	alike := func(base string) bool {
		return strings.HasPrefix(base, filepath.Base(g.Path)) || strings.HasPrefix(base, stem+"-")
	}
	return filepath.Dir(name) == filepath.Dir(g.Path) && (alike(base) || alike(strings.TrimPrefix(base, ".")))
}

type server struct {
	disk   Local
	grants []Grant
	files  map[uint64]Handle
	last   uint64
	buf    []byte
}

// Serve answers one session with the rights of this process, until in ends.
func Serve(in io.Reader, out io.Writer, grants []Grant) error {
	s := &server{grants: grants, files: map[uint64]Handle{}}
	defer func() {
		for _, f := range s.files {
			f.Close()
		}
	}()
	for dec, enc := gob.NewDecoder(in), gob.NewEncoder(out); ; {
		var r request
		if err := dec.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		serve := s.serveFile
		if r.File == 0 {
			serve = s.serveName
		}
		answer, err := serve(r)
		if err := enc.Encode(answer.with(err)); err != nil {
			return err
		}
	}
}

func (s *server) allows(name string, write bool) bool {
	return slices.ContainsFunc(s.grants, func(g Grant) bool { return (g.Write || !write) && g.covers(name) })
}

func (s *server) serveName(r request) (answer reply, err error) {
	name := filepath.Clean(r.Name)
	if r.Op == opGlob {
		answer.Names, err = s.disk.Glob(name)
		answer.Names = slices.DeleteFunc(answer.Names, func(name string) bool { return !s.allows(name, false) })
		return answer, err
	}
	if !s.allows(name, r.Op != opStat && r.Op != opOpen) {
		return answer, fmt.Errorf("%s is not among the files that the topology has tied to this node: %w", name, fs.ErrPermission)
	}
	open := s.disk.Open
	switch r.Op {
	case opStat:
		answer.Info, err = s.disk.Stat(name)
		return answer, err
	case opRemove:
		return answer, s.disk.Remove(name)
	case opOpen:
	case opEdit:
		open = func(name string) (Handle, error) { return s.disk.Edit(name, r.Editor) }
	case opStage:
		open = func(name string) (Handle, error) { return stage(name) }
	default:
		return answer, fmt.Errorf("operation %d needs a file", r.Op)
	}
	if file, err := s.disk.Stat(name); err == nil && !file.Kind.IsRegular() {
		return answer, fmt.Errorf("%s is not a regular file, and a node serves no other kind", name)
	}
	if len(s.files) == maxOpen {
		return answer, fmt.Errorf("a task may have at most %d of a node's files open", maxOpen)
	}
	f, err := open(name)
	if err == nil {
		s.last++
		answer.File, s.files[s.last] = s.last, f
	}
	return answer, err
}

func (s *server) serveFile(r request) (answer reply, err error) {
	f := s.files[r.File]
	pending, isStaged := f.(staged)
	switch {
	case f == nil:
		err = fs.ErrClosed
	case r.Op == opRead && r.Size >= 0 && r.Size <= maxData:
		var n int
		s.buf = slices.Grow(s.buf[:0], r.Size)
		n, err = f.ReadAt(s.buf[:r.Size], r.Offset)
		answer.Data = s.buf[:n]
	case r.Op == opWrite:
		_, err = f.WriteAt(r.Data, r.Offset)
	case r.Op == opInfo:
		answer.Info, err = f.Info()
	case r.Op == opTruncate:
		err = f.Truncate(r.Offset)
	case r.Op == opSync:
		err = f.Sync()
	case r.Op == opCommit && isStaged:
		err = pending.commit()
	case r.Op == opClose:
		delete(s.files, r.File)
		err = f.Close()
	default:
		err = fs.ErrInvalid
	}
	return answer, err
}
