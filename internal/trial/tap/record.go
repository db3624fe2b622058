package tap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// tapped returns the bolt that runs in place of one of a program's.
func (f Folder) tapped(g *meta.Graph, name string, bolt topology.Bolt) topology.Bolt {
	diverted := map[string]string{}
	for _, file := range g.Files {
		if Diverted(g, file) {
			diverted[file.Path] = f.StandIn(g, file.Path)
		}
	}
	recorded := Recorded(g, name)
	switch bolt := bolt.(type) {
	case topology.PerTask:
		return topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
			task.Diverted = diverted
			h, err := bolt(task)
			if execute := h.Execute; recorded && execute != nil {
				j := f.newJournal(task)
				h.Close = j.closing(h.Close)
				h.Execute = func(in *topology.Tuple, out *topology.Emitter) error {
					if err := execute(in, out); err != nil {
						return err
					}
					return j.add(in)
				}
				if finish := h.Finish; finish != nil {
					h.Finish = func(out *topology.Emitter) error {
						note := f.path("rows", name, fmt.Sprint("finish.", task.Index()))
						return errors.Join(finish(out), f.replace(note, fmt.Append(nil, j.count)))
					}
				}
			}
			return h, err
		})
	case topology.Manual:
		return topology.Manual(func(task *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
			task.Diverted = diverted
			h, err := bolt(task, out)
			if execute := h.Execute; recorded && execute != nil {
				j := f.newJournal(task)
				h.Close = j.closing(h.Close)
				h.Execute = func(in *topology.Tuple) {
					if err := j.add(in); err != nil {
						task.Report(err)
					}
					execute(in)
				}
			}
			return h, err
		})
	case *topology.Managed:
		if bolt.Kind == meta.Held {
			return state.Sink{Open: f.capture}.Bolt()
		}
		tapped := *bolt
		tapped.Open = func(env flow.Env) (flow.Operator, error) {
			env.Task.Diverted = diverted
			return bolt.Open(env)
		}
		return &tapped
	}
	return bolt
}

func appendRow(buf []byte, in *topology.Tuple) ([]byte, error) {
	return append(batch.AppendObject(buf, in.Fields(), (*flow.Tuple)(in).Values()), '\n'), nil
}

// capture stands for a sink, which is never opened. Each batch is a file, so a repeat
// changes nothing, and a part's state counts its batches.
func (f Folder) capture(task *topology.Task) (state.Publisher, error) {
	return state.Publisher{
		Encode: appendRow,
		Seal: func(b *state.Batch) ([]byte, error) {
			n, _ := strconv.Atoi(string(b.State)) // The first has none.
			return fmt.Appendf(nil, "%012d", n+1), nil
		},
		Publish: func(_ context.Context, b *state.Batch) error {
			return f.replace(f.path("rows", task.Component(), fmt.Sprintf("%d.%012s.%s", b.Part, b.State, b.ID)), bytes.Join(b.Rows, nil))
		},
	}, nil
}

// A journal records one task's input. It has no buffer, since the process may be killed.
type journal struct {
	path  string
	file  *os.File
	row   []byte
	count uint64
}

func (f Folder) newJournal(task *topology.Task) *journal {
	return &journal{path: f.path("rows", task.Component(), fmt.Sprintf("%d.%d", task.Index(), time.Now().UnixNano()))}
}

func (j *journal) add(in *topology.Tuple) (err error) {
	if j.file == nil {
		if j.file, err = os.Create(j.path); err != nil {
			return err
		}
	}
	j.count++
	j.row, _ = appendRow(j.row[:0], in)
	_, err = j.file.Write(j.row)
	return err
}

// closing returns a function that closes the journal after the bolt, whose own may be nil.
func (j *journal) closing(closeBolt func() error) func() error {
	return func() (err error) {
		if closeBolt != nil {
			err = closeBolt()
		}
		if j.file != nil {
			err = errors.Join(err, j.file.Close())
		}
		return err
	}
}
