// Package scheduler decides where work runs: tasks in a topology's slots when
// it is submitted, and slots on nodes whenever the members change. It does no
// I/O, and equal inputs give equal results.
package scheduler

import "github.com/spate-stream/spate/internal/meta"

// A Placement is a scheduling policy.
type Placement interface {
	// Tasks places a valid graph in a number of slots from 1 to MaxSlots. The
	// task with id n goes to result[n-1], and a task that follows another shares
	// its slot. Previous is the placement that is being replaced, if any.
	Tasks(graph *meta.Graph, slots int, previous map[meta.TaskName]meta.Slot) []meta.Slot

	// Slots returns the moves that take every slot to one of the nodes, which
	// are the live ones with the worker role. A slot with nowhere to go stays.
	Slots(nodes []Node, topologies []Topology) []Move
}

// A Node can run slots.
type Node struct {
	Name meta.NodeName
	// Draining means that it takes no slots, and gives up those that it has.
	Draining bool
}

// A Topology is a set of slots that must run.
type Topology struct {
	ID meta.TopologyID
	// Nodes is indexed by slot, and is "" for one that is not placed yet.
	Nodes []meta.NodeName
}

// A Move puts a slot on a node.
type Move struct {
	Topology meta.TopologyID
	Slot     meta.Slot
	To       meta.NodeName
}

// Even is the default Placement. It balances counts, and knows nothing of load.
type Even struct{}

// MaxSlots returns the most slots that a graph can fill.
func MaxSlots(graph *meta.Graph) int {
	n := 0
	for _, c := range graph.Components {
		if c.Follows == "" {
			n += c.Parallelism
		}
	}
	return n
}

// ByName turns a result of Placement.Tasks into the previous placement of the next.
func ByName(graph *meta.Graph, slots []meta.Slot) map[meta.TaskName]meta.Slot {
	named := make(map[meta.TaskName]meta.Slot, len(slots))
	for i, task := range graph.Tasks() {
		named[task.Name()] = slots[i]
	}
	return named
}
