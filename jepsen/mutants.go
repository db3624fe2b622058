package main

import (
	"slices"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/jepsen/check"
	"github.com/spate-stream/spate/jepsen/schedule"
)

// A mutant is Spate with one mechanism switched off, and faults on which the
// checker that guards it must fail. It runs on a trio.
type mutant struct {
	off      fault.Mechanism
	caughtBy by
	workload string
	schedule schedule.Schedule
}

// by lists checkers, each of which must fail.
type by []check.Name

const (
	// mutantPatience is short, since most mutants stall.
	mutantPatience = 8 * time.Second
	// mutantTries allows for a fault that misses its moment.
	mutantTries = 4
)

var everyone = []string{"node-1", "node-2", "node-3"}

func at(kind schedule.Kind, nodes ...string) schedule.Fault {
	return schedule.Fault{Kind: kind, Nodes: nodes}
}

func after(millis int, f schedule.Fault) schedule.Fault {
	f.After = time.Duration(millis) * time.Millisecond
	return f
}

func crash(point string) schedule.Fault {
	return schedule.Fault{Kind: schedule.Crash, Nodes: everyone, Point: point}
}

func delay(node string) schedule.Fault {
	return schedule.Fault{Kind: schedule.Delay, Nodes: []string{node}, Lag: 300 * time.Millisecond}
}

// once lets the topology run for a moment, and then plays one episode.
func once(holdMillis int, faults ...schedule.Fault) schedule.Schedule {
	return schedule.Schedule{Episodes: []schedule.Episode{{Hold: 1500 * time.Millisecond}, {Faults: faults, Hold: time.Duration(holdMillis) * time.Millisecond}}}
}

var mutants = []mutant{
	{fault.LogSync, by{check.NothingLost}, stateless, once(0, crash("log.accepted"), after(50, at(schedule.PowerCut, everyone...)))},
	{fault.LogQuorum, by{check.NothingLost}, stateless, once(0, at(schedule.DataCut, "node-1"), after(700, at(schedule.Wipe, "node-1")))},
	{fault.LogChecksum, by{check.NothingInvented}, stateless, once(0, at(schedule.DataCut, "node-2"), after(400, at(schedule.Kill, everyone...)),
		schedule.Fault{Kind: schedule.Damage, Nodes: everyone[:1], Files: schedule.LogFiles, Harm: schedule.Rot})},
	{fault.LogRepair, by{check.Progress}, stateless, once(0, at(schedule.Wipe, "node-1"))},
	{fault.Fencing, by{check.OneOwner}, stateless, once(4000, at(schedule.ControlCut, "node-1"), delay("node-1"))},
	{fault.Replay, by{check.NothingLost}, stateless, once(0, at(schedule.KillWorker, "node-1"))},
	{fault.Dedupe, by{check.LedgerBalances}, stateless, once(500, crash("send.before-confirm"), crash("send.before-confirm"))},
	{fault.Failover, by{check.Progress}, stateless, schedule.Schedule{Lasting: []schedule.Fault{at(schedule.Kill, "node-1")}}},
	{fault.ReadBarrier, by{check.Linearizable}, stateless, once(4000, at(schedule.Partition, "node-3"))},
	{fault.RaftApply, by{check.ReplicasAgree}, stateless, schedule.Schedule{}},
	{fault.Restore, by{check.ExactState, check.QueriesAdvance}, exact, once(0, after(1000, at(schedule.KillWorker, "node-1")))},
	{fault.Restore, by{check.WordCounts}, wordcount, schedule.Schedule{Episodes: []schedule.Episode{{Faults: []schedule.Fault{at(schedule.KillWorker, "node-1")}}}}},
	{fault.Alignment, by{check.ExactState}, exact, once(0, delay("node-3"), after(2500, at(schedule.KillWorker, "node-1")))},
	{fault.HoldOutput, by{check.HeldOnce}, exact, once(1500, crash("state.stored"), after(1500, crash("state.stored")))},
	{fault.Watermark, by{check.ExactWindows}, exact, once(0)},
}

func (m mutant) effort() check.Effort {
	planned := len(m.schedule.Lasting)
	for _, e := range m.schedule.Episodes {
		planned += len(e.Faults)
	}
	return check.Effort{Faults: min(planned, 1)}
}

// caught returns the first violation of each checker that must fail, if all did.
// A run that stalled before its faults shows nothing.
func (m mutant) caught(violations []check.Violation) (firsts []check.Violation) {
	if slices.ContainsFunc(violations, func(v check.Violation) bool { return v.Checker == check.Exercised }) {
		return nil
	}
	for _, checker := range m.caughtBy {
		i := slices.IndexFunc(violations, func(v check.Violation) bool { return v.Checker == checker })
		if i < 0 {
			return nil
		}
		firsts = append(firsts, violations[i])
	}
	return firsts
}
