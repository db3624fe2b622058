package layout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/meta"
)

func overlap(a, b Box) bool {
	return a.X < b.X+b.Width && b.X < a.X+a.Width && a.Y < b.Y+b.Height && b.Y < a.Y+a.Height
}

func TestNothingOverlapsAndRecordsFlowRightwards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, ends := &meta.Graph{Components: []meta.Component{{Name: "0"}}}, [][2]int{}
		for i := range rapid.IntRange(0, 12).Draw(t, "more") {
			g.Components = append(g.Components, meta.Component{Name: fmt.Sprint(i + 1)})
			for _, from := range rapid.SliceOfN(rapid.IntRange(0, i), 0, 3).Draw(t, "sources") {
				ends = append(ends, [2]int{from, i + 1})
			}
			for _, to := range rapid.SliceOfN(rapid.IntRange(1, i+1), 0, 1).Draw(t, "cycle") {
				ends = append(ends, [2]int{i + 1, to})
			}
		}
		for _, e := range ends {
			g.Edges = append(g.Edges, meta.Edge{From: fmt.Sprint(e[0]), To: fmt.Sprint(e[1]), Back: e[0] >= e[1]})
		}
		l, err := Of(g)
		if err != nil {
			t.Fatal(err)
		}
		all := slices.Clone(l.Boxes)
		for i, route := range l.Routes {
			all = append(all, route.Label)
			if from, to := l.Boxes[ends[i][0]], l.Boxes[ends[i][1]]; (from.X < to.X) == g.Edges[i].Back || strings.Contains(route.Path, "N") {
				t.Errorf("%+v runs from %v to %v along %s", g.Edges[i], from, to, route.Path)
			}
		}
		for i, a := range all {
			if !(a.X >= 0 && a.Y >= 0 && a.X+a.Width <= l.Width && a.Y+a.Height <= l.Height) {
				t.Errorf("%v is not within %v by %v", a, l.Width, l.Height)
			}
			if j := slices.IndexFunc(all[:i], func(b Box) bool { return overlap(a, b) }); j >= 0 {
				t.Errorf("%v overlaps %v", a, all[j])
			}
		}
	})
}

func TestAHugeGraphIsRefused(t *testing.T) {
	if _, err := Of(&meta.Graph{Edges: make([]meta.Edge, MaxEdges+1)}); err == nil || !strings.Contains(err.Error(), "at most 300") {
		t.Errorf("got %v", err)
	}
}
