// Package local runs a whole topology in one process: the same worker, acker and
// log as on a cluster, with the masters' part played in memory.
package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/worker"
)

// Masters is a worker.Masters that keeps nothing beyond the process.
type Masters struct {
	id       meta.TopologyID
	graph    *meta.Graph
	logger   *slog.Logger
	onLetter func(meta.Letter)

	mu       sync.Mutex
	plan     meta.Plan
	progress map[meta.TaskName]meta.Progress
	// Files are never checked here, so their names are only numbered.
	named   int
	letters map[meta.Hash][]meta.Letter
	files   map[meta.Hash][]byte
	// logs is nil until a spout needs one.
	logs *spoutlog.Local
}

// Config returns the config of a worker that runs all of a program's tasks, and
// its masters, which must be closed after it. onLetter is given each dead letter
// and late tuple that is committed.
func Config(program *topology.Program, logger *slog.Logger, onLetter func(meta.Letter)) (worker.Config, *Masters) {
	m := &Masters{
		id: meta.TopologyID("local-" + strings.ToLower(rand.Text())), graph: &program.Graph, logger: logger, onLetter: onLetter,
		plan:     meta.Plan{Version: 1, Generation: 1, Run: 1, Active: true, Peers: []meta.Peer{{Incarnation: 1}}},
		progress: map[meta.TaskName]meta.Progress{}, letters: map[meta.Hash][]meta.Letter{}, files: map[meta.Hash][]byte{},
	}
	return worker.Config{
		Topology: m.id, Program: program, Slots: make([]meta.Slot, len(program.Graph.Tasks())), Incarnation: 1,
		Plan: m.plan, Masters: m, Logger: logger, Clock: worker.SystemClock{}, FailFast: true,
	}, m
}

func (m *Masters) name() meta.Hash {
	m.named++
	return meta.Hash(strconv.Itoa(m.named))
}

// Keep holds letters until they are committed.
func (m *Masters) Keep(_ context.Context, letters []meta.Letter) (meta.LetterFile, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	file := meta.LetterFile{Hash: m.name(), Letters: len(letters)}
	m.letters[file.Hash] = letters
	return file, nil
}

// Put keeps a copy of a state file.
func (m *Masters) Put(_ context.Context, data []byte) (meta.Hash, error) {
	data = slices.Clone(data)
	m.mu.Lock()
	defer m.mu.Unlock()
	name := m.name()
	m.files[name] = data
	return name, nil
}

// Read returns part of a state file.
func (m *Masters) Read(_ context.Context, file meta.Hash, offset, length int64) ([]byte, error) {
	m.mu.Lock()
	data := m.files[file]
	m.mu.Unlock()
	if offset+length > int64(len(data)) {
		return nil, fmt.Errorf("the state file %s has no byte %d", file, offset+length-1)
	}
	return slices.Clone(data[offset : offset+length]), nil
}

// Commit passes on the letters, trims the logs, and drops the files that are no longer named.
func (m *Masters) Commit(_ context.Context, commit meta.Commit) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, file := range commit.Letters {
		for _, l := range m.letters[file.Hash] {
			m.onLetter(l)
		}
		delete(m.letters, file.Hash)
	}
	before := m.namedFiles()
	maps.Copy(m.progress, commit.Tasks)
	after := m.namedFiles()
	maps.DeleteFunc(m.files, func(name meta.Hash, _ []byte) bool { return before[name] && !after[name] })
	for task, progress := range commit.Tasks {
		if m.logs != nil && m.graph.Component(task.Component()).Spout.HasLog() {
			m.logs.Trim(meta.LogID{Topology: m.id, Task: task}, progress.Offset)
		}
	}
	return nil
}

func (m *Masters) namedFiles() map[meta.Hash]bool {
	named := map[meta.Hash]bool{}
	for _, p := range m.progress {
		for _, f := range p.Files {
			named[f.Hash] = true
		}
	}
	return named
}

// Rewind drops all that is not committed, and starts the next run.
func (m *Masters) Rewind(context.Context, meta.Generation) (map[meta.TaskName]meta.Progress, meta.Plan, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	named := m.namedFiles()
	maps.DeleteFunc(m.files, func(name meta.Hash, _ []byte) bool { return !named[name] })
	clear(m.letters)
	m.plan.Version++
	m.plan.Generation++
	m.plan.Run = m.plan.Generation
	return maps.Clone(m.progress), m.plan, nil
}

// Deactivate returns a plan in which spouts take no more records.
func (m *Masters) Deactivate() meta.Plan {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plan.Version++
	m.plan.Active = false
	return m.plan
}

// Query reads a bolt's state as of the last commit.
func (m *Masters) Query(ctx context.Context, bolt *meta.Component, q statefile.Query, row func([]byte) error) error {
	var files []meta.StateFile
	m.mu.Lock()
	for i := range bolt.Parallelism {
		files = append(files, m.progress[meta.NameTask(bolt.Name, i)].Files...)
	}
	then := &Masters{files: maps.Clone(m.files)}
	m.mu.Unlock()
	return q.Run(ctx, then.Read, files, row)
}

// Stalled returns "": a local commit never waits.
func (*Masters) Stalled() string { return "" }

// Letters fails: a local run has no queue to redrive.
func (*Masters) Letters(context.Context, meta.LetterFile) ([]meta.Letter, error) {
	return nil, errors.New("a local run keeps no dead letters")
}

// Log returns the writer of a log in a temporary folder.
func (m *Masters) Log(task meta.TaskName) (*spoutlog.Writer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.logs == nil {
		logs, err := spoutlog.NewLocal(m.graph.DiskLimit, m.logger)
		if err != nil {
			return nil, err
		}
		m.logs = logs
	}
	return m.logs.Writer(meta.LogID{Topology: m.id, Task: task}), nil
}

// Close removes the logs.
func (m *Masters) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.logs == nil {
		return nil
	}
	return m.logs.Close()
}
