package multilang

import (
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/topology"
)

const (
	metricsInterval = time.Minute
	// Past maxMetrics names in one interval, the interval ends early.
	maxMetrics = 1000
	// maxName leaves room for a suffix in the name of a task's metric.
	maxName = 90
)

// metrics makes a child's numbers the task's own metrics, and logs all that it reports
// once in an interval. Storm has each declared as a counter or a gauge; here they are
// not, so each has both a sum and a last value.
type metrics struct {
	// shown holds those of the task, which has room for only so many.
	shown  map[string]*gauges
	full   bool
	byName map[string]*metric
	since  time.Time
}

type metric struct {
	updates int
	sum     float64
	last    topology.Value
}

type gauges struct {
	sum, last *topology.Gauge
	total     float64
}

var notInName = regexp.MustCompile(`\W`)

func (m *metrics) show(name string, n float64, task *topology.Task) {
	name = notInName.ReplaceAllLiteralString(name[:min(len(name), maxName)], "_")
	if name != "" && name[0] <= '9' {
		name = "_" + name
	}
	g := m.shown[name]
	if g == nil && !m.full {
		err := flow.Catch(func() error {
			g = &gauges{sum: task.Gauge(name + "_sum"), last: task.Gauge(name + "_last")}
			return nil
		})
		if m.full = err != nil; m.full {
			task.Logger().Warn("the child has too many metrics, and further ones are only in the log", "name", name)
		} else {
			m.shown[strings.Clone(name)] = g
		}
	}
	if g != nil {
		g.total += n
		g.sum.Set(g.total)
		g.last.Set(n)
	}
}

func (m *metrics) add(name string, value topology.Value, task *topology.Task) {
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
		m.show(name, 1, task)
	case topology.KindInt, topology.KindFloat:
		one.sum += value.Float()
		m.show(name, value.Float(), task)
	default:
		text := value.String()
		one.last = topology.String(strings.Clone(text[:min(len(text), quoted)]))
	}
	if len(m.byName) >= maxMetrics || time.Since(m.since) >= metricsInterval {
		m.log(task.Logger())
	}
}

func (m *metrics) log(log *slog.Logger) {
	for _, name := range slices.Sorted(maps.Keys(m.byName)) {
		one := m.byName[name]
		log.Info("metric", "name", name, "updates", one.updates, "sum", one.sum, "last", one.last.String())
	}
	m.byName = nil
}
