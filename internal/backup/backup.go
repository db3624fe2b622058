// Package backup copies a cluster's topologies into an archive while they run,
// and restores them onto another. The archive's items are, in order:
//
//	the manifest, as JSON
//	for each topology by name, and each of its logs by task: spoutlog.Export's chunks
//	the programs, dead letters and late records, by hash
//	for each topology, its files of state, by hash
package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/backup/archive"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/depot"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/spoutlog"
)

// A Node makes and restores backups. It needs no particular role.
type Node struct {
	Link  *uplink.Uplink
	Depot *depot.Depot
}

type manifest struct {
	Cluster string    `json:"cluster"`
	Taken   time.Time `json:"taken"`
	// Level is the catalog's. Runtimes are those of the nodes that ran the code.
	Level      int                          `json:"level"`
	Runtimes   []runtime                    `json:"runtimes"`
	Topologies map[string]*catalog.Topology `json:"topologies"`
}

// A runtime is what a program must have been built for.
type runtime struct {
	Platform string `json:"platform"`
	Protocol int    `json:"protocol"`
}

func (r runtime) String() string { return fmt.Sprintf("%s with protocol %d", r.Platform, r.Protocol) }

func runtimes(state *catalog.State) []runtime {
	var all []runtime
	for _, n := range state.SortedNodes(nil) {
		if r := (runtime{n.Platform, n.Protocol}); n.Worker && !slices.Contains(all, r) {
			all = append(all, r)
		}
	}
	return all
}

func (m *manifest) state() *catalog.State { return &catalog.State{Topologies: m.Topologies} }

func (m *manifest) blobs() []meta.Hash { return slices.Sorted(maps.Keys(m.state().Blobs())) }

// eachLog visits the logs in the archive's order, with the offset of each one's checkpoint.
func (m *manifest) eachLog(visit func(meta.LogID, meta.Offset) error) error {
	for _, t := range m.state().SortedTopologies() {
		for _, task := range slices.Sorted(maps.Keys(t.Logs)) {
			if err := visit(meta.LogID{Topology: t.ID, Task: task}, t.Logs[task].Trimmed); err != nil {
				return fmt.Errorf("%s: %w", t.Name, err)
			}
		}
	}
	return nil
}

// eachFile visits the files of state in the archive's order.
func (m *manifest) eachFile(visit func(meta.TopologyID, meta.StateFile) error) error {
	for _, t := range m.state().SortedTopologies() {
		files := slices.SortedFunc(t.StateFiles(), func(a, b meta.StateFile) int { return cmp.Compare(a.Hash, b.Hash) })
		for _, file := range slices.CompactFunc(files, func(a, b meta.StateFile) bool { return a.Hash == b.Hash }) {
			if err := visit(t.ID, file); err != nil {
				return fmt.Errorf("the state of %s: %w", t.Name, err)
			}
		}
	}
	return nil
}

// Backup writes an archive that holds every record accepted before the call. It
// returns an error only if it has written nothing: a later one is in the archive.
func (n Node) Backup(ctx context.Context, out io.Writer) error {
	h, err := n.begin(ctx, catalog.BeginBackup)
	if err != nil {
		return err
	}
	defer h.end()
	state := n.Link.View.State()
	held, ok := state.Holds[h.id]
	if !ok {
		return errLapsed
	}
	m := &manifest{Cluster: state.Cluster, Taken: time.Now().UTC(), Level: state.Level, Runtimes: runtimes(state), Topologies: map[string]*catalog.Topology{}}
	for name, t := range held.Topologies {
		m.Topologies[name] = t.Portable()
	}
	w := archive.NewWriter(out)
	_ = w.Close(n.write(h, m, w)) // It fails only when the reader has gone.
	return nil
}

func (n Node) write(h *hold, m *manifest, w *archive.Writer) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := w.Item(data); err != nil {
		return err
	}
	// Logs come first, because they fill while they are held.
	err = m.eachLog(func(log meta.LogID, from meta.Offset) error {
		return spoutlog.Export(h.ctx, h.writer(log), from, w.Item)
	})
	if err != nil {
		return err
	}
	if err := h.step(catalog.Transfer{Step: catalog.ReleaseLogs}); err != nil {
		return err
	}
	for _, hash := range m.blobs() {
		blob, err := n.Depot.Reader(h.ctx, hash)
		if err != nil {
			return err
		}
		if err := copyBlob(w, blob, hash); err != nil {
			return err
		}
	}
	return m.eachFile(func(id meta.TopologyID, file meta.StateFile) error {
		blob, err := n.Depot.ReadState(h.ctx, id, file.Hash, 0, depot.ToEnd)
		if err != nil {
			return err
		}
		return copyBlob(w, blob, file.Hash)
	})
}

func copyBlob(w *archive.Writer, blob io.ReadCloser, hash meta.Hash) error {
	defer blob.Close()
	sum := sha256.New()
	if _, err := io.Copy(w, io.TeeReader(blob, sum)); err != nil {
		return fmt.Errorf("copy the blob %s: %w", hash, err)
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != string(hash) {
		return fmt.Errorf("the blob %s came with the hash %s", hash, got)
	}
	return w.EndItem()
}
