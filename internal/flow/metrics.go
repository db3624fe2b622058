package flow

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spate-stream/spate/internal/meta"
)

const maxMetrics = 100

var metricName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]{0,99}$`)

// Metrics are a task's own. Any goroutine may use them.
type Metrics struct {
	mu  sync.Mutex
	all []*Metric
}

// A Metric is a counter, which holds an integer, or a gauge, which holds a float's bits.
type Metric struct {
	Bits  atomic.Uint64
	name  string
	gauge bool
}

// Named returns a metric, and makes it if it is new. It panics at a mistake.
func (m *Metrics) Named(name string, gauge bool) *Metric {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch i := slices.IndexFunc(m.all, func(other *Metric) bool { return other.name == name }); {
	case i >= 0 && m.all[i].gauge == gauge:
		return m.all[i]
	case i >= 0:
		panic(fmt.Sprintf("the metric %q cannot be both a counter and a gauge", name))
	case !metricName.MatchString(name):
		panic(fmt.Sprintf("the name of the metric %.100q must be at most 100 letters, digits and underscores, and not start with a digit", name))
	case len(m.all) == maxMetrics:
		panic(fmt.Sprintf("a task has at most %d metrics", maxMetrics))
	}
	m.all = append(m.all, &Metric{name: name, gauge: gauge})
	return m.all[len(m.all)-1]
}

// Values returns the metrics, but for gauges that hold no finite number.
func (m *Metrics) Values() (values []meta.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, metric := range m.all {
		value := float64(metric.Bits.Load())
		if metric.gauge {
			value = math.Float64frombits(metric.Bits.Load())
		}
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			values = append(values, meta.Metric{Name: metric.name, Gauge: metric.gauge, Value: value})
		}
	}
	return values
}
