package check

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/history"
)

// replicasAgree wants one state at each Raft index, on every master and through
// every restart.
func replicasAgree(h *history.History, f *findings) {
	type sighting struct{ node, hash string }
	first, compared := map[uint64]sighting{}, false
	var forks []uint64
	for _, replica := range h.Replicas {
		for _, s := range replica.Hashes {
			earlier, seen := first[s.Index]
			if !seen {
				first[s.Index] = sighting{replica.Node, s.Hash}
			} else if earlier.hash != s.Hash {
				forks = append(forks, s.Index)
			}
			compared = compared || seen && earlier.node != replica.Node
		}
	}
	report(f, "Raft indexes with more than one state", forks)
	if !compared {
		f.add("no two masters were seen at the same index")
	}
}

// answer is what a call gets, and leaves, when it meets a topology in some state.
func answer(state client.State, op history.Op) (next client.State, refusal client.Code) {
	switch {
	case op == history.Read:
		return state, ""
	case op == history.Purge:
		return history.Absent, ""
	case op == history.Submit && (state == history.Absent || state == client.Killed):
		return client.Active, ""
	case op == history.Submit:
		return state, ""
	case state == history.Absent:
		return state, client.NotFound
	case op == history.Kill:
		return client.Killed, ""
	case state == client.Killed:
		return state, client.Conflict
	case op == history.Activate:
		return client.Active, ""
	}
	return client.Inactive, ""
}

var lifecycle = porcupine.Model{
	Init: func() any { return history.Absent },
	Step: func(before, input, _ any) (bool, any) {
		state, call := before.(client.State), input.(history.Call)
		next, refusal := answer(state, call.Op)
		switch {
		case call.Code == client.Unknown:
			return true, next
		case call.Op == history.Read:
			return call.State == state, state
		}
		return call.Code == refusal && call.Changed == (next != state), next
	},
}

// linearizable wants an order of the calls, true to their times, in which each
// has the answer that a single copy of the topology would give.
func linearizable(h *history.History, f *findings) {
	var ops []porcupine.Operation
	for _, call := range h.Calls {
		op := porcupine.Operation{Input: call, Call: int64(call.Start), Return: int64(call.End)}
		switch {
		case call.Code == client.Unavailable, call.Code == client.Overloaded, call.Code != "" && call.Op == history.Read:
			continue // It says nothing, and must have done nothing.
		case call.Code == client.Unknown:
			op.Return = math.MaxInt64 // To take effect last is as good as never.
		}
		ops = append(ops, op)
	}
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })
	result, info := porcupine.CheckOperationsVerbose(lifecycle, ops, 0)
	if result == porcupine.Ok {
		return
	}
	longest := slices.MaxFunc(append(info.PartialLinearizations()[0], nil), func(a, b []int) int { return len(a) - len(b) })
	for i, op := range ops {
		if call := op.Input.(history.Call); !slices.Contains(longest, i) {
			f.add("no order of the calls explains the %s from %s to %s, which got %+v", call.Op, call.Start.Round(time.Millisecond), call.End.Round(time.Millisecond), call)
			return
		}
	}
}
