// Package tap is the part of `spate chaos` that runs in the user's workers. It holds
// spouts to a pace, and records output in place of publishing it.
//
// The workers and the command share a folder:
//
//	quotas.json             how many records each spout task may have emitted
//	rows/BOLT/TASK.ORDER    what a sink or a last bolt got, as JSON Lines
//	rows/BOLT/finish.TASK   how many tuples a last bolt had got, since it was last made, at its Finish
//	files/N                 stands for the Nth file of the graph
package tap

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// envFolder has a prefix that nodes pass on to their workers.
const envFolder = "SPATE_CHAOS_TAP"

// A Folder is the absolute path that one run's workers and the command share.
type Folder string

// Active reports whether this process runs under `spate chaos`.
func Active() bool { return os.Getenv(envFolder) != "" }

// Install changes a worker's program for a trial. Outside one it does nothing.
func Install(p *topology.Program) error {
	if !Active() {
		return nil
	}
	f := Folder(os.Getenv(envFolder))
	for name, source := range p.Spouts {
		p.Spouts[name] = f.paced(source)
	}
	for name, bolt := range p.Bolts {
		p.Bolts[name] = f.tapped(&p.Graph, name, bolt)
	}
	return fault.EnrolWorker()
}

// Env returns the setting with which to start the nodes.
func (f Folder) Env() string { return envFolder + "=" + string(f) }

// Create makes the folder, with no output in it.
func (f Folder) Create(g *meta.Graph) error {
	err := os.MkdirAll(f.path("files"), 0o700)
	for _, c := range g.Components {
		if Recorded(g, c.Name) {
			err = errors.Join(err, os.MkdirAll(f.path("rows", c.Name), 0o700))
		}
	}
	return err
}

func (f Folder) path(elem ...string) string { return filepath.Join(string(f), filepath.Join(elem...)) }

// Recorded reports whether a component's input is recorded: it is a sink that holds
// its output, or a bolt with no managed state that feeds no other.
func Recorded(g *meta.Graph, name string) bool {
	c := g.Component(name)
	last := !slices.ContainsFunc(g.Edges, func(e meta.Edge) bool { return e.From == name })
	return c.State == meta.Held || c.Spout == "" && c.State == "" && last
}

// Diverted reports whether a file is written by user code, and so has a stand-in.
func Diverted(g *meta.Graph, file meta.File) bool {
	return file.Write && g.Component(file.Component).State != meta.Held
}

// StandIn returns the path that is written in place of a diverted file.
func (f Folder) StandIn(g *meta.Graph, path string) string {
	return f.path("files", strconv.Itoa(slices.IndexFunc(g.Files, func(file meta.File) bool { return file.Path == path })))
}

// Rows calls each with what a Recorded bolt got, in order for any one task.
func (f Folder) Rows(bolt string, each func(task string, row json.RawMessage) error) error {
	dir := os.DirFS(f.path("rows", bolt))
	names, _ := fs.Glob(dir, "[0-9]*") // The pattern is sound.
	for _, name := range names {
		data, err := fs.ReadFile(dir, name)
		if err != nil {
			return err
		}
		task, _, _ := strings.Cut(name, ".")
		for line := range strings.Lines(string(data)) {
			// A worker that is killed as it writes can leave part of a line.
			if row, whole := strings.CutSuffix(line, "\n"); whole {
				if err := each(task, json.RawMessage(row)); err != nil {
					return fmt.Errorf("a row of %s: %w", bolt, err)
				}
			}
		}
	}
	return nil
}

// Remembered returns how many tuples a Recorded bolt's tasks had got at their Finish,
// since they were last made. It is 0 if they have none.
func (f Folder) Remembered(bolt string) (tuples uint64) {
	dir := os.DirFS(f.path("rows", bolt))
	names, _ := fs.Glob(dir, "finish.*") // The pattern is sound.
	for _, name := range names {
		text, _ := fs.ReadFile(dir, name) // Each is whole, and none is removed.
		n, _ := strconv.ParseUint(string(text), 10, 64)
		tuples += n
	}
	return tuples
}

// RowBytes returns the size of all the rows so far.
func (f Folder) RowBytes() (total int64) {
	dir := os.DirFS(f.path("rows"))
	names, _ := fs.Glob(dir, "*/*") // The pattern is sound.
	for _, name := range names {
		if info, err := fs.Stat(dir, name); err == nil {
			total += info.Size()
		}
	}
	return total
}

// replace is atomic, and does not sync: the machine itself is not under test.
func (f Folder) replace(path string, data []byte) error {
	tmp, err := os.CreateTemp(string(f), ".new-")
	if err != nil {
		return err
	}
	_, err = tmp.Write(data)
	if err = errors.Join(err, tmp.Close()); err != nil {
		return err
	}
	return os.Rename(tmp.Name(), path)
}
