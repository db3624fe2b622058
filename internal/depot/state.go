package depot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
)

// ToEnd is the length that reads the rest of a file.
const ToEnd = -1

func statePath(file catalog.StateBlob) string {
	return nodeapi.StatePath + string(file.Topology) + "/" + string(file.Hash)
}

// handleState serves a master's files of state to other nodes.
func (d *Depot) handleState(mux *http.ServeMux) {
	serve := func(method string, serve func(http.ResponseWriter, *http.Request, catalog.StateBlob) error) {
		mux.HandleFunc(method+" "+nodeapi.StatePath+"{topology}/{hash}", func(w http.ResponseWriter, r *http.Request) {
			file := catalog.StateBlob{Topology: meta.TopologyID(r.PathValue("topology")), Hash: meta.Hash(r.PathValue("hash"))}
			if err := serve(w, r, file); err != nil {
				rpc.WriteError(w, err)
			}
		})
	}
	serve(http.MethodPut, func(_ http.ResponseWriter, r *http.Request, file catalog.StateBlob) error {
		return d.receive(file, r.Body)
	})
	serve(http.MethodGet, func(w http.ResponseWriter, r *http.Request, file catalog.StateBlob) error {
		offset, _ := strconv.ParseInt(r.FormValue("offset"), 10, 64)
		length, _ := strconv.ParseInt(r.FormValue("length"), 10, 64)
		part, err := d.localState(file, offset, length)
		if err == nil {
			defer part.Close()
			Copy(w, part)
		}
		return err
	})
	nodeapi.Hold.Handle(mux, d.hold)
	nodeapi.Lease.Handle(mux, func(_ context.Context, files nodeapi.StateFiles) (rpc.Empty, error) {
		for _, hash := range files.Hashes {
			d.vault.note(catalog.StateBlob{Topology: files.Topology, Hash: hash}, func(m *mark) { m.want(time.Now(), files.Checkpoint) })
		}
		return rpc.Empty{}, nil
	})
}

// Copy writes a reply's body, and breaks the reply off if it cannot write it all.
func Copy(w http.ResponseWriter, body io.Reader) {
	if _, err := io.Copy(w, body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

func (d *Depot) receive(file catalog.StateBlob, r io.Reader) error {
	checkpoint := checkpointOf(d.link.View.State().TopologyByID(file.Topology))
	d.vault.note(file, func(m *mark) {
		m.named = m.named && m.checkpoint >= checkpoint // Unless it is held, it starts afresh.
		m.want(time.Now(), checkpoint)
	})
	return d.vault.put(file, r)
}

// PutState stores a file of a topology's state, and returns once it is on a majority
// of the masters. The caller must not write to data again.
func (d *Depot) PutState(ctx context.Context, id meta.TopologyID, hash meta.Hash, data []byte) error {
	file := catalog.StateBlob{Topology: id, Hash: hash}
	return d.onMajority(ctx, func(ctx context.Context, master catalog.NodeID) error {
		if master == d.link.Self {
			return d.receive(file, bytes.NewReader(data))
		}
		reply, err := d.link.Stream(ctx, master, http.MethodPut, statePath(file), bytes.NewReader(data))
		if err != nil {
			return err
		}
		return reply.Close()
	})
}

// HoldState has a majority of the masters keep files until a topology has moved on
// from the given checkpoint. It fails with rpc.NotFound if one of them is gone.
func (d *Depot) HoldState(ctx context.Context, id meta.TopologyID, checkpoint uint64, hashes []meta.Hash) error {
	return d.onMajority(ctx, func(ctx context.Context, master catalog.NodeID) error {
		_, err := nodeapi.Hold.Call(ctx, d.link.Target(master), nodeapi.StateFiles{Topology: id, Hashes: hashes, Checkpoint: checkpoint})
		return err
	})
}

func (d *Depot) hold(ctx context.Context, files nodeapi.StateFiles) (rpc.Empty, error) {
	for _, hash := range files.Hashes {
		file := catalog.StateBlob{Topology: files.Topology, Hash: hash}
		d.vault.note(file, func(m *mark) {
			m.want(time.Now(), files.Checkpoint)
			m.named = true
		})
		if _, _, err := d.vault.stat(file); err != nil {
			if err := d.pullState(ctx, file); err != nil {
				return rpc.Empty{}, err
			}
		}
	}
	return rpc.Empty{}, nil
}

// RenewState has a majority of the masters keep a file as if it had just been put.
func (d *Depot) RenewState(ctx context.Context, t *catalog.Topology, hash meta.Hash) error {
	return d.onMajority(ctx, func(ctx context.Context, master catalog.NodeID) error {
		_, err := nodeapi.Lease.Call(ctx, d.link.Target(master), nodeapi.StateFiles{Topology: t.ID, Hashes: []meta.Hash{hash}, Checkpoint: t.Checkpoint})
		return err
	})
}

// LeaseState keeps files of a checkpoint that was in force a moment ago from being
// deleted, until release is called.
func (d *Depot) LeaseState(ctx context.Context, id meta.TopologyID, files []meta.StateFile) (release func()) {
	lease := nodeapi.StateFiles{Topology: id}
	for _, file := range files {
		lease.Hashes = append(lease.Hashes, file.Hash)
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewals sync.WaitGroup
	for _, master := range d.link.Masters() {
		renewals.Go(func() {
			for uplink.Pause(ctx, keepReplaced/8) {
				_, _ = nodeapi.Lease.Call(ctx, d.link.Target(master), lease) // Any one master is enough to read from.
			}
		})
	}
	return func() {
		cancel()
		renewals.Wait()
	}
}

func (d *Depot) pullState(ctx context.Context, file catalog.StateBlob) error {
	others := d.link.View.State().SortedNodes(func(n catalog.Node) bool { return n.Master && n.Alive && n.ID != d.link.Self })
	var failure error
	for _, n := range others {
		r, err := d.remoteState(ctx, n.ID, file, 0, ToEnd)
		if err == nil {
			err = d.vault.put(file, r)
			r.Close()
		}
		if err == nil {
			return nil
		} else if rpc.CodeOf(err) != rpc.NotFound {
			failure = rpc.Errorf(rpc.Unavailable, "copy a file of state from %s: %v", n.Name, err)
		}
	}
	return cmp.Or(failure, gone(file))
}

func gone(file catalog.StateBlob) error {
	return rpc.Errorf(rpc.NotFound, "no master has the file of state %.64s", file.Hash)
}

// ReadState opens part of a file of a topology's state, on this node or a master. It
// fails with rpc.NotFound only if every master says that it has no such file.
func (d *Depot) ReadState(ctx context.Context, id meta.TopologyID, hash meta.Hash, offset, length int64) (io.ReadCloser, error) {
	file := catalog.StateBlob{Topology: id, Hash: hash}
	if d.master {
		if part, err := d.localState(file, offset, length); rpc.CodeOf(err) != rpc.NotFound {
			return part, err
		}
	}
	var failure error
	for _, master := range d.link.Masters() {
		switch part, err := d.remoteState(ctx, master, file, offset, length); rpc.CodeOf(err) {
		case "", rpc.Invalid:
			return part, err
		case rpc.NotFound:
		default:
			failure = rpc.Errorf(rpc.Unavailable, "no master that answers has the file of state %.64s: %v", hash, err)
		}
	}
	return nil, cmp.Or(failure, gone(file))
}

func (d *Depot) remoteState(ctx context.Context, master catalog.NodeID, file catalog.StateBlob, offset, length int64) (io.ReadCloser, error) {
	return d.link.Stream(ctx, master, http.MethodGet, fmt.Sprintf("%s?offset=%d&length=%d", statePath(file), offset, length), nil)
}

func (d *Depot) localState(file catalog.StateBlob, offset, length int64) (io.ReadCloser, error) {
	opened, size, err := d.vault.open(file, trustFor)
	if err != nil {
		return nil, rpc.Errorf(rpc.NotFound, "%v", err)
	}
	if length == ToEnd {
		length = size - offset
	}
	if offset < 0 || length < 0 || length > size-offset {
		opened.Close()
		return nil, rpc.Errorf(rpc.Invalid, "%d bytes from %d are not within a file of %d", length, offset, size)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(opened, offset, length), opened}, nil
}

// tendState checks one file that is due, copies those that are missing, and sweeps.
func (d *Depot) tendState(ctx context.Context) {
	state := d.link.View.State()
	wanted := state.StateBlobs()
	held, err := d.vault.list()
	if err = cmp.Or(err, d.vault.sweep(state, wanted, held, time.Now())); err != nil {
		d.log.Error("cannot sweep the files of state", "error", err)
	}
	for file, info := range held {
		if wanted[file] && !d.vault.trusted(file, info, scrubInterval) {
			if opened, _, err := d.vault.open(file, scrubInterval); err == nil {
				opened.Close()
			} else {
				delete(held, file)
			}
			break
		}
	}
	for file, needed := range wanted {
		if _, here := held[file]; here || !needed {
			continue
		}
		if err := d.pullState(ctx, file); err != nil && ctx.Err() == nil && d.link.View.State().StateBlobs()[file] {
			d.log.Warn("cannot copy a file of state from the other masters", "error", err)
		}
	}
}
