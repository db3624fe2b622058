// Probe is the topology that the failover and soak benchmarks submit. Its one
// argument is a probe.Config in JSON.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/bench/internal/probe"
)

func main() {
	var cfg probe.Config
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &cfg) != nil {
		fmt.Fprintln(os.Stderr, "usage: probe CONFIG-JSON")
		os.Exit(2)
	}
	spate.Main(probe.Topology(cfg))
}
