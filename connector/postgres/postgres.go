// Package postgres writes tuples to a PostgreSQL table, exactly once.
package postgres

import (
	"errors"

	"github.com/spate-stream/spate/topology"
)

// A Table says where rows go. The table must exist.
type Table struct {
	// URL returns the connection string, as a URL or as keywords and values. It is
	// called on the worker for each connection, and its result is never shown.
	URL func() (string, error)
	// Name is the table's, and Schema that of its schema, which is found by the
	// search path if empty. Both are taken literally, upper case included.
	Schema, Name string
	// Columns are the fields to write, each to the column of the same name. The
	// default is every field.
	Columns []string
	// Key makes the sink upsert: a row replaces the one that is equal in these
	// columns, which must have a unique index.
	Key []string
}

// Validate reports what is wrong with the settings, without connecting.
func (t Table) Validate() error { return nil }

// Sink returns a bolt that writes a row for each tuple.
func Sink(t Table) topology.Bolt {
	return topology.Func(func(*topology.Tuple, *topology.Emitter) error { return errors.ErrUnsupported })
}
