// Package catalog is the state that the masters replicate: nodes, tokens,
// topologies, their checkpoints and their logs. It does no I/O.
//
// A State is never changed once Apply has returned it, and shares what is
// unchanged with the one before.
package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// State is the whole cluster. Its maps and slices are omitted when empty, so
// that equal states have equal JSON.
type State struct {
	Cluster string `json:"cluster"`
	Copies  int    `json:"copies"`
	// Level is the highest level of any command so far.
	Level int `json:"level"`
	// Version rises with every command. Revision is the version of the latest
	// one that nodes must hear of at once, which a plain checkpoint is not.
	Version  uint64 `json:"version"`
	Revision uint64 `json:"revision"`

	Nodes      map[meta.NodeName]Node   `json:"nodes,omitempty"`
	Removed    map[NodeID]meta.NodeName `json:"removed,omitempty"`
	Tokens     map[string]Token         `json:"tokens,omitempty"`
	Topologies map[string]*Topology     `json:"topologies,omitempty"`
	Holds      Holds                    `json:"holds,omitempty"`
	// Requests holds the results of the latest commands that had an id.
	Requests []Request `json:"requests,omitempty"`
	// Events is the history, oldest first, and LastEvent the highest Seq so far.
	Events    []client.Event `json:"events,omitempty"`
	LastEvent uint64         `json:"last_event,omitempty"`
}

// NodeID names a node's data directory. A node that is wiped gets a new one.
type NodeID string

// A Node is a member of the cluster.
type Node struct {
	Name   meta.NodeName `json:"name"`
	ID     NodeID        `json:"id"`
	Master bool          `json:"master,omitempty"`
	Worker bool          `json:"worker,omitempty"`
	Presence
	// Alive and Voter are the leader's latest findings.
	Alive bool `json:"alive,omitempty"`
	Voter bool `json:"voter,omitempty"`
	// Draining lasts until the node restarts.
	Draining bool `json:"draining,omitempty"`
	// Leaving means that the node is removed as soon as it has left Raft.
	Leaving bool `json:"leaving,omitempty"`
}

// Presence is what a node says of itself.
type Presence struct {
	// Boot is random, and new with each start.
	Boot     string `json:"boot,omitempty"`
	PID      int    `json:"pid,omitempty"`
	Addr     string `json:"addr"`
	Dir      string `json:"dir,omitempty"`
	Platform string `json:"platform,omitempty"`
	// Release is for people. Level is the highest level of command that the node
	// knows, and Protocol is what it speaks to workers.
	Release  string `json:"release,omitempty"`
	Level    int    `json:"level"`
	Protocol int    `json:"protocol"`
	// Disk is its keeper's, and Raft is a master's member id.
	Disk logmeta.DiskID `json:"disk,omitempty"`
	Raft string         `json:"raft,omitempty"`
}

// Roles lists the node's roles.
func (n Node) Roles() []client.Role {
	var roles []client.Role
	if n.Master {
		roles = append(roles, client.RoleMaster)
	}
	if n.Worker {
		roles = append(roles, client.RoleWorker)
	}
	return roles
}

// TakesWork reports whether slots and copies may be put on the node.
func (n Node) TakesWork() bool { return n.Worker && n.Alive && !n.Draining && !n.Leaving }

// A Topology is all that is stored under one name.
type Topology struct {
	Name  string          `json:"name"`
	ID    meta.TopologyID `json:"id"`
	State client.State    `json:"state"`
	Deployment
	Submitted time.Time `json:"submitted"`
	// Deployed is the version at which the Deployment last changed.
	Deployed uint64 `json:"deployed"`
	// Upgrade is nil unless there has been one since the topology was last started.
	Upgrade *Upgrade `json:"upgrade,omitempty"`
	// Slots is empty once the topology is killed.
	Slots       []Slot          `json:"slots,omitempty"`
	Generation  meta.Generation `json:"generation"`
	PlanVersion uint64          `json:"plan_version"`
	// Run is as in meta.Plan.
	Run meta.Generation `json:"run,omitempty"`
	// PausedUntil is set while the spouts pause for the workers to be replaced.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// Full means that the checkpoint's files fill the disk limit. That stops the
	// spouts, and not the checkpoints, since only those can shrink the files.
	Full bool `json:"full,omitempty"`

	// While it is being killed, StopBy ends the drain, and Purge says what follows.
	StopBy time.Time `json:"stop_by,omitzero"`
	Purge  bool      `json:"purge,omitempty"`
	// Undrained lists what the kill gave up waiting for.
	Undrained []string `json:"undrained,omitempty"`

	// These outlive a kill, also for spouts that a later graph no longer has.
	Spouts   map[string]Spout                `json:"spouts,omitempty"`
	Progress map[meta.TaskName]meta.Progress `json:"progress,omitempty"`
	Logs     map[meta.TaskName]logmeta.State `json:"logs,omitempty"`
	Letters  []meta.LetterFile               `json:"letters,omitempty"`
	Redrive  []meta.LetterFile               `json:"redrive,omitempty"`
	// Late holds the latest of the late records, up to the disk limit.
	Late []meta.LetterFile `json:"late,omitempty"`
	// LastRedrive is the highest Seq that a file has had.
	LastRedrive uint64 `json:"last_redrive,omitempty"`
	// Checkpoint rises with each commit of an Exact graph, and whenever the commits
	// that are under way become void. AsOf is the At of the commit in force.
	Checkpoint uint64    `json:"checkpoint,omitempty"`
	AsOf       time.Time `json:"as_of,omitzero"`
	// Committed is the time of the latest commit, and CommittedRun its run.
	Committed    time.Time       `json:"committed,omitzero"`
	CommittedRun meta.Generation `json:"committed_run,omitempty"`
	// Failover is the Seq of the event whose receipt is open, or 0.
	Failover uint64 `json:"failover,omitempty"`
	// Failovers counts the receipts.
	Failovers uint64 `json:"failovers,omitempty"`
}

// A Deployment is what the workers run. To change it, they are replaced.
type Deployment struct {
	Code  meta.Hash  `json:"code"`
	Args  []string   `json:"args,omitempty"`
	Dir   string     `json:"dir,omitempty"`
	Graph meta.Graph `json:"graph"`
	// Placement puts the task with id n in the slot Placement[n-1].
	Placement []meta.Slot `json:"placement,omitempty"`
	// Chosen means that the user chose the number of slots.
	Chosen bool `json:"chosen,omitempty"`
	// Declared holds the program's own parallelism for the bolts that were rebalanced.
	Declared map[string]int `json:"declared,omitempty"`
}

// A Spout is the shape that a spout's stored data depends on.
type Spout struct {
	Kind        meta.SpoutKind `json:"kind"`
	Parallelism int            `json:"parallelism"`
}

// A Slot is where one worker runs.
type Slot struct {
	// Node is empty until the slot is placed.
	Node meta.NodeName `json:"node,omitempty"`
	// Revision is new with each placement.
	Revision uint64 `json:"revision"`
	// Owner is zero while no process owns the slot.
	Owner meta.Peer `json:"owner,omitzero"`
	// Process is the latest to have registered, and Seq its latest commit.
	Process Process `json:"process,omitzero"`
	Seq     uint64  `json:"seq,omitempty"`
}

// A Process is the Nth worker process that a node started in one boot.
type Process struct {
	Boot string `json:"boot"`
	N    uint64 `json:"n"`
}

// SortedNodes returns the nodes that pass keep, or all if it is nil, by name.
func (s *State) SortedNodes(keep func(Node) bool) []Node {
	var names []meta.NodeName
	for name, n := range s.Nodes {
		if keep == nil || keep(n) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	nodes := make([]Node, len(names))
	for i, name := range names {
		nodes[i] = s.Nodes[name]
	}
	return nodes
}

// Masters returns the nodes with the master role, by name.
func (s *State) Masters() []Node { return s.SortedNodes(func(n Node) bool { return n.Master }) }

// LiveWorkers returns the live nodes with the worker role, by name.
func (s *State) LiveWorkers() []Node {
	return s.SortedNodes(func(n Node) bool { return n.Worker && n.Alive })
}

// NodeByID finds a node.
func (s *State) NodeByID(id NodeID) (Node, bool) {
	for _, n := range s.Nodes {
		if n.ID == id {
			return n, true
		}
	}
	return Node{}, false
}

// SortedTopologies returns the topologies by name.
func (s *State) SortedTopologies() []*Topology {
	return slices.SortedFunc(maps.Values(s.Topologies), func(a, b *Topology) int { return cmp.Compare(a.Name, b.Name) })
}

// Topology returns the topology of that name, or an error for the user.
func (s *State) Topology(name string) (*Topology, error) {
	if t := s.Topologies[name]; t != nil {
		return t, nil
	}
	return nil, rpc.Errorf(rpc.NotFound, "there is no topology %.80q; `spate list` shows those there are", name)
}

// TopologyByID returns the topology with that id, or nil.
func (s *State) TopologyByID(id meta.TopologyID) *Topology {
	for _, t := range s.Topologies {
		if t.ID == id {
			return t
		}
	}
	return nil
}

// Shared returns what nodes are told: all but the records of requests and events.
func (s *State) Shared() *State {
	shared := *s
	shared.Requests, shared.Events = nil, nil
	return &shared
}

// A BlobKind says what a blob is for.
type BlobKind int

// The kinds of blob.
const (
	CodeBlob BlobKind = iota + 1
	LetterBlob
)

// Blobs returns every blob that the state refers to, but for files of managed state.
func (s *State) Blobs() map[meta.Hash]BlobKind {
	blobs := make(map[meta.Hash]BlobKind)
	for _, t := range s.Topologies {
		for _, code := range t.Programs() {
			blobs[code] = CodeBlob
		}
		letters := slices.Concat(t.Letters, t.Redrive, t.Late)
		if p := t.rollbackPoint(); p != nil {
			letters = slices.Concat(letters, p.Letters, p.Redrive, p.Late)
		}
		for _, file := range letters {
			blobs[file.Hash] = LetterBlob
		}
	}
	return blobs
}

// Keepers returns what writers and keepers of logs need to know of the cluster.
func (s *State) Keepers() logmeta.Cluster {
	c := logmeta.Cluster{Version: s.Version, Copies: s.Copies}
	for _, n := range s.LiveWorkers() {
		if n.Disk != "" {
			c.Members = append(c.Members, logmeta.Member{Keeper: logmeta.Keeper{Node: n.Name, Disk: n.Disk}, Addr: n.Addr, Draining: !n.TakesWork()})
		}
	}
	return c
}

// LogView returns what a keeper is told.
func (s *State) LogView() logmeta.View {
	view := logmeta.View{Cluster: s.Keepers(), Topologies: make(map[meta.TopologyID]logmeta.Topology)}
	for _, t := range s.Topologies {
		view.Topologies[t.ID] = logmeta.Topology{DiskLimit: t.Graph.DiskLimit, Stopped: t.State == client.Killed, Logs: t.Logs}
	}
	s.Holds.AddStagedLogs(view)
	return view
}

// Summary returns the topology as the API lists it.
func (t *Topology) Summary() client.Topology {
	summary := client.Topology{
		Name: t.Name, ID: string(t.ID), State: t.State, Generation: uint64(t.Generation),
		Slots: len(t.Slots), Code: string(t.Code), Submitted: t.Submitted,
	}
	if t.Upgrade != nil {
		summary.Upgrade = t.Upgrade.Upgrade
	}
	return summary
}

// Running reports whether the topology was submitted and has not been killed since.
func (t *Topology) Running() bool {
	return t != nil && (t.State == client.Active || t.State == client.Inactive)
}

// Programs returns the code that the topology runs, or may be rolled back to.
func (t *Topology) Programs() []meta.Hash {
	if t.State == client.Killed {
		return nil
	}
	if p := t.rollbackPoint(); p != nil {
		return []meta.Hash{t.Code, p.Code}
	}
	return []meta.Hash{t.Code}
}

// Plan returns what the topology's workers follow.
func (t *Topology) Plan() meta.Plan {
	plan := meta.Plan{
		Version: t.PlanVersion, Generation: t.Generation, Run: t.Run,
		Active: t.State == client.Active && t.PausedUntil.IsZero() && !t.Full, Redrive: t.Redrive,
	}
	for _, slot := range t.Slots {
		plan.Peers = append(plan.Peers, slot.Owner)
	}
	return plan
}

// Nodes returns each slot's node, or "" for one that is not placed.
func (t *Topology) Nodes() []meta.NodeName {
	nodes := make([]meta.NodeName, len(t.Slots))
	for i, slot := range t.Slots {
		nodes[i] = slot.Node
	}
	return nodes
}

// Tasks maps each task of the graph to its slot.
func (t *Topology) Tasks() map[meta.TaskName]meta.Slot {
	slots := make(map[meta.TaskName]meta.Slot, len(t.Placement))
	for _, task := range t.Graph.Tasks() {
		slots[task.Name()] = t.Placement[task.ID-1]
	}
	return slots
}

// with returns a copy of m in which key has the value.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := make(map[K]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = value
	return next
}

// without returns a copy of m that lacks key.
func without[K comparable, V any](m map[K]V, key K) map[K]V {
	next := maps.Clone(m)
	delete(next, key)
	return next
}

// edit replaces t with a copy whose fields and slots may be written.
func (s *State) edit(t *Topology) *Topology {
	next := *t
	next.Slots = slices.Clone(t.Slots)
	s.Topologies = with(s.Topologies, t.Name, &next)
	return &next
}
