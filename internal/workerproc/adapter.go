package workerproc

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/worker"
)

const (
	// A subscriber is written to at most this often, so that tuples go in batches.
	tailPause, ratedTailPause = 2 * time.Millisecond, 250 * time.Millisecond
	// maxAsks, with maxTails in the worker, leaves room on the socket for sends and reports.
	maxAsks        = 512
	maxAskingBytes = 32 * workerapi.MaxAskBytes
)

// route serves a call that needs the worker. serve returns an error only if it has
// written nothing.
func (s *server) route(pattern string, serve func(*worker.Worker, http.ResponseWriter, *http.Request) error) {
	s.HandleFunc(pattern, func(rw http.ResponseWriter, r *http.Request) {
		err := errStarting
		if w := s.worker.Load(); w != nil {
			err = serve(w, rw, r)
		}
		if err != nil {
			rpc.WriteError(rw, err)
		}
	})
}

func tail(w *worker.Worker, rw http.ResponseWriter, r *http.Request) error {
	samples, err := w.Tail(r.Context(), r.FormValue("component"), r.FormValue("stream"))
	if err != nil {
		return err
	}
	rate, pause := math.MaxInt, tailPause
	if n, _ := strconv.Atoi(r.FormValue("rate")); n > 0 {
		rate, pause = n, ratedTailPause
	}
	out, flusher := bufio.NewWriterSize(rw, 32<<10), http.NewResponseController(rw)
	flush := func() bool { return out.Flush() == nil && flusher.Flush() == nil }
	flush()
	var second time.Time
	var allowed int
	for sample := range samples {
		if time.Since(second) >= time.Second {
			second, allowed = time.Now(), rate
		}
		missed := sample.Missed
		for tuple := range sample.Tuples {
			if allowed == 0 {
				missed++
				continue
			}
			allowed--
			_, _ = out.Write(tuple) // The flush fails too.
			_ = out.WriteByte('\n')
		}
		if missed > 0 {
			fmt.Fprintln(out, missed)
		}
		if !flush() {
			break
		}
		time.Sleep(pause)
	}
	return nil
}

func (s *server) ask(w *worker.Worker, rw http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	timeout, err := time.ParseDuration(query.Get("timeout"))
	if err != nil {
		return rpc.Errorf(rpc.Invalid, "a request needs a timeout")
	}
	request, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, workerapi.MaxAskBytes))
	if err != nil {
		return rpc.BodyError(err)
	}
	share := max(int64(len(request)), maxAskingBytes/maxAsks)
	if !s.asking.TryAcquire(share) {
		return rpc.Errorf(rpc.Overloaded, "the worker has as many open requests as it can hold")
	}
	defer s.asking.Release(share)
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	answer, err := w.Ask(ctx, meta.TaskName(query.Get("task")), request)
	if err == nil {
		_, _ = rw.Write(answer) // It fails only when the caller has gone.
	}
	return err
}
