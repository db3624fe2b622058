package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// How long certificates last. Each is renewed after a third of its life, so a
// node may be off, or the masters away, for the other two thirds.
const (
	NodeLifetime   = 365 * 24 * time.Hour
	WorkerLifetime = 30 * 24 * time.Hour

	caLifetime = 30 * NodeLifetime
	// clockSkew is how far behind the signer's clock a peer's may be.
	clockSkew = time.Hour
)

// A CA signs a cluster's certificates. It is safe for concurrent use.
type CA struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
}

// NewCA makes the authority of a new cluster.
func NewCA(cluster string) (*CA, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Spate"}, CommonName: cluster},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the CA's certificate: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	return &CA{key: key, cert: cert}, err
}

// ParseCA reads what Marshal wrote.
func ParseCA(data []byte) (*CA, error) {
	key, certs, err := decodeBundle(data)
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	if len(certs) != 1 {
		return nil, fmt.Errorf("read the CA: found %d certificates, not 1", len(certs))
	}
	cert, err := x509.ParseCertificate(certs[0])
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	if !key.PublicKey.Equal(cert.PublicKey) {
		return nil, errors.New("read the CA: the certificate is for another key")
	}
	return &CA{key: key, cert: cert}, nil
}

// Marshal returns the CA's private key and certificate as PEM. It is a secret.
func (ca *CA) Marshal() ([]byte, error) { return encodeBundle(ca.key, ca.cert.Raw) }

// Certificate returns the CA's certificate in DER.
func (ca *CA) Certificate() []byte { return ca.cert.Raw }

// Pin returns the hash by which a join token names a CA, given in DER.
func Pin(ca []byte) meta.Hash { return meta.HashOf(ca) }

// Sign issues a certificate, in DER, for the key in a certificate request.
// Nothing else in the request is believed. Hosts are the names and IP addresses
// that outside clients may check; only nodes need them.
func (ca *CA) Sign(request []byte, id Identity, lifetime time.Duration, hosts ...string) ([]byte, error) {
	csr, err := x509.ParseCertificateRequest(request)
	if err != nil {
		return nil, fmt.Errorf("read the certificate request: %w", err)
	}
	if err := csr.CheckSignature(); err != nil {
		return nil, fmt.Errorf("check the certificate request: %w", err)
	}
	uri, err := id.uri()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.String()},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	template.URIs = append(template.URIs, uri)
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, ca.cert, csr.PublicKey, ca.key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", id, err)
	}
	return leaf, nil
}

// Issue makes and signs credentials in one step, for a process that holds the CA.
func (ca *CA) Issue(id Identity, lifetime time.Duration, hosts ...string) (*Credentials, error) {
	c, err := NewCredentials()
	if err != nil {
		return nil, err
	}
	leaf, err := ca.Sign(c.Request(), id, lifetime, hosts...)
	if err != nil {
		return nil, err
	}
	return c, c.Install(leaf, ca.Certificate())
}

func newKey() (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make a key: %w", err)
	}
	return key, nil
}
