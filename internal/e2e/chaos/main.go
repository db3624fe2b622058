// Chaos counts numbers by key, rightly in managed state and wrongly in a plain map, for
// `spate chaos` to tell apart. Its argument is the folder of its output.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

const records, keys = 2000, 10

func main() {
	t := topology.New("counts")
	numbers := t.Spout("numbers", topology.Seekable(serve)).Emits("key")
	managed := t.Bolt("managed", state.Keyed(func(n *int64, in *topology.Tuple, out *topology.Emitter) error {
		*n++
		out.Emit(in.Value("key"), topology.Int(*n))
		return nil
	})).Emits("key", "count").ByFields(numbers, "key").Parallelism(2)
	t.Bolt("sink", file.Sink(file.Output{Path: filepath.Join(os.Args[1], "sink.jsonl")})).Global(managed)
	t.Bolt("last", topology.Func(func(*topology.Tuple, *topology.Emitter) error { return nil })).Global(managed)
	path := filepath.Join(os.Args[1], "plain.txt")
	t.Bolt("plain", plain(path)).Global(numbers).Writes(path)
	t.Bolt("undeclared", plain(os.DevNull)).Global(numbers)
	spate.Main(t)
}

func serve(_ context.Context, out *topology.Source) error {
	n, _ := binary.Uvarint(out.Cursor())
	for ; n < records; n++ {
		if err := out.At(binary.AppendUvarint(nil, n+1)).Emit(topology.String(fmt.Sprintf("<b>%d", n%keys))); err != nil {
			return err
		}
	}
	return nil
}

func plain(path string) topology.PerTask {
	return func(task *topology.Task) (topology.Handler, error) {
		counts := map[string]int{}
		return topology.Handler{
			Execute: func(in *topology.Tuple, _ *topology.Emitter) error {
				counts[in.String("key")]++
				return nil
			},
			Finish: func(*topology.Emitter) error {
				var text []byte
				for key, n := range counts {
					text = fmt.Appendln(text, key, n)
				}
				return os.WriteFile(task.Path(path), text, 0o600)
			},
		}, nil
	}
}
