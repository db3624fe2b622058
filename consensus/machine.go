package consensus

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

const (
	historyLength = 64
	// A follower with a diverged tail can be sent one snapshot after another, and
	// never take an entry again. This many in a row give it away.
	restoresWhenStuck = 5
)

// A version is the state after the command at Index.
type version[S any] struct {
	Index uint64 `json:"index"`
	State S      `json:"state"`
}

// Persist and Release make a version a raft.FSMSnapshot.
func (v version[S]) Persist(sink raft.SnapshotSink) error {
	if err := json.NewEncoder(sink).Encode(v); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return nil
}

func (version[S]) Release() {}

// A machine is a raft.FSM. Raft calls it from one goroutine.
type machine[S, C, R any] struct {
	apply   Apply[S, C, R]
	publish func(uint64, S)
	fail    func(error)
	stuck   func()

	halted   error // why no more may be applied
	restores int   // of the same snapshot, with no command between

	mu      sync.Mutex
	history []version[S]
}

func (m *machine[S, C, R]) latest() version[S] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.history) == 0 {
		return version[S]{}
	}
	return m.history[len(m.history)-1]
}

func (m *machine[S, C, R]) advance(v version[S]) {
	m.mu.Lock()
	if len(m.history) == historyLength {
		m.history = slices.Delete(m.history, 0, 1)
	}
	m.history = append(m.history, v)
	m.mu.Unlock()
	m.publish(v.Index, v.State)
}

func (m *machine[S, C, R]) Apply(entry *raft.Log) any {
	if m.halted != nil {
		return nil
	}
	var command C
	if err := decodeStrictly(bytes.NewReader(entry.Data), &command); err != nil {
		// Skipping it would fork the state.
		m.halted = fmt.Errorf("this release does not know Raft entry %d; upgrade this node: %w", entry.Index, err)
		m.fail(m.halted)
		return nil
	}
	m.restores = 0
	state, result := m.apply(m.latest().State, command)
	m.advance(version[S]{entry.Index, state})
	return result
}

func (m *machine[S, C, R]) Snapshot() (raft.FSMSnapshot, error) { return m.latest(), m.halted }

func (m *machine[S, C, R]) Restore(r io.ReadCloser) error {
	var v version[S]
	if err := decodeStrictly(r, &v); err != nil {
		m.halted = fmt.Errorf("this release cannot read the Raft snapshot; upgrade this node: %w", err)
		m.fail(m.halted)
		return m.halted
	}
	if v.Index != m.latest().Index {
		m.restores = 0
	}
	if m.restores++; m.restores == restoresWhenStuck {
		m.stuck()
	}
	m.advance(v)
	return nil
}

func decodeStrictly[T any](r io.Reader, into *T) error {
	dec := json.NewDecoder(r)
	dec.DisallowUnknownFields()
	return dec.Decode(into)
}

// A Hash is the SHA-256 of the state after the command at Index.
type Hash struct {
	Index uint64
	Sum   string
}

// Hashes covers this member's latest states, oldest first. All members must
// agree at equal indexes.
func (g *Group[S, C, R]) Hashes() ([]Hash, error) {
	g.machine.mu.Lock()
	history := slices.Clone(g.machine.history)
	g.machine.mu.Unlock()
	hashes := make([]Hash, len(history))
	for i, v := range history {
		sum := sha256.New()
		if err := json.NewEncoder(sum).Encode(v.State); err != nil {
			return nil, fmt.Errorf("hash the state: %w", err)
		}
		hashes[i] = Hash{Index: v.Index, Sum: hex.EncodeToString(sum.Sum(nil))}
	}
	return hashes, nil
}
