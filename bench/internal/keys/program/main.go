// Program is the topology that the state benchmark submits. Its one argument is a
// counter.Config in JSON.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/bench/internal/keys/counter"
)

func main() {
	var cfg counter.Config
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &cfg) != nil {
		fmt.Fprintln(os.Stderr, "usage: program CONFIG-JSON")
		os.Exit(2)
	}
	spate.Main(counter.Topology(cfg))
}
