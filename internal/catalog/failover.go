package catalog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

// maxDied bounds the deaths that one receipt lists.
const maxDied = 8

// Receipt returns the receipt in the event with this Seq, if that is still kept.
func (s *State) Receipt(seq uint64) (client.Failover, bool) {
	if i := s.eventAt(seq); i >= 0 && s.Events[i].Receipt != nil {
		return *s.Events[i].Receipt, true
	}
	return client.Failover{}, false
}

func (s *State) eventAt(seq uint64) int {
	return slices.IndexFunc(s.Events, func(e client.Event) bool { return e.Seq == seq })
}

// amend changes a receipt, and the message that sums it up.
func (s *State) amend(seq uint64, change func(*client.Failover)) {
	r, ok := s.Receipt(seq)
	if !ok {
		return
	}
	r.Died, r.Moved = slices.Clone(r.Died), slices.Clone(r.Moved)
	change(&r)
	s.Events = slices.Clone(s.Events)
	e := &s.Events[s.eventAt(seq)]
	e.Receipt, e.Message = &r, fmt.Sprintf("%s lost %s", e.Topology, strings.Join(r.Died, ", "))
}

// A loss is a slot's process ceasing to do its work.
type loss struct {
	died     string
	lastSeen time.Time
}

// lossOf says what became of a slot's worker, if the command shows that it failed.
func (s *State) lossOf(before *State, i meta.Slot, was, slot Slot, c Command) (loss, bool) {
	old, n := before.Nodes[was.Node], s.Nodes[was.Node]
	l := loss{fmt.Sprintf("node %s", was.Node), c.Time}
	switch {
	case old.Alive && (!n.Alive || n.Boot != old.Boot && was.Process.Boot == old.Boot):
		if c.Arrange == nil {
			break
		}
		for _, f := range c.Arrange.Findings {
			if f.Node == old.ID && !f.LastHeard.IsZero() {
				l.lastSeen = f.LastHeard
			}
		}
	case was.Owner.Incarnation == 0 || was.Owner == slot.Owner || !n.Alive || n.Draining || n.Leaving:
		return l, false
	case was.Node != slot.Node:
		l.died = fmt.Sprintf("the network to %s", was.Node)
	default:
		l.died = fmt.Sprintf("worker %d on %s", i, was.Node)
		if c.Release != nil && c.Release.Reason != "" {
			l.died += fmt.Sprintf(" (%.200s)", firstLine(c.Release.Reason))
		}
	}
	return l, true
}

// recordLosses opens a receipt when a worker is lost. All that dies or moves before
// the leader settles it goes on the same one.
func (s *State) recordLosses(before *State, was, t *Topology, c Command) {
	for i, slot := range t.Slots {
		old := was.Slots[i]
		l, lost := s.lossOf(before, meta.Slot(i), old, slot, c)
		if _, open := s.Receipt(t.Failover); lost && !open {
			s.record(client.Event{
				Time: c.Time, Kind: client.EventFailover, Topology: t.Name, Node: string(old.Node),
				Receipt: &client.Failover{LastSeen: l.lastSeen, Noticed: c.Time},
			})
			t = s.edit(t)
			t.Failover, t.Failovers = s.LastEvent, t.Failovers+1
		}
		switch {
		case !lost && old.Node == slot.Node:
		case t.Failover != 0:
			s.amend(t.Failover, func(r *client.Failover) {
				if lost && len(r.Died) < maxDied && !slices.Contains(r.Died, l.died) {
					r.Died = append(r.Died, l.died)
				}
				at := slices.IndexFunc(r.Moved, func(m client.Move) bool { return m.Slot == i })
				if at < 0 {
					at, r.Moved = len(r.Moved), append(r.Moved, client.Move{Slot: i, From: string(old.Node)})
				}
				r.Moved[at].To = string(slot.Node)
			})
		case old.Node != "" && slot.Node != "":
			s.recordOf(t, c, fmt.Sprintf("moved worker %d from %s to %s", i, old.Node, slot.Node))
		}
	}
}

// Resume completes a receipt with what the leader has measured. It may be repeated
// while a long replay goes on.
type Resume struct {
	Topology meta.TopologyID `json:"topology"`
	Event    uint64          `json:"event"`
	// Plan is the version at which the workers were seen to work.
	Plan     uint64 `json:"plan"`
	Replayed uint64 `json:"replayed"`
}

func (s *State) resumeFrom(c Resume, now time.Time) {
	t := s.TopologyByID(c.Topology)
	open := t != nil && t.Failover == c.Event
	if open && t.PlanVersion != c.Plan {
		return
	} else if open {
		s.edit(t).Failover = 0
	}
	s.amend(c.Event, func(r *client.Failover) {
		if r.Replayed = max(r.Replayed, c.Replayed); open {
			r.Resumed, r.PausedSeconds = now, max(0, now.Sub(r.LastSeen)).Seconds()
		}
	})
}

// Flowing reports whether every worker is up and linked, every spout can take
// records, and an Exact graph has committed since it was last rewound.
func (s Sighting) Flowing() bool {
	for i, slot := range s.Slots {
		if slot.Owner.Incarnation == 0 || !s.Ready(i) || s.workers[i].Report.Plan < s.PlanVersion {
			return false
		}
	}
	for name, r := range s.tasks {
		if r.Spout != nil && !s.Progress[name].Finished && (!r.Spout.Ready || r.Spout.Stalled != "") {
			return false
		}
	}
	return s.Run == 0 || s.CommittedRun == s.Run
}
