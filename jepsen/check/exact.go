package check

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/spate-stream/spate/jepsen/history"
)

// exactState wants each accepted record once under its key, and once under the
// roll that its key has for it. One whose send had an unknown outcome may be in
// both or in neither.
func exactState(h *history.History, f *findings) {
	if h.Exact == nil {
		return
	}
	rolls, byKey, byRoll := map[history.ID]int{}, map[history.ID]int{}, map[history.ID]int{}
	var misplaced, missing, split []history.ID
	for key, list := range h.Exact.ByKey {
		for _, r := range list {
			rolls[r.ID] = r.Roll
			if byKey[r.ID]++; r.ID.Key() != key || r.ID.Bad() {
				misplaced = append(misplaced, r.ID)
			}
		}
	}
	for id := range h.Accepted() {
		if byKey[id] == 0 && !id.Bad() {
			missing = append(missing, id)
		}
	}
	for roll, list := range h.Exact.ByRoll {
		for _, id := range list {
			if byRoll[id]++; byKey[id] == 0 || rolls[id] != roll {
				split = append(split, id)
			}
		}
	}
	for id := range byKey {
		if byRoll[id] == 0 {
			split = append(split, id)
		}
	}
	report(f, "accepted records that the state lacks", missing)
	report(f, "records that the state has more than once", append(repeated(byKey), repeated(byRoll)...))
	report(f, "records under a key that should not have them", misplaced)
	report(f, "records on whose roll two bolts disagree", split)
}

// queriesAdvance wants each answer to be the start of the key's final list, so
// that nothing which was shown is ever undone, and no shorter than an earlier one.
func queriesAdvance(h *history.History, f *findings) {
	if h.Exact == nil {
		return
	}
	var checkpoint uint64
	longest := map[int]int{}
	for i, q := range h.Exact.Queries {
		final := h.Exact.ByKey[q.Key]
		switch {
		case q.Checkpoint < checkpoint:
			f.add("query %d, of %s, went back from checkpoint %d to %d", i, q.Node, checkpoint, q.Checkpoint)
		case len(q.IDs) < longest[q.Key]:
			f.add("query %d, of %s, went back from %d records to %d", i, q.Node, longest[q.Key], len(q.IDs))
		case !slices.EqualFunc(q.IDs, final[:min(len(q.IDs), len(final))], func(id history.ID, r history.Rolled) bool { return id == r.ID }):
			f.add("query %d, of %s, showed state at checkpoint %d that was later undone", i, q.Node, q.Checkpoint)
		}
		checkpoint, longest[q.Key] = max(checkpoint, q.Checkpoint), max(longest[q.Key], len(q.IDs))
	}
	if len(h.Exact.Queries) == 0 {
		f.add("no query was answered")
	}
}

// Published returns the rows that a target has which takes each batch once, and
// the batches that differed when they came again.
func Published[Row any](deliveries []history.Batch[Row]) (rows []Row, changed []string) {
	first := map[string][]Row{}
	for _, b := range deliveries {
		if earlier, seen := first[b.ID]; !seen {
			first[b.ID], rows = b.Rows, append(rows, b.Rows...)
		} else if !reflect.DeepEqual(earlier, b.Rows) {
			changed = append(changed, b.ID)
		}
	}
	return rows, changed
}

// heldOnce wants the published rows to be the final state, with the same rolls
// and in the same places.
func heldOnce(h *history.History, f *findings) {
	if h.Exact == nil {
		return
	}
	rows, changed := Published(h.Exact.Held)
	times := map[history.ID]int{}
	var undone, missing []history.ID
	for _, row := range rows {
		times[row.ID]++
		if final := h.Exact.ByKey[row.ID.Key()]; row.Place >= len(final) || final[row.Place] != row.Rolled {
			undone = append(undone, row.ID)
		}
	}
	for _, r := range slices.Concat(slices.Collect(maps.Values(h.Exact.ByKey))...) {
		if times[r.ID] == 0 {
			missing = append(missing, r.ID)
		}
	}
	report(f, "batches that changed between deliveries", changed)
	report(f, "records that were published more than once", repeated(times))
	report(f, "published rows that the state does not bear out", undone)
	report(f, "records that were never published", missing)
}

// wordCounts wants one line for each word, with its count in the input times the repeats.
func wordCounts(h *history.History, f *findings) {
	if h.Words == nil {
		return
	}
	due := map[string]bool{}
	for word, count := range h.Words.Once {
		due[word+"\t"+strconv.FormatInt(count*h.Words.Repeat, 10)] = true
	}
	var wrong []string
	for _, line := range h.Words.Output {
		if !due[line] {
			wrong = append(wrong, line)
		}
		delete(due, line)
	}
	report(f, "lines that are wrong or repeated", wrong)
	report(f, "lines that are missing", slices.Collect(maps.Keys(due)))
}
