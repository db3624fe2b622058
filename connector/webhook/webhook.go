// Package webhook posts tuples to an HTTP endpoint, as JSON.
package webhook

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/spate-stream/spate/connector/internal/row"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// DefaultTimeout bounds one request, unless an Endpoint says otherwise.
const DefaultTimeout = 30 * time.Second

// An Endpoint says where tuples go. Its functions are called on the worker, and
// their results are never shown.
type Endpoint struct {
	// URL returns an http or https address.
	URL func() (string, error)
	// Headers are added to each request.
	Headers map[string]func() (string, error)
	// Timeout bounds one request.
	Timeout time.Duration
	// Concurrency is how many requests a task may have open. With the default of 1
	// its tuples arrive in order.
	Concurrency int
}

// MaxConcurrency bounds Endpoint.Concurrency.
const MaxConcurrency = 256

const keyHeader = "Idempotency-Key"

// Validate reports what is wrong with the settings, without connecting.
func (e Endpoint) Validate() error {
	errs := []error{row.Require(e.URL != nil, "the webhook has no URL"), row.Require(e.Timeout >= 0, "the timeout is negative")}
	if e.Concurrency < 0 || e.Concurrency > MaxConcurrency {
		errs = append(errs, fmt.Errorf("the concurrency is %d, and must be from 1 to %d", e.Concurrency, MaxConcurrency))
	}
	for name, value := range e.Headers {
		if !httpguts.ValidHeaderFieldName(name) || http.CanonicalHeaderKey(name) == keyHeader || value == nil {
			errs = append(errs, fmt.Errorf("the header %q cannot be set", name))
		}
	}
	return errors.Join(errs...)
}

// Sink returns a bolt that posts each tuple as a JSON object, once a checkpoint
// that holds it is committed. The Idempotency-Key header is the same whenever that
// tuple is sent again, and no other tuple has it.
//
// The answers 400, 413 and 422 make the tuple a dead letter. After any other but a
// success it is sent again, for as long as it takes.
func Sink(e Endpoint) topology.Bolt {
	return topology.Derived(func(inputs []topology.Input) topology.Derivation {
		// Small batches limit what a crash repeats.
		sink := state.Sink{Rejects: true, BatchRows: 4 * MaxConcurrency, Open: func(*topology.Task) (state.Publisher, error) {
			p, err := newPoster(e)
			if err != nil {
				return state.Publisher{}, err
			}
			return state.Publisher{Encode: encode, Publish: p.publish, Close: p.close}, nil
		}}
		return topology.Derivation{Bolt: sink.Bolt(), Mistakes: row.Mistakes(e.Validate(), inputs)}
	})
}

func encode(buf []byte, in *topology.Tuple) ([]byte, error) {
	return batch.AppendObject(buf, in.Fields(), (*flow.Tuple)(in).Values()), nil
}
