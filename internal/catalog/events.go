package catalog

import (
	"fmt"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
)

const (
	// MaxEvents bounds the history. The oldest go first, unless a topology has more
	// than fairShare: one in a crash loop wipes out its own.
	MaxEvents, fairShare = 500, 100
	// repeatWithin is how soon a rewind follows another to share its event.
	repeatWithin = time.Minute
)

// Lead records that a master has begun to lead.
type Lead struct {
	Node NodeID `json:"node"`
}

// record appends an event.
func (s *State) record(e client.Event) {
	s.LastEvent++
	e.Seq = s.LastEvent
	s.Events = append(slices.Clone(s.Events), e)
	if len(s.Events) <= MaxEvents {
		return
	}
	counts, noisiest := make(map[string]int), ""
	for _, e := range s.Events {
		if counts[e.Topology]++; counts[e.Topology] > counts[noisiest] {
			noisiest = e.Topology
		}
	}
	oldest := slices.IndexFunc(s.Events, func(e client.Event) bool { return e.Topology == noisiest || counts[noisiest] <= fairShare })
	s.Events = slices.Delete(s.Events, oldest, oldest+1)
}

// latestOf returns the index of a topology's last event, or -1.
func (s *State) latestOf(t *Topology) int {
	for i, e := range slices.Backward(s.Events) {
		if e.Topology == t.Name {
			return i
		}
	}
	return -1
}

// chronicle records what a command has changed. Since it compares states, no way
// to lose a node or a worker goes unrecorded.
func (s *State) chronicle(before *State, c Command) {
	if c.Commit != nil || c.ChangeLog != nil {
		return
	}
	if c.Lead != nil {
		n, _ := s.NodeByID(c.Lead.Node)
		s.record(client.Event{Time: c.Time, Kind: client.EventLeader, Node: string(n.Name), Message: fmt.Sprintf("%s leads the cluster", n.Name)})
	}
	ofNode := func(n Node, what string) {
		if what != "" {
			s.record(client.Event{Time: c.Time, Kind: client.EventNode, Node: string(n.Name), Message: fmt.Sprintf("%s %s", n.Name, what)})
		}
	}
	for _, n := range before.SortedNodes(func(n Node) bool { return s.Nodes[n.Name].ID != n.ID }) {
		ofNode(n, "was removed")
	}
	for _, n := range s.SortedNodes(func(n Node) bool { return before.Nodes[n.Name] != n }) {
		ofNode(n, nodeChange(before.Nodes[n.Name], n))
	}
	for _, t := range before.SortedTopologies() {
		if s.Topologies[t.Name] == nil {
			s.recordOf(t, c, "was purged")
		}
	}
	for _, t := range s.SortedTopologies() {
		was := before.Topologies[t.Name]
		if what := topologyChange(was, t, c); what != "" {
			s.recordOf(t, c, what)
		}
		switch {
		case was == nil || was.Deployed != t.Deployed || len(was.Slots) != len(t.Slots):
		case c.Rewind != nil && was.Run != t.Run:
			s.recordRewind(t, c)
		default:
			s.recordLosses(before, was, t, c)
		}
	}
}

func (s *State) recordOf(t *Topology, c Command, what string) {
	s.record(client.Event{Time: c.Time, Kind: client.EventTopology, Topology: t.Name, Message: t.Name + " " + what})
}

func nodeChange(was, n Node) string {
	switch {
	case was.ID != n.ID:
		return "joined the cluster"
	case was.Alive && !n.Alive:
		return "is down"
	case n.Alive && was.Boot != n.Boot:
		return "started"
	case n.Alive && !was.Alive:
		return "is up"
	case n.Draining && !was.Draining:
		return "is draining"
	case was.Draining && !n.Draining:
		return "takes work again"
	}
	return ""
}

func topologyChange(was, t *Topology, c Command) string {
	switch {
	case was == nil && !t.Running():
		return "was restored"
	case !was.Running() && t.Running():
		return fmt.Sprintf("was submitted, with the code %.12s", t.Code)
	case was.State != t.State:
		return map[client.State]string{
			client.Active: "was activated", client.Inactive: "was deactivated", client.Killing: "is draining, to be killed", client.Killed: "was killed",
		}[t.State]
	case was.Deployed == t.Deployed:
		return ""
	case c.Rebalance != nil:
		return "was rebalanced"
	case c.Submit == nil && t.Upgrade != nil:
		return "was rolled back: " + t.Upgrade.Reason
	}
	return fmt.Sprintf("was upgraded to the code %.12s", t.Code)
}

func (s *State) recordRewind(t *Topology, c Command) {
	if t.Failover != 0 {
		return // The receipt covers it.
	}
	e := client.Event{
		Time: c.Time, Kind: client.EventRewind, Topology: t.Name, Node: string(t.Slots[c.Rewind.Owner.Slot].Node),
		Message: fmt.Sprintf("%s went back to its last checkpoint, after a failure in worker %d", t.Name, c.Rewind.Owner.Slot),
	}
	if i := s.latestOf(t); i >= 0 && s.Events[i].Kind == e.Kind && e.Time.Sub(s.Events[i].Time) < repeatWithin {
		e.Repeats = s.Events[i].Repeats + 1
		s.Events = slices.Delete(slices.Clone(s.Events), i, i+1)
	}
	s.record(e)
}

// EventsOf keeps the cluster's own events and those of one topology, or all for "".
func EventsOf(events []client.Event, topology string) []client.Event {
	return slices.DeleteFunc(append([]client.Event{}, events...), func(e client.Event) bool {
		return topology != "" && e.Topology != "" && e.Topology != topology
	})
}
