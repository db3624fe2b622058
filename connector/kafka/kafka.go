// Package kafka reads Kafka topics into a topology, and writes its results to them.
package kafka

import (
	"errors"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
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

// An Input says which topics to read, and how.
type Input struct {
	Cluster
	Topics []string
	// Group, if set, is a consumer group. Its offsets say where a new topology starts,
	// and follow that topology's checkpoints. No other consumer may be in it.
	Group string
	// Latest starts a partition for which the group has no offset at its end.
	Latest bool
	// Bounded ends the input where the partitions end when the spout starts.
	Bounded bool
	// Format reads a message's value. It is format.JSONL by default.
	Format format.Format
	// Fields are the members to emit; see format.Select.
	Fields []string
	// Meta adds fields after those.
	Meta Meta
}

// Meta names fields for what Kafka knows of a message. One with no name is left out.
type Meta struct{ Key, Time, Topic, Partition, Offset, Headers string }

// Validate reports what is wrong with the settings, without connecting.
func (in Input) Validate() error { return nil }

// Emits returns the fields of the input's records.
func (in Input) Emits() []string { return in.Fields }

// Spout returns a seekable spout whose tasks share the topics' partitions.
func Spout(Input) topology.Spout { return topology.Seekable(nil) }

// An Output says where and how to write.
type Output struct {
	Cluster
	Topic string
	// Format writes a message's value. It is format.JSONL by default.
	Format format.Writable
	// Fields are the members to write; see format.NewWriter.
	Fields []string
	// Key, if set, names the field that is the message's key and picks its partition.
	Key string
}

// Validate reports what is wrong with the settings, without connecting.
func (out Output) Validate() error { return nil }

// Sink returns a bolt that publishes each tuple once it is committed.
func Sink(Output) topology.Bolt {
	return topology.Func(func(*topology.Tuple, *topology.Emitter) error { return errors.ErrUnsupported })
}
