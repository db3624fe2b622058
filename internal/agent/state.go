package agent

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/spate-stream/spate/internal/blob"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/depot"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// maxStoringBytes bounds the files of state that a node holds on their way to the
// masters; more wait their turn.
const maxStoringBytes = 4 * flow.MaxStateFile

func (s *session) Rewind(ctx context.Context, run meta.Generation) (workerapi.Start, error) {
	if _, err := s.cfg.Link.Propose(ctx, catalog.Command{Rewind: &catalog.Rewind{Owner: s.owner(), Run: run}}); err != nil {
		return workerapi.Start{}, err
	}
	return s.start()
}

func (s *session) HandleState(mux *http.ServeMux) {
	serve := func(method string, serve func(http.ResponseWriter, *http.Request, meta.Hash) error) {
		mux.HandleFunc(method+" "+workerapi.StatePath+"{hash}", func(w http.ResponseWriter, r *http.Request) {
			hash := meta.Hash(r.PathValue("hash"))
			_, err := s.topology()
			if err == nil && !blob.ValidHash(hash) {
				err = rpc.Errorf(rpc.Invalid, "%.80q is not a hash", hash)
			}
			if err == nil {
				err = serve(w, r, hash)
			}
			if err != nil {
				rpc.WriteError(w, err)
			}
		})
	}
	serve(http.MethodPut, s.putState)
	serve(http.MethodGet, s.getState)
	workerapi.KeepState.Handle(mux, func(ctx context.Context, hash meta.Hash) (rpc.Empty, error) {
		t, err := s.topology()
		if err == nil {
			err = s.cfg.Depot.RenewState(ctx, t, hash)
		}
		return rpc.Empty{}, err
	})
}

func (s *session) putState(_ http.ResponseWriter, r *http.Request, hash meta.Hash) error {
	if r.ContentLength < 0 || r.ContentLength > flow.MaxStateFile {
		return rpc.Errorf(rpc.TooLarge, "a file of state must state its length, which is at most %d bytes", flow.MaxStateFile)
	}
	if err := s.storing.Acquire(r.Context(), r.ContentLength); err != nil {
		return err
	}
	defer s.storing.Release(r.ContentLength)
	data := make([]byte, r.ContentLength)
	if _, err := io.ReadFull(r.Body, data); err != nil {
		return rpc.Errorf(rpc.Unavailable, "read a file of state: %v", err)
	}
	return s.cfg.Depot.PutState(r.Context(), s.spec.Topology, hash, data)
}

func (s *session) getState(w http.ResponseWriter, r *http.Request, hash meta.Hash) error {
	first, length, status := int64(0), int64(depot.ToEnd), http.StatusOK
	if header := r.Header.Get("Range"); header != "" {
		var last int64
		if _, err := fmt.Sscanf(header, "bytes=%d-%d", &first, &last); err != nil || last < first {
			return rpc.Errorf(rpc.Invalid, "the range %.80q is not bytes=FIRST-LAST", header)
		}
		length, status = last-first+1, http.StatusPartialContent
	}
	part, err := s.cfg.Depot.ReadState(r.Context(), s.spec.Topology, hash, first, length)
	if err != nil {
		return err
	}
	defer part.Close()
	w.WriteHeader(status)
	depot.Copy(w, part)
	return nil
}
