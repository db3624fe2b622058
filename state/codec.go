package state

import (
	"encoding/json"
	"fmt"

	"github.com/spate-stream/spate/internal/statecodec"
)

// A Codec stores values of T. Several tasks use it at once.
type Codec[T any] interface {
	// Name identifies the encoding. An upgrade that changes it is refused.
	Name() string
	// Append encodes value at the end of buf.
	Append(buf []byte, value *T) ([]byte, error)
	// Decode reads what Append wrote into a zero T. It may keep data.
	Decode(data []byte, value *T) error
}

// CodecFor returns the default encoding of T, for use within a codec of your own,
// or says what it would lose. Its name changes with any change to T's fields.
func CodecFor[T any]() (Codec[T], error) {
	f, err := formatOf[T](nil)
	if err != nil {
		return nil, err
	}
	name, err := json.Marshal(f.shape)
	if err != nil {
		return nil, err
	}
	decode, err := f.decoder(f.shape)
	return defaultCodec[T]{string(name), f.append, decode}, err
}

type defaultCodec[T any] struct {
	name   string
	append func([]byte, *T) ([]byte, error)
	decode func(string, *T) error
}

func (c defaultCodec[T]) Name() string                            { return c.name }
func (c defaultCodec[T]) Append(buf []byte, v *T) ([]byte, error) { return c.append(buf, v) }
func (c defaultCodec[T]) Decode(data []byte, v *T) error          { return c.decode(string(data), v) }

// A format is how an element's values are written, and how those in older files are read.
type format[T any] struct {
	shape   statecodec.Shape
	append  func([]byte, *T) ([]byte, error)
	decoder func(stored statecodec.Shape) (func(string, *T) error, error)
}

// formatOf returns the format of a codec, or of the default one for nil.
func formatOf[T any](codec Codec[T]) (format[T], error) {
	if codec == nil {
		c, err := statecodec.For[T]()
		if err != nil {
			return format[T]{}, fmt.Errorf("its state cannot be stored whole: %w (change the type, tag the field `state:\"-\"` to leave it out, or give a Codec)", err)
		}
		return format[T]{c.Shape(), c.Append, c.Decoder}, nil
	}
	shape := statecodec.Opaque(codec.Name())
	return format[T]{shape, codec.Append, func(stored statecodec.Shape) (func(string, *T) error, error) {
		if !stored.Equal(shape) {
			return nil, fmt.Errorf("it was not stored by the codec %q", codec.Name())
		}
		return func(data string, value *T) error { return codec.Decode([]byte(data), value) }, nil
	}}, nil
}
