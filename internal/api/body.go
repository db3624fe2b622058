package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
)

// A bodyLimit bounds the bodies of one kind of call.
type bodyLimit struct {
	// each is the most bytes of one. Room is taken in steps, so a step also bounds their number.
	each, step int64
	// patience keeps a client that has stalled from holding its room for ever.
	patience       time.Duration
	tooLarge, busy error
}

// read returns a request's body, and how much of room it took even on failure. It takes
// room as the bytes come, so that a client which only announces them shuts out nobody.
func (l bodyLimit) read(w http.ResponseWriter, r *http.Request, room *semaphore.Weighted) (body []byte, held int64, err error) {
	if r.ContentLength > l.each {
		return nil, 0, l.tooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(l.patience)) // Both versions of HTTP can.
	most := l.each
	if r.ContentLength >= 0 {
		most = r.ContentLength
	}
	var buf bytes.Buffer
	for more := true; more; more = int64(buf.Len()) > held {
		want := max(l.step, min(8*held, most)-held)
		if !room.TryAcquire(want) {
			return nil, held, l.busy
		}
		held += want
		if r.ContentLength >= 0 {
			buf.Grow(int(min(held, most)) - buf.Len() + 1 + bytes.MinRead)
		}
		_, err := buf.ReadFrom(io.LimitReader(r.Body, held+1-int64(buf.Len())))
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, held, rpc.Errorf(rpc.Unavailable, "the body did not all come within %s", l.patience)
		case err != nil:
			return nil, held, rpc.Errorf(rpc.Unavailable, "read the body: %v", err)
		case int64(buf.Len()) > l.each:
			return nil, held, l.tooLarge
		}
	}
	_ = control.SetReadDeadline(time.Time{}) // In HTTP/1 it would end the request's context.
	return buf.Bytes(), held, nil
}

// whileAuthorized returns the context for a reply that has no end. It ends soon after
// the request's token does. The caller must call stop.
func (s *server) whileAuthorized(r *http.Request) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		for r := r.WithContext(ctx); uplink.Pause(ctx, time.Second); {
			if s.authorize(r, client.ScopeRead) != nil {
				return
			}
		}
	}()
	return ctx, func() { cancel(); <-done }
}
