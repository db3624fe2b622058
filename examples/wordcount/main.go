// Wordcount counts the words of a text file.
//
//	go run ./examples/wordcount --input book.txt --output counts.tsv
package main

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

func main() {
	input := flag.String("input", "", "the text `file` to read")
	output := flag.String("output", "", "the `file` to write, with a line of word, tab and count for each word")
	repeat := flag.Int("repeat", 0, "serve the input from memory `n` times, as a seekable source")
	logged := flag.Bool("logged", false, "with --repeat, put every line through the spout log too")
	flag.Parse()
	if *input == "" || *output == "" || *repeat < 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	lines := file.Lines(*input)
	if *repeat > 0 {
		lines = repeated(*input, *repeat, *logged)
	}
	spate.Main(wordcount(lines, *output))
}

func wordcount(source topology.Spout, output string) *topology.Topology {
	t := topology.New("wordcount")
	lines := t.Spout("lines", source).Parallelism(2)
	words := t.Bolt("split", topology.Func(split)).Emits("word").None(lines)
	counts := t.Bolt("count", count.Keyed()).Emits("word", "count").ByFields(words, "word").Parallelism(2)
	t.Bolt("write", write(output)).Global(counts).Writes(output)
	return t
}

func split(in *topology.Tuple, out *topology.Emitter) error {
	for word := range strings.FieldsSeq(in.String("line")) {
		out.Emit(topology.String(word))
	}
	return nil
}

// count keeps a total for each word, and emits it at the end of the input.
var count = state.Element[int64]{
	Execute: func(_ *state.Key, n *int64, _ *topology.Tuple, _ *topology.Emitter) error {
		*n++
		return nil
	},
	Finish: func(word *state.Key, n *int64, out *topology.Emitter) error {
		out.Emit(word.Value(), topology.Int(*n))
		return nil
	},
}

// write gathers the totals, and replaces the output file once it has them all. It
// needs no managed state: they come after the last word, with no checkpoint among them.
func write(path string) topology.PerTask {
	return func(task *topology.Task) (topology.Handler, error) {
		var lines []string
		return topology.Handler{
			Execute: func(in *topology.Tuple, _ *topology.Emitter) error {
				lines = append(lines, in.String("word")+"\t"+strconv.FormatInt(in.Int("count"), 10)+"\n")
				return nil
			},
			Finish: func(*topology.Emitter) error {
				slices.Sort(lines)
				return renameio.WriteFile(task.Path(path), []byte(strings.Join(lines, "")), 0o644)
			},
		}, nil
	}
}
