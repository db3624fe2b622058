package multilang

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/topology"
)

const (
	metricsInterval = time.Minute
	// Past maxMetrics names in one interval, the interval ends early.
	maxMetrics = 1000
)

// metrics gathers a child's metrics, and logs them once in an interval. Storm has
// each declared as a counter or a gauge; here they are not, so a line serves both.
type metrics struct {
	byName map[string]*metric
	since  time.Time
}

type metric struct {
	updates int
	sum     float64
	last    topology.Value
}

func (m *metrics) add(name string, value topology.Value, log *slog.Logger) {
	if m.byName == nil {
		m.byName, m.since = map[string]*metric{}, time.Now()
	}
	name = name[:min(len(name), quoted)]
	one := m.byName[name]
	if one == nil {
		one = new(metric)
		m.byName[strings.Clone(name)] = one
	}
	one.updates++
	switch one.last = value; value.Kind() {
	case topology.KindNull:
		one.sum++
	case topology.KindInt, topology.KindFloat:
		one.sum += value.Float()
	default:
		text := value.String()
		one.last = topology.String(strings.Clone(text[:min(len(text), quoted)]))
	}
	if len(m.byName) >= maxMetrics || time.Since(m.since) >= metricsInterval {
		m.log(log)
	}
}

func (m *metrics) log(log *slog.Logger) {
	for _, name := range slices.Sorted(maps.Keys(m.byName)) {
		one := m.byName[name]
		log.Info("metric", "name", name, "updates", one.updates, "sum", one.sum, "last", one.last.String())
	}
	m.byName = nil
}
