package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/nodefile"
	"github.com/spate-stream/spate/topology"
)

// MaxLine bounds a line, in bytes. A longer one is a dead letter.
const MaxLine = format.MaxRecord

// Lines returns a spout that emits each line of a text file in the field "line".
func Lines(path string) topology.Spout { return Spout(Input{Path: path}) }

// Spout returns a logged spout that emits each record of the input once. One that
// cannot be parsed is a dead letter, with its file and line.
//
// The files of a bounded pattern are dealt among the tasks. Otherwise the tasks
// take turns at each file's records.
func Spout(in Input) topology.Spout {
	in, err := in.resolve()
	return spout{in: in, Logged: func(ctx context.Context, out *topology.Source) error {
		if err != nil {
			return err
		}
		if !isRemote(out.Task(), in.Node) {
			return in.run(ctx, localDisk{}, out)
		}
		// A node that is slow to answer may be down, and the task must not seem idle.
		remote, err := nodefile.Dial(ctx, out.Task().Node, in.Node, out.Behind)
		if err != nil {
			return err
		}
		defer remote.Close()
		return in.run(ctx, remote, out)
	}}
}

type spout struct {
	topology.Logged
	in Input
}

func (s spout) Declare(spec *topology.SpoutSpec) {
	spec.Emits(s.in.Fields...)
	path := s.in.Path
	if s.in.Follow && path != Standard {
		spec.Endless()
		path = filepath.Dir(path) // The file may be yet to come.
	}
	for isPattern(path) {
		path = filepath.Dir(path)
	}
	spec.Reads(path).OnNode(s.in.Node)
}

func (in Input) run(ctx context.Context, d disk, out *topology.Source) error {
	task := out.Task()
	pattern := task.Path(in.Path)
	if in.Path == Standard || isPipe(d, pattern) {
		return in.readPipe(ctx, out)
	}
	if isPattern(in.Path) && !filepath.IsAbs(in.Path) {
		if _, err := d.Stat(pattern); err != nil {
			pattern = filepath.Join(escape(task.Path(".")), in.Path)
		}
	}
	stored, err := in.storedCursor(out)
	if err != nil {
		return err
	}
	m := newMerge(in, d, out, stored)
	defer m.close()
	if in.Follow {
		return (&follower{merge: m, pattern: pattern}).run(ctx)
	}
	return readAll(m, pattern)
}

// storedCursor returns where the task was, or its start if the path has changed.
func (in Input) storedCursor(out *topology.Source) (cursor, error) {
	fresh := cursor{tasks: out.Task().Parallelism(), path: xxh3.HashString(in.Path)}
	encoded := out.Cursor()
	if encoded == nil {
		return fresh, nil
	}
	stored, err := decodeCursor(encoded)
	switch {
	case err != nil:
		return fresh, err
	case stored.path != fresh.path && !in.Follow:
		return fresh, nil
	case stored.tasks != fresh.tasks:
		return fresh, fmt.Errorf("the spout must keep its parallelism of %d, because each task remembers its own share of %s", stored.tasks, in.Path)
	}
	return stored, nil
}

// readPipe reads, in the first task, what has no position to come back to.
func (in Input) readPipe(ctx context.Context, out *topology.Source) error {
	if out.Task().Index() > 0 {
		return nil
	}
	name := "stdin"
	if in.Path != Standard {
		name = out.Task().Path(in.Path)
	}
	// Opening or reading a pipe cannot be interrupted, so this goroutine may
	// outlast the task until the next bytes come.
	r, w := io.Pipe()
	go func() { w.CloseWithError(in.copyPipe(w, name)) }()
	defer r.Close()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()

	s, err := in.newStream(name, waiting{r, out})
	for err == nil {
		if err = s.next(everyTurn); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = s.emit(out, nil)
		}
	}
	return err
}

func (in Input) copyPipe(w io.Writer, name string) (err error) {
	src := os.Stdin
	if in.Path != Standard {
		if src, err = os.Open(name); err != nil {
			return err
		}
		defer src.Close()
	}
	_, err = io.Copy(w, src)
	return err
}

// waiting says that a task has caught up whenever it must wait for its pipe.
type waiting struct {
	pipe io.Reader
	out  *topology.Source
}

func (w waiting) Read(p []byte) (int, error) {
	w.out.CaughtUp()
	return w.pipe.Read(p)
}
