package topology

import (
	"math"

	"github.com/spate-stream/spate/internal/flow"
)

// A Counter is a metric that only rises. It starts at zero with each process, and
// counts work that is replayed again. Any goroutine may use it.
type Counter flow.Metric

// Add raises the counter.
func (c *Counter) Add(n uint64) { c.Bits.Add(n) }

// A Gauge is a metric that is set. Any goroutine may use it.
type Gauge flow.Metric

// Set sets the gauge.
func (g *Gauge) Set(value float64) { g.Bits.Store(math.Float64bits(value)) }

// Counter returns the task's counter of that name, which the cluster shows beside
// its own metrics. Get it once, when the task is set up. It panics if the name is
// not letters, digits and underscores, or if the task has 100 metrics.
func (t *Task) Counter(name string) *Counter { return (*Counter)(t.Metrics.Named(name, false)) }

// Gauge is Counter for a gauge.
func (t *Task) Gauge(name string) *Gauge { return (*Gauge)(t.Metrics.Named(name, true)) }
