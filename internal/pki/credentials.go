package pki

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
)

// Credentials are a private key, which never leaves its process or file, and
// the certificate that it was last given. They are safe for concurrent use, and
// the TLS configs made from them follow each Install.
type Credentials struct {
	key     *ecdsa.PrivateKey
	request []byte
	current atomic.Pointer[issued]
}

type issued struct {
	chain tls.Certificate // the leaf, then the CA, which a joining node checks by its pin
	ca    *x509.Certificate
	id    Identity
}

var errNotIssued = errors.New("no certificate has been installed")

// NewCredentials makes a key that has no certificate yet.
func NewCredentials() (*Credentials, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	return withKey(key)
}

func withKey(key *ecdsa.PrivateKey) (*Credentials, error) {
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate request: %w", err)
	}
	return &Credentials{key: key, request: request}, nil
}

// Request returns a certificate request for the key, in DER.
func (c *Credentials) Request() []byte { return c.request }

// Install starts using a certificate and trusting the CA that signed it, both
// in DER. A renewal cannot change the CA. Dates are left for peers to check, so
// that a node can load an expired certificate and say so.
func (c *Credentials) Install(leaf, ca []byte) error {
	leafCert, err := x509.ParseCertificate(leaf)
	if err != nil {
		return fmt.Errorf("read the certificate: %w", err)
	}
	caCert, err := x509.ParseCertificate(ca)
	if err != nil {
		return fmt.Errorf("read the CA's certificate: %w", err)
	}
	if !c.key.PublicKey.Equal(leafCert.PublicKey) {
		return errors.New("the certificate is for another key")
	}
	if err := leafCert.CheckSignatureFrom(caCert); err != nil {
		return fmt.Errorf("the certificate was not signed by the CA: %w", err)
	}
	if old := c.current.Load(); old != nil && !old.ca.Equal(caCert) {
		return errors.New("the certificate is from another cluster")
	}
	id, err := identityOf(leafCert)
	if err != nil {
		return err
	}
	c.current.Store(&issued{
		chain: tls.Certificate{Certificate: [][]byte{leaf, ca}, PrivateKey: c.key, Leaf: leafCert},
		ca:    caCert,
		id:    id,
	})
	return nil
}

// Identity returns who the certificate names. It is zero before Install.
func (c *Credentials) Identity() Identity {
	if cur := c.current.Load(); cur != nil {
		return cur.id
	}
	return Identity{}
}

// CA returns the cluster's CA certificate in DER. It is nil before Install.
func (c *Credentials) CA() []byte {
	if cur := c.current.Load(); cur != nil {
		return cur.ca.Raw
	}
	return nil
}

// Leaf returns the certificate. It is nil before Install.
func (c *Credentials) Leaf() *x509.Certificate {
	if cur := c.current.Load(); cur != nil {
		return cur.chain.Leaf
	}
	return nil
}

// Save replaces the file at path in one step. Only its owner can read it.
func (c *Credentials) Save(path string) error {
	cur := c.current.Load()
	if cur == nil {
		return errNotIssued
	}
	data, err := encodeBundle(c.key, cur.chain.Certificate...)
	if err != nil {
		return err
	}
	return WriteSecret(path, data)
}

// WriteSecret replaces the file at path in one step, with one that only its owner
// can read. renameio.WriteFile would keep the mode of the file that was there.
func WriteSecret(path string, data []byte) error {
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	if err := disk.SyncDir(filepath.Dir(path)); err != nil {
		return err
	}
	fault.Synced(path)
	return nil
}

// Load reads what Save wrote. A missing file gives fs.ErrNotExist.
func Load(path string) (*Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c, err := parseCredentials(data)
	if err != nil {
		return nil, fmt.Errorf("the credentials in %s are damaged: %w", path, err)
	}
	return c, nil
}

func parseCredentials(data []byte) (*Credentials, error) {
	key, certs, err := decodeBundle(data)
	if err != nil {
		return nil, err
	}
	if len(certs) != 2 {
		return nil, fmt.Errorf("found %d certificates, not 2", len(certs))
	}
	c, err := withKey(key)
	if err != nil {
		return nil, err
	}
	return c, c.Install(certs[0], certs[1])
}

// A Signer answers a certificate request with a certificate and the CA's, all in DER.
type Signer func(ctx context.Context, request []byte) (leaf, ca []byte, err error)

// Renew has the key signed and installs the result. It then saves the
// credentials, unless path is empty.
func (c *Credentials) Renew(ctx context.Context, sign Signer, path string) error {
	leaf, ca, err := sign(ctx, c.request)
	if err != nil {
		return err
	}
	if err := c.Install(leaf, ca); err != nil {
		return err
	}
	if path == "" {
		return nil
	}
	return c.Save(path)
}

// KeepFresh calls Renew whenever a third of the certificate's life has passed,
// and again until that works. It returns when ctx ends. Call it after Install.
func (c *Credentials) KeepFresh(ctx context.Context, sign Signer, path string, log *slog.Logger) {
	leaf := c.Leaf()
	for {
		issuedAt := leaf.NotBefore.Add(clockSkew)
		life := leaf.NotAfter.Sub(issuedAt)
		// Polling the wall clock, unlike one long timer, survives a suspended machine.
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(life/20, 10*time.Millisecond), time.Minute)):
		}
		if time.Since(issuedAt) < life/3 {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, time.Minute)
		err := c.Renew(attempt, sign, path)
		cancel()
		if err == nil {
			leaf = c.Leaf()
		} else if ctx.Err() == nil {
			log.Warn("could not renew the certificate; will try again", "expires", leaf.NotAfter, "error", err)
		}
	}
}
