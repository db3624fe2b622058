// Package node wires one member of a cluster: its data directory, its port,
// gossip, and the master and worker roles.
//
// A cluster starts with Found, which prepares the first node's directory. Every
// other node is given a join token the first time that it is Run. From then on
// Run needs only the directory.
package node

import (
	"errors"
	"log/slog"

	"github.com/spate-stream/spate/client"
)

// DefaultPort is a node's port, for TCP and UDP alike.
const DefaultPort = 7420

// DefaultCopies is how many copies each log has unless the founder says otherwise.
const DefaultCopies = 3

// ErrNotMember means that a directory holds no node, and that no join token was given.
var ErrNotMember = errors.New("the directory belongs to no cluster")

// Config describes a node. All but Dir is optional.
type Config struct {
	// Dir is the data directory. It is created if it is missing.
	Dir string
	// Name is fixed when the node founds or joins. It defaults to the host name.
	// A node with an empty directory may take the name of one that is down, and
	// then replaces it.
	Name string
	// Roles are fixed when the node founds or joins. By default a node works, and
	// is also a master while the cluster has fewer than three; one that replaces
	// another takes its roles.
	Roles []client.Role
	// Bind is HOST or HOST:PORT to listen on. The node uses that one port number
	// for TLS over TCP and for gossip over UDP. Port 0 picks a free one, once.
	// It is remembered; at first it defaults to every address and DefaultPort.
	Bind string
	// Advertise is HOST or HOST:PORT at which others reach the node. It is
	// remembered; at first it defaults to Bind, and is required if that is every address.
	Advertise string
	// JoinToken is used if Dir holds no node yet, and is ignored otherwise.
	JoinToken string
	// WorkerUser is the user as whom worker processes run, where "" is the node's
	// own. It is remembered, and nil keeps it.
	WorkerUser *string
	// WorkerEnv holds NAME=VALUE settings for worker processes. It is not remembered.
	WorkerEnv []string
	// Log defaults to slog.Default().
	Log *slog.Logger
	// Members, unless nil, is called with the addresses of the cluster's nodes, at
	// the start and whenever they change.
	Members func(addrs []string)
}

// Info describes the node in a data directory.
type Info struct {
	Cluster string
	Name    string
	Roles   []client.Role
	// Addr is the advertised HOST:PORT.
	Addr string
}

// Founding holds the choices that are made once for a cluster.
type Founding struct {
	// Cluster names the cluster. It defaults to "spate-" and a few random letters.
	Cluster string
	// Copies is how many copies each log has: 1, 3 or 5. It defaults to DefaultCopies.
	Copies int
}

// Founded is what an operator needs of a new cluster.
type Founded struct {
	// Context lists the first node, and holds an admin token.
	Context client.Context
	// JoinToken lets nodes join for client.DefaultJoinTTL. They may be started
	// before the first node is; they wait for it.
	JoinToken string
}
