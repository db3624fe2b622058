package workerproc

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/profile"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/worker"
)

const (
	// maxSending bounds the bytes of the sends that are being read or waiting.
	maxSending = 2 * workerapi.MaxSendBytes
	// sendPatience is how long a send waits for its share of those.
	sendPatience = 500 * time.Millisecond
)

var errStarting = rpc.Errorf(rpc.Unavailable, "the worker is starting")

// A server answers the node's calls.
type server struct {
	*http.ServeMux
	// worker is nil until the process has registered.
	worker          atomic.Pointer[worker.Worker]
	sending, asking *semaphore.Weighted
}

func newServer() *server {
	s := &server{ServeMux: http.NewServeMux(), sending: semaphore.NewWeighted(maxSending), asking: semaphore.NewWeighted(maxAskingBytes)}
	workerapi.Report.Handle(s.ServeMux, func(context.Context, rpc.Empty) (meta.Report, error) {
		w := s.worker.Load()
		if w == nil {
			return meta.Report{}, errStarting
		}
		return w.Report(), nil
	})
	workerapi.Profile.Handle(s.ServeMux, profile.Take)
	s.route("POST "+workerapi.SendPath, func(w *worker.Worker, rw http.ResponseWriter, r *http.Request) error {
		receipt, err := s.send(w, rw, r)
		if err == nil {
			rpc.WriteJSON(rw, http.StatusOK, receipt)
		}
		return err
	})
	s.route("GET "+workerapi.TailPath, tail)
	s.route("POST "+workerapi.AskPath, s.ask)
	return s
}

func (s *server) send(w *worker.Worker, rw http.ResponseWriter, r *http.Request) (receipt workerapi.Receipt, err error) {
	send, err := workerapi.ParseSend(r)
	if err != nil {
		return receipt, err
	}
	size := r.ContentLength
	if size < 0 || size > workerapi.MaxSendBytes {
		size = workerapi.MaxSendBytes
	}
	ctx, cancel := context.WithTimeout(r.Context(), sendPatience)
	defer cancel()
	if s.sending.Acquire(ctx, size) != nil {
		return receipt, rpc.Errorf(rpc.Overloaded, "the topology is behind")
	}
	defer s.sending.Release(size)
	var body strings.Builder
	body.Grow(int(max(min(r.ContentLength, size), 0)))
	if _, err := io.CopyBuffer(&body, http.MaxBytesReader(rw, r.Body, size), make([]byte, min(size+1, 16<<10))); err != nil {
		return receipt, rpc.BodyError(err)
	}
	return w.Send(r.Context(), send, body.String())
}
