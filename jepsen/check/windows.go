package check

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/jepsen/history"
)

// Model works out the windows' results from their whole input at once, with no
// watermark and no state. The ids of each are in order of time.
func Model(e *history.Exact) (results []history.Result) {
	type event struct {
		id history.ID
		at time.Time
	}
	byKey := map[int][]event{}
	for _, s := range e.Windowed {
		for id := s.First; id < s.First+history.ID(s.Count); id++ {
			byKey[id.Key()] = append(byKey[id.Key()], event{id, id.Time()})
		}
	}
	for key, events := range byKey {
		slices.SortFunc(events, func(a, b event) int { return a.at.Compare(b.at) })
		for _, w := range e.Windows {
			var open []history.Result // in order of their ends
			for _, e := range events {
				for len(open) > 0 && !open[0].End.After(e.at) {
					results, open = append(results, open[0]), open[1:]
				}
				if w.Gap > 0 && len(open) == 0 {
					open = append(open, history.Result{Bolt: w.Bolt, Key: key, Start: e.at})
				}
				for _, start := range starts(w, e.at) {
					if len(open) == 0 || start.After(open[len(open)-1].Start) {
						open = append(open, history.Result{Bolt: w.Bolt, Key: key, Start: start, End: start.Add(w.Size)})
					}
				}
				for i := range open {
					if open[i].IDs = append(open[i].IDs, e.id); w.Gap > 0 {
						open[i].End = e.at.Add(w.Gap)
					}
				}
			}
			results = append(results, open...)
		}
	}
	return results
}

// starts lists, in order, those of the fixed windows that hold a time.
func starts(w history.Window, at time.Time) (starts []time.Time) {
	if w.Gap == 0 {
		for start := at.Add(-time.Duration(at.UnixNano()) % w.Slide); start.Add(w.Size).After(at); start = start.Add(-w.Slide) {
			starts = append(starts, start)
		}
	}
	slices.Reverse(starts)
	return starts
}

// exactWindows wants each window of the model published once with the same ids,
// and no other.
func exactWindows(h *history.History, f *findings) {
	if h.Exact == nil {
		return
	}
	name := func(r history.Result) string {
		const clock = "15:04:05.999999999"
		return fmt.Sprintf("%s/%d[%s,%s)", r.Bolt, r.Key, r.Start.UTC().Format(clock), r.End.UTC().Format(clock))
	}
	due := map[string][]history.ID{}
	for _, r := range Model(h.Exact) {
		due[name(r)] = slices.Sorted(slices.Values(r.IDs))
	}
	results, changed := Published(h.Exact.Results)
	var extra, wrong []string
	for _, r := range results {
		if want, ok := due[name(r)]; !ok {
			extra = append(extra, name(r))
		} else if !slices.Equal(slices.Sorted(slices.Values(r.IDs)), want) {
			wrong = append(wrong, name(r))
		}
		delete(due, name(r))
	}
	report(f, "batches that changed between deliveries", changed)
	report(f, "windows with the wrong ids", wrong)
	report(f, "windows that are repeated, or not in the model", extra)
	report(f, "windows that were never published", slices.Collect(maps.Keys(due)))
}
