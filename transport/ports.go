package transport

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Ports is the UDP ports from Low to High. The zero value is any free port.
type Ports struct{ Low, High uint16 }

// ParsePorts reads LOW-HIGH, or the empty string for any port.
func ParsePorts(text string) (p Ports, err error) {
	if text == "" {
		return p, nil
	}
	if _, err := fmt.Sscanf(text+"\n", "%d-%d\n", &p.Low, &p.High); err != nil || p.Low == 0 || p.High < p.Low {
		return Ports{}, fmt.Errorf("%q is not a range of ports such as 7421-7440", text)
	}
	return p, nil
}

// bind tries the ports at random, so that a restarted worker seldom gets its predecessor's packets.
func (p Ports) bind(host string) (net.PacketConn, error) {
	for _, i := range rand.Perm(int(p.High-p.Low) + 1) {
		socket, err := net.ListenPacket("udp", net.JoinHostPort(host, strconv.Itoa(int(p.Low)+i)))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return socket, err
		}
	}
	return nil, fmt.Errorf("every port from %d to %d is in use; give the node more with --worker-ports", p.Low, p.High)
}
