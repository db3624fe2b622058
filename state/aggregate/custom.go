package aggregate

import (
	"errors"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statecodec"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// A Fold is an aggregate of your own, whose accumulator starts as the zero T. A T
// is stored as package state stores values. Tasks call the functions at the same time.
type Fold[T any] struct {
	// Name says what the accumulator means. An upgrade that changes it, or T, is refused.
	Name string
	// Check, if set, rejects the tuples whose values Add cannot take.
	Check func(topology.Value) error
	// Add takes a value that is not null.
	Add func(acc *T, v topology.Value)
	// Merge makes into as if it had taken the values of from after its own. It must
	// not change from, nor leave into sharing anything that Add changes.
	Merge  func(into, from *T)
	Result func(acc *T) topology.Value
}

// Custom computes a fold over a field.
func Custom[T any](field string, fold Fold[T]) Func {
	f := over(fold.Name, field).taking(fold.Check)
	f.kind = "custom " + fold.Name
	if fold.Name == "" || fold.Add == nil || fold.Merge == nil || fold.Result == nil {
		f.mistake = errors.New("a Fold needs Name, Add, Merge and Result")
		return f
	}
	codec, err := state.CodecFor[T]()
	if f.mistake = err; err != nil {
		return f
	}
	f.shape = codec.Name()
	kind := &customKind[T]{Fold: fold, codec: codec, detach: statecodec.Detacher[T]()}
	return f.inObject(func() object { return &custom[T]{customKind: kind} })
}

type customKind[T any] struct {
	Fold[T]
	codec state.Codec[T]
	// detach copies kept strings out of their batches, and is nil if T has none.
	detach func(*T)
}

type custom[T any] struct {
	*customKind[T]
	acc T
}

func (c *custom[T]) add(v batch.Value, _ meta.Time) { c.Add(&c.acc, boxed(v)) }
func (c *custom[T]) merge(from object)              { c.Merge(&c.acc, &from.(*custom[T]).acc) }
func (c *custom[T]) result() batch.Value            { return raw(c.Result(&c.acc)) }
func (c *custom[T]) decode(data []byte) error       { return c.codec.Decode(data, &c.acc) }

func (c *custom[T]) encode(buf []byte) ([]byte, error) {
	if c.detach != nil {
		c.detach(&c.acc)
	}
	return c.codec.Append(buf, &c.acc)
}
