package scheduler_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/scheduler"
)

var even scheduler.Placement = scheduler.Even{}

// The seed is fixed unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func graphOf(parallelisms ...int) *meta.Graph {
	g := &meta.Graph{}
	for i, p := range parallelisms {
		g.Components = append(g.Components, meta.Component{Name: fmt.Sprint("c", i), Parallelism: p})
	}
	return g
}

// drawGraph also returns the length of the longest chain.
func drawGraph(t *rapid.T, chains bool) (*meta.Graph, int) {
	g := graphOf(rapid.SliceOfN(rapid.IntRange(1, 25), 1, 8).Draw(t, "parallelisms")...)
	head, length, longest := map[int]int{}, map[int]int{}, 0
	for i := range g.Components {
		head[i] = i
		if chains && i > 0 && rapid.Bool().Draw(t, "follows") {
			j := rapid.IntRange(0, i-1).Draw(t, "followed")
			g.Components[i].Follows, g.Components[i].Parallelism, head[i] = g.Components[j].Name, g.Components[j].Parallelism, head[j]
		}
		length[head[i]]++
		longest = max(longest, length[head[i]])
	}
	g.Components = rapid.Permutation(g.Components).Draw(t, "order")
	return g, longest
}

func loads(slots int, placed []meta.Slot) []int {
	counts := make([]int, slots)
	for _, slot := range placed {
		counts[slot]++
	}
	return counts
}

func spread(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

func moved(g *meta.Graph, placed []meta.Slot, previous map[meta.TaskName]meta.Slot) (n int) {
	for name, slot := range scheduler.ByName(g, placed) {
		if was, ok := previous[name]; ok && was != slot {
			n++
		}
	}
	return n
}

func TestThreeHundredTasksOnFiftyWorkers(t *testing.T) {
	got := loads(50, even.Tasks(graphOf(7, 120, 49, 1, 123), 50, nil))
	if !slices.Equal(got, slices.Repeat([]int{6}, 50)) {
		t.Errorf("got %v", got)
	}
}

func TestOneMoreSlotMovesOnlyItsOwnTasks(t *testing.T) {
	g := graphOf(6, 12, 7, 5)
	previous := scheduler.ByName(g, even.Tasks(g, 5, nil))
	if n := moved(g, even.Tasks(g, 6, previous), previous); n != 5 {
		t.Errorf("%d of 30 tasks moved to fill a sixth slot", n)
	}
}

func TestTasksAreEvenWhateverCameBefore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, longest := drawGraph(t, rapid.Bool().Draw(t, "chains"))
		slots := rapid.IntRange(1, scheduler.MaxSlots(g)).Draw(t, "slots")
		previous := map[meta.TaskName]meta.Slot{}
		if top := rapid.IntRange(-1, 2*slots).Draw(t, "top"); top >= 0 {
			for _, task := range g.Tasks() {
				previous[task.Name()] = meta.Slot(rapid.IntRange(0, top).Draw(t, "was"))
			}
		}
		placed := even.Tasks(g, slots, previous)

		if all := loads(slots, placed); len(placed) != len(g.Tasks()) || spread(all) > longest || slices.Min(all) == 0 {
			t.Fatalf("the slots have %v tasks, and the longest chain is %d", all, longest)
		}
		of := func(component string) []meta.Slot {
			ids := g.TaskIDs(component)
			return placed[ids[0]-1 : ids[len(ids)-1]]
		}
		for _, c := range g.Components {
			if spread(loads(slots, of(c.Name))) > 1 {
				t.Fatalf("%s is in %v", c.Name, of(c.Name))
			}
			if c.Follows != "" && !slices.Equal(of(c.Name), of(c.Follows)) {
				t.Fatalf("%s is in %v, and follows %v", c.Name, of(c.Name), of(c.Follows))
			}
		}
		if again := even.Tasks(g, slots, previous); !slices.Equal(again, placed) {
			t.Fatalf("the same input gave %v and %v", placed, again)
		}
		if again := even.Tasks(g, slots, scheduler.ByName(g, placed)); !slices.Equal(again, placed) {
			t.Fatalf("with nothing changed, %v became %v", placed, again)
		}
	})
}

// fewestMoves tries every even placement of a graph that has no chains.
func fewestMoves(g *meta.Graph, slots int, previous map[meta.TaskName]meta.Slot) int {
	best, total := len(previous), make([]int, slots)
	var try func(component, moves int)
	try = func(component, moves int) {
		if component == len(g.Components) {
			if spread(total) <= 1 {
				best = min(best, moves)
			}
			return
		}
		c := g.Components[component]
		for extras := range 1 << slots {
			room, sum := make([]int, slots), 0
			for s := range room {
				room[s] = c.Parallelism/slots + extras>>s&1
				sum += room[s]
			}
			if sum != c.Parallelism {
				continue
			}
			before, forced := slices.Clone(total), 0
			for s := range room {
				total[s] += room[s]
			}
			for i := range c.Parallelism {
				if was, ok := previous[meta.NameTask(c.Name, i)]; ok && int(was) < slots && room[was] > 0 {
					room[was]--
				} else if ok {
					forced++
				}
			}
			try(component+1, moves+forced)
			copy(total, before)
		}
	}
	try(0, 0)
	return best
}

func TestTasksMoveAtMostOneMoreThanAFullSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 9), 1, 4).Draw(t, "parallelisms")
		g := graphOf(sizes...)
		previous := scheduler.ByName(g, even.Tasks(g, rapid.IntRange(1, min(5, scheduler.MaxSlots(g))).Draw(t, "slots"), nil))
		sizes[rapid.IntRange(0, len(sizes)-1).Draw(t, "resized")] = rapid.IntRange(1, 9).Draw(t, "size")
		g = graphOf(sizes...)
		slots := rapid.IntRange(1, min(5, scheduler.MaxSlots(g))).Draw(t, "new slots")
		if got, want := moved(g, even.Tasks(g, slots, previous), previous), fewestMoves(g, slots, previous); got < want || got > want+1 {
			t.Fatalf("%d tasks moved, and %d would do", got, want)
		}
	})
}

func TestSlotsMoveOnlyWhenTheyMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var nodes []scheduler.Node
		open := map[meta.NodeName]bool{}
		homes := []meta.NodeName{"", "gone"}
		for i, draining := range rapid.SliceOfN(rapid.Bool(), 0, 8).Draw(t, "draining") {
			name := meta.NodeName(fmt.Sprint("n", i))
			nodes, homes = append(nodes, scheduler.Node{Name: name, Draining: draining}), append(homes, name)
			if !draining {
				open[name] = true
			}
		}
		var topologies []scheduler.Topology
		byID := map[meta.TopologyID][]meta.NodeName{}
		for i, placed := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(homes), 1, 9), 1, 5).Draw(t, "placed") {
			id := meta.TopologyID(fmt.Sprint("t", i))
			topologies, byID[id] = append(topologies, scheduler.Topology{ID: id, Nodes: placed}), placed
		}

		moves := even.Slots(nodes, topologies)
		if again := even.Slots(rapid.Permutation(nodes).Draw(t, "nodes"), rapid.Permutation(topologies).Draw(t, "topologies")); !slices.Equal(again, moves) {
			t.Fatalf("in another order, %v became %v", moves, again)
		}
		for _, m := range moves {
			placed := byID[m.Topology]
			if open[placed[m.Slot]] || !open[m.To] {
				t.Fatalf("%v leaves %q", m, placed[m.Slot])
			}
			for name := range open {
				if slices.Contains(placed, m.To) && !slices.Contains(placed, name) {
					t.Fatalf("%v doubles up, while %s has none of %v", m, name, placed)
				}
			}
			placed[m.Slot] = m.To
		}
		for id, placed := range byID {
			if len(open) > 0 && slices.ContainsFunc(placed, func(n meta.NodeName) bool { return !open[n] }) {
				t.Fatalf("%s is left on %v", id, placed)
			}
		}
	})
}

func unplaced(nodeCount int, slots ...int) (nodes []scheduler.Node, topologies []scheduler.Topology) {
	for i := range nodeCount {
		nodes = append(nodes, scheduler.Node{Name: meta.NodeName(fmt.Sprint("n", i))})
	}
	for i, n := range slots {
		topologies = append(topologies, scheduler.Topology{ID: meta.TopologyID(fmt.Sprint("t", i)), Nodes: make([]meta.NodeName, n)})
	}
	return nodes, topologies
}

func TestNewSlotsAreEvenAcrossTopologies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, topologies := unplaced(rapid.IntRange(1, 9).Draw(t, "nodes"), rapid.SliceOfN(rapid.IntRange(1, 20), 1, 9).Draw(t, "slots")...)
		counts := make([]int, len(nodes))
		for _, m := range even.Slots(nodes, topologies) {
			counts[slices.Index(nodes, scheduler.Node{Name: m.To})]++
		}
		if spread(counts) > 1 {
			t.Fatalf("the nodes have %v slots", counts)
		}
	})
}

// BenchmarkLargest plans 10,000 tasks on 1,000 nodes.
func BenchmarkLargest(b *testing.B) {
	nodes, topologies := unplaced(1000, 1000)
	for name, g := range map[string]*meta.Graph{
		"7 components":     graphOf(1, 499, 1500, 999, 3001, 2750, 1250),
		"100 components":   graphOf(slices.Repeat([]int{100}, 100)...),
		"10000 components": graphOf(slices.Repeat([]int{1}, 10_000)...),
	} {
		for _, before := range []int{0, 1, 700, 1300} {
			var previous map[meta.TaskName]meta.Slot
			if before > 0 {
				previous = scheduler.ByName(g, even.Tasks(g, before, nil))
			}
			b.Run(fmt.Sprintf("%s/from %d slots", name, before), func(b *testing.B) {
				for b.Loop() {
					even.Tasks(g, len(nodes), previous)
					even.Slots(nodes, topologies)
				}
			})
		}
	}
}

func TestSpreadEndsEvenAndStaysSo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := []meta.NodeName{"a", "b", "c", "d", "e"}
		before := rapid.SliceOfN(rapid.SampledFrom(all), 1, 12).Draw(t, "nodes")
		live, slots := all[:rapid.IntRange(1, len(all)).Draw(t, "live")], rapid.IntRange(1, 12).Draw(t, "slots")
		var nodes []scheduler.Node
		for _, name := range live {
			nodes = append(nodes, scheduler.Node{Name: name})
		}
		after := scheduler.Spread(before, slots, live)
		for _, move := range even.Slots(nodes, []scheduler.Topology{{Nodes: after}}) {
			after[move.Slot] = move.To
		}
		counts := make([]int, len(live))
		for _, name := range after {
			counts[slices.Index(live, name)]++
		}
		if again := scheduler.Spread(after, slots, live); slices.Max(counts)-slices.Min(counts) > 1 || !slices.Equal(again, after) {
			t.Fatalf("got %v, and then %v", after, again)
		}
	})
}
