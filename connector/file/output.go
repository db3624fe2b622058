package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/nodefile"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// An Output says where and how to write.
type Output struct {
	// Path is a file, or Standard. With several tasks, the others write beside it:
	// out.csv, out-1.csv and so on, with gaps in the numbers.
	Path string
	// Node, if set, names the worker node on which to write, wherever the tasks run.
	// While it is down they wait.
	Node string
	// Format is format.JSONL by default.
	Format format.Writable
	// Fields are the members to write; see format.NewWriter.
	Fields []string
}

// Validate reports what is wrong with the settings, without looking at any file.
func (out Output) Validate() error {
	if out.Path == "" {
		return errors.New("the path is empty")
	}
	if err := checkNode(out.Node, out.Path); err != nil {
		return err
	}
	if readable, ok := out.Format.(format.CSV); ok {
		_, err := readable.NewParser(nil)
		return err
	}
	return nil
}

// Sink returns a bolt that writes each tuple to a file exactly once, when it is
// committed. It replaces what an earlier run of the same bolt and topology wrote
// there, and refuses any other file that is not empty.
func Sink(out Output) topology.Bolt {
	if out.Format == nil {
		out.Format = format.JSONL{}
	}
	var mistakes []string
	if err := out.Validate(); err != nil {
		mistakes = []string{err.Error()}
	}
	p := &pipe{written: map[int]int64{}}
	return sink{out: out, Bolt: state.Sink{
		Open: func(task *topology.Task) (state.Publisher, error) { return out.open(localDisk{}, task, p) },
		// Only a table's rows can turn out not to fit.
		Rejects:  out.table() != nil,
		Settings: map[string]string{"format": out.layout()},
		Mistakes: mistakes,
	}.Bolt()}
}

type sink struct {
	topology.Bolt
	out Output
}

func (s sink) Declare(spec *topology.BoltSpec) { spec.Writes(s.out.Path).OnNode(s.out.Node) }

// table returns the format if its columns come from a file's first records.
func (out Output) table() format.Tabular {
	if table, ok := out.Format.(format.Tabular); ok && len(out.Fields) == 0 {
		return table
	}
	return nil
}

// layout describes what must not change within one file.
func (out Output) layout() string {
	if csv, ok := out.Format.(format.CSV); ok {
		return fmt.Sprintf("csv with delimiter %q, decimal mark %q, verbatim %t and fields %q", csv.Delimiter, csv.Decimal, csv.Verbatim, out.Fields)
	}
	return fmt.Sprintf("%T", out.Format)
}

// A spot is where a batch goes, and is its state.Batch.State, as JSON.
type spot struct {
	Path string `json:"path"`
	// Offset counts the bytes of all earlier rows, and not the header.
	Offset  int64    `json:"offset"`
	Columns []string `json:"columns,omitempty"`
}

// A publisher is one task of a sink.
type publisher struct {
	Output
	path   string
	shelf  shelf
	pipe   *pipe // nil for a file
	writer *format.Writer
	task   *topology.Task
	// remote is the shelf's disk, if that is another node's.
	remote *nodefile.Remote
	// Seal and Publish each have a buffer, since they run at the same time.
	sealed, published []byte
}

func (out Output) open(d disk, task *topology.Task, toPipe *pipe) (state.Publisher, error) {
	p := &publisher{
		Output: out, task: task, path: task.Path(out.Path), writer: format.NewWriter(out.Format, out.Fields),
		shelf: shelf{d, owner{task.Graph.Name, task.Component(), task.Topology()}, task.Logger()},
	}
	if out.Path == Standard {
		p.path = Standard
	}
	if !isRemote(task, out.Node) && isPipe(d, p.path) {
		p.pipe = toPipe
	} else if task.Index() == 0 {
		// No task publishes before this one has passed a checkpoint.
		err := p.connect()
		if err == nil {
			err = p.shelf.prepare(p.path)
		}
		if err != nil {
			return state.Publisher{}, errors.Join(err, p.close())
		}
	}
	return state.Publisher{Encode: p.encode, Seal: p.seal, Publish: p.publish, Close: p.close}, nil
}

// connect gives the shelf a way to its node, if it needs one and has none that works.
func (p *publisher) connect() (err error) {
	if !isRemote(p.task, p.Node) || p.remote != nil && p.remote.Err() == nil {
		return nil
	}
	p.remote, err = nodefile.Dial(p.task.Context(), p.task.Node, p.Node, func() {})
	p.shelf.disk = p.remote
	return err
}

func (p *publisher) close() error {
	if p.remote != nil {
		p.remote.Close()
	}
	return nil
}

// encode makes a row: a line, or for a table the members, since which columns the
// file has is known only with the batch.
func (p *publisher) encode(buf []byte, in *topology.Tuple) ([]byte, error) {
	if p.table() != nil {
		return appendMembers(buf, p.writer.Members(in)), nil
	}
	buf, err := p.writer.Append(buf, in)
	if err != nil {
		return buf, topology.Reject(err)
	}
	return append(buf, '\n'), nil
}

func (p *publisher) seal(b *state.Batch) (next []byte, err error) {
	var at spot
	if b.State != nil {
		if err := json.Unmarshal(b.State, &at); err != nil {
			return nil, fmt.Errorf("the sink's stored position: %w", err)
		}
	}
	if at.Path != p.path {
		at = spot{Path: p.path}
		if p.table() != nil {
			at.Columns = columnsOf(b.Rows)
		} else if _, ok := p.Format.(format.Tabular); ok {
			at.Columns = p.Fields
		}
		if b.State, err = json.Marshal(at); err != nil {
			return nil, err
		}
	}
	p.sealed = p.render(p.sealed[:0], b.Rows, at.Columns, func(int, error) {})
	at.Offset += int64(len(p.sealed))
	return json.Marshal(at)
}

// render appends the lines of rows.
func (p *publisher) render(buf []byte, rows [][]byte, columns []string, reject func(row int, reason error)) []byte {
	if p.table() == nil {
		for _, row := range rows {
			buf = append(buf, row...)
		}
		return buf
	}
	w := format.NewWriter(p.Format, columns)
	var members []format.Member
	for i, row := range rows {
		members = decodeMembers(members[:0], row)
		err := checkColumns(members, columns)
		if err == nil {
			buf, err = w.AppendMembers(buf, members)
		}
		if err != nil {
			reject(i, err)
		} else {
			buf = append(buf, '\n')
		}
	}
	return buf
}

func (p *publisher) publish(ctx context.Context, b *state.Batch) error {
	var at spot
	if err := json.Unmarshal(b.State, &at); err != nil {
		return fmt.Errorf("the sink's stored position: %w", err)
	}
	var header []byte
	if table, ok := p.Format.(format.Tabular); ok {
		header = append(table.AppendHeader(nil, at.Columns), '\n')
	}
	p.published = p.render(p.published[:0], b.Rows, at.Columns, b.Reject)
	if p.pipe != nil {
		return p.pipe.write(b.Part, at, header, p.published)
	}
	if err := p.connect(); err != nil {
		return err
	}
	return p.shelf.write(ctx, partName(at.Path, b.Part), piece{at.Offset, header, p.published, b.Repeat})
}

// A pipe is an output that cannot be read back. All tasks of a process share it,
// and it outlives their rewinds.
type pipe struct {
	mu   sync.Mutex
	file *os.File
	// written has the offset that each part has reached.
	written map[int]int64
	header  []byte
}

func (p *pipe) write(part int, at spot, header, rows []byte) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file == nil && at.Path == Standard {
		p.file = os.Stdout
	} else if p.file == nil {
		if p.file, err = os.OpenFile(at.Path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return err
		}
	}
	done := min(max(p.written[part]-at.Offset, 0), int64(len(rows)))
	if done == int64(len(rows)) {
		return nil
	}
	if !bytes.Equal(header, p.header) {
		if _, err := p.file.Write(header); err != nil {
			return err
		}
		p.header = header
	}
	n, err := p.file.Write(rows[done:])
	p.written[part] = at.Offset + done + int64(n)
	return err
}
