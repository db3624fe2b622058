package workerapi_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// connect returns a caller of mux, and a channel that closes when Serve returns.
func connect(ctx context.Context, t *testing.T, mux *http.ServeMux) (*workerapi.Caller, <-chan struct{}) {
	t.Helper()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	var ends [2]net.Conn
	for i, fd := range fds {
		if ends[i], err = workerapi.Inherited(uintptr(fd)); err != nil {
			t.Fatal(err)
		}
	}
	caller, err := workerapi.NewCaller(ends[0])
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		workerapi.Serve(ctx, ends[1], mux)
	}()
	t.Cleanup(func() { caller.Close() })
	return caller, served
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(30 * time.Second):
		t.Fatal("still waiting for " + what)
	}
}

func TestEachEndSeesTheOtherClose(t *testing.T) {
	caller, served := connect(t.Context(), t, http.NewServeMux())
	caller.Close()
	await(t, "Serve to return", served)

	ctx, cancel := context.WithCancel(t.Context())
	caller, _ = connect(ctx, t, http.NewServeMux())
	cancel()
	await(t, "the caller to be done", caller.Done())
	if _, err := workerapi.Report.Call(t.Context(), caller.Target, rpc.Empty{}); err == nil {
		t.Error("a call worked after the close")
	}
}

func TestHeldUpSendsDoNotStarveAReport(t *testing.T) {
	var arrived, sends sync.WaitGroup
	mux := http.NewServeMux()
	mux.HandleFunc(workerapi.SendPath, func(_ http.ResponseWriter, r *http.Request) {
		arrived.Done()
		<-r.Context().Done()
	})
	workerapi.Report.Handle(mux, func(context.Context, rpc.Empty) (meta.Report, error) { return meta.Report{Plan: 7}, nil })
	caller, _ := connect(t.Context(), t, mux)

	body := make([]byte, 2<<20)
	for range 16 {
		arrived.Add(1)
		sends.Go(func() {
			if resp, err := caller.Client.Post(caller.URL+workerapi.SendPath, "", bytes.NewReader(body)); err == nil {
				resp.Body.Close()
			}
		})
	}
	arrived.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for range 200 { // The sends fill their windows meanwhile.
		if report, err := workerapi.Report.Call(ctx, caller.Target, rpc.Empty{}); report.Plan != 7 {
			t.Fatalf("got %v, %v", report, err)
		}
	}
	caller.Close()
	sends.Wait()
}
