// Package history holds what is seen of a run from outside the cluster.
package history

import (
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/nemesis"
)

// A History is one run. What a workload does not produce is empty.
type History struct {
	Faults []nemesis.Record `json:"faults"`
	// Stalls lists what did not happen in time, though a majority was well.
	Stalls []string `json:"stalls,omitempty"`
	// Panics holds the lines of logs that tell of one.
	Panics []string `json:"panics,omitempty"`

	Sends []Send `json:"sends"`
	// Confirmed lists what logged spouts were told is accepted.
	Confirmed []Confirmation `json:"confirmed,omitempty"`
	// Delivered is all that reached the end of the topology, repeats too.
	Delivered   []Record `json:"delivered"`
	DeadLetters []Record `json:"dead_letters"`

	// Ledgers were read as the run went, and Ledger once it had drained.
	Ledgers  []Reading        `json:"ledgers"`
	Ledger   *client.Ledger   `json:"ledger,omitempty"`
	Replicas []client.Replica `json:"replicas"`
	Calls    []Call           `json:"calls,omitempty"`

	Exact *Exact `json:"exact,omitempty"`
	Words *Words `json:"words,omitempty"`
}

// An Outcome is what a caller can know of a request.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	Refused Outcome = "refused" // it changed nothing
	Unknown Outcome = "unknown" // it may take effect, once, at any time
)

// OutcomeOf returns the outcome that a client's error stands for.
func OutcomeOf(err error) Outcome {
	switch client.CodeOf(err) {
	case "":
		return Done
	case client.Unknown:
		return Unknown
	}
	return Refused
}

// A Send offers Count records with consecutive ids.
type Send struct {
	First   ID        `json:"first"`
	Count   int       `json:"count"`
	Outcome Outcome   `json:"outcome"`
	Error   string    `json:"error,omitempty"`
	Ended   time.Time `json:"ended"`
}

// A Confirmation tells one owner of a spout task that a record is accepted.
type Confirmation struct {
	ID    ID     `json:"id"`
	Owner string `json:"owner"`
}

// A Record is as it arrived.
type Record struct {
	ID      ID     `json:"id"`
	Payload string `json:"payload"`
}

// A Reading is the ledger in a status that was not stale.
type Reading struct {
	Index  uint64        `json:"index"`
	Ledger client.Ledger `json:"ledger"`
}

// An Op is a call of the control API on one topology.
type Op string

// The operations.
const (
	Read       Op = "read"
	Submit     Op = "submit"
	Activate   Op = "activate"
	Deactivate Op = "deactivate"
	Kill       Op = "kill"
	Purge      Op = "purge"
)

// Absent is the state of a topology that does not exist.
const Absent client.State = "absent"

// A Call is an Op with its answer. Start and End count from any one moment.
type Call struct {
	Op    Op            `json:"op"`
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
	// Code is empty if the call succeeded.
	Code    client.Code  `json:"code,omitempty"`
	Error   string       `json:"error,omitempty"`
	State   client.State `json:"state,omitempty"`   // of a Read
	Changed bool         `json:"changed,omitempty"` // of the others
}

// Accepted returns the ids that must not be lost.
func (h *History) Accepted() map[ID]bool {
	accepted := h.Sent(Done)
	for _, c := range h.Confirmed {
		accepted[c.ID] = true
	}
	return accepted
}

// Sent returns the ids of the sends with an outcome.
func (h *History) Sent(outcome Outcome) map[ID]bool {
	ids := map[ID]bool{}
	for _, s := range h.Sends {
		for i := range ID(s.Count) {
			if s.Outcome == outcome {
				ids[s.First+i] = true
			}
		}
	}
	return ids
}
