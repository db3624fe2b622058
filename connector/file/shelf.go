package file

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/spate-stream/spate/internal/nodefile"
)

// A label says whose an output file is. It is JSON, in the dotfile .NAME.spate
// beside the file, and is written before any byte that it speaks for.
type label struct {
	Format int `json:"format"`
	owner
	// Base is the spot.Offset of the file's first row. It is not 0 if the file
	// was begun anew after someone had moved or emptied it.
	Base int64 `json:"base"`
	// Head is the hash of the file's first HeadSize bytes.
	Head     uint64 `json:"head"`
	HeadSize int64  `json:"head_size"`
}

const (
	labelFormat = 1
	maxLabel    = 64 << 10
	maxPart     = 1024
)

type owner struct {
	Topology string `json:"topology"`
	Bolt     string `json:"bolt"`
	// Run is Task.Topology.
	Run string `json:"run"`
}

func (o owner) editor() nodefile.Editor {
	return nodefile.Editor(xxh3.HashString(o.Topology + "/" + o.Bolt + "/" + o.Run))
}

// A shelf writes the files of one sink.
//
// Every batch has its own place in its file, and the same bytes each time it comes.
// So a batch that is repeated does no harm, nor does a task that has been replaced
// and does not know it yet. Only other owners are shut out while a file is open, so
// that two cannot both find it empty, and a frozen task holds up no successor.
type shelf struct {
	disk  disk
	owner owner
	log   *slog.Logger
}

func labelName(name string) string {
	return filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".spate")
}

func partName(path string, part int) string {
	if part == 0 {
		return path
	}
	ext := filepath.Ext(path)
	return strings.TrimSuffix(path, ext) + "-" + strconv.Itoa(part) + ext
}

// readLabel returns the zero label if there is none, or none that makes sense.
func (s shelf) readLabel(name string) (l label, err error) {
	f, err := s.disk.Open(labelName(name))
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	} else if err != nil {
		return l, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.NewSectionReader(f, 0, maxLabel))
	if json.Unmarshal(data, &l) != nil || l.Format != labelFormat || l.Base < 0 || l.HeadSize < 0 || l.HeadSize > headSize {
		l = label{}
	}
	return l, err
}

func (s shelf) writeLabel(name string, base int64, content []byte) error {
	head := content[:min(len(content), headSize)]
	l := label{labelFormat, s.owner, base, xxh3.Hash(head), int64(len(head))}
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return s.disk.Replace(labelName(name), bytes.NewReader(append(data, '\n')))
}

// An outFile is an open output file.
type outFile struct {
	handle
	name  string
	size  int64
	label label
	// labelled means that the file starts as its label says.
	labelled bool
}

func (s shelf) open(name string) (f outFile, err error) {
	if f.handle, err = s.disk.Edit(name, s.owner.editor()); err != nil {
		return f, err
	}
	file, err := f.Info()
	f.name, f.size = name, file.Size
	if err == nil { // The label is read last, since it is written first.
		f.label, err = s.readLabel(name)
	}
	var head []byte
	if err == nil {
		head, err = f.read(0, f.label.HeadSize)
	}
	if err != nil {
		f.Close()
	}
	f.labelled = len(head) > 0 && xxh3.Hash(head) == f.label.Head
	return f, err
}

// read returns as much of a range as the file has.
func (f outFile) read(offset, n int64) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(f, offset, max(0, min(n, f.size-offset))))
}

// earlier reports whether a label is that of an earlier run of the same sink.
func (s shelf) earlier(l label) bool {
	return l.Topology == s.owner.Topology && l.Bolt == s.owner.Bolt && l.Run != s.owner.Run
}

// prepare makes path the sink's own, and removes the other parts that an earlier run left.
func (s shelf) prepare(path string) error {
	f, err := s.open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if f.label.owner == s.owner {
		return nil
	}
	if err := s.vacate(&f); err != nil {
		return err
	}
	for part := 1; part < maxPart; part++ {
		if err := s.removeEarlier(partName(path, part)); err != nil {
			return err
		}
	}
	return s.writeLabel(path, 0, nil)
}

func (s shelf) removeEarlier(name string) error {
	if l, err := s.readLabel(name); err != nil || !s.earlier(l) {
		return err
	}
	f, err := s.open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if !s.earlier(f.label) || f.size > 0 && !f.labelled {
		return nil
	}
	s.log.Info("removing the output of an earlier run", "file", name)
	return errors.Join(s.disk.Remove(name), s.disk.Remove(labelName(name)))
}

// vacate empties a file that an earlier run wrote, and refuses anyone else's.
func (s shelf) vacate(f *outFile) error {
	switch {
	case f.size == 0:
		return nil
	case !f.labelled || !s.earlier(f.label):
		return s.refuse(f)
	}
	s.log.Warn("replacing the output of an earlier run", "file", f.name)
	f.size = 0
	return errors.Join(f.Truncate(0), f.Sync())
}

func (s shelf) refuse(f *outFile) error {
	why := "exists, and this sink did not write it"
	if l := f.label; f.labelled && s.earlier(l) {
		why = "has been taken over by another run of this topology"
	} else if f.labelled && l.owner != s.owner {
		why = fmt.Sprintf("is the output of the bolt %q in the topology %q", l.Bolt, l.Topology)
	} else if l.Bolt == s.owner.Bolt && l.Topology == s.owner.Topology {
		why = "has been changed since this sink wrote it"
	}
	return fmt.Errorf("%s %s; move it away, or choose another path", f.name, why)
}

// A piece is a batch as text.
type piece struct {
	offset       int64
	header, rows []byte
	repeat       bool
}

// write puts rows in their place in a file, after the header, and syncs them.
func (s shelf) write(ctx context.Context, name string, p piece) error {
	f, err := s.open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := ctx.Err(); err != nil {
		return err
	}
	switch own, base := f.label.owner == s.owner, f.label.Base; {
	case own && f.labelled && p.offset > base:
		return s.put(&f, int64(len(p.header))+p.offset-base, p.rows, base)
	case own && p.offset < base && p.repeat:
		return nil // It is in the file that was moved away.
	case own && p.offset <= base:
	case f.size > 0 && (own || p.offset > 0):
		return s.refuse(&f)
	case p.offset > 0:
		s.log.Warn("the output file was moved or emptied, so it begins anew", "file", name)
	default:
		if err := s.vacate(&f); err != nil {
			return err
		}
	}
	return s.put(&f, 0, slices.Concat(p.header, p.rows), p.offset)
}

// put writes data at a place where the file may have some or all of it already.
func (s shelf) put(f *outFile, at int64, data []byte, base int64) error {
	there, err := f.read(at, int64(len(data)))
	switch {
	case err != nil:
		return err
	case f.size < at:
		return fmt.Errorf("%s has lost %d bytes of what this sink wrote; move it away, and a new file is begun", f.name, at-f.size)
	case couldBe(there, data):
	case !f.labelled:
		return s.refuse(f)
	default:
		if err := s.setAside(f, at); err != nil {
			return err
		}
	}
	if at == 0 && (f.size == 0 || !f.labelled || base != f.label.Base) {
		if err := s.writeLabel(f.name, base, data); err != nil {
			return err
		}
	}
	if _, err := f.WriteAt(data, at); err != nil {
		return err
	}
	return f.Sync()
}

// couldBe reports whether there is what a write of data, perhaps cut short by a
// crash, may have left.
func couldBe(there, data []byte) bool {
	for i, c := range there {
		if c != data[i] && c != 0 {
			return false
		}
	}
	return true
}

// setAside moves the end of a file to one of its own. It is what was written after
// the checkpoint to which the topology was rolled back, or what someone appended.
func (s shelf) setAside(f *outFile, from int64) error {
	aside := f.name + ".set-aside-" + strings.ToLower(rand.Text()[:8])
	if err := s.disk.Replace(aside, io.NewSectionReader(f, from, f.size-from)); err != nil {
		return err
	}
	s.log.Warn("the end of the output file is not what this topology has committed, and was set aside", "file", f.name, "bytes", f.size-from, "moved_to", aside)
	f.size = from
	return f.Truncate(from)
}
