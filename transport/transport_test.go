package transport_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// listen returns the endpoint of a worker of a topology, which trusts the workers of "t".
func listen(t *testing.T, ca *pki.CA, topology meta.TopologyID) *transport.Endpoint {
	credentials := must(ca.Issue(pki.Identity{Topology: topology}, time.Hour))
	e := must(transport.Listen("127.0.0.1", credentials.ServerConfig(pki.WorkersOf("t")), credentials.ClientConfig(pki.WorkersOf("t"))))
	t.Cleanup(func() { e.Close() })
	return e
}

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	ca := must(pki.NewCA("c"))
	a, b := listen(t, ca, "t"), listen(t, ca, "t")
	sender := must(a.Dial(t.Context(), b.Addr().String()))
	defer sender.Close("")
	receiver := must(b.Accept(t.Context()))
	sizes := []int{0, 1, 1500, 70_000, 9 << 20, 3}
	go func() {
		for i, size := range sizes {
			_ = sender.Send([]byte{byte(i)}, bytes.Repeat([]byte{byte(i)}, size)) // Receive would fail too.
		}
	}()
	for i, size := range sizes {
		if frame := must(receiver.Receive()); !bytes.Equal(frame, bytes.Repeat([]byte{byte(i)}, 1+size)) {
			t.Fatalf("frame %d has %d bytes, starting with %d", i, len(frame), frame[0])
		}
	}
	receiver.Close("enough")
	if _, err := sender.Receive(); err == nil || !bytes.Contains([]byte(err.Error()), []byte("enough")) {
		t.Errorf("the sender was told %v", err)
	}
	if err := receiver.Send([]byte{1}, nil); !errors.Is(err, transport.ErrClosed) {
		t.Errorf("send after close: %v", err)
	}
}

func TestStrangersAreRefused(t *testing.T) {
	ca := must(pki.NewCA("c"))
	server := listen(t, ca, "t")
	for name, stranger := range map[string]*transport.Endpoint{
		"another topology": listen(t, ca, "other"),
		"another cluster":  listen(t, must(pki.NewCA("c")), "t"),
	} {
		if conn, err := stranger.Dial(t.Context(), server.Addr().String()); err == nil {
			if _, err := conn.Receive(); err == nil {
				t.Errorf("%s got a frame", name)
			}
			conn.Close("")
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if conn, err := server.Accept(ctx); err == nil {
		conn.Close("")
		t.Error("a stranger was accepted")
	}
}
