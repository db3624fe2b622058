package master

import (
	"cmp"
	"slices"
	"time"

	"github.com/spate-stream/spate/consensus"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/scheduler"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// regather is how long the slots of dead nodes stay put after a time with no live
// worker node. Otherwise the first node to return would get them all.
const regather = 3 * time.Second

// An arranger compares the state with a survey. It does no I/O.
type arranger struct {
	placement scheduler.Placement
	holdUntil time.Time
	// allHeard is the last time at which no node was late.
	allHeard time.Time
}

// arrange returns the smallest change that the survey calls for.
func (a *arranger) arrange(state *catalog.State, seen survey, members map[consensus.ID]bool, now time.Time) catalog.Arrange {
	var change catalog.Arrange
	for _, n := range state.SortedNodes(nil) {
		found := catalog.Finding{Node: n.ID, Alive: seen.alive[n.Name], Presence: n.Presence}
		if beat, ok := seen.beats[n.Name]; ok {
			found.Presence = beat.Presence
		}
		found.Voter = members[consensus.ID(found.Presence.Raft)] || n.Voter && found.Presence.Raft == ""
		if found != (catalog.Finding{Node: n.ID, Alive: n.Alive, Voter: n.Voter, Presence: n.Presence}) {
			if !found.Alive {
				found.LastHeard = seen.lastHeard[n.Name].UTC()
			}
			change.Findings = append(change.Findings, found)
		}
	}
	if len(state.LiveWorkers()) == 0 {
		a.holdUntil = now.Add(regather)
	}
	late := seen.anyLate()
	if !late {
		a.allHeard = now
	}

	topologies := state.SortedTopologies()
	placed := make([]scheduler.Topology, len(topologies))
	for i, t := range topologies {
		placed[i].ID = t.ID
		for _, slot := range t.Slots {
			placed[i].Nodes = append(placed[i].Nodes, slot.Node)
		}
	}
	for i, t := range topologies {
		usable, isUsable := usableNodes(state, t, seen), make(map[meta.NodeName]bool)
		for _, n := range usable {
			isUsable[n.Name] = true
		}
		mustMove := func(slot catalog.Slot) bool {
			n, exists := state.Nodes[slot.Node]
			switch {
			case slot.Node == "":
				return !late || now.Sub(a.allHeard) > straggle
			case !exists, n.Draining, n.Leaving:
				return true
			case fault.Off(fault.Failover):
				return false
			case !seen.alive[n.Name]:
				return now.After(a.holdUntil)
			}
			return n.Alive && seen.fresh[n.Name] && !isUsable[n.Name]
		}
		if !slices.ContainsFunc(t.Slots, mustMove) {
			continue
		}
		for _, move := range a.placement.Slots(usable, placed) {
			if move.Topology == t.ID && mustMove(t.Slots[move.Slot]) {
				placed[i].Nodes[move.Slot] = move.To
				change.Moves = append(change.Moves, catalog.Move{Topology: t.ID, Slot: move.Slot, Revision: t.Slots[move.Slot].Revision, To: move.To})
			}
		}
	}
	return change
}

// usableNodes returns nodes that can run a topology together: they are heard
// from, reach each other on the data plane, and reach enough keepers if it has
// logs. Those that run it now are preferred, and then the best connected.
func usableNodes(state *catalog.State, t *catalog.Topology, seen survey) []scheduler.Node {
	nodes := state.SortedNodes(func(n catalog.Node) bool { return n.TakesWork() && seen.fresh[n.Name] })
	cuts := make(map[meta.NodeName]int)
	for l := range seen.cuts {
		cuts[l[0]]++
	}
	if slices.ContainsFunc(t.Graph.Components, func(c meta.Component) bool { return c.Spout.HasLog() }) {
		keepers := len(state.LiveWorkers())
		stranded := func(n catalog.Node) bool { return keepers-cuts[n.Name] < logmeta.Quorum(state.Copies) }
		if better := slices.DeleteFunc(slices.Clone(nodes), stranded); len(better) > 0 {
			nodes = better
		}
	}
	busy := make(map[meta.NodeName]int)
	for _, slot := range t.Slots {
		busy[slot.Node] = 1
	}
	slices.SortStableFunc(nodes, func(a, b catalog.Node) int {
		return cmp.Or(busy[b.Name]-busy[a.Name], cuts[a.Name]-cuts[b.Name])
	})
	var usable []scheduler.Node
	for _, n := range nodes {
		if cuts[n.Name] == 0 || !slices.ContainsFunc(usable, func(o scheduler.Node) bool { return seen.cuts[link{n.Name, o.Name}] }) {
			usable = append(usable, scheduler.Node{Name: n.Name})
		}
	}
	return usable
}
