// Package local runs a whole topology in one process: the same worker, acker and
// log as on a cluster, with the masters' part played in memory.
package local

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/worker"
)

const topologyID = "local"

// Masters is a worker.Masters that keeps nothing beyond the run.
type Masters struct {
	graph    *meta.Graph
	logger   *slog.Logger
	onLetter func(meta.Letter)

	mu sync.Mutex
	// logs is nil until a spout needs one.
	logs *spoutlog.Local
}

// Config returns the config of a worker that runs all of a program's tasks, and
// its masters, which must be closed after it. onLetter is given each dead letter.
func Config(program *topology.Program, logger *slog.Logger, onLetter func(meta.Letter)) (worker.Config, *Masters) {
	m := &Masters{graph: &program.Graph, logger: logger, onLetter: onLetter}
	return worker.Config{
		Program: program, Slots: make([]meta.Slot, len(program.Graph.Tasks())), Incarnation: 1,
		Plan:    meta.Plan{Version: 1, Generation: 1, Active: true, Peers: []meta.Peer{{Incarnation: 1}}},
		Masters: m, Logger: logger, Clock: worker.SystemClock{}, FailFast: true,
	}, m
}

// Commit passes on the letters, and trims the logs.
func (m *Masters) Commit(_ context.Context, commit meta.Commit, letters []meta.Letter) error {
	for _, l := range letters {
		m.onLetter(l)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for task, progress := range commit.Tasks {
		if m.logs != nil && m.graph.Component(task.Component()).Spout.HasLog() {
			m.logs.Trim(meta.LogID{Topology: topologyID, Task: task}, progress.Offset)
		}
	}
	return nil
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
	return m.logs.Writer(meta.LogID{Topology: topologyID, Task: task}), nil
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
