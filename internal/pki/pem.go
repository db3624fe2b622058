package pki

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

const (
	keyBlock  = "EC PRIVATE KEY"
	certBlock = "CERTIFICATE"
)

// EncodePEM turns a certificate from DER into PEM.
func EncodePEM(cert []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certBlock, Bytes: cert})
}

// DecodePEM turns a certificate from PEM into DER.
func DecodePEM(data []byte) ([]byte, error) {
	block, _ := pem.Decode(data)
	if block == nil || block.Type != certBlock {
		return nil, errors.New("found no certificate in PEM form")
	}
	return block.Bytes, nil
}

// A bundle is plain PEM, so that openssl reads it: one EC PRIVATE KEY block,
// then a CERTIFICATE block for each certificate, the CA's last.
func encodeBundle(key *ecdsa.PrivateKey, certs ...[]byte) ([]byte, error) {
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode a key: %w", err)
	}
	data := pem.EncodeToMemory(&pem.Block{Type: keyBlock, Bytes: der})
	for _, cert := range certs {
		data = append(data, EncodePEM(cert)...)
	}
	return data, nil
}

func decodeBundle(data []byte) (key *ecdsa.PrivateKey, certs [][]byte, err error) {
	block, data := pem.Decode(data)
	if block == nil || block.Type != keyBlock {
		return nil, nil, errors.New("found no private key in PEM form")
	}
	if key, err = x509.ParseECPrivateKey(block.Bytes); err != nil {
		return nil, nil, err
	}
	for {
		if block, data = pem.Decode(data); block == nil {
			return key, certs, nil
		}
		certs = append(certs, block.Bytes)
	}
}
