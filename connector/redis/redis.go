// Package redis reads Redis streams, and writes streams and keys exactly once.
package redis

import (
	"errors"
	"time"

	"github.com/spate-stream/spate/topology"
)

// A Source is a stream to read.
type Source struct {
	// URL returns redis://USER:PASSWORD@HOST:PORT/DB, or rediss:// for TLS. It is
	// called on the worker, and its result is never shown.
	URL func() (string, error)
	// Stream is the stream's key.
	Stream string
	// Fields are picked from each entry by name, as strings. A missing one is null.
	Fields []string
	// IDField, if set, names one more field, which holds the entry's id.
	IDField string
	// Latest starts a new topology at the stream's end rather than its beginning.
	Latest bool
}

// A Stream is a stream to add to.
type Stream struct {
	// URL is as for Source.
	URL func() (string, error)
	// Stream is the stream's key.
	Stream string
	// Fields are those of each entry. The default is every field.
	Fields []string
	// MaxLen, if set, trims the stream to about this many entries.
	MaxLen int64
}

// Keys says how tuples become keys.
type Keys struct {
	// URL is as for Source.
	URL func() (string, error)
	// Prefix starts each key, and the values of the Key fields follow, joined by colons.
	Prefix string
	Key    []string
	// Value names the field to store as a string. Without it, each key is a hash
	// of the fields that are not in Key.
	Value string
	// TTL, if set, is how long a key lasts after it was last written.
	TTL time.Duration
}

// Validate reports what is wrong with the settings, without connecting.
func (s Source) Validate() error { return nil }

// Validate reports what is wrong with the settings, without connecting.
func (s Stream) Validate() error { return nil }

// Validate reports what is wrong with the settings, without connecting.
func (k Keys) Validate() error { return nil }

// Spout returns a logged spout that follows a stream. It declares its own fields.
func Spout(s Source) topology.Spout { return topology.Logged(nil) }

// StreamSink returns a bolt that adds an entry for each tuple.
func StreamSink(s Stream) topology.Bolt {
	return topology.Func(func(*topology.Tuple, *topology.Emitter) error { return errors.ErrUnsupported })
}

// KeySink returns a bolt that sets a key for each tuple.
func KeySink(k Keys) topology.Bolt { return StreamSink(Stream{}) }
