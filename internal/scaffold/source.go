package scaffold

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/mod/modfile"
)

const module = "github.com/spate-stream/spate"

// SourceFolder is where a release's archive has the source, beside the command.
const SourceFolder = "source"

// A Source is a copy of Spate's module on this machine.
type Source struct {
	Dir string
	// Go is the version of Go that it needs.
	Go string
}

func findSource(given string) (Source, error) {
	if given != "" {
		return readSource(given)
	}
	for _, dir := range likelyFolders() {
		if source, err := readSource(dir); err == nil {
			return source, nil
		}
	}
	return Source{}, errors.New("a Go project needs Spate's source; give --source with your clone, or with the folder " + SourceFolder + " of the release's archive")
}

// likelyFolders lists the archive that this program came in, the clone that it
// was built from, and the working directory with its parents.
func likelyFolders() (dirs []string) {
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			dirs = append(dirs, filepath.Join(filepath.Dir(self), SourceFolder))
		}
	}
	if _, file, _, _ := runtime.Caller(0); filepath.IsAbs(file) { // It is not, with -trimpath.
		dirs = append(dirs, filepath.Join(filepath.Dir(file), "..", ".."))
	}
	for dir, err := os.Getwd(); err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

func readSource(dir string) (Source, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Source{}, err
	}
	path := filepath.Join(dir, "go.mod")
	text, err := os.ReadFile(path)
	if err != nil {
		return Source{}, fmt.Errorf("%s is not Spate's source: %w", dir, err)
	}
	file, err := modfile.ParseLax(path, text, nil)
	if err != nil {
		return Source{}, err
	}
	if file.Module == nil || file.Module.Mod.Path != module || file.Go == nil {
		return Source{}, fmt.Errorf("%s is not Spate's source: its module is not %s", dir, module)
	}
	return Source{dir, file.Go.Version}, nil
}
