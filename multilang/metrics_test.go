package multilang

import (
	"log/slog"
	"slices"
	"strconv"
	"testing"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

func TestMetricsBecomeTheTasks(t *testing.T) {
	task := &topology.Task{Metrics: &flow.Metrics{}, Log: slog.New(slog.DiscardHandler)}
	h, _ := newHost(Run("true"), task)
	h.metrics.add("5xx.seen", topology.Int(2), task)
	h.metrics.add("note", topology.String("no number"), task)
	for i := range 60 {
		h.metrics.add("n"+strconv.Itoa(i), topology.Null(), task)
	}
	h.metrics.add("5xx.seen", topology.Float(0.5), task)
	want := []meta.Metric{{Name: "_5xx_seen_sum", Gauge: true, Value: 2.5}, {Name: "_5xx_seen_last", Gauge: true, Value: 0.5}, {Name: "n0_sum", Gauge: true, Value: 1}}
	if got := task.Metrics.Values(); len(got) != 100 || !slices.Equal(got[:3], want) {
		t.Errorf("got %v", got)
	}
}
