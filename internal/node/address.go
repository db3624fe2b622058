package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/internal/mesh"
)

// splitAddr reads HOST or HOST:PORT. Either part may be empty.
func splitAddr(what, addr string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(addr)
	if err != nil {
		host, port = strings.Trim(addr, "[]"), ""
	}
	_, badPort := strconv.ParseUint(cmp.Or(port, "0"), 10, 16)
	if badPort != nil || strings.ContainsAny(host, ":/ ") && net.ParseIP(host) == nil {
		return "", "", fmt.Errorf("the %s address %q is not HOST or HOST:PORT", what, addr)
	}
	return host, port, nil
}

func everywhere(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// listen binds the node's port, and settles its addresses: those in cfg win over
// those that it remembers.
func (m *member) listen(cfg Config) (*mesh.Port, error) {
	oldHost, oldPort, _ := net.SplitHostPort(m.Bind)
	bindHost, bindPort, bindErr := splitAddr("bind", cmp.Or(cfg.Bind, m.Bind))
	// An advertised address that only followed the bound one goes on following it.
	advertise := cfg.Advertise
	if advertise == "" && m.Node.Addr != m.Bind {
		advertise = m.Node.Addr
	}
	host, port, err := splitAddr("advertised", advertise)
	if err := errors.Join(bindErr, err); err != nil {
		return nil, err
	}
	if bindPort == "" || bindPort == "0" && oldPort != "" {
		bindPort = cmp.Or(oldPort, strconv.Itoa(DefaultPort))
	}
	if host = cmp.Or(host, bindHost); everywhere(host) && advertise == "" {
		host = oldHost
	}
	if everywhere(host) {
		return nil, errors.New("the node does not know how others reach it; bind it to one address, or give the address to advertise")
	}
	if _, err := net.ResolveIPAddr("ip", host); err != nil {
		return nil, fmt.Errorf("the advertised host must resolve on this machine too: %w", err)
	}
	bound, err := mesh.Listen(net.JoinHostPort(bindHost, bindPort))
	if err != nil {
		return nil, fmt.Errorf("open the node's port: %w", err)
	}
	bindPort = strconv.Itoa(bound.Addr().Port)
	if port == "" || port == "0" || cfg.Advertise == "" && port == oldPort {
		port = bindPort
	}
	m.Bind, m.Node.Addr = net.JoinHostPort(bindHost, bindPort), net.JoinHostPort(host, port)
	if cfg.WorkerUser != nil {
		m.WorkerUser = *cfg.WorkerUser
	}
	return bound, nil
}

// host returns the advertised host.
func (m member) host() string {
	host, _, _ := net.SplitHostPort(m.Node.Addr)
	return host
}
