// Package statefile writes, merges and queries the files of managed state. It
// does no I/O of its own.
package statefile

import (
	"context"
	"errors"

	"github.com/spate-stream/spate/internal/meta"
)

// Read returns exactly length bytes of a file, from offset.
type Read func(ctx context.Context, file meta.Hash, offset, length int64) ([]byte, error)

// ErrQuery means that a query does not fit the state that it was put to.
var ErrQuery = errors.New("bad query")

// A Query picks rows of a bolt's state. The zero Query picks them all.
//
// A key is given as text, one string for each field, which stands for whatever it
// spells: 42 finds both the number and the string.
type Query struct {
	// Key picks one key, or with fewer fields than a key has, all that start so.
	Key []string
	// From and To pick the keys from From up to, but not including, To.
	From, To []string
	// Top orders the rows by this field, greatest first, and not by key. Dots reach
	// into nested objects.
	Top string
	// Limit bounds the rows. With Top it defaults to 10.
	Limit int
}

// Run calls row with each row, as a JSON object of the key's fields and then the
// value's. The bytes are valid only during the call. files are those of all the
// bolt's tasks, one task after another.
func (q Query) Run(ctx context.Context, read Read, files []meta.StateFile, row func(object []byte) error) error {
	return errors.ErrUnsupported
}
