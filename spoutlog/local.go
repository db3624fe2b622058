package spoutlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"sync"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const localNode meta.NodeName = "local"

// Local is a keeper and its masters in one process. It keeps one copy of each
// log, in a temporary directory.
type Local struct {
	dir     string
	logger  *slog.Logger
	masters *localMasters
	serving sync.WaitGroup
}

// NewLocal starts a Local. A diskLimit of 0 is no limit, and the logger may be nil.
func NewLocal(diskLimit int64, logger *slog.Logger) (*Local, error) {
	dir, err := os.MkdirTemp("", "spate-log-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for the spout logs: %w", err)
	}
	l := &Local{dir: dir, logger: logger, masters: &localMasters{diskLimit: diskLimit}}
	l.masters.keeper, err = OpenKeeper(KeeperConfig{Dir: dir, Node: localNode, Masters: l.masters, Dial: l.dial, Logger: logger})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return l, nil
}

// Writer returns a Writer that has yet to be opened.
func (l *Local) Writer(log meta.LogID) *Writer {
	return NewWriter(WriterConfig{Log: log, Masters: l.masters, Dial: l.dial, Logger: l.logger})
}

// Trim records a checkpoint, and frees the space below it shortly after.
func (l *Local) Trim(log meta.LogID, offset meta.Offset) {
	m := l.masters
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set(log, m.state(log).Trim(offset))
}

// Close stops the keeper and removes the directory. Close the Writers first.
func (l *Local) Close() error {
	err := l.masters.keeper.Close()
	l.serving.Wait()
	return errors.Join(err, os.RemoveAll(l.dir))
}

func (l *Local) dial(context.Context, logmeta.Member) (net.Conn, error) {
	client, server := net.Pipe()
	l.serving.Go(func() { l.masters.keeper.Serve(server, func(meta.TopologyID) bool { return true }) })
	return client, nil
}

type localMasters struct {
	keeper    *Keeper
	diskLimit int64

	mu   sync.Mutex
	view logmeta.View // shared with the keeper, so its maps are never changed
}

func (m *localMasters) Layout(_ context.Context, log meta.LogID) (logmeta.Layout, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return logmeta.Layout{Cluster: m.cluster(), State: m.state(log)}, nil
}

func (m *localMasters) Change(_ context.Context, log meta.LogID, change logmeta.Change) (logmeta.Layout, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state, err := m.state(log).Apply(change, 1)
	if err != nil {
		return logmeta.Layout{}, err
	}
	m.set(log, state)
	return logmeta.Layout{Cluster: m.cluster(), State: state}, nil
}

func (m *localMasters) cluster() logmeta.Cluster {
	self := logmeta.Member{Keeper: logmeta.Keeper{Node: localNode, Disk: m.keeper.Disk()}}
	return logmeta.Cluster{Version: m.view.Version, Copies: 1, Members: []logmeta.Member{self}}
}

func (m *localMasters) state(log meta.LogID) logmeta.State {
	return m.view.Topologies[log.Topology].Logs[log.Task]
}

func (m *localMasters) set(log meta.LogID, state logmeta.State) {
	logs := map[meta.TaskName]logmeta.State{}
	maps.Copy(logs, m.view.Topologies[log.Topology].Logs)
	logs[log.Task] = state
	topologies := map[meta.TopologyID]logmeta.Topology{}
	maps.Copy(topologies, m.view.Topologies)
	topologies[log.Topology] = logmeta.Topology{DiskLimit: m.diskLimit, Logs: logs}
	m.view.Version++
	m.view = logmeta.View{Cluster: m.cluster(), Topologies: topologies}
	m.keeper.Observe(m.view)
}
