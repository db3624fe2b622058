// Package pki is a cluster's certificate authority, and the credentials and
// TLS settings of its nodes and workers.
//
// Peers trust each other by CA and Identity, never by host name, so a node may
// be reached through any address.
package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/spate-stream/spate/internal/meta"
)

// An Identity is who a certificate was issued to: a node, or a worker process.
type Identity struct {
	// Node is the node's name. It is empty for a worker process.
	Node meta.NodeName
	// Master and Worker are the node's roles.
	Master, Worker bool
	// Disk is the id of the node's data directory.
	Disk string

	// Topology and Slot name a worker process. Topology is empty for a node.
	Topology meta.TopologyID
	Slot     meta.Slot
}

// IsNode reports whether id is a node and not a worker process.
func (id Identity) IsNode() bool { return id.Node != "" }

func (id Identity) String() string {
	if id.IsNode() {
		return "node " + string(id.Node)
	}
	return fmt.Sprintf("worker %d of topology %s", id.Slot, id.Topology)
}

// AnyNode allows every node of the cluster, and no worker process.
func AnyNode(id Identity) error {
	if !id.IsNode() {
		return fmt.Errorf("%s is not a node", id)
	}
	return nil
}

// WorkersOf allows the worker processes of one topology.
func WorkersOf(topology meta.TopologyID) func(Identity) error {
	return func(id Identity) error {
		if id.IsNode() || id.Topology != topology {
			return fmt.Errorf("%s is not a worker of topology %s", id, topology)
		}
		return nil
	}
}

// ErrAnonymous means that the peer showed no certificate.
var ErrAnonymous = errors.New("the peer showed no certificate")

// Peer returns the identity at the other end of a connection. The connection
// must have been made with a config from this package, which verified it.
func Peer(state tls.ConnectionState) (Identity, error) {
	if len(state.PeerCertificates) == 0 {
		return Identity{}, ErrAnonymous
	}
	return identityOf(state.PeerCertificates[0])
}

// An identity is a certificate's only URI name, in one of these forms:
//
//	spate://v1/node?name=NAME&disk=ID&master=BOOL&worker=BOOL
//	spate://v1/worker?topology=ID&slot=N
const (
	uriScheme  = "spate"
	uriVersion = "v1"
)

func (id Identity) uri() (*url.URL, error) {
	u := &url.URL{Scheme: uriScheme, Host: uriVersion}
	switch {
	case id.IsNode() == (id.Topology != ""):
		return nil, errors.New("an identity must name either a node or a topology")
	case id.IsNode():
		u.Path = "/node"
		u.RawQuery = url.Values{
			"name":   {string(id.Node)},
			"disk":   {id.Disk},
			"master": {strconv.FormatBool(id.Master)},
			"worker": {strconv.FormatBool(id.Worker)},
		}.Encode()
	default:
		u.Path = "/worker"
		u.RawQuery = url.Values{"topology": {string(id.Topology)}, "slot": {strconv.Itoa(int(id.Slot))}}.Encode()
	}
	return u, nil
}

func identityOf(cert *x509.Certificate) (Identity, error) {
	if len(cert.URIs) != 1 || cert.URIs[0].Scheme != uriScheme {
		return Identity{}, errors.New("the certificate names no Spate node or worker")
	}
	u := cert.URIs[0]
	if u.Host != uriVersion {
		return Identity{}, fmt.Errorf("the certificate's identity has format %q, and this release reads %q", u.Host, uriVersion)
	}
	q := u.Query()
	if u.Path == "/node" && q.Get("name") != "" {
		return Identity{
			Node:   meta.NodeName(q.Get("name")),
			Disk:   q.Get("disk"),
			Master: q.Get("master") == "true",
			Worker: q.Get("worker") == "true",
		}, nil
	}
	if slot, err := strconv.Atoi(q.Get("slot")); u.Path == "/worker" && q.Get("topology") != "" && err == nil {
		return Identity{Topology: meta.TopologyID(q.Get("topology")), Slot: meta.Slot(slot)}, nil
	}
	return Identity{}, fmt.Errorf("the certificate's identity %q is malformed", u)
}
