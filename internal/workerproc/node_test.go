package workerproc

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

type inProcess struct{ *http.ServeMux }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestAFileIsKeptWhileItsContextLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data, mux := []byte("merged"), http.NewServeMux()
		var renewals atomic.Int64
		mux.HandleFunc("PUT "+workerapi.StatePath, func(http.ResponseWriter, *http.Request) {})
		workerapi.KeepState.Handle(mux, func(_ context.Context, file meta.Hash) (rpc.Empty, error) {
			if file == meta.HashOf(data) {
				renewals.Add(1)
			}
			return rpc.Empty{}, rpc.Errorf(rpc.Unavailable, "no majority")
		})
		n := newNode(rpc.Target{Client: &http.Client{Transport: inProcess{mux}}, URL: "http://node"}, nil)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if _, err := n.Put(ctx, data); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10*workerapi.KeepStateEvery + time.Second)
		cancel()
		time.Sleep(time.Hour)
		if got := renewals.Load(); got != 10 {
			t.Errorf("it was renewed %d times", got)
		}
	})
}
