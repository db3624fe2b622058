package window_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timetest"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

type event = timetest.Event

// A model lists the results that one key's events should give.
type model func(events []event) []string

func result(key, start, end int, ids []int) string {
	return fmt.Sprintf("key %d, %d to %d: %v", key, start, end, slices.Sorted(slices.Values(ids)))
}

func sliding(size, slide int) model {
	return func(events []event) (results []string) {
		windows := map[int][]int{}
		for _, e := range events {
			for end := e.At + 1; end <= e.At+size; end++ {
				if end%slide == 0 {
					windows[end] = append(windows[end], e.ID)
				}
			}
		}
		for end, ids := range windows {
			results = append(results, result(events[0].Key, end-size, end, ids))
		}
		return results
	}
}

func sessions(gap int) model {
	return func(events []event) (results []string) {
		slices.SortFunc(events, func(a, b event) int { return a.At - b.At })
		var ids []int
		for i, e := range events {
			if ids = append(ids, e.ID); i+1 == len(events) || events[i+1].At-e.At >= gap {
				results, ids = append(results, result(e.Key, events[i+1-len(ids)].At, e.At+gap, ids)), nil
			}
		}
		return results
	}
}

func counted(size, slide int) model {
	return func(events []event) (results []string) {
		for end := slide; end-slide < len(events); end += slide {
			var ids []int
			for _, e := range events[max(end-size, 0):min(end, len(events))] {
				ids = append(ids, e.ID)
			}
			results = append(results, result(events[0].Key, 0, 0, ids))
		}
		return results
	}
}

func drawWindow(t *rapid.T) (window.Window, model) {
	slide := rapid.SampledFrom([]int{1, 2, 3, 5}).Draw(t, "slide")
	size := slide + rapid.IntRange(0, 7).Draw(t, "overlap")
	d := func(n int) time.Duration { return time.Duration(n) * timetest.Unit }
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 0:
		return window.Tumbling(d(slide)), sliding(slide, slide)
	case 1:
		return window.Sliding(d(size), d(slide)), sliding(size, slide)
	case 2:
		return window.Session(d(size)), sessions(size)
	}
	return window.SlidingCount(size, slide), counted(size, slide)
}

// matchModel checks a random window, whose function lists the ids in it.
func matchModel(t *rapid.T, run *timetest.Run, ids func(list topology.Value) []int, list aggregate.Func) {
	w, model := drawWindow(t)
	results, good := run.Play(func(topo *topology.Topology, in topology.Output) []*topology.BoltSpec {
		return []*topology.BoltSpec{topo.Bolt("subject", window.Aggregate(w, list.As("ids"))).ByFields(in, "key")}
	})
	var got, want []string
	for _, events := range byKey(good) {
		want = append(want, model(events)...)
	}
	for _, r := range results {
		var start, end int
		if len(w.Fields()) > 0 {
			start, end = timetest.Units(r.Time("window_start")), timetest.Units(r.Time("window_end"))
			if at := r.Time("at"); !at.Equal(r.Time("window_end").Add(-1)) {
				t.Fatalf("the result of the window to %v has the event time %v", r.Time("window_end"), at)
			}
		}
		got = append(got, result(int(r.Int("key")), start, end, ids(r.Value("ids"))))
	}
	run.Same(got, want)
}

func TestWindowsMatchAModel(t *testing.T) {
	t.Parallel()
	timetest.Check(t, func(t *rapid.T, run *timetest.Run) {
		matchModel(t, run, func(list topology.Value) (ids []int) {
			for id := range list.List() {
				ids = append(ids, int(id.Int()))
			}
			return ids
		}, aggregate.Collect("id"))
	})
}

// Unlike Collect, Top is combined, and it lists every id as long as they are few.
func TestCombinedWindowsMatchAModel(t *testing.T) {
	t.Parallel()
	timetest.Check(t, func(t *rapid.T, run *timetest.Run) {
		run.Burst = 24
		matchModel(t, run, func(list topology.Value) (ids []int) {
			for item := range list.List() {
				ids = append(ids, slices.Repeat([]int{int(item.Get("value").Int())}, int(item.Get("count").Int()))...)
			}
			return ids
		}, aggregate.Top(aggregate.MaxTop, "id"))
	})
}

func byKey(events []event) map[int][]event {
	keys := map[int][]event{}
	for _, e := range events {
		keys[e.Key] = append(keys[e.Key], e)
	}
	return keys
}

func TestTopOfUpstreamWindowsMatchesAModel(t *testing.T) {
	t.Parallel()
	timetest.Check(t, func(t *rapid.T, run *timetest.Run) {
		size := rapid.IntRange(1, 6).Draw(t, "size")
		results, good := run.Play(func(topo *topology.Topology, in topology.Output) []*topology.BoltSpec {
			w := window.Sliding(time.Duration(size)*timetest.Unit, timetest.Unit)
			counts := topo.Bolt("subject", window.Aggregate(w, aggregate.Count())).ByFields(in, "key")
			return []*topology.BoltSpec{counts, topo.Bolt("top", window.Top(window.Upstream(), window.Rank{N: 2, By: "count"})).Global(counts)}
		})
		counts := map[int]map[int]int{}
		for _, e := range good {
			for end := e.At + 1; end <= e.At+size; end++ {
				if counts[end] == nil {
					counts[end] = map[int]int{}
				}
				counts[end][e.Key]++
			}
		}
		var got, want []string
		for end, of := range counts {
			keys := slices.Sorted(maps.Keys(of))
			slices.SortStableFunc(keys, func(a, b int) int { return of[b] - of[a] })
			for i, key := range keys[:min(2, len(keys))] {
				want = append(want, fmt.Sprint(end, i+1, key, of[key]))
			}
		}
		for _, r := range results {
			got = append(got, fmt.Sprint(timetest.Units(r.Time("window_end")), r.Int("rank"), r.Int("key"), r.Int("count")))
		}
		run.Same(got, want)
	})
}

func TestDedupeMatchesAModel(t *testing.T) {
	t.Parallel()
	timetest.Check(t, func(t *rapid.T, run *timetest.Run) {
		within := rapid.IntRange(1, 6).Draw(t, "within")
		results, good := run.Play(func(topo *topology.Topology, in topology.Output) []*topology.BoltSpec {
			return []*topology.BoltSpec{topo.Bolt("subject", window.Dedupe(time.Duration(within)*timetest.Unit)).ByFields(in, "key")}
		})
		var passed []event
		var got, want []string
		for _, e := range good {
			if !slices.ContainsFunc(passed, func(p event) bool { return p.Key == e.Key && max(p.At-e.At, e.At-p.At) < within }) {
				passed, want = append(passed, e), append(want, fmt.Sprint(e.ID))
			}
		}
		for _, r := range results {
			got = append(got, r.Value("id").String())
		}
		run.Same(got, want)
	})
}
