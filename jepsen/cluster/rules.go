package cluster

import (
	"net/netip"
	"slices"

	"github.com/spate-stream/spate/internal/fault"
)

// Addrs returns the addresses of the named nodes, and those of the rest.
func (c *Cluster) Addrs(names ...string) (named, rest []netip.Addr) {
	for _, n := range c.Nodes() {
		if slices.Contains(names, n.Name) {
			named = append(named, n.Addr.Addr())
		} else {
			rest = append(rest, n.Addr.Addr())
		}
	}
	return named, rest
}

// Degrade puts links in force, as one rule, until Mend.
func (c *Cluster) Degrade(links ...fault.Link) (fault.RuleID, error) {
	return c.addRule(func(id fault.RuleID) {
		for _, l := range links {
			l.ID = id
			c.rules.Links = append(c.rules.Links, l)
		}
	})
}

// CrashAt has the first process on the nodes that reaches a point die there.
func (c *Cluster) CrashAt(point string, nodes []string) (fault.RuleID, error) {
	return c.addRule(func(id fault.RuleID) {
		c.rules.Crashes = append(c.rules.Crashes, fault.Crash{ID: id, Point: point, Nodes: nodes})
	})
}

func (c *Cluster) addRule(add func(fault.RuleID)) (id fault.RuleID, err error) {
	err = c.change(func() {
		c.lastRule++
		id = c.lastRule
		add(id)
	})
	return id, err
}

// Mend ends every network fault.
func (c *Cluster) Mend() error { return c.change(func() { c.rules.Links = nil }) }

// Disarm ends every CrashAt.
func (c *Cluster) Disarm() error { return c.change(func() { c.rules.Crashes = nil }) }

func (c *Cluster) change(edit func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	return c.faults.Set(c.rules)
}

// Fired reports whether a rule has touched a packet or killed a process.
func (c *Cluster) Fired(id fault.RuleID) bool {
	if _, crashed := c.faults.Crashed(id); crashed {
		return true
	}
	events, _ := c.faults.Events() // With none to show for it, the rule has not fired.
	return slices.ContainsFunc(events, func(e fault.Event) bool { return e.Rule == id })
}
