package probe

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"sync"
)

// A monitor collects the sinks' beats on a loopback port. It keeps them all:
// about 60 kB for each second.
type monitor struct {
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu    sync.Mutex
	beats History
}

func listen() (*monitor, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &monitor{listener: listener, stop: stop}
	m.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			m.running.Go(func() { m.read(ctx, conn) })
		}
	})
	return m, nil
}

func (m *monitor) read(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for beats := json.NewDecoder(conn); ; {
		var b Beat
		if beats.Decode(&b) != nil {
			return
		}
		m.mu.Lock()
		m.beats = append(m.beats, b)
		m.mu.Unlock()
	}
}

// History returns the beats so far, which the caller must not change.
func (m *monitor) History() History {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.beats)
}

// Close stops listening to the sinks.
func (m *monitor) Close() {
	m.listener.Close()
	m.stop()
	m.running.Wait()
}
