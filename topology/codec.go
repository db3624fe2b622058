package topology

import (
	"encoding/json"
	"fmt"

	"github.com/spate-stream/spate/internal/batch"
)

// A Codec carries a type of your own in a tuple. To be a key, equal values of T
// must encode to equal bytes.
type Codec[T any] struct {
	// Name travels with each value, so that no other codec misreads it.
	Name   string
	Encode func(T) ([]byte, error)
	Decode func([]byte) (T, error)
}

// JSONCodec returns a codec that uses encoding/json, and so sees only exported fields.
func JSONCodec[T any](name string) Codec[T] {
	return Codec[T]{
		Name:   name,
		Encode: func(x T) ([]byte, error) { return json.Marshal(x) },
		Decode: func(data []byte) (x T, err error) {
			err = json.Unmarshal(data, &x)
			return x, err
		},
	}
}

// Value returns x as a value.
func (c Codec[T]) Value(x T) (Value, error) {
	data, err := c.Encode(x)
	if err != nil {
		return Value{}, fmt.Errorf("encode %s: %w", c.Name, err)
	}
	return box(batch.CustomValue(c.Name, data)), nil
}

// Read returns the T in a value that this codec made.
func (c Codec[T]) Read(v Value) (T, error) {
	name, data := v.raw().Custom()
	if v.raw().Kind != batch.Custom || name != c.Name {
		var zero T
		return zero, fmt.Errorf("decode %s: the %s %.80s was not made by this codec", c.Name, v.Kind(), v.String())
	}
	x, err := c.Decode([]byte(data))
	if err != nil {
		return x, fmt.Errorf("decode %s: %w", c.Name, err)
	}
	return x, nil
}
