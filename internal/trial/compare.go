package trial

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	maxExamples, maxExampleRows = 20, 3
	// floatDigits leaves out those that depend on the order in which a sum was taken.
	floatDigits = 10
)

// A table is the rows that one run left in one place, by key.
type table struct {
	name string
	// key names the fields of a key. A row that lacks one, or any row if it is nil, is its own key.
	key []string
	// repeats means that a row may come more than once.
	repeats bool
	// running means that a key's rows may be running results. Which of those are emitted
	// depends on timing, and only the last must match.
	running bool
	groups  map[string]*group
}

// A group is the rows of one key.
type group struct {
	counts map[string]int
	// last holds the latest row in each task.
	last map[string]string
}

func (t *table) add(task, key, row string, count int) {
	if count == 0 {
		return
	}
	if t.groups == nil {
		t.groups = map[string]*group{}
	}
	g := t.groups[key]
	if g == nil {
		g = &group{counts: map[string]int{}, last: map[string]string{}}
		t.groups[key] = g
	}
	g.counts[row] += count
	g.last[task] = row
}

func (t *table) addJSON(task string, object json.RawMessage) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return err
	}
	row := string(object)
	for name, value := range members {
		if x, err := strconv.ParseFloat(string(value), 64); err == nil && strings.ContainsAny(string(value), ".eE") {
			member := strconv.Quote(name) + ":"
			row = strings.Replace(row, member+string(value), member+strconv.FormatFloat(x, 'g', floatDigits, 64), 1)
		}
	}
	if t.key == nil || slices.ContainsFunc(t.key, func(field string) bool { return members[field] == nil }) {
		t.add(task, row, row, 1)
		return nil
	}
	var key []string
	for _, field := range append(slices.Clip(t.key), "window_start") {
		if value := members[field]; value != nil {
			key = append(key, field+"="+string(value))
		}
	}
	t.add(task, strings.Join(key, " "), row, 1)
	return nil
}

// A Result compares what the two runs left in one place. It counts keys.
type Result struct {
	Name string
	// Keys is their number in the calm run.
	Keys int
	// Lost keys lack rows, Duplicated ones have rows too often, and Different ones have
	// rows that the calm run has not, or some in place of others.
	Lost, Duplicated, Different int
	// Repeats means that the promise is at least once, so that duplicates break none.
	Repeats bool
	// Examples are the first keys that break the promise.
	Examples []Example
}

// An Example is a key, and the rows in which its two groups differ.
type Example struct{ Key, Problem, Calm, Rough string }

// Broken reports whether the runs differ by more than is allowed.
func (r Result) Broken() bool { return len(r.Examples) > 0 }

// Promise says how often each row should come.
func (r Result) Promise() string {
	if r.Repeats {
		return "at least once"
	}
	return "exact"
}

func compare(calm, rough *table) Result {
	r := Result{Name: calm.name, Keys: len(calm.groups), Repeats: calm.repeats}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(calm.groups)), maps.Keys(rough.groups))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		want, got := calm.group(key), rough.group(key)
		missing, surplus := want.beyond(got), got.beyond(want)
		novel := slices.ContainsFunc(surplus, func(row string) bool { return want.counts[row] == 0 })
		var problem string
		switch {
		case len(missing)+len(surplus) == 0:
			continue
		case calm.running && (novel || slices.ContainsFunc(missing, func(row string) bool { return got.counts[row] == 0 })) && want.endsLike(got):
			continue
		case novel, !r.Repeats && len(missing) > 0 && len(surplus) > 0:
			problem = "different"
			r.Different++
		case len(missing) > 0:
			problem = "lost"
			r.Lost++
		default:
			problem = "duplicated"
			if r.Duplicated++; r.Repeats {
				continue
			}
		}
		if len(r.Examples) < maxExamples {
			differing := slices.Concat(missing, surplus)
			r.Examples = append(r.Examples, Example{key, problem, want.show(differing), got.show(differing)})
		}
	}
	return r
}

func (t *table) group(key string) group {
	if g := t.groups[key]; g != nil {
		return *g
	}
	return group{}
}

// beyond lists the rows that g has more often than other.
func (g group) beyond(other group) (rows []string) {
	for row, n := range g.counts {
		if n > other.counts[row] {
			rows = append(rows, row)
		}
	}
	slices.Sort(rows)
	return rows
}

// endsLike reports whether a row came last in a task of each. If a sink has several
// tasks, there is no telling which got the very last.
func (g group) endsLike(other group) bool {
	ends := slices.Collect(maps.Values(other.last))
	return slices.ContainsFunc(slices.Collect(maps.Values(g.last)), func(row string) bool { return slices.Contains(ends, row) })
}

// show returns the first of some rows that the group has.
func (g group) show(rows []string) string {
	var shown []string
	for _, row := range rows {
		if n := g.counts[row]; n > 1 {
			shown = append(shown, fmt.Sprintf("%s × %d", row, n))
		} else if n == 1 {
			shown = append(shown, row)
		}
	}
	if len(shown) == 0 {
		return "no such row"
	} else if len(shown) > maxExampleRows {
		shown = append(shown[:maxExampleRows], fmt.Sprintf("and %d more", len(shown)-maxExampleRows))
	}
	return strings.Join(shown, ", ")
}
