// Package profile takes profiles of this process. Unlike net/http/pprof, it adds
// nothing to the default mux of a program that imports it.
package profile

import (
	"bytes"
	"cmp"
	"context"
	"runtime/pprof"
	"time"

	"github.com/spate-stream/spate/internal/rpc"
)

// How long a CPU profile runs.
const (
	DefaultSeconds = 10
	MaxSeconds     = 120
)

// A Request names a profile: "cpu", or one of runtime/pprof's.
type Request struct {
	Kind    string `json:"kind"`
	Seconds int    `json:"seconds,omitempty"`
}

// Take returns a profile in the format of `go tool pprof`.
func Take(ctx context.Context, r Request) ([]byte, error) {
	var out bytes.Buffer
	if p := pprof.Lookup(r.Kind); p != nil {
		err := p.WriteTo(&out, 0)
		return out.Bytes(), err
	}
	switch {
	case r.Kind != "cpu":
		return nil, rpc.Errorf(rpc.Invalid, "there is no profile %.40q; ask for cpu, heap, allocs, goroutine, block or mutex", r.Kind)
	case r.Seconds < 0 || r.Seconds > MaxSeconds:
		return nil, rpc.Errorf(rpc.Invalid, "a CPU profile runs for 1 to %d seconds", MaxSeconds)
	}
	if err := pprof.StartCPUProfile(&out); err != nil {
		return nil, rpc.Errorf(rpc.Conflict, "%v", err)
	}
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(cmp.Or(r.Seconds, DefaultSeconds)) * time.Second):
	}
	pprof.StopCPUProfile()
	return out.Bytes(), ctx.Err()
}
