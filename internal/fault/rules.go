package fault

import (
	"net/netip"
	"slices"
	"time"
)

// Rules are the faults in force.
type Rules struct {
	Links   []Link      `json:"links,omitempty"`
	Crashes []Crash     `json:"crashes,omitempty"`
	Off     []Mechanism `json:"off,omitempty"`
	// Strained is what the function of that name reports.
	Strained bool `json:"strained,omitempty"`
}

// A RuleID names a rule in the Event that says it took effect.
type RuleID int

// A Link degrades the traffic in one direction, from any of From to any of To.
type Link struct {
	ID   RuleID       `json:"id"`
	From []netip.Addr `json:"from"`
	To   []netip.Addr `json:"to"`
	// Plane is empty for both.
	Plane Plane `json:"plane,omitempty"`
	// Loss is the share of packets dropped. TCP pays for a loss with a delay, and
	// at 1 it delivers nothing, not even a close, until the rule is lifted.
	Loss float64 `json:"loss,omitempty"`
	// Delay is the most that a packet takes. Each takes a random time from half of
	// that up, so datagrams are reordered too.
	Delay time.Duration `json:"delay,omitempty"`
}

// Cut returns the links that drop everything between two sets of addresses.
func Cut(a, b []netip.Addr) []Link {
	return []Link{{From: a, To: b, Loss: 1}, {From: b, To: a, Loss: 1}}
}

// Covers reports whether the link applies to some traffic.
func (l Link) Covers(from, to netip.Addr, plane Plane) bool {
	return (l.Plane == "" || l.Plane == plane) && slices.Contains(l.From, from) && slices.Contains(l.To, to)
}

// A Crash kills the first process that reaches a Point, and no other.
type Crash struct {
	ID    RuleID `json:"id"`
	Point string `json:"point"`
	// Nodes are those whose processes, workers included, may be the one.
	Nodes []string `json:"nodes"`
}

// A Process is a node or one of its workers.
type Process struct {
	Node   string `json:"node"`
	PID    int    `json:"pid"`
	Worker bool   `json:"worker,omitempty"`
}

// An Event is a process's report that a rule took effect in it.
type Event struct {
	Process
	Rule RuleID `json:"rule,omitempty"`
}
