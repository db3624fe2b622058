package depot

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/blob"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

var stored = catalog.StateBlob{Topology: "id", Hash: meta.HashOf([]byte("state"))}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stockedVault(t *testing.T) *vault {
	v, err := openVault(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	check(t, v.put(stored, strings.NewReader("state")))
	return v
}

func stateAt(checkpoint uint64, files ...meta.StateFile) *catalog.State {
	return &catalog.State{Topologies: map[string]*catalog.Topology{"words": {
		ID: "id", Checkpoint: checkpoint, Slots: make([]catalog.Slot, 1), Progress: map[meta.TaskName]meta.Progress{"count/0": {Files: files}},
	}}}
}

func TestSweeping(t *testing.T) {
	type step struct {
		after time.Duration
		state *catalog.State
	}
	const day = 24 * time.Hour
	named, purged := stateAt(6, meta.StateFile{Hash: stored.Hash}), &catalog.State{}
	backup := stateAt(99)
	backup.Holds = catalog.Holds{"backup": {Topologies: named.Topologies}}
	// The file outlives every step but the last.
	for name, c := range map[string]struct {
		heldAt uint64
		steps  []step
	}{
		"replaced":             {0, []step{{0, named}, {day, named}, {time.Second, stateAt(7)}, {keepReplaced, stateAt(7)}}},
		"held for a commit":    {5, []step{{0, stateAt(2)}, {day, stateAt(5)}, {0, stateAt(6)}}},
		"never named":          {0, []step{{0, stateAt(1)}, {time.Minute, stateAt(60)}, {keepUnnamed, stateAt(60)}}},
		"its commit is slow":   {0, []step{{0, stateAt(1)}, {day, stateAt(2)}, {0, stateAt(11)}}},
		"read by a backup":     {0, []step{{0, named}, {day, backup}, {day, stateAt(100)}}},
		"purged":               {0, []step{{0, named}, {time.Minute, purged}}},
		"purged at once":       {5, []step{{time.Minute, purged}}},
		"put before a restore": {0, []step{{0, purged}, {keepUnused / 2, purged}, {keepUnused, purged}}},
	} {
		t.Run(name, func(t *testing.T) {
			v, now := stockedVault(t), time.Now()
			if c.heldAt > 0 {
				v.note(stored, func(m *mark) { m.wanted, m.checkpoint, m.named = now, c.heldAt, true })
			}
			for i, step := range c.steps {
				now = now.Add(step.after)
				held, err := v.list()
				check(t, err)
				check(t, v.sweep(step.state, step.state.StateBlobs(), held, now))
				if _, _, err := v.stat(stored); (err == nil) != (i < len(c.steps)-1) {
					t.Fatalf("after step %d: %v", i, err)
				}
			}
			if folders, _ := os.ReadDir(v.dir); len(v.marks) > 0 || (len(folders) == 0) != (c.steps[len(c.steps)-1].state == purged) {
				t.Errorf("it is left with %v and %v", v.marks, folders)
			}
		})
	}
}

func TestADamagedFileIsNotServed(t *testing.T) {
	v := stockedVault(t)
	path := filepath.Join(v.dir, "id", "v1", string(stored.Hash))
	check(t, os.WriteFile(path, []byte("stale"), 0o600))
	check(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Second)))
	if _, _, err := v.open(stored, trustFor); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestAFileBelongsToOneTopology(t *testing.T) {
	v := stockedVault(t)
	if _, _, err := v.open(catalog.StateBlob{Topology: "other", Hash: stored.Hash}, trustFor); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("another topology's read gave %v", err)
	}
	if err := v.put(stored, strings.NewReader("other bytes")); rpc.CodeOf(err) != rpc.Invalid {
		t.Errorf("a put with the wrong hash gave %v", err)
	}
	restarted, err := openVault(v.dir, v.log)
	check(t, err)
	file, size, err := restarted.open(stored, trustFor)
	check(t, err)
	if check(t, file.Close()); size != 5 {
		t.Errorf("it has %d bytes", size)
	}
}
