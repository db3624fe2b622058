package window_test

import (
	"slices"
	"testing"
	"time"

	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timetest"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

func TestQueries(t *testing.T) {
	total := aggregate.Sum("n").As("total")
	bounds := func(start, end string) string {
		return `{"key":"a","window_start":"2025-01-01T00:00:` + start + `Z","window_end":"2025-01-01T00:00:` + end + `Z",`
	}
	for _, c := range []struct {
		bolt topology.Bolt
		want []string
	}{
		{window.Aggregate(window.Running(), aggregate.Count(), total), []string{`{"key":"a","count":3,"total":7}`}},
		{window.Aggregate(window.SlidingCount(3, 2), total), []string{`{"key":"a","total":6}`}},
		{window.Aggregate(window.Tumbling(10*time.Second), total), []string{bounds("20", "30") + `"total":2}`, bounds("30", "40") + `"total":4}`}},
		{window.Aggregate(window.Sliding(20*time.Second, 10*time.Second), total), []string{bounds("10", "30") + `"total":3}`}},
		{window.Aggregate(window.Session(11*time.Second), total), []string{bounds("15", "46") + `"total":7}`}},
		{window.Top(window.Running(), window.Rank{N: 2, By: "n"}), []string{`{"key":"a","rank":1,"n":4}`, `{"key":"a","rank":2,"n":2}`}},
	} {
		s := timetest.NewSolo(t, c.bolt, "in")
		s.Send(0, "a", 1, 15)
		s.Send(0, "a", 2, 25)
		s.Send(0, "a", 4, 35)
		s.Advance(20)
		if got := s.Query(); !slices.Equal(got, c.want) {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}

func TestStateGoesWhenWindowsClose(t *testing.T) {
	const d = 10 * time.Second
	for name, bolt := range map[string]topology.Bolt{
		"tumbling":        window.Aggregate(window.Tumbling(d).Early(time.Second), aggregate.Count()),
		"sliding":         window.Aggregate(window.Sliding(d, 3*time.Second), aggregate.Count()),
		"processing time": window.Aggregate(window.Sliding(d, time.Second).ProcessingTime(), aggregate.Count()),
		"session":         window.Aggregate(window.Session(d), aggregate.Count()),
		"count":           window.Aggregate(window.TumblingCount(3), aggregate.Count()),
		"dedupe":          window.Dedupe(d),
	} {
		s := timetest.NewSolo(t, bolt, "in")
		for _, at := range []int{1, 30, 5} {
			s.Send(0, "a", 0, at)
			s.Send(0, "late", 0, -99)
		}
		s.Advance(40)
		if files := s.Checkpoint(); len(files) > 0 {
			t.Errorf("%s: the state has the files %v", name, files)
		}
		if s.Send(0, "a", 0, 40); len(s.Checkpoint()) == 0 {
			t.Errorf("%s: an open window has no file", name)
		}
	}
}
