package client

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/internal/pki"
)

// A Context says where a cluster is and how to prove oneself to it. On disk it
// is YAML:
//
//	cluster: NAME
//	nodes: [HOST:PORT, ...]
//	spread: true
//	ca: PEM
//	token: SECRET
type Context struct {
	Cluster string `yaml:"cluster" json:"cluster"`
	// Nodes are tried in turn. Any node will do, whatever its roles.
	Nodes []string `yaml:"nodes" json:"nodes"`
	// Spread makes each client start at a random node in place of the first, so that
	// many which share a context share its nodes too.
	Spread bool `yaml:"spread,omitempty" json:"spread,omitempty"`
	// CA is the cluster's certificate authority, in PEM.
	CA    string `yaml:"ca" json:"ca"`
	Token string `yaml:"token" json:"token"`
}

// LoadContext reads a context file.
func LoadContext(path string) (Context, error) {
	var c Context
	data, err := os.ReadFile(path)
	if err != nil {
		return c, fmt.Errorf("read the context: %w", err)
	}
	dec := yaml.NewDecoder(bytes.NewReader(data))
	dec.KnownFields(true)
	if err = dec.Decode(&c); err == nil {
		err = c.validate()
	}
	if err != nil {
		return c, fmt.Errorf("%s is not a context file: %w", path, err)
	}
	return c, nil
}

// Marshal returns the context as YAML. It holds the token, so it is a secret.
func (c Context) Marshal() ([]byte, error) { return yaml.Marshal(c) }

// Save replaces the file at path in one step. Only its owner can read it.
func (c Context) Save(path string) error {
	data, err := c.Marshal()
	if err != nil {
		return err
	}
	return pki.WriteSecret(path, data)
}

func (c Context) validate() error {
	var problems []error
	if len(c.Nodes) == 0 {
		problems = append(problems, errors.New("it lists no nodes"))
	}
	for _, node := range c.Nodes {
		if _, _, err := net.SplitHostPort(node); err != nil {
			problems = append(problems, fmt.Errorf("the node %q is not HOST:PORT", node))
		}
	}
	if _, err := pki.DecodePEM([]byte(c.CA)); err != nil {
		problems = append(problems, fmt.Errorf("its ca: %w", err))
	}
	if c.Token == "" {
		problems = append(problems, errors.New("it has no token"))
	}
	return errors.Join(problems...)
}
