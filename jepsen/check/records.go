package check

import (
	"cmp"
	"slices"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/history"
)

func tally(records ...[]history.Record) map[history.ID]int {
	times := map[history.ID]int{}
	for _, r := range slices.Concat(records...) {
		times[r.ID]++
	}
	return times
}

// nothingLost wants each accepted record delivered, or kept as a dead letter.
func nothingLost(h *history.History, f *findings) {
	arrived := tally(h.Delivered, h.DeadLetters)
	var lost []history.ID
	for id := range h.Accepted() {
		if arrived[id] == 0 {
			lost = append(lost, id)
		}
	}
	report(f, "accepted records that never arrived", lost)
}

// nothingInvented wants only what may have been accepted, as it was sent, and no
// dead letter but of a record that the topology rejects.
func nothingInvented(h *history.History, f *findings) {
	accepted, unknown := h.Accepted(), h.Sent(history.Unknown)
	var unsent, altered, wronged []history.ID
	for _, r := range slices.Concat(h.Delivered, h.DeadLetters) {
		if !accepted[r.ID] && !unknown[r.ID] {
			unsent = append(unsent, r.ID)
		} else if r.Payload != r.ID.Payload() {
			altered = append(altered, r.ID)
		}
	}
	for _, r := range h.DeadLetters {
		if !r.ID.Bad() {
			wronged = append(wronged, r.ID)
		}
	}
	report(f, "records that were refused or never sent", unsent)
	report(f, "records whose payload changed", altered)
	report(f, "good records that became dead letters", wronged)
}

// oneOwner wants each place in a log confirmed once. An owner starts after all
// that was confirmed before it, so a second confirmation shows either an old owner
// that could still append or a new one that missed a record. It also wants
// commits never to go back, as those of an old owner would.
func oneOwner(h *history.History, f *findings) {
	owners := map[history.ID]string{}
	var contested []history.ID
	for _, c := range h.Confirmed {
		if owner, taken := owners[c.ID]; taken && owner != c.Owner {
			contested = append(contested, c.ID)
		}
		owners[c.ID] = c.Owner
	}
	report(f, "places in a log that were confirmed to two owners", contested)

	readings := slices.SortedStableFunc(slices.Values(h.Ledgers), func(a, b history.Reading) int { return cmp.Compare(a.Index, b.Index) })
	for i := 1; i < len(readings); i++ {
		if was, is := readings[i-1], readings[i]; settled(is.Ledger) < settled(was.Ledger) {
			f.add("%d records were committed at index %d, and only %d at index %d", settled(was.Ledger), was.Index, settled(is.Ledger), is.Index)
		}
	}
}

func settled(l client.Ledger) uint64 { return l.Completed + l.DeadLettered }

// ledgerBalances wants the ledger to add up always, and at the end to count each
// record that arrived once.
func ledgerBalances(h *history.History, f *findings) {
	for _, r := range h.Ledgers {
		if r.Ledger.Accepted != settled(r.Ledger)+r.Ledger.InFlight {
			f.add("at index %d the ledger is %+v", r.Index, r.Ledger)
		}
	}
	if h.Ledger == nil || h.Words != nil {
		return
	}
	all, dead := uint64(len(tally(h.Delivered, h.DeadLetters))), tally(h.DeadLetters)
	if want := (client.Ledger{Accepted: all, Completed: all - uint64(len(dead)), DeadLettered: uint64(len(dead))}); *h.Ledger != want {
		f.add("the ledger ends as %+v, and the ids that arrived make it %+v", *h.Ledger, want)
	}
	report(f, "records with several dead letters", repeated(dead))
}

func repeated(times map[history.ID]int) (ids []history.ID) {
	for id, n := range times {
		if n > 1 {
			ids = append(ids, id)
		}
	}
	return ids
}
