package worker_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A relay stands in front of a worker's UDP port, and can cut it off from those that dial it.
type relay struct {
	front *net.UDPConn
	cut   atomic.Bool
}

func newRelay(t *testing.T, to *net.UDPAddr) *relay {
	r := &relay{front: must(net.ListenUDP("udp", &net.UDPAddr{IP: to.IP}))}
	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		backs := map[string]*net.UDPConn{}
		r.pump(r.front, func(packet []byte, from *net.UDPAddr) {
			back := backs[from.String()]
			if back == nil {
				back = must(net.ListenUDP("udp", &net.UDPAddr{IP: to.IP}))
				backs[from.String()] = back
				goroutines.Go(func() { r.pump(back, func(packet []byte, _ *net.UDPAddr) { _, _ = r.front.WriteToUDP(packet, from) }) })
			}
			_, _ = back.WriteToUDP(packet, to)
		})
		for _, back := range backs {
			back.Close()
		}
	})
	t.Cleanup(func() {
		r.front.Close()
		goroutines.Wait()
	})
	return r
}

func (r *relay) addr() string { return r.front.LocalAddr().String() }

func (r *relay) pump(conn *net.UDPConn, forward func([]byte, *net.UDPAddr)) {
	for buf := make([]byte, 2048); ; {
		n, from, err := conn.ReadFromUDP(buf)
		if err != nil {
			return
		}
		if !r.cut.Load() {
			forward(buf[:n], from)
		}
	}
}
