// Package redis reads Redis streams, and writes streams and keys exactly once.
package redis

import (
	"errors"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/spate-stream/spate/connector/internal/row"
)

// A Source is a stream to read.
type Source struct {
	// URL returns redis://USER:PASSWORD@HOST:PORT/DB, or rediss:// for TLS. It is
	// called on the worker, and its result is never shown.
	URL func() (string, error)
	// Stream is the stream's key.
	Stream string
	// Fields are picked from each entry by name, as strings. A missing one is null.
	// The default is topology.Rest, which takes them all.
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
	// With several tasks, group by those fields.
	Prefix string
	Key    []string
	// Value names the field to store as a string. Without it, each key is a hash
	// of the fields that are not in Key.
	Value string
	// TTL, if set, is how long a key lasts after it was last written.
	TTL time.Duration
}

// Validate reports what is wrong with the settings, without connecting.
func (s Source) Validate() error {
	return errors.Join(
		row.Require(s.URL != nil, noURL), row.Require(s.Stream != "", noStream),
		row.Distinct("the fields", s.Emits()),
	)
}

// Validate reports what is wrong with the settings, without connecting.
func (s Stream) Validate() error {
	return errors.Join(
		row.Require(s.URL != nil, noURL), row.Require(s.Stream != "", noStream),
		row.Require(s.MaxLen >= 0, "the stream's length is negative"), row.Distinct("the fields", s.Fields),
	)
}

// Validate reports what is wrong with the settings, without connecting.
func (k Keys) Validate() error {
	return errors.Join(
		row.Require(k.URL != nil, noURL), row.Require(k.Prefix != "", "the keys have no prefix, so a tuple could overwrite any key"),
		row.Require(k.TTL == 0 || k.TTL >= time.Millisecond, "the TTL is less than a millisecond"), row.Distinct("the key", k.Key),
	)
}

const noURL, noStream = "Redis has no URL", "the stream has no name"

// connect returns a client, which dials when it is first used.
func connect(secret func() (string, error)) (*goredis.Client, error) {
	url, err := secret()
	if err != nil {
		return nil, fmt.Errorf("the URL of Redis: %w", err)
	}
	options, err := goredis.ParseURL(url)
	if err != nil { // It would quote the password.
		return nil, errors.New("the URL of Redis is not of the form redis://USER:PASSWORD@HOST:PORT/DB")
	}
	// The callers try again, and show why.
	options.MaxRetries, options.DialerRetries = -1, 1
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if options.ReadTimeout == 0 {
		options.ReadTimeout = 30 * time.Second
	}
	return goredis.NewClient(options), nil
}
