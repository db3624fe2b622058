// Exact is the topology with managed state that the end-to-end tests deploy. It
// counts the words of endless lines: line n has the words "w" + n%500 and n%7, of
// which the second is a number.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

var (
	bolt      = flag.String("bolt", "count", "the name of the bolt that counts")
	step      = flag.Int64("step", 1, "what each word adds to its count")
	broken    = flag.String("broken", "", "how each task fails at its start: exit or error")
	diskLimit = flag.Int64("disk-limit", topology.DefaultDiskLimit, "the topology's disk limit")
	padding   = flag.Int("padding", 0, "bytes to add to each line")
	_         = flag.String("version", "", "changes nothing but the arguments")
)

func main() {
	flag.Parse()
	t := topology.New("exact").DiskLimit(*diskLimit)
	in := t.Spout("lines", topology.Logged(lines)).Emits("n", "padding").Endless()
	words := t.Bolt("split", topology.Func(split)).Emits("word").Shuffle(in).Parallelism(3)
	t.Bolt(*bolt, state.Element[int64]{Setup: setup, Execute: count}.Keyed()).ByFields(words, "word").Parallelism(2)
	spate.Main(t)
}

// lines never goes back behind its cursor, so only the log can replay.
func lines(_ context.Context, out *topology.Source) error {
	pad := topology.Bytes(make([]byte, *padding))
	for n, _ := binary.Uvarint(out.Cursor()); ; n++ {
		if err := out.At(binary.AppendUvarint(nil, n+1)).Emit(topology.Int(n), pad); err != nil {
			return err
		}
		if n%20 == 19 {
			time.Sleep(20 * time.Millisecond)
		}
	}
}

func split(in *topology.Tuple, out *topology.Emitter) error {
	out.Emit(topology.String(fmt.Sprint("w", in.Int("n")%500)))
	out.Emit(topology.Int(in.Int("n") % 7))
	return nil
}

func setup(*topology.Task, *state.Element[int64]) error {
	switch *broken {
	case "exit":
		os.Exit(3)
	case "error":
		return errors.New("no such database")
	}
	return nil
}

func count(_ *state.Key, n *int64, _ *topology.Tuple, _ *topology.Emitter) error {
	*n += *step
	return nil
}
