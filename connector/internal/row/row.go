// Package row is what the database connectors share: the form in which they hold
// a tuple until it is published, and the checks of its fields.
package row

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// A row is values in the encoding of package batch, and names its own members so
// that it outlives an upgrade which changes them:
//
//	name, value, name, value, ...

// Append appends one member to a row.
func Append(buf []byte, name string, v topology.Value) []byte {
	return batch.Append(batch.Append(buf, batch.StringValue(name)), batch.Boxed(v).Unbox())
}

// Members yields the members of a row.
func Members(row []byte) iter.Seq2[string, topology.Value] {
	return func(yield func(string, topology.Value) bool) {
		for name, v := range (batch.Value{Kind: batch.Map, Str: string(row)}).Entries() {
			if !yield(name, topology.Value(batch.Box(v))) {
				return
			}
		}
	}
}

// An AppendFunc appends the row of a record. An error rejects the tuple.
type AppendFunc func(buf []byte, record []format.Member) ([]byte, error)

// AppendRecord calls f.
func (f AppendFunc) AppendRecord(buf []byte, record []format.Member) ([]byte, error) {
	return f(buf, record)
}

// Encoder returns a publisher's Encode, for the given fields or else all.
func Encoder(f format.Writable, fields []string) func([]byte, *topology.Tuple) ([]byte, error) {
	w := format.NewWriter(f, fields)
	return func(buf []byte, in *topology.Tuple) ([]byte, error) {
		buf, err := w.Append(buf, in)
		return buf, topology.Reject(err)
	}
}

// Distinct reports a name in a list that is empty or is there twice.
func Distinct(list string, names []string) error {
	for i, name := range names {
		if name == "" {
			return fmt.Errorf("a name in %s is empty", list)
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("%q is in %s twice", name, list)
		}
	}
	return nil
}

// Require returns an error with the text unless ok.
func Require(ok bool, text string) error {
	if ok {
		return nil
	}
	return errors.New(text)
}

// Mistakes lists the errors that are joined in invalid, and the fields that an
// input cannot have.
func Mistakes(invalid error, inputs []topology.Input, fields ...string) (mistakes []error) {
	if joined, ok := invalid.(interface{ Unwrap() []error }); ok {
		mistakes = joined.Unwrap()
	}
	for _, in := range inputs {
		for i, field := range fields {
			if err := in.Lacks(field); err != nil && in.Lacks(topology.Rest) != nil && !slices.Contains(fields[:i], field) {
				mistakes = append(mistakes, err)
			}
		}
	}
	return mistakes
}
