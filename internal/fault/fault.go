// Package fault holds the hooks through which the chaos harness injects faults.
// They do nothing, and cost nothing, unless built with the tag "chaos".
//
// The harness tells nodes apart by IP address, so a process that is bound to
// one address must also dial from it.
package fault

// Plane sorts traffic, so that a partition can cut one kind alone.
type Plane string

// The planes.
const (
	Control Plane = "control" // gossip, Raft and calls between nodes
	Data    Plane = "data"    // tuples, acks and log copies
)

// Mechanism names a safeguard that a test build can switch off, to show that
// the checker which guards it can fail.
type Mechanism string

// The mechanisms.
const (
	LogSync     Mechanism = "log-sync"     // keepers sync before they confirm
	LogQuorum   Mechanism = "log-quorum"   // the writer waits for a second copy
	LogChecksum Mechanism = "log-checksum" // damaged records are noticed
	LogRepair   Mechanism = "log-repair"   // lost copies are made again
	Fencing     Mechanism = "fencing"      // a replaced worker can't append or commit
	Replay      Mechanism = "replay"       // failed trees are replayed
	Dedupe      Mechanism = "dedupe"       // a producer's retries are dropped
	Failover    Mechanism = "failover"     // a dead node's slots move
	ReadBarrier Mechanism = "read-barrier" // control reads go through the leader's log
	RaftApply   Mechanism = "raft-apply"   // every master applies every command alike
	Alignment   Mechanism = "alignment"    // a task holds back input that is past a barrier
	Restore     Mechanism = "restore"      // a task resumes with the state of the checkpoint
	HoldOutput  Mechanism = "hold-output"  // held output waits for its commit
	Watermark   Mechanism = "watermark"    // a task's watermark is that of its slowest input
)
