// Spate runs, deploys and inspects topologies, and is each node of a cluster.
// See `spate --help`.
package main

import (
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/internal/cli"
	"github.com/spate-stream/spate/internal/demo"
	"github.com/spate-stream/spate/internal/workerapi"
)

func main() {
	// The demo submits this same program, so that it needs nothing built.
	if os.Getenv(workerapi.EnvMode) != "" && len(os.Args) == 1 {
		spate.Main(demo.Topology())
	}
	os.Exit(cli.Main())
}
