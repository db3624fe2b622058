package subject

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spate-stream/spate/jepsen/history"
)

// A Dir is the folder of a run's journals.
type Dir string

// Delivered is written by the stateless topology's sink, before it acks.
func (d Dir) Delivered() Journal[history.Record] { return journal[history.Record](d, "delivered") }

// Confirmed is written by the logged spout.
func (d Dir) Confirmed() Journal[history.Confirmation] {
	return journal[history.Confirmation](d, "confirmed")
}

// Held is written by the sink of the keyed state.
func (d Dir) Held() Journal[history.Batch[history.Placed]] {
	return journal[history.Batch[history.Placed]](d, "held")
}

// Results is written by the sink of the windows.
func (d Dir) Results() Journal[history.Batch[history.Result]] {
	return journal[history.Batch[history.Result]](d, "results")
}

// limit is written once by the harness: the number of records at which the spouts end.
func (d Dir) limit() Journal[int] { return journal[int](d, "limit") }

// A Journal is the path of a file that any process may append to. Each line is a JSON list of T.
type Journal[T any] string

func journal[T any](d Dir, name string) Journal[T] {
	return Journal[T](filepath.Join(string(d), name+".jsonl"))
}

func (j Journal[T]) add(items ...T) error {
	if len(items) == 0 {
		return nil
	}
	line, err := json.Marshal(items)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(string(j), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append([]byte{'\n'}, line...)) // The newline ends any line that a kill has torn.
	return errors.Join(err, file.Close())
}

// Read returns all that was added.
func (j Journal[T]) Read() (all []T, err error) {
	data, err := os.ReadFile(string(j))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range bytes.Lines(data) {
		var items []T
		if json.Unmarshal(line, &items) == nil {
			all = append(all, items...)
		}
	}
	return all, err
}
