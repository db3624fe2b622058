package logmeta

import (
	"slices"

	"github.com/spate-stream/spate/internal/meta"
)

// A Member is a keeper that is alive.
type Member struct {
	Keeper
	Addr string `json:"addr"`
	// Draining means that its copies are to be made again elsewhere.
	Draining bool `json:"draining,omitempty"`
}

// Cluster is what the masters tell writers and keepers alike.
type Cluster struct {
	// Version is the Raft index at which the state beside it was read, or any
	// other count that rises with each change to it. It orders layouts, and keeps
	// a stale View from deleting a new log.
	Version uint64 `json:"version"`
	// Copies is fixed when the cluster is founded.
	Copies  int      `json:"copies"`
	Members []Member `json:"members"`
}

// Member returns the live keeper on a node, whichever disk it has.
func (c Cluster) Member(node meta.NodeName) (Member, bool) {
	if i := slices.IndexFunc(c.Members, func(m Member) bool { return m.Node == node }); i >= 0 {
		return c.Members[i], true
	}
	return Member{}, false
}

// Steady reports whether a keeper is alive, with that disk, and not draining.
func (c Cluster) Steady(k Keeper) bool {
	m, ok := c.Member(k.Node)
	return ok && m.Disk == k.Disk && !m.Draining
}

// A Layout is what a writer is told.
type Layout struct {
	Cluster
	State State `json:"state"`
}

// A View is what a keeper is told. It may be stale, but is of one moment.
type View struct {
	Cluster
	// Topologies has every topology that is not purged, with all its logs. A
	// keeper deletes the logs that are not here.
	Topologies map[meta.TopologyID]Topology `json:"topologies"`
}

// Topology is one topology's part of a View.
type Topology struct {
	// DiskLimit bounds the bytes of its logs on each node; 0 is no limit.
	DiskLimit int64 `json:"disk_limit"`
	// Stopped means that no worker is running or may change a log. Keepers then
	// seal an open segment that has lost a copy, so that they can copy it again.
	Stopped bool                    `json:"stopped,omitempty"`
	Logs    map[meta.TaskName]State `json:"logs,omitempty"`
}

// Health counts a log's segments by the copies that they have on live disks.
type Health struct {
	Segments int `json:"segments"`
	// Short have fewer copies than the cluster keeps.
	Short int `json:"short,omitempty"`
	// AtRisk have fewer than a quorum. They count as Short too.
	AtRisk int `json:"at_risk,omitempty"`
}

// Health summarises the log's copies.
func (s State) Health(c Cluster) Health {
	h := Health{Segments: len(s.Segments)}
	for _, g := range s.Segments {
		live := g.liveCopies(c, "")
		if live < c.Copies {
			h.Short++
		}
		if live < Quorum(c.Copies) {
			h.AtRisk++
		}
	}
	return h
}

// On returns the segments that name a node. Its drain is complete when there
// are none, or, with no other node to copy them to, when DependsOn has none.
func (s State) On(node meta.NodeName) []Segment {
	return slices.DeleteFunc(slices.Clone(s.Segments), func(g Segment) bool {
		return !slices.ContainsFunc(g.Remaining(), func(k Keeper) bool { return k.Node == node })
	})
}

// DependsOn returns the segments on a node that would have less than a quorum
// of live copies without it.
func (s State) DependsOn(c Cluster, node meta.NodeName) []Segment {
	return slices.DeleteFunc(s.On(node), func(g Segment) bool { return g.liveCopies(c, node) >= Quorum(c.Copies) })
}

func (s Segment) liveCopies(c Cluster, except meta.NodeName) int {
	n := 0
	for _, k := range s.Remaining() {
		if m, ok := c.Member(k.Node); ok && m.Disk == k.Disk && k.Node != except {
			n++
		}
	}
	return n
}
