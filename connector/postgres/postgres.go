// Package postgres writes tuples to a PostgreSQL table, exactly once.
package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spate-stream/spate/connector/internal/lanes"
	"github.com/spate-stream/spate/connector/internal/row"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/state"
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
	// columns, which must have a unique index. With several tasks, group by them.
	Key []string
}

// Validate reports what is wrong with the settings, without connecting.
func (t Table) Validate() error {
	errs := []error{
		row.Require(t.URL != nil, "the table has no URL"), row.Require(t.Name != "", "the table has no name"),
		row.Distinct("the columns", t.Columns), row.Distinct("the key", t.Key),
	}
	for _, column := range t.Key {
		if len(t.Columns) > 0 && !slices.Contains(t.Columns, column) {
			errs = append(errs, fmt.Errorf("%q is in the key, but not among the columns", column))
		}
	}
	return errors.Join(errs...)
}

// Sink returns a bolt that writes a row for each tuple, once a checkpoint that
// holds it is committed. A row that the database refuses for what is in it becomes
// a dead letter; any other error is waited out.
//
// It keeps its place in the tables spate_lanes and spate_refusals, which it makes
// in the schema of t.
func Sink(t Table) topology.Bolt {
	return topology.Derived(func(inputs []topology.Input) topology.Derivation {
		mistakes := row.Mistakes(t.Validate(), inputs, slices.Concat(t.Columns, t.Key)...)
		for _, in := range inputs {
			if len(t.Columns) == 0 && (len(in.Fields) == 0 || slices.Contains(in.Fields, topology.Rest)) {
				mistakes = append(mistakes, fmt.Errorf("%q does not name its fields, so the columns must be listed", in.Component))
			}
		}
		sink := state.Sink{Rejects: true, Open: func(task *topology.Task) (state.Publisher, error) {
			w := &writer{Table: t, lanesOf: lanes.Of(task)}
			return state.Publisher{Encode: row.Encoder(row.AppendFunc(appendRow), t.Columns), Publish: w.publish, Close: w.close}, nil
		}}
		return topology.Derivation{Bolt: sink.Bolt(), Mistakes: mistakes}
	})
}

func appendRow(buf []byte, record []format.Member) ([]byte, error) {
	for _, m := range record {
		buf = row.Append(buf, m.Name, m.Value)
	}
	return buf, nil
}
