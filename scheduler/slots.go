package scheduler

import (
	"cmp"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
)

// Slots moves only the slots that are unplaced, or on a node that is gone or
// draining, because a move restarts a worker. Each goes to the node with the
// fewest slots of its topology, and among those to the one with the fewest in all.
func (Even) Slots(nodes []Node, topologies []Topology) []Move {
	var open []meta.NodeName
	for _, n := range nodes {
		if !n.Draining {
			open = append(open, n.Name)
		}
	}
	if len(open) == 0 {
		return nil
	}
	slices.Sort(open)
	index := make(map[meta.NodeName]int, len(open))
	for i, name := range open {
		index[name] = i
	}
	count := func(t Topology, into []int) (homeless []meta.Slot) {
		for slot, name := range t.Nodes {
			if i, ok := index[name]; ok {
				into[i]++
			} else {
				homeless = append(homeless, meta.Slot(slot))
			}
		}
		return homeless
	}

	total := make([]int, len(open))
	var needy []Topology
	for _, t := range topologies {
		if len(count(t, total)) > 0 {
			needy = append(needy, t)
		}
	}
	slices.SortFunc(needy, func(a, b Topology) int { return cmp.Compare(a.ID, b.ID) })

	var moves []Move
	own := make([]int, len(open))
	for _, t := range needy {
		clear(own)
		for _, slot := range count(t, own) {
			best := 0
			for i := range open {
				if own[i] < own[best] || own[i] == own[best] && total[i] < total[best] {
					best = i
				}
			}
			own[best]++
			total[best]++
			moves = append(moves, Move{Topology: t.ID, Slot: slot, To: open[best]})
		}
	}
	return moves
}

// Spread returns the nodes of a topology that is to have the given number of slots,
// with "" for each slot that must be placed anew so that no live node runs two more
// of them than another. It keeps as many in place as it can.
func Spread(nodes []meta.NodeName, slots int, live []meta.NodeName) []meta.NodeName {
	spread := make([]meta.NodeName, slots)
	share, extras := slots/len(live), slots%len(live)
	count := make(map[meta.NodeName]int)
	for slot, node := range nodes[:min(slots, len(nodes))] {
		switch {
		case !slices.Contains(live, node) || count[node] > share || count[node] == share && extras == 0:
			continue
		case count[node] == share:
			extras--
		}
		spread[slot] = node
		count[node]++
	}
	return spread
}
