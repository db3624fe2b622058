// Spate runs, deploys and inspects topologies, and is each node of a cluster.
// See `spate --help`.
package main

import (
	"os"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/cli"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/pipeline/connectors"
)

func main() {
	if os.Getenv(workerapi.EnvMode) == workerapi.ModeWorker && len(os.Args) == 2 && os.Args[1] == bundle.OwnWorker {
		connectors.NewRegistry().Main()
	}
	os.Exit(cli.Main())
}
