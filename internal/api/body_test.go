package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spate-stream/spate/internal/rpc"
)

func TestABodyIsHeldToItsLimits(t *testing.T) {
	t.Parallel()
	const each, all = 100_000, 150_000
	for _, http2 := range []bool{false, true} {
		room := semaphore.NewWeighted(all)
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			limit := bodyLimit{each, 1000, time.Minute, rpc.Errorf(rpc.TooLarge, "large"), rpc.Errorf(rpc.Overloaded, "busy")}
			if r.URL.Path == "/hasty" {
				limit.patience = 10 * time.Millisecond
			}
			body, held, err := limit.read(w, r, room)
			if room.Release(held); err != nil {
				rpc.WriteError(w, err)
			} else {
				_, _ = w.Write(body)
			}
		}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		t.Cleanup(server.Close)
		expect := func(want rpc.Code, path, text string, body io.Reader) {
			t.Helper()
			resp, err := server.Client().Post(server.URL+path, "", body)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			err = rpc.ReadError(resp)
			if got, _ := io.ReadAll(resp.Body); rpc.CodeOf(err) != want || err == nil && string(got) != text {
				t.Errorf("%s, %d bytes: got %d and %v, want %q", resp.Proto, len(text), len(got), err, want)
			}
		}
		both := func(want rpc.Code, size int) {
			t.Helper()
			text := strings.Repeat("0123456789", size/10+1)[:size]
			expect(want, "/", text, strings.NewReader(text))
			expect(want, "/", text, io.MultiReader(strings.NewReader(text))) // Its length is not announced.
		}
		for _, size := range []int{0, 1000, 1001, 8000, each} {
			both("", size)
		}
		both(rpc.TooLarge, each+1)

		stalled, rest := io.Pipe()
		t.Cleanup(func() { rest.Close() })
		expect(rpc.Unavailable, "/hasty", "", struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader("{"), stalled), stalled})

		if !room.TryAcquire(all) {
			t.Fatal("some room was never given back")
		}
		room.Release(each / 2)
		both("", 1)
		both(rpc.Overloaded, each)
	}
}
