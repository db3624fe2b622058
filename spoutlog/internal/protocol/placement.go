package protocol

import (
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// Rank orders members by a log's preference, with those that drain last. Logs
// spread evenly, and every node reaches the same order by itself.
func Rank(log meta.LogID, members []logmeta.Member) []logmeta.Member {
	score := func(m logmeta.Member) uint64 {
		s := xxh3.HashString(log.String()+" "+string(m.Node)) >> 1
		if m.Draining {
			s |= 1 << 63
		}
		return s
	}
	return slices.SortedFunc(slices.Values(members), func(a, b logmeta.Member) int { return cmp.Compare(score(a), score(b)) })
}

// Spares returns the steady keepers that are not in use, best first.
func Spares(log meta.LogID, c logmeta.Cluster, inUse []logmeta.Keeper) []logmeta.Keeper {
	var spares []logmeta.Keeper
	for _, m := range Rank(log, c.Members) {
		if !m.Draining && !slices.Contains(inUse, m.Keeper) {
			spares = append(spares, m.Keeper)
		}
	}
	return spares
}

// Choose returns the keepers for a log's next segment, or nil if there is no
// quorum. Of the present ones, well are answering the writer and sick are not.
func Choose(log meta.LogID, c logmeta.Cluster, well, sick, spares []logmeta.Keeper) []logmeta.Keeper {
	var chosen []logmeta.Keeper
	fill := func(limit int, from []logmeta.Keeper, suits func(logmeta.Keeper) bool) {
		for _, k := range from {
			taken := slices.ContainsFunc(chosen, func(o logmeta.Keeper) bool { return o.Node == k.Node })
			if len(chosen) < limit && !taken && suits(k) {
				chosen = append(chosen, k)
			}
		}
	}
	unlisted := func(k logmeta.Keeper) bool { _, ok := c.Member(k.Node); return !ok }
	fill(c.Copies, well, c.Steady)
	fill(c.Copies, spares, c.Steady)
	// Where writer and masters disagree about a keeper, it beats having none.
	fill(c.Copies, well, unlisted)

	// A draining node is a last resort: it only makes up a quorum.
	quorum := logmeta.Quorum(c.Copies)
	var draining []logmeta.Keeper
	for _, m := range Rank(log, c.Members) {
		if m.Draining {
			draining = append(draining, m.Keeper)
		}
	}
	fill(quorum, well, func(k logmeta.Keeper) bool { return slices.Contains(draining, k) })
	fill(quorum, draining, func(k logmeta.Keeper) bool { return !slices.Contains(sick, k) })
	fill(c.Copies, sick, c.Steady)
	if len(chosen) < quorum {
		return nil
	}
	return chosen
}

// A Repair is work for a keeper: to copy and adopt a sealed segment, or to seal
// an open one that has no writer.
type Repair struct {
	Log     meta.LogID
	State   logmeta.State
	Segment logmeta.Segment
	// Replaces are the segment's keepers that are not steady, least useful first.
	Replaces []logmeta.Keeper
}

// Repairs returns one keeper's share of the repairs that a view calls for.
func Repairs(view logmeta.View, self logmeta.Keeper) []Repair {
	var repairs []Repair
	for id, topology := range view.Topologies {
		for task, state := range topology.Logs {
			log := meta.LogID{Topology: id, Task: task}
			for _, g := range state.Sealed() {
				if shouldAdopt(log, view.Cluster, g, self) {
					repairs = append(repairs, Repair{Log: log, State: state, Segment: g, Replaces: unsteady(view.Cluster, g)})
				}
			}
			if open := state.Open(); topology.Stopped && len(open) > 0 && shouldSeal(log, view.Cluster, open, self) {
				repairs = append(repairs, Repair{Log: log, State: state, Segment: open[0]})
			}
		}
	}
	return repairs
}

func shouldAdopt(log meta.LogID, c logmeta.Cluster, g logmeta.Segment, self logmeta.Keeper) bool {
	missing := c.Copies - len(g.Keepers) + len(unsteady(c, g))
	if missing <= 0 {
		return false
	}
	i := slices.Index(Spares(log, c, g.Keepers), self)
	return i >= 0 && i < missing
}

func shouldSeal(log meta.LogID, c logmeta.Cluster, open []logmeta.Segment, self logmeta.Keeper) bool {
	wanting := false
	for _, g := range open {
		alive := 0
		for _, k := range g.Remaining() {
			if _, ok := c.Member(k.Node); ok {
				alive++
			}
		}
		if alive <= len(g.Keepers)-logmeta.Quorum(c.Copies) && alive < len(g.Remaining()) {
			return false // Too few could be fenced.
		}
		wanting = wanting || len(g.Keepers)-len(unsteady(c, g)) < c.Copies
	}
	return wanting && len(c.Members) >= logmeta.Quorum(c.Copies) && Rank(log, c.Members)[0].Keeper == self
}

// unsteady lists the wiped, which are gone, then the dead, which may return,
// then the draining.
func unsteady(c logmeta.Cluster, g logmeta.Segment) []logmeta.Keeper {
	var wiped, dead, draining []logmeta.Keeper
	for _, k := range g.Keepers {
		switch m, alive := c.Member(k.Node); {
		case !alive:
			dead = append(dead, k)
		case m.Disk != k.Disk:
			wiped = append(wiped, k)
		case m.Draining:
			draining = append(draining, k)
		}
	}
	return slices.Concat(wiped, dead, draining)
}
