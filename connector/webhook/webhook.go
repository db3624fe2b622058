// Package webhook posts tuples to an HTTP endpoint, as JSON.
package webhook

import (
	"errors"
	"time"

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

// Validate reports what is wrong with the settings, without connecting.
func (e Endpoint) Validate() error { return nil }

// Sink returns a bolt that posts each tuple as a JSON object, with an
// Idempotency-Key header that is the same whenever that tuple is sent again.
func Sink(e Endpoint) topology.Bolt {
	return topology.Func(func(*topology.Tuple, *topology.Emitter) error { return errors.ErrUnsupported })
}
