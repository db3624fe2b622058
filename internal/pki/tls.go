package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/spate-stream/spate/internal/meta"
)

// Every config here replaces the check of host names by VerifyConnection, which
// also runs on resumed sessions. Callers add NextProtos.

// ClientConfig shows c's certificate, and accepts a server of the same cluster
// whose identity passes allow.
func (c *Credentials) ClientConfig(allow func(Identity) error) *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		InsecureSkipVerify:   true,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.chain() },
		VerifyConnection:     func(state tls.ConnectionState) error { return c.verify(state, allow) },
	}
}

// ServerConfig accepts only clients of the same cluster whose identity passes allow.
func (c *Credentials) ServerConfig(allow func(Identity) error) *tls.Config {
	return &tls.Config{
		MinVersion:       tls.VersionTLS13,
		ClientAuth:       tls.RequireAnyClientCert,
		GetCertificate:   func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.chain() },
		VerifyConnection: func(state tls.ConnectionState) error { return c.verify(state, allow) },
	}
}

// OptionalServerConfig is ServerConfig, but also accepts a client that shows no
// certificate. Peer then returns ErrAnonymous, and the caller must ask for a token.
func (c *Credentials) OptionalServerConfig(allow func(Identity) error) *tls.Config {
	config := c.ServerConfig(allow)
	config.ClientAuth = tls.RequestClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return nil
		}
		return c.verify(state, allow)
	}
	return config
}

// AnonymousConfig shows no certificate, and accepts any node of the cluster
// whose CA is given in DER.
func AnonymousConfig(ca []byte) *tls.Config { return PinnedConfig(Pin(ca)) }

// PinnedConfig shows no certificate, and accepts any node of the cluster whose
// CA has this Pin.
func PinnedConfig(pin meta.Hash) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			for _, ca := range state.PeerCertificates {
				if Pin(ca.Raw) == pin {
					return verify(state, ca, AnyNode)
				}
			}
			return ErrStranger
		},
	}
}

// ErrStranger means that the peer's certificate is not from this cluster's CA.
var ErrStranger = errors.New("the peer does not belong to this cluster")

func (c *Credentials) chain() (*tls.Certificate, error) {
	cur := c.current.Load()
	if cur == nil {
		return nil, errNotIssued
	}
	return &cur.chain, nil
}

func (c *Credentials) verify(state tls.ConnectionState, allow func(Identity) error) error {
	cur := c.current.Load()
	if cur == nil {
		return errNotIssued
	}
	return verify(state, cur.ca, allow)
}

func verify(state tls.ConnectionState, ca *x509.Certificate, allow func(Identity) error) error {
	if len(state.PeerCertificates) == 0 {
		return ErrAnonymous
	}
	leaf := state.PeerCertificates[0]
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots}); err != nil {
		if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
			return ErrStranger
		}
		return fmt.Errorf("check the peer's certificate: %w", err)
	}
	id, err := identityOf(leaf)
	if err != nil {
		return err
	}
	return allow(id)
}
