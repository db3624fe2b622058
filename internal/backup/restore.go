package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/backup/archive"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// maxItemBytes bounds what is held in memory: the manifest, or a file of state.
const maxItemBytes = client.MaxCodeBytes

// Restore adds an archive's topologies to the cluster: all of them, once it has read
// the archive to its end, or none. Repeating it with the same request id is harmless.
func (n Node) Restore(ctx context.Context, request string, in io.Reader) (client.Restored, error) {
	var none client.Restored
	r, err := archive.NewReader(in)
	if err != nil {
		return none, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	m, err := readManifest(r)
	if err != nil {
		return none, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	h, err := n.begin(ctx, catalog.BeginRestore)
	if err != nil {
		return none, err
	}
	defer h.end()
	if err := m.fits(n.Link.View.State()); err != nil {
		return none, rpc.Errorf(rpc.Conflict, "%v", err)
	}
	// No code here is temporary: a client must not send a large archive again and again.
	switch err := n.stage(h, request, m, r); {
	case r.Err() != nil:
		return none, rpc.Errorf(rpc.Invalid, "%v", r.Err())
	case rpc.CodeOf(err) == rpc.Invalid:
		return none, rpc.Errorf(rpc.Invalid, "%v: %v", archive.ErrDamaged, err)
	case err != nil:
		return none, rpc.Errorf(rpc.Conflict, "nothing was restored: %v", err)
	}
	h.stopRenewing()
	if err := h.propose(ctx, request, catalog.Transfer{Step: catalog.Install}); err != nil {
		return none, err
	}
	restored := client.Restored{Cluster: m.Cluster, Taken: m.Taken, Topologies: []client.Topology{}}
	for _, t := range n.Link.View.State().SortedTopologies() {
		if m.Topologies[t.Name] != nil {
			restored.Topologies = append(restored.Topologies, t.Summary())
		}
	}
	return restored, nil
}

func readManifest(r *archive.Reader) (*manifest, error) {
	data, err := r.Item(maxItemBytes)
	if err != nil {
		return nil, err
	}
	return decodeManifest(data)
}

// decodeManifest also checks what the masters rely on: the checksum comes only at
// the archive's end, and they are told of the topologies before that.
func decodeManifest(data []byte) (*manifest, error) {
	var m manifest
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	err := dec.Decode(&m)
	if m.Level > catalog.Level {
		return nil, fmt.Errorf("the backup is from a later release, at level %d; upgrade this cluster first", m.Level)
	}
	for name, t := range m.Topologies {
		if t == nil || t.Name != name {
			err = errors.New("a topology is missing")
			break
		}
		err = cmp.Or(err, meta.CheckName(name), checkPlacement(t))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", archive.ErrDamaged, err)
	}
	return &m, nil
}

func checkPlacement(t *catalog.Topology) error {
	tasks := 0
	for _, c := range t.Graph.Components {
		if tasks += c.Parallelism; c.Parallelism < 1 || c.Parallelism > meta.MaxTasks {
			return fmt.Errorf("%s has a parallelism of %d", t.Name, c.Parallelism)
		}
	}
	astray := func(slot meta.Slot) bool { return slot < 0 || int(slot) >= len(t.Slots) }
	if tasks != len(t.Placement) || t.State != client.Killed && slices.ContainsFunc(t.Placement, astray) {
		return fmt.Errorf("the tasks of %s do not match its workers", t.Name)
	}
	return nil
}

// fits refuses a cluster that could not run the topologies.
func (m *manifest) fits(state *catalog.State) error {
	have, keepers := runtimes(state), len(state.Keepers().Members)
	for _, t := range m.state().SortedTopologies() {
		if need := logmeta.Quorum(state.Copies); len(t.Logs) > 0 && keepers < need {
			return fmt.Errorf("the logs of %s need %d worker nodes, and the cluster has %d alive", t.Name, need, keepers)
		}
		for _, r := range have {
			if t.State != client.Killed && !slices.Contains(m.Runtimes, r) {
				return fmt.Errorf("the program of %s ran on %v, and this cluster has a node that is %v", t.Name, m.Runtimes, r)
			}
		}
	}
	return nil
}

// stage stores all that the archive holds, where no topology sees it yet.
func (n Node) stage(h *hold, request string, m *manifest, r *archive.Reader) error {
	for _, t := range m.state().SortedTopologies() {
		t = t.Reborn(meta.TopologyID(strings.ToLower(rand.Text()[:16])))
		m.Topologies[t.Name] = t
		if err := h.step(catalog.Transfer{Step: catalog.Stage, Topology: t, Request: request}); err != nil {
			return err
		}
	}
	err := m.eachLog(func(log meta.LogID, _ meta.Offset) error {
		return spoutlog.Import(h.ctx, h.writer(log), func() ([]byte, error) { return r.Item(spoutlog.MaxAppendBytes) })
	})
	if err != nil {
		return err
	}
	for _, hash := range m.blobs() {
		if err := r.Begin(); err != nil {
			return err
		}
		if err := n.Depot.Put(h.ctx, hash, r); err != nil {
			return err
		}
	}
	err = m.eachFile(func(id meta.TopologyID, file meta.StateFile) error {
		data, err := r.Item(maxItemBytes)
		if err != nil {
			return err
		}
		return n.Depot.PutState(h.ctx, id, file.Hash, data)
	})
	if err != nil {
		return err
	}
	if r.Next() {
		return rpc.Errorf(rpc.Invalid, "it holds more than its manifest lists")
	}
	return r.Err()
}
