// Multilang prints the words of a file, which a bolt in another language splits.
// Run it in this folder, with that language's library installed as docs/multilang.md says:
//
//	go run . --language python --input FILE
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/topology"
)

var commands = map[string]multilang.Command{
	"python":     multilang.Run("python3", "python/split.py"),
	"ruby":       multilang.Run("ruby", "ruby/split.rb"),
	"javascript": multilang.Run("node", "javascript/split.js"),
	"java":       multilang.Run("java", "java/Split.java"),
	"clojure":    multilang.Run("java", "clojure.main", "clojure/split.clj"),
}

func main() {
	language := flag.String("language", "python", "python, ruby, javascript, java or clojure")
	input := flag.String("input", "main.go", "the text `file` to split")
	flag.Parse()
	command, ok := commands[*language]
	if !ok {
		log.Fatalf("there is no example in %q", *language)
	}
	spate.Main(splitWords(file.Lines(*input), command, os.Stdout))
}

func splitWords(source topology.Spout, command multilang.Command, w io.Writer) *topology.Topology {
	t := topology.New("multilang")
	lines := t.Spout("lines", source)
	words := t.Bolt("split", multilang.Bolt(command)).Emits("word").Shuffle(lines)
	t.Bolt("print", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		_, err := fmt.Fprintln(w, in.String("word"))
		return err
	})).Shuffle(words)
	return t
}
