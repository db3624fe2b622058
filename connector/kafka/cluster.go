// Package kafka reads Kafka topics into a topology, and writes its results to them.
package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/spate-stream/spate/topology"
)

const (
	// requestTimeout bounds a request with its retries.
	requestTimeout = 15 * time.Second
	retryInterval  = 250 * time.Millisecond
)

// A Cluster says how to reach Kafka.
type Cluster struct {
	// Brokers are one or more addresses, as host:port.
	Brokers []string
	// TLS and SASL are off while nil.
	TLS  *TLS
	SASL *SASL
}

// TLS names PEM files, which are read on the worker. The zero TLS trusts the
// system's authorities.
type TLS struct {
	CAFile string
	// CertFile and KeyFile identify the client.
	CertFile, KeyFile string
	// ServerName is the name to expect of every broker, in place of its host.
	ServerName string
}

// SASL is a login. The password is never shown or stored.
type SASL struct {
	// Mechanism is plain, scram-sha-256 or scram-sha-512.
	Mechanism string
	User      string
	// Password is called on the worker, for each connection.
	Password func() (string, error)
}

func (c Cluster) validate() error {
	var errs []error
	if len(c.Brokers) == 0 {
		errs = append(errs, errors.New("no broker is given"))
	} else if err := kgo.ValidateOpts(kgo.SeedBrokers(c.Brokers...)); err != nil {
		errs = append(errs, fmt.Errorf("the brokers: %w", err))
	}
	if c.TLS != nil && (c.TLS.CertFile == "") != (c.TLS.KeyFile == "") {
		errs = append(errs, errors.New("a client certificate needs both its file and its key's"))
	}
	if s := c.SASL; s != nil && s.mechanism() == nil {
		errs = append(errs, fmt.Errorf("the SASL mechanism is %q, and must be plain, scram-sha-256 or scram-sha-512", s.Mechanism))
	}
	if s := c.SASL; s != nil && (s.User == "" || s.Password == nil) {
		errs = append(errs, errors.New("SASL needs a user and a password"))
	}
	return errors.Join(errs...)
}

func (c Cluster) name() string { return "Kafka at " + strings.Join(c.Brokers, ",") }

// client returns a client, which connects when it is first used.
func (c Cluster) client(task *topology.Task, opts ...kgo.Opt) (*kgo.Client, error) {
	opts = append(opts,
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID("spate-"+task.Graph.Name+"-"+task.Component()),
		kgo.MetadataMinAge(retryInterval), kgo.RequestRetries(4), kgo.DisableClientMetrics())
	if c.TLS != nil {
		config, err := c.TLS.config(task)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if c.SASL != nil {
		opts = append(opts, kgo.SASL(c.SASL.mechanism()))
	}
	return kgo.NewClient(opts...)
}

func (t *TLS) config(task *topology.Task) (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName}
	if t.CAFile != "" {
		authorities, err := os.ReadFile(task.Path(t.CAFile))
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s has no certificate in PEM", t.CAFile)
		}
	}
	if t.CertFile != "" {
		identity, err := tls.LoadX509KeyPair(task.Path(t.CertFile), task.Path(t.KeyFile))
		if err != nil {
			return nil, fmt.Errorf("the client certificate %s: %w", t.CertFile, err)
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}

// mechanism returns nil for one that is not known.
func (s *SASL) mechanism() sasl.Mechanism {
	login := func(context.Context) (scram.Auth, error) {
		password, err := s.Password()
		return scram.Auth{User: s.User, Pass: password}, err
	}
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Plain(func(ctx context.Context) (plain.Auth, error) {
			auth, err := login(ctx)
			return plain.Auth{User: auth.User, Pass: auth.Pass}, err
		})
	case "scram-sha-256":
		return scram.Sha256(login)
	case "scram-sha-512":
		return scram.Sha512(login)
	}
	return nil
}

// pause waits for retryInterval, and reports whether ctx is still live.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryInterval):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
