//go:build !chaos

package fault

import "net"

// Point marks a place at which the harness may crash the process.
func Point(string) {}

// Off reports whether the harness has switched a mechanism off.
func Off(Mechanism) bool { return false }

// Synced tells the harness that the file at this path is durable as it stands.
// Call it after each sync, and before the file is written again.
func Synced(string) {}

// Conn returns the connection, subject to the harness's network faults.
func Conn(c net.Conn, _ Plane) net.Conn { return c }

// PacketConn returns the socket, subject to the harness's network faults.
func PacketConn(c net.PacketConn, _ Plane) net.PacketConn { return c }

// Strained reports whether the harness wants rare paths, such as snapshots and
// compactions, to be taken often.
func Strained() bool { return false }
