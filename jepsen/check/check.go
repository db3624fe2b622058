// Package check judges a history. Checkers do no I/O and read no clock, so a
// saved history can be judged again. They compare ids, since in a count a loss
// and a duplicate cancel.
package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spate-stream/spate/jepsen/history"
)

// A Name names a checker.
type Name string

// The checkers.
const (
	NothingLost     Name = "nothing-lost"
	NothingInvented Name = "nothing-invented"
	OneOwner        Name = "one-owner"
	LedgerBalances  Name = "ledger-balances"
	ReplicasAgree   Name = "replicas-agree"
	Linearizable    Name = "linearizable"
	Progress        Name = "progress"
	NoPanics        Name = "no-panics"
	ExactState      Name = "exact-state"
	ExactWindows    Name = "exact-windows"
	QueriesAdvance  Name = "queries-advance"
	HeldOnce        Name = "held-once"
	WordCounts      Name = "word-counts"
	Exercised       Name = "exercised"
)

var checkers = []struct {
	name  Name
	judge func(*history.History, *findings)
}{
	{NothingLost, nothingLost}, {NothingInvented, nothingInvented}, {OneOwner, oneOwner}, {LedgerBalances, ledgerBalances},
	{ReplicasAgree, replicasAgree}, {Linearizable, linearizable}, {Progress, progress}, {NoPanics, noPanics},
	{ExactState, exactState}, {ExactWindows, exactWindows}, {QueriesAdvance, queriesAdvance}, {HeldOnce, heldOnce},
	{WordCounts, wordCounts},
}

// A Violation is a broken promise.
type Violation struct {
	Checker Name   `json:"checker"`
	Detail  string `json:"detail"`
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s", v.Checker, v.Detail) }

// Effort is the least that a run must do for its passing to mean something.
type Effort struct {
	// Faults counts those that fired, and Kinds their kinds.
	Faults, Kinds int
	Records       int
}

// All runs every checker.
func All(h *history.History, least Effort) []Violation {
	var f findings
	for _, c := range checkers {
		f.checker = c.name
		c.judge(h, &f)
	}
	f.checker = Exercised
	if did := Measure(h); did.Faults < least.Faults || did.Kinds < least.Kinds || did.Records < least.Records {
		f.add("%d faults of %d kinds fired and %d records were accepted; a run needs %d, %d and %d",
			did.Faults, did.Kinds, did.Records, least.Faults, least.Kinds, least.Records)
	}
	return f.violations
}

// shown bounds the violations that a checker reports, and the examples in each.
const shown = 5

type findings struct {
	checker    Name
	violations []Violation
}

func (f *findings) add(format string, args ...any) {
	if n := len(f.violations); n < shown || f.violations[n-shown].Checker != f.checker {
		f.violations = append(f.violations, Violation{f.checker, fmt.Sprintf(format, args...)})
	}
}

// report adds a violation if there are any offenders.
func report[T cmp.Ordered](f *findings, what string, offenders []T) {
	slices.Sort(offenders)
	if offenders = slices.Compact(offenders); len(offenders) > 0 {
		f.add("%s: %d, such as %v", what, len(offenders), offenders[:min(len(offenders), shown)])
	}
}

// Measure returns what a run did.
func Measure(h *history.History) Effort {
	did := Effort{Records: len(h.Accepted())}
	if h.Words != nil && h.Ledger != nil {
		did.Records = int(h.Ledger.Accepted)
	}
	kinds := map[string]bool{}
	for _, f := range h.Faults {
		if f.Fired && f.Action == "" {
			did.Faults++
			kinds[string(f.Kind)] = true
		}
	}
	did.Kinds = len(kinds)
	return did
}

func progress(h *history.History, f *findings) {
	for _, stall := range h.Stalls {
		f.add("%s", stall)
	}
}

func noPanics(h *history.History, f *findings) {
	for _, line := range h.Panics {
		f.add("%s", line)
	}
}
