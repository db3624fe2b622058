// Spate runs, deploys and inspects topologies, and is each node of a cluster.
// See `spate --help`.
package main

import (
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/cli"
	"github.com/spate-stream/spate/internal/demo"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/pipeline/connectors"
)

func main() {
	switch mode := os.Getenv(workerapi.EnvMode); {
	case mode == workerapi.ModeWorker && len(os.Args) == 2 && os.Args[1] == bundle.OwnWorker:
		connectors.NewRegistry().Main()
	case mode != "" && len(os.Args) == 1: // The demo submits this same program, so that it needs nothing built.
		spate.Main(demo.Topology())
	}
	os.Exit(cli.Main())
}
