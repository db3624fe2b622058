package pipeline

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/internal/workerapi"
)

// Main is spate.Main for the pipeline file that is the program's argument, as in
// `spate submit ./myprogram -- pipeline.yaml`. With the argument --schema it
// prints the registry's JSON Schema.
func (r *Registry) Main() {
	var err error
	switch mode := os.Getenv(workerapi.EnvMode); {
	case mode == workerapi.ModeWorker:
		var p *Pipeline
		if p, err = r.loadUploaded(); err == nil {
			spate.Main(p.Topology)
		}
	case len(os.Args) != 2:
		fmt.Fprintf(os.Stderr, "usage: %s PIPELINE.yaml | --schema\n", os.Args[0])
		os.Exit(2)
	case os.Args[1] == "--schema":
		_, err = os.Stdout.Write(r.Schema())
	case mode == workerapi.ModeDescribe:
		err = r.describe(os.Args[1])
	default:
		err = r.Run(os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "spate:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Run runs a file in this process, and exits. It returns only if it cannot load the file.
//
// With no cluster, an http spout reads standard input, and a pipeline that has no sink
// prints its results.
func (r *Registry) Run(path string) error {
	p, err := r.loadFile(path, forLocalRun)
	if err != nil {
		return err
	}
	for _, warning := range p.Warnings() {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	if s := p.loader.stdin; s != nil {
		fmt.Fprintf(os.Stderr, "with no cluster, %s reads JSON Lines from standard input until it ends\n", s.name)
	}
	os.Unsetenv(workerapi.EnvMode)
	spate.Main(p.Topology)
	return nil
}

func (r *Registry) describe(path string) error {
	p, err := r.Load(path)
	if err != nil {
		return err
	}
	d, err := p.Describe()
	if err != nil {
		return err
	}
	return json.NewEncoder(os.NewFile(workerapi.DescribeFD, "description")).Encode(d)
}
