// Package depot keeps the cluster's blobs: code, dead letters and the files of
// managed state. Each is on a majority of the masters before Raft refers to it, and
// on all of them soon after.
package depot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/blob"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	maxBlobBytes = client.MaxCodeBytes
	// straggleFor is how long the other masters get once a majority has answered.
	straggleFor = time.Second
)

// A Depot is one node's part. A node that is no master holds a blob only on its
// way to the masters.
type Depot struct {
	store   *blob.Store
	link    *uplink.Uplink
	master  bool
	log     *slog.Logger
	stocked atomic.Bool
	vault   *vault
}

// Open returns the depot in dir.
func Open(dir string, link *uplink.Uplink, master bool, log *slog.Logger) (*Depot, error) {
	store, err := blob.Open(dir)
	if err != nil {
		return nil, err
	}
	vault, err := openVault(filepath.Join(dir, "state"), log)
	return &Depot{store: store, vault: vault, link: link, master: master, log: log}, err
}

// Handle serves other nodes.
func (d *Depot) Handle(mux *http.ServeMux) {
	mux.HandleFunc("GET "+nodeapi.BlobPath+"{hash}", func(w http.ResponseWriter, r *http.Request) {
		file, err := d.local(meta.Hash(r.PathValue("hash")))
		if err != nil {
			rpc.WriteError(w, err)
			return
		}
		defer file.Close()
		_, _ = io.Copy(w, file) // The reader checks the hash.
	})
	if d.master {
		d.handleState(mux)
		nodeapi.Pull.Handle(mux, func(ctx context.Context, offer nodeapi.BlobOffer) (rpc.Empty, error) {
			return rpc.Empty{}, d.pull(ctx, offer)
		})
	}
}

func (d *Depot) local(hash meta.Hash) (io.ReadCloser, error) {
	file, err := d.store.Get(hash)
	if errors.Is(err, blob.ErrDamaged) {
		d.log.Error("a blob was damaged; it is set aside, and will be copied from another master", "hash", hash)
	}
	if err != nil {
		return nil, rpc.Errorf(rpc.NotFound, "%v", err)
	}
	return file, nil
}

// Put stores a blob with the given hash, and returns once it is on a majority of
// the masters.
func (d *Depot) Put(ctx context.Context, hash meta.Hash, r io.Reader) error {
	if _, err := d.store.Put(r, hash, maxBlobBytes); err != nil {
		return refusal(err)
	}
	err := d.spread(ctx, nodeapi.BlobOffer{Hash: hash, From: d.link.Self})
	if err != nil {
		return rpc.Errorf(rpc.Unavailable, "%v", err)
	}
	return nil
}

// refusal gives its code to the error of a Put.
func refusal(err error) error {
	switch {
	case errors.Is(err, blob.ErrTooLarge):
		return rpc.Errorf(rpc.TooLarge, "%v", err)
	case errors.Is(err, blob.ErrMismatch):
		return rpc.Errorf(rpc.Invalid, "%v", err)
	}
	return rpc.Errorf(rpc.Unavailable, "%v", err)
}

// Keep is Put for a blob that some master has. Otherwise it fails with rpc.NotFound.
func (d *Depot) Keep(ctx context.Context, hash meta.Hash) error {
	return d.spread(ctx, nodeapi.BlobOffer{Hash: hash})
}

func (d *Depot) spread(ctx context.Context, offer nodeapi.BlobOffer) error {
	return d.onMajority(ctx, func(ctx context.Context, master catalog.NodeID) error {
		_, err := nodeapi.Pull.Call(ctx, d.link.Target(master), offer)
		return err
	})
}

// onMajority calls every voter, and returns once a majority has succeeded or none
// can. The other calls end by themselves within straggleFor; a master that is left
// without a blob finds that out when Raft refers to it.
func (d *Depot) onMajority(ctx context.Context, call func(context.Context, catalog.NodeID) error) error {
	voters := d.link.View.State().SortedNodes(func(n catalog.Node) bool { return n.Voter })
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	defer func() { time.AfterFunc(straggleFor, cancel) }()
	outcomes := make(chan error, len(voters))
	for _, n := range voters {
		go func() {
			err := call(calls, n.ID)
			if err != nil {
				err = fmt.Errorf("%s: %w", n.Name, err)
			}
			outcomes <- err
		}()
	}
	need, stored := len(voters)/2+1, 0
	var failure error
	for left := len(voters); stored < need && stored+left >= need; left-- {
		if err := <-outcomes; err == nil {
			stored++
		} else if rpc.Temporary(failure) || failure == nil {
			failure = err
		}
	}
	switch {
	case stored >= need:
		return nil
	case failure != nil && !rpc.Temporary(failure):
		return failure
	}
	return rpc.Errorf(rpc.Unavailable, "no majority of the %d masters could store it: %v", len(voters), failure)
}

// pull makes sure that this node has a blob, and that it is not about to be swept.
func (d *Depot) pull(ctx context.Context, offer nodeapi.BlobOffer) error {
	if file, err := d.local(offer.Hash); err == nil {
		defer file.Close()
		if info, err := d.store.Stat(offer.Hash); err == nil && time.Since(info.Stored) < renewAfter {
			return nil
		}
		_, err := d.store.Put(file, offer.Hash, maxBlobBytes)
		return err
	}
	return d.fromPeers(ctx, offer, func(r io.ReadCloser) error {
		defer r.Close()
		_, err := d.store.Put(r, offer.Hash, maxBlobBytes)
		return err
	})
}

// fromPeers passes one peer's copy after another to take, until that succeeds.
func (d *Depot) fromPeers(ctx context.Context, offer nodeapi.BlobOffer, take func(io.ReadCloser) error) error {
	state := d.link.View.State()
	var failure error
	for _, id := range slices.Concat([]catalog.NodeID{offer.From}, d.link.Masters()) {
		// Asked for a blob that nobody is known to have, do not wait for the dead.
		if n, _ := state.NodeByID(id); id == "" || id == d.link.Self || id != offer.From && !n.Alive {
			continue
		}
		r, err := d.link.Stream(ctx, id, http.MethodGet, nodeapi.BlobPath+string(offer.Hash), nil)
		if err == nil {
			if err = take(r); err == nil {
				return nil
			}
			failure = err
		}
	}
	return cmp.Or(failure, rpc.Errorf(rpc.NotFound, "no master that answers has the blob %.64s", offer.Hash))
}

// Reader opens a blob on this node or a master. The caller checks the hash.
func (d *Depot) Reader(ctx context.Context, hash meta.Hash) (r io.ReadCloser, err error) {
	if r, err = d.local(hash); err == nil {
		return r, nil
	}
	err = d.fromPeers(ctx, nodeapi.BlobOffer{Hash: hash}, func(found io.ReadCloser) error {
		r = found
		return nil
	})
	return r, err
}

// Read returns a blob that Raft refers to, and that fits in memory.
func (d *Depot) Read(ctx context.Context, hash meta.Hash) ([]byte, error) {
	r, err := d.Reader(ctx, hash)
	if err != nil {
		return nil, rpc.Errorf(rpc.Unavailable, "%v", err)
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, rpc.MaxBody))
	if err != nil || meta.HashOf(data) != hash {
		return nil, rpc.Errorf(rpc.Unavailable, "read the blob %s: %v", hash, cmp.Or(err, blob.ErrMismatch))
	}
	return data, nil
}

// Letters returns the dead letters in a file.
func (d *Depot) Letters(ctx context.Context, file meta.LetterFile) ([]meta.Letter, error) {
	data, err := d.Read(ctx, file.Hash)
	if err != nil {
		return nil, err
	}
	return meta.DecodeLetters(data)
}
