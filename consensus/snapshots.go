package consensus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/raft"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
)

// snapshots is a raft.SnapshotStore that holds the latest snapshot in memory and
// in one file. Raft's own store leaves the index and the members unchecked.
//
//	| raft.SnapshotMeta as JSON | '\n' | state | CRC-32C of all before: 4 |
type snapshots struct {
	path string

	mu    sync.Mutex
	meta  raft.SnapshotMeta // Index is 0 while there is none
	state []byte
}

var snapshotKey = []byte(snapshotFile)

func loadSnapshots(path string) (*snapshots, error) {
	s := &snapshots{path: path}
	sealed, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	data, err := unseal(snapshotKey, sealed)
	if err != nil {
		return nil, err
	}
	head, state, _ := bytes.Cut(data, []byte("\n"))
	s.state = state
	return s, json.Unmarshal(head, &s.meta)
}

func (s *snapshots) index() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.meta.Index
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meta.Index == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{new(s.meta)}, nil
}

func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id != s.meta.ID {
		return nil, nil, fmt.Errorf("snapshot %s was replaced by %s", id, s.meta.ID)
	}
	return new(s.meta), io.NopCloser(bytes.NewReader(s.state)), nil
}

func (s *snapshots) Create(v raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	return &snapshotSink{into: s, meta: raft.SnapshotMeta{
		Version: v, ID: fmt.Sprintf("%d-%d", term, index), Index: index, Term: term,
		Configuration: members, ConfigurationIndex: membersIndex,
	}}, nil
}

type snapshotSink struct {
	bytes.Buffer
	into *snapshots
	meta raft.SnapshotMeta
}

func (k *snapshotSink) ID() string    { return k.meta.ID }
func (k *snapshotSink) Cancel() error { return nil }

func (k *snapshotSink) Close() error {
	s := k.into
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.meta.Index < s.meta.Index {
		return fmt.Errorf("snapshot %s is older than %s", k.meta.ID, s.meta.ID)
	}
	k.meta.Size = int64(k.Len())
	head, err := json.Marshal(k.meta)
	if err != nil {
		return err
	}
	dir := filepath.Dir(s.path)
	fault.Point("raft.before-snapshot")
	if err := renameio.WriteFile(s.path, seal(snapshotKey, append(append(head, '\n'), k.Bytes()...)), 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	if err := disk.SyncDir(dir); err != nil {
		return err
	}
	fault.Synced(s.path)
	fault.Point("raft.after-snapshot")
	s.meta, s.state = k.meta, k.Bytes()
	return nil
}
