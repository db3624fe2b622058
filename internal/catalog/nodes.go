package catalog

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	defaultMasters = 3
	// maxMasters leaves room to add a master to five before removing one.
	maxMasters = 6
	// recoveryLeap puts counters past any that the lost masters had handed out.
	recoveryLeap = 1 << 24
)

// Found starts a cluster.
type Found struct {
	Cluster string  `json:"cluster"`
	Copies  int     `json:"copies"`
	Node    Node    `json:"node"`
	Tokens  []Token `json:"tokens"`
}

func (s *State) found(c Found) error {
	if s.Cluster != "" {
		return rpc.Errorf(rpc.Conflict, "the cluster %s is founded already", s.Cluster)
	}
	s.Cluster, s.Copies = c.Cluster, c.Copies
	c.Node.Voter = true
	s.Nodes = with(s.Nodes, c.Node.Name, c.Node)
	s.addTokens(c.Tokens)
	return nil
}

// Recover removes every master but one, and restarts every worker.
type Recover struct {
	Survivor NodeID  `json:"survivor"`
	Tokens   []Token `json:"tokens"`
}

func (s *State) recover(c Recover) error {
	survivor, ok := s.NodeByID(c.Survivor)
	if !ok {
		return rpc.Errorf(rpc.Conflict, "this master is not a member of the cluster")
	}
	s.Version += recoveryLeap
	s.Revision = s.Version
	survivor.Voter, survivor.Leaving = true, false
	s.Nodes = with(s.Nodes, survivor.Name, survivor)
	for _, n := range s.Masters() {
		if n.ID != c.Survivor {
			s.expel(n.ID)
		}
	}
	for _, t := range s.SortedTopologies() {
		t = s.edit(t)
		t.Generation += recoveryLeap
		t.PlanVersion += recoveryLeap
		for i, slot := range t.Slots {
			t.Slots[i] = Slot{Node: slot.Node, Revision: s.Version}
		}
	}
	s.addTokens(c.Tokens)
	return nil
}

// Admit adds a node. One that has no role is given the default ones.
type Admit struct {
	Node Node `json:"node"`
	// Replaces is the node of the same name, which the leader found to be down.
	Replaces NodeID `json:"replaces,omitempty"`
}

func (s *State) admit(c Admit) error {
	n := c.Node
	old, taken := s.Nodes[n.Name]
	switch _, removed := s.Removed[n.ID]; {
	case old.ID == n.ID:
		return nil
	case removed:
		return rpc.Errorf(rpc.Invalid, "the node %s was replaced while it was joining; give each node its own name", n.Name)
	case taken && old.ID != c.Replaces:
		return rpc.Errorf(rpc.Conflict, "the node %s at %s is running; give this node another name", n.Name, old.Addr)
	case taken:
		// Its copies are not written off: the newcomer may have brought the same disk.
		s.dismiss(old)
	}
	switch {
	case n.Master || n.Worker:
	case taken:
		n.Master, n.Worker = old.Master, old.Worker
	default:
		n.Master, n.Worker = len(s.Masters()) < defaultMasters, true
	}
	if n.Master && len(s.Masters()) >= maxMasters {
		return rpc.Errorf(rpc.Invalid, "the cluster has %d masters, which is the most; join as a worker, or remove a master first", maxMasters)
	}
	if n.Master && n.Level < s.Level {
		return rpc.Errorf(rpc.Invalid, "release %s is too old to be a master of this cluster, which is at level %d; upgrade it", n.Release, s.Level)
	}
	s.Nodes = with(s.Nodes, n.Name, n)
	return nil
}

// Arrange is the leader's answer to what it has seen of the nodes.
type Arrange struct {
	Findings []Finding `json:"findings,omitempty"`
	Moves    []Move    `json:"moves,omitempty"`
}

// A Finding replaces what is recorded of a node.
type Finding struct {
	Node     NodeID   `json:"node"`
	Alive    bool     `json:"alive,omitempty"`
	Voter    bool     `json:"voter,omitempty"`
	Presence Presence `json:"presence"`
	// LastHeard is set for a node that is found to be down.
	LastHeard time.Time `json:"last_heard,omitzero"`
}

// A Move puts a slot on a node, unless the slot was placed anew since Revision.
type Move struct {
	Topology meta.TopologyID `json:"topology"`
	Slot     meta.Slot       `json:"slot"`
	Revision uint64          `json:"revision"`
	To       meta.NodeName   `json:"to"`
}

func (s *State) arrange(c Arrange) {
	// There may be a finding for each node and a move for each slot, so nothing is copied twice.
	names := make(map[NodeID]meta.NodeName, len(s.Nodes))
	for name, n := range s.Nodes {
		names[n.ID] = name
	}
	s.Nodes = maps.Clone(s.Nodes)
	for _, f := range c.Findings {
		n, ok := s.Nodes[names[f.Node]]
		if !ok {
			continue
		}
		if n.Boot != f.Presence.Boot {
			n.Draining = false
			s.resetSlots(n.Name, func(slot Slot) Slot {
				if slot.Process.Boot != f.Presence.Boot {
					slot.Owner = meta.Peer{}
				}
				return slot
			})
		}
		n.Alive, n.Voter, n.Presence = f.Alive, f.Voter, f.Presence
		s.Nodes[n.Name] = n
	}
	var edited *Topology
	for _, m := range c.Moves {
		t, slot := s.slot(m.Topology, m.Slot)
		if t == nil || slot.Revision != m.Revision || !s.Nodes[m.To].TakesWork() {
			continue
		}
		if t != edited {
			edited = s.edit(t)
		}
		edited.Slots[m.Slot] = Slot{Node: m.To, Revision: s.Version}
		edited.PlanVersion++
	}
}

// resetSlots passes each slot on a node through reset.
func (s *State) resetSlots(node meta.NodeName, reset func(Slot) Slot) {
	for _, t := range s.SortedTopologies() {
		for i, slot := range t.Slots {
			if slot.Node == node && reset(slot) != slot {
				t = s.edit(t)
				t.Slots[i] = reset(slot)
				t.PlanVersion++
			}
		}
	}
}

// Drain starts or ends the draining of a node.
type Drain struct {
	Node meta.NodeName `json:"node"`
	Undo bool          `json:"undo,omitempty"`
	// Ready lists the nodes that the leader hears from and that have caught up.
	Ready []meta.NodeName `json:"ready,omitempty"`
}

func (s *State) node(name meta.NodeName) (Node, error) {
	n, ok := s.Nodes[name]
	if !ok {
		return n, rpc.Errorf(rpc.NotFound, "there is no node %.80q; `spate status` shows those there are", name)
	}
	return n, nil
}

// others counts the ready nodes, but for one, that are to stay and that pass keep.
func (s *State) others(but Node, ready []meta.NodeName, keep func(Node) bool) int {
	return len(s.SortedNodes(func(n Node) bool {
		return n.ID != but.ID && slices.Contains(ready, n.Name) && !n.Draining && !n.Leaving && keep(n)
	}))
}

func isVoter(n Node) bool { return n.Voter }

func (s *State) drain(c Drain) error {
	n, err := s.node(c.Node)
	if err != nil {
		return err
	}
	if !c.Undo && !n.Draining {
		if err := s.checkDrain(n, c.Ready); err != nil {
			return rpc.Errorf(rpc.Conflict, "%s cannot be drained: %v", n.Name, err)
		}
	}
	n.Draining = !c.Undo
	s.Nodes = with(s.Nodes, n.Name, n)
	return nil
}

func (s *State) checkDrain(n Node, ready []meta.NodeName) error {
	voters := len(s.SortedNodes(isVoter))
	if left := s.others(n, ready, isVoter); n.Voter && left <= voters/2 {
		return fmt.Errorf("without it %d of %d masters would be ready, which is no quorum; first add a master, or bring one back", left, voters)
	}
	workers := s.others(n, ready, Node.TakesWork)
	for _, t := range s.SortedTopologies() {
		if workers == 0 && slices.ContainsFunc(t.Slots, func(slot Slot) bool { return slot.Node == n.Name }) {
			return fmt.Errorf("no other node can run %s; first add a worker node, or kill the topology", t.Name)
		}
		for task, log := range t.usedLogs() {
			if need := logmeta.Quorum(s.Copies); workers < need && len(log.On(n.Name)) > 0 {
				return fmt.Errorf("the log of %s in %s needs %d other worker nodes, and there are %d; first add one, or bring one back", task, t.Name, need, workers)
			}
		}
	}
	return nil
}

// DrainPending lists what keeps a draining node from being stopped unnoticed.
func (s *State) DrainPending(name meta.NodeName) []string {
	var pending []string
	keepers := s.Keepers()
	roomElsewhere := len(s.SortedNodes(Node.TakesWork)) >= s.Copies
	for _, t := range s.SortedTopologies() {
		for i, slot := range t.Slots {
			if slot.Node == name {
				pending = append(pending, fmt.Sprintf("worker %d of %s has not moved", i, t.Name))
			}
		}
		for task, log := range t.usedLogs() {
			if len(log.DependsOn(keepers, name)) > 0 || roomElsewhere && len(log.On(name)) > 0 {
				pending = append(pending, fmt.Sprintf("the log of %s in %s is still being copied", task, t.Name))
			}
		}
	}
	return pending
}

// usedLogs yields, in order, the logs of the spouts that the graph has.
func (t *Topology) usedLogs() iter.Seq2[meta.TaskName, logmeta.State] {
	return func(yield func(meta.TaskName, logmeta.State) bool) {
		tasks := t.Tasks()
		for _, task := range slices.Sorted(maps.Keys(t.Logs)) {
			if _, used := tasks[task]; used && !yield(task, t.Logs[task]) {
				return
			}
		}
	}
}

// Remove marks a node as leaving. The leader takes it out of Raft, and then
// expels it: the other way round, the rest could be left without a quorum.
type Remove struct {
	Node  meta.NodeName   `json:"node"`
	Force bool            `json:"force,omitempty"`
	Ready []meta.NodeName `json:"ready,omitempty"`
}

func (s *State) remove(c Remove) error {
	n, err := s.node(c.Node)
	if err != nil {
		return err
	}
	staying := len(s.SortedNodes(func(o Node) bool { return o.Voter && !o.Leaving && o.ID != n.ID }))
	if left := s.others(n, c.Ready, isVoter); n.Voter && !n.Leaving && left <= staying/2 {
		return rpc.Errorf(rpc.Conflict, "%s cannot be removed: %d of the %d other masters are ready, which is no quorum; first add a master, or bring one back", n.Name, left, staying)
	}
	keepers := s.Keepers()
	keepers.Members = slices.DeleteFunc(keepers.Members, func(m logmeta.Member) bool { return !slices.Contains(c.Ready, m.Node) })
	for _, t := range s.SortedTopologies() {
		for task, log := range t.usedLogs() {
			if !c.Force && len(log.DependsOn(keepers, n.Name)) > 0 {
				return rpc.Errorf(rpc.Conflict, "%s cannot be removed: the log of %s in %s has too few other copies; drain the node first or, if it is gone for good, force the removal and risk the records that only it held", n.Name, task, t.Name)
			}
		}
	}
	n.Leaving = true
	s.Nodes = with(s.Nodes, n.Name, n)
	return nil
}

// Expel ends a node's membership, and writes off its copies of logs.
type Expel struct {
	Node NodeID `json:"node"`
}

func (s *State) expel(id NodeID) {
	n, ok := s.NodeByID(id)
	if !ok {
		return
	}
	s.dismiss(n)
	for _, t := range s.SortedTopologies() {
		for task, log := range t.Logs {
			if len(log.On(n.Name)) > 0 {
				t = s.edit(t)
				t.Logs = with(t.Logs, task, log.WriteOff(n.Name))
			}
		}
	}
}

func (s *State) dismiss(n Node) {
	s.Nodes = without(s.Nodes, n.Name)
	s.Removed = with(s.Removed, n.ID, n.Name)
	s.resetSlots(n.Name, func(Slot) Slot { return Slot{Revision: s.Version} })
}

// Describe returns a node as the API shows it.
func (n Node) Describe(ready bool) client.Node {
	described := client.Node{
		Name: string(n.Name), Roles: n.Roles(), Alive: n.Alive, Ready: n.Alive && ready, Draining: n.Draining || n.Leaving,
		Dir: n.Dir, Addr: n.Addr, Version: n.Release, Platform: n.Platform,
	}
	if n.Alive {
		described.PID = n.PID
	}
	return described
}
