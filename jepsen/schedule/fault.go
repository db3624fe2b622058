// Package schedule draws a sequence of faults from a seed. It does no I/O.
//
// A seed repeats the schedule, and not the timing of the processes under it.
package schedule

import (
	"fmt"
	"strings"
	"time"
)

// A Kind is a way for a cluster to go wrong.
type Kind string

// The kinds of fault. Each lasts until its Episode ends.
const (
	Kill        Kind = "kill"         // the nodes die with their workers
	KillWorker  Kind = "kill-worker"  // the workers on the nodes die, once
	Restart     Kind = "restart"      // the nodes are told to stop, and start again when they have
	Pause       Kind = "pause"        // the nodes freeze with their workers
	PauseNode   Kind = "pause-node"   // the nodes freeze, and their workers run on
	PauseWorker Kind = "pause-worker" // the workers on the nodes freeze
	PowerCut    Kind = "power-cut"    // the nodes die, and lose what they had not synced
	Wipe        Kind = "wipe"         // a node dies, and comes back with an empty disk
	Damage      Kind = "damage"       // a node dies, and its Files suffer a Harm
	Partition   Kind = "partition"    // nothing passes between the nodes and the rest
	Deaf        Kind = "deaf"         // nothing reaches the nodes from the rest
	Mute        Kind = "mute"         // nothing reaches the rest from the nodes
	Bridge      Kind = "bridge"       // nothing passes between two nodes, though both reach the rest
	ControlCut  Kind = "control-cut"  // a Partition of gossip, Raft and calls alone
	DataCut     Kind = "data-cut"     // a Partition of tuples, acks and log copies alone
	Loss        Kind = "loss"         // a Share of the nodes' packets is lost
	Delay       Kind = "delay"        // the nodes' packets are late by up to Lag, and reordered
	Crash       Kind = "crash"        // the first process on the nodes to reach a Point dies there
	Act         Kind = "act"          // an operator takes an Action, such as an upgrade
)

// LosesDisk reports whether the fault destroys what a node had synced.
func (k Kind) LosesDisk() bool { return k == Wipe || k == Damage }

// Leader stands, among a fault's nodes, for the master that leads when its episode starts.
const Leader = "leader"

// Files is a class of the files in a node's directory.
type Files string

// The classes.
const (
	LogFiles      Files = "logs"
	RaftFiles     Files = "raft"
	BlobFiles     Files = "blobs"
	IdentityFiles Files = "identity"
)

// A Harm is what Damage does to a file.
type Harm string

// The harms.
const (
	Flip     Harm = "flip"     // some bits change
	Rot      Harm = "rot"      // the text of records changes, and the structure around it does not
	Zero     Harm = "zero"     // a page reads as zeros
	Truncate Harm = "truncate" // the end is cut off
	Remove   Harm = "remove"
)

// A Fault is one thing that goes wrong. Its Kind says which other fields count.
type Fault struct {
	Kind  Kind     `json:"kind"`
	Nodes []string `json:"nodes,omitempty"`
	// After is the wait between the fault before it in its episode and this one.
	After time.Duration `json:"after,omitempty"`

	Share  float64       `json:"share,omitempty"`
	Lag    time.Duration `json:"lag,omitempty"`
	Point  string        `json:"point,omitempty"`
	Action string        `json:"action,omitempty"`
	Files  Files         `json:"files,omitempty"`
	Harm   Harm          `json:"harm,omitempty"`
	// Seed chooses the files and bytes to harm.
	Seed uint64 `json:"seed,omitempty"`
}

func (f Fault) String() string {
	nodes := strings.Join(f.Nodes, ",")
	switch f.Kind {
	case Loss:
		return fmt.Sprintf("loss of %.0f%% at %s", 100*f.Share, nodes)
	case Delay:
		return fmt.Sprintf("delay of %s at %s", f.Lag, nodes)
	case Damage:
		return fmt.Sprintf("damage (%s) to the %s of %s", f.Harm, f.Files, nodes)
	case Crash:
		return "crash at " + f.Point
	case Act:
		return f.Action
	}
	return fmt.Sprintf("%s %s", f.Kind, nodes)
}

// An Episode is faults that overlap, and are healed together.
type Episode struct {
	Faults []Fault `json:"faults"`
	// Hold is how long they last once all have begun, and Rest how long the
	// cluster then has before the next episode, which is often too short to recover.
	Hold time.Duration `json:"hold"`
	Rest time.Duration `json:"rest"`
}

func (e Episode) String() string {
	faults := make([]string, len(e.Faults))
	for i, f := range e.Faults {
		faults[i] = f.String()
	}
	return fmt.Sprintf("%s, for %s", strings.Join(faults, " + "), e.Hold)
}

// A Schedule is all the faults of a run.
type Schedule struct {
	// Opening is in force while the topology is deployed.
	Opening  []Fault   `json:"opening,omitempty"`
	Episodes []Episode `json:"episodes"`
	// Lasting follows the episodes and is not healed. It spares a majority of each role.
	Lasting []Fault `json:"lasting,omitempty"`
}
