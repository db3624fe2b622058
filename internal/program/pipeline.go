package program

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/pipeline/connectors"
)

var errPipelineArgs = errors.New("a pipeline file takes no arguments; give it values through ${NAME} and the environment")

func (p *Program) runPipeline(args []string) error {
	if len(args) > 0 {
		return errPipelineArgs
	}
	return connectors.NewRegistry().Run(p.target)
}

func (p *Program) describePipeline(args []string) (d workerapi.Description, err error) {
	if len(args) > 0 {
		return d, errPipelineArgs
	}
	loaded, err := connectors.NewRegistry().Load(p.target)
	if err != nil {
		return d, err
	}
	for _, warning := range loaded.Warnings() {
		p.say("warning: %s", warning)
	}
	return loaded.Describe()
}

// pack returns the path of a bundle of the files that Describe listed, and of an
// executable unless that is "".
func (p *Program) pack(executable string) (path string, err error) {
	if err := p.makeTemp(); err != nil {
		return "", err
	}
	file, err := os.Create(filepath.Join(p.temp, "bundle"))
	if err != nil {
		return "", err
	}
	if err := errors.Join(bundle.Write(file, executable, p.files), file.Close()); err != nil {
		return "", fmt.Errorf("pack %s: %w", p.target, err)
	}
	for _, name := range Uploads(p.files) {
		p.say("uploading %s", name)
	}
	return file.Name(), nil
}

// Uploads names the user's own among the files of a description.
func Uploads(files []meta.Include) (names []string) {
	for _, f := range files {
		switch {
		case f.Path == "":
		case strings.HasPrefix(f.Name, bundle.Reserved+"/"):
			names = append(names, f.Path)
		default:
			names = append(names, f.Name)
		}
	}
	return names
}
