package depot

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/spate-stream/spate/internal/blob"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

const (
	// A file that no checkpoint names any longer is kept this long after it was last
	// wanted, which gives a query time to ask for it.
	keepReplaced = 4 * time.Second
	// A file that no commit has named yet is kept for both this long and this many
	// checkpoints after it was put or renewed, since the one that will name it may be held up.
	keepUnnamed, keepUnnamedFor = 2 * time.Minute, 10
	// trustFor is how long a file that matched its hash is read without checking again.
	trustFor = 30 * time.Second
)

// A vault is a master's files of managed state: a blob store for each topology.
//
// No commit may name a file that is being deleted. So the leader has a majority hold
// each new file as of the checkpoint in force, and the commit counts only directly
// after that checkpoint. A vault keeps a held file until it has seen a later one.
type vault struct {
	dir    string
	log    *slog.Logger
	checks singleflight.Group

	mu     sync.Mutex
	stores map[meta.TopologyID]*blob.Store
	marks  map[catalog.StateBlob]*mark
}

// A mark is what a vault remembers of a file. After a restart every file counts as
// new, which errs towards keeping it.
type mark struct {
	// wanted is when the file was last stored, held, leased or named, and checkpoint
	// the latest that its topology was known to have then: 0 if it was not known at all.
	wanted     time.Time
	checkpoint uint64
	// named means that a commit has named it, or was about to.
	named bool
	// checked is when the file, as it is in sound, last matched its hash.
	checked time.Time
	sound   blob.Info
}

func (m *mark) want(now time.Time, checkpoint uint64) {
	m.wanted, m.checkpoint = now, max(m.checkpoint, checkpoint)
}

// expired decides about a file that the state does not name. t is its topology, or nil.
func (m *mark) expired(t *catalog.Topology, now time.Time) bool {
	switch idle := now.Sub(m.wanted); {
	case t == nil && m.checkpoint > 0:
		return idle > keepReplaced
	case t == nil:
		return idle > keepUnused
	case t.Checkpoint <= m.checkpoint && m.named:
		return false
	case m.named:
		return idle > keepReplaced
	default:
		return idle > keepUnnamed && (t.Checkpoint >= m.checkpoint+keepUnnamedFor || len(t.Slots) == 0)
	}
}

func openVault(dir string, log *slog.Logger) (*vault, error) {
	v := &vault{dir: dir, log: log, stores: make(map[meta.TopologyID]*blob.Store), marks: make(map[catalog.StateBlob]*mark)}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return v, nil
	}
	for _, entry := range entries {
		if id := meta.TopologyID(entry.Name()); entry.IsDir() && err == nil {
			v.stores[id], err = blob.Open(filepath.Join(dir, entry.Name()))
		}
	}
	return v, err
}

func (v *vault) markLocked(file catalog.StateBlob) *mark {
	if v.marks[file] == nil {
		v.marks[file] = &mark{}
	}
	return v.marks[file]
}

func (v *vault) note(file catalog.StateBlob, change func(*mark)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(v.markLocked(file))
}

// store returns a topology's store, and makes it if need be.
func (v *vault) store(id meta.TopologyID) (*blob.Store, error) {
	if err := meta.CheckName(string(id)); err != nil {
		return nil, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.stores[id] == nil {
		store, err := blob.Open(filepath.Join(v.dir, string(id)))
		if err != nil {
			return nil, rpc.Errorf(rpc.Unavailable, "%v", err)
		}
		v.stores[id] = store
	}
	return v.stores[id], nil
}

func (v *vault) put(file catalog.StateBlob, r io.Reader) error {
	store, err := v.store(file.Topology)
	if err != nil {
		return err
	}
	if _, err := store.Put(r, file.Hash, flow.MaxStateFile); err != nil {
		return refusal(err)
	}
	if info, err := store.Stat(file.Hash); err == nil {
		v.note(file, func(m *mark) { m.checked, m.sound = time.Now(), info })
	}
	return nil
}

func (v *vault) stat(file catalog.StateBlob) (*blob.Store, blob.Info, error) {
	v.mu.Lock()
	store := v.stores[file.Topology]
	v.mu.Unlock()
	if store == nil {
		return nil, blob.Info{}, blob.ErrNotFound
	}
	info, err := store.Stat(file.Hash)
	return store, info, err
}

// open returns a file that matched its hash within the given time, and has not been
// written since. One that does not match is set aside.
func (v *vault) open(file catalog.StateBlob, trust time.Duration) (*os.File, int64, error) {
	store, info, err := v.stat(file)
	if err != nil {
		return nil, 0, err
	}
	_, err, _ = v.checks.Do(string(file.Topology)+string(file.Hash), func() (any, error) {
		if v.trusted(file, info, trust) {
			return nil, nil
		}
		checked, err := store.Get(file.Hash)
		if errors.Is(err, blob.ErrDamaged) {
			v.log.Error("a file of state was damaged; it will be copied from another master", "cause", err)
		}
		if err != nil {
			return nil, err
		}
		v.note(file, func(m *mark) { m.checked, m.sound = time.Now(), info })
		return nil, checked.Close()
	})
	if err != nil {
		return nil, 0, err
	}
	opened, err := store.Unchecked(file.Hash)
	return opened, info.Size, err
}

func (v *vault) trusted(file catalog.StateBlob, info blob.Info, trust time.Duration) (trusted bool) {
	v.note(file, func(m *mark) {
		trusted = time.Since(m.checked) < trust && m.sound.Size == info.Size && m.sound.Stored.Equal(info.Stored)
	})
	return trusted
}

// list describes every file.
func (v *vault) list() (map[catalog.StateBlob]blob.Info, error) {
	v.mu.Lock()
	stores := maps.Clone(v.stores)
	v.mu.Unlock()
	held := make(map[catalog.StateBlob]blob.Info)
	var failure error
	for id, store := range stores {
		infos, err := store.List()
		failure = cmp.Or(failure, err)
		for _, info := range infos {
			held[catalog.StateBlob{Topology: id, Hash: info.Hash}] = info
		}
	}
	return held, failure
}

// sweep deletes those of the held files that have expired, and the folders that
// purged topologies have left empty.
func (v *vault) sweep(state *catalog.State, wanted map[catalog.StateBlob]bool, held map[catalog.StateBlob]blob.Info, now time.Time) (failure error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for file := range held {
		v.markLocked(file)
	}
	inUse := make(map[meta.TopologyID]bool)
	for file, m := range v.marks {
		t := state.TopologyByID(file.Topology)
		_, named := wanted[file]
		if named || m.wanted.IsZero() {
			m.want(now, checkpointOf(t))
		}
		m.named = m.named || named
		if named || !m.expired(t, now) {
			inUse[file.Topology] = true
			continue
		}
		delete(v.marks, file)
		if _, here := held[file]; here {
			failure = cmp.Or(failure, v.stores[file.Topology].Remove(file.Hash))
		}
	}
	for id := range v.stores {
		if !inUse[id] && state.TopologyByID(id) == nil {
			delete(v.stores, id)
			failure = cmp.Or(failure, os.RemoveAll(filepath.Join(v.dir, string(id))))
		}
	}
	return failure
}

func checkpointOf(t *catalog.Topology) uint64 {
	if t == nil {
		return 0
	}
	return t.Checkpoint
}
