package window

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/topology"
)

// A rig drives the panes of one key, whose tuples hold their own positions.
type rig struct {
	grid
	panes
	set    *aggregate.Set
	merges int
	fatal  func(...any)
}

func newRig(g grid, fatal func(...any)) *rig {
	r := &rig{grid: g, fatal: fatal}
	r.set = aggregate.NewSet(aggregate.Collect("at"), aggregate.Custom("at", aggregate.Fold[int]{
		Name: "merges", Add: func(*int, topology.Value) {}, Merge: func(_, _ *int) { r.merges++ },
		Result: func(*int) topology.Value { return topology.Null() },
	}))
	return r
}

func (r *rig) must(err error) {
	if err != nil {
		r.fatal(err)
	}
}

func (r *rig) add(at instant) {
	v := topology.Int(at)
	r.must(r.set.Add(&r.find(r.cut(at, r.firstEnd(at))).Acc, []topology.Value{v, v}, (*topology.Tuple)(&flow.Tuple{})))
}

func (r *rig) read(how func(*aggregate.Set, *panes, instant, *aggregate.State) error, end instant) (positions []instant) {
	var acc aggregate.State
	r.must(how(r.set, &r.panes, end, &acc))
	results, err := r.set.Results(nil, &acc)
	r.must(err)
	for v := range results[0].List() {
		positions = append(positions, instant(v.Int()))
	}
	slices.Sort(positions)
	return positions
}

func TestPanesMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(low, high instant, label string) instant {
			return instant(rapid.Int64Range(int64(low), int64(high)).Draw(t, label))
		}
		slide := draw(1, 5, "slide")
		r := newRig(grid{slide: slide, size: draw(slide, 23, "size"), offset: draw(-7, 7, "offset")}, t.Fatal)
		var all []instant
		model := func(end instant) []instant {
			held := slices.DeleteFunc(slices.Clone(all), func(at instant) bool { return at < end-r.size || at >= end })
			slices.Sort(held)
			return held
		}
		closed := r.offset - 10*slide
		for step := 0; step < 40 || len(r.List) > 0; step++ {
			for n := draw(0, 2, "tuples"); n > 0 && step < 30; n-- {
				all = append(all, closed+draw(0, 30, "ahead"))
				r.add(all[len(all)-1])
			}
			if end := closed + slide*draw(1, 6, "peek"); !slices.Equal(r.read(r.peek, end), model(end)) {
				t.Fatalf("the open window to %d has %v, want %v", end, r.read(r.peek, end), model(end))
			}
			var got []instant
			if len(r.List) > 0 && r.next(&r.panes, closed) == closed+slide {
				got = r.read(r.close, closed+slide)
			}
			if closed += slide; !slices.Equal(got, model(closed)) {
				t.Fatalf("the window to %d has %v, want %v", closed, got, model(closed))
			}
		}
		if left := model(closed + slide); len(left) > 0 {
			t.Fatalf("the panes are gone, but the next window has %v", left)
		}
	})
}

func TestClosingDoesNotCostMoreWithSize(t *testing.T) {
	const windows = 1000
	r := newRig(grid{size: 300, slide: 1}, t.Fatal)
	for at := range instant(windows) {
		r.add(at)
		r.read(r.close, at+1)
	}
	if r.merges > 4*windows {
		t.Errorf("%d windows of 300 panes took %d merges", windows, r.merges)
	}
}
