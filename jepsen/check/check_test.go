package check_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/check"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/jepsen/nemesis"
	"github.com/spate-stream/spate/jepsen/schedule"
)

const (
	records = 300
	// The ids from records up were sent with an unknown outcome, and those from refused up were refused.
	refused = records + 10
	bad     = 250
)

func record(id history.ID) history.Record { return history.Record{ID: id, Payload: id.Payload()} }

// sound returns the history of a run in which nothing went wrong.
func sound() *history.History {
	h := &history.History{
		Sends: []history.Send{
			{First: 0, Count: records, Outcome: history.Done},
			{First: records, Count: 10, Outcome: history.Unknown},
			{First: refused, Count: 10, Outcome: history.Refused},
		},
		Confirmed:   []history.Confirmation{{ID: 1, Owner: "a"}, {ID: 2, Owner: "b"}},
		DeadLetters: []history.Record{record(bad)},
		Ledgers: []history.Reading{
			{Index: 9, Ledger: client.Ledger{Accepted: 9, Completed: 8, InFlight: 1}},
			{Index: 5, Ledger: client.Ledger{Accepted: 7, Completed: 4, InFlight: 3}},
		},
		Ledger: &client.Ledger{Accepted: records + 1, Completed: records, DeadLettered: 1},
		Replicas: []client.Replica{
			{Node: "a", Hashes: []client.StateHash{{Index: 1, Hash: "x"}, {Index: 2, Hash: "y"}}},
			{Node: "b", Hashes: []client.StateHash{{Index: 2, Hash: "y"}}},
		},
	}
	for id := range history.ID(records + 1) {
		if id != bad {
			h.Delivered = append(h.Delivered, record(id))
		}
	}
	h.Delivered = append(h.Delivered, record(7))
	for _, kind := range []schedule.Kind{schedule.Kill, schedule.Kill, schedule.Wipe} {
		h.Faults = append(h.Faults, nemesis.Record{Fault: schedule.Fault{Kind: kind}, Fired: true})
	}
	return h
}

func soundExact() *history.History {
	h := sound()
	h.Delivered = h.Delivered[:len(h.Delivered)-1]
	e := &history.Exact{
		ByKey: map[int][]history.Rolled{}, ByRoll: map[int][]history.ID{}, Windowed: h.Sends[:1],
		Windows: []history.Window{{Bolt: "w", Size: time.Second, Slide: time.Second}},
	}
	held := history.Batch[history.Placed]{ID: "a"}
	for _, r := range h.Delivered {
		rolled, key := history.Rolled{Record: r, Roll: int(r.ID % 3)}, r.ID.Key()
		held.Rows = append(held.Rows, history.Placed{Rolled: rolled, Place: len(e.ByKey[key])})
		e.ByKey[key], e.ByRoll[rolled.Roll] = append(e.ByKey[key], rolled), append(e.ByRoll[rolled.Roll], r.ID)
	}
	e.Held = []history.Batch[history.Placed]{held, held}
	e.Results = []history.Batch[history.Result]{{ID: "b", Rows: check.Model(e)}}
	e.Queries = []history.Query{{Checkpoint: 1, IDs: []history.ID{e.ByKey[0][0].ID}}, {Checkpoint: 2, IDs: []history.ID{e.ByKey[0][0].ID, e.ByKey[0][1].ID}}}
	h.Exact = e
	return h
}

// judge passes the history through JSON, as a saved one is.
func judge(t *testing.T, h *history.History) (failed []check.Name) {
	t.Helper()
	data, err := json.Marshal(h)
	var saved history.History
	if err != nil || json.Unmarshal(data, &saved) != nil {
		t.Fatalf("the history does not survive JSON: %v", err)
	}
	for _, v := range check.All(&saved, check.Effort{Faults: 3, Kinds: 2, Records: records}) {
		t.Log(v)
		failed = append(failed, v.Checker)
	}
	return slices.Compact(failed)
}

func want(t *testing.T, h *history.History, checkers ...check.Name) {
	t.Helper()
	if got := judge(t, h); !slices.Equal(got, checkers) {
		t.Errorf("%v failed, want %v", got, checkers)
	}
}

func TestRecords(t *testing.T) {
	want(t, sound())
	type names = []check.Name
	for name, c := range map[string]struct {
		spoil func(h *history.History)
		want  names
	}{
		"a loss that a repeat hides in the count": {func(h *history.History) { h.Delivered[3] = record(4) }, names{check.NothingLost, check.LedgerBalances}},
		"a confirmed record that never came": {func(h *history.History) {
			h.Confirmed = append(h.Confirmed, history.Confirmation{ID: records + 5})
		}, names{check.NothingLost}},
		"a refused record":       {func(h *history.History) { h.Delivered[records-1] = record(refused) }, names{check.NothingInvented}},
		"a record never sent":    {func(h *history.History) { h.Delivered[records-1] = record(9999) }, names{check.NothingInvented}},
		"a changed payload":      {func(h *history.History) { h.Delivered[0].Payload += "!" }, names{check.NothingInvented}},
		"a good record's letter": {func(h *history.History) { h.DeadLetters[0], h.Delivered[0] = h.Delivered[0], h.DeadLetters[0] }, names{check.NothingInvented}},
		"two owners":             {func(h *history.History) { h.Confirmed[1].ID = 1 }, names{check.OneOwner}},
		"a commit undone":        {func(h *history.History) { h.Ledgers[1].Index = 10 }, names{check.OneOwner}},
		"a sum that is off":      {func(h *history.History) { h.Ledgers[0].Ledger.InFlight++ }, names{check.LedgerBalances}},
		"a record taken twice":   {func(h *history.History) { h.Ledger.Accepted++; h.Ledger.Completed++ }, names{check.LedgerBalances}},
		"a letter kept twice":    {func(h *history.History) { h.DeadLetters = append(h.DeadLetters, record(bad)) }, names{check.LedgerBalances}},
		"a fork":                 {func(h *history.History) { h.Replicas[1].Hashes[0].Hash = "z" }, names{check.ReplicasAgree}},
		"nothing to compare":     {func(h *history.History) { h.Replicas[1].Node = "a" }, names{check.ReplicasAgree}},
		"a stall":                {func(h *history.History) { h.Stalls = []string{"waited"} }, names{check.Progress}},
		"a panic":                {func(h *history.History) { h.Panics = []string{"panic: no"} }, names{check.NoPanics}},
		"a fault that missed":    {func(h *history.History) { h.Faults[0].Fired = false }, names{check.Exercised}},
		"faults of one kind":     {func(h *history.History) { h.Faults[2].Kind = schedule.Kill }, names{check.Exercised}},
		"too few records":        {func(h *history.History) { h.Sends[0].Outcome = history.Unknown }, names{check.Exercised}},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			c.spoil(h)
			want(t, h, c.want...)
		})
	}
}

func TestExact(t *testing.T) {
	want(t, soundExact())
	type names = []check.Name
	for name, c := range map[string]struct {
		spoil func(e *history.Exact)
		want  names
	}{
		"a record missing from its key": {func(e *history.Exact) { e.ByKey[3] = e.ByKey[3][:2] }, names{check.ExactState, check.HeldOnce}},
		"a record twice under its key":  {func(e *history.Exact) { e.ByKey[3] = append(e.ByKey[3], e.ByKey[3][0]) }, names{check.ExactState}},
		"a record twice under its roll": {func(e *history.Exact) { e.ByRoll[0] = append(e.ByRoll[0], 0) }, names{check.ExactState}},
		"a record missing from a roll":  {func(e *history.Exact) { e.ByRoll[0] = e.ByRoll[0][1:] }, names{check.ExactState}},
		"two rolls of one die":          {func(e *history.Exact) { e.ByRoll[0][0], e.ByRoll[1][0] = e.ByRoll[1][0], e.ByRoll[0][0] }, names{check.ExactState}},
		"an earlier checkpoint":         {func(e *history.Exact) { e.Queries[1].Checkpoint = 0 }, names{check.QueriesAdvance}},
		"a shorter answer":              {func(e *history.Exact) { e.Queries[1].IDs = nil }, names{check.QueriesAdvance}},
		"an answer that was undone":     {func(e *history.Exact) { slices.Reverse(e.Queries[1].IDs) }, names{check.QueriesAdvance}},
		"no answer at all":              {func(e *history.Exact) { e.Queries = nil }, names{check.QueriesAdvance}},
		"a repeat under a new id":       {func(e *history.Exact) { e.Held[1].ID = "c" }, names{check.HeldOnce}},
		"a repeat that differs":         {func(e *history.Exact) { e.Held[1].Rows = e.Held[1].Rows[1:] }, names{check.HeldOnce}},
		"a row with an earlier roll":    {func(e *history.Exact) { e.Held[0].Rows[0].Roll++ }, names{check.HeldOnce}},
		"rows never published":          {func(e *history.Exact) { e.Held = nil }, names{check.HeldOnce}},
		"a window with another id":      {func(e *history.Exact) { e.Results[0].Rows[0].IDs[0]++ }, names{check.ExactWindows}},
		"a window never closed":         {func(e *history.Exact) { e.Results[0].Rows = e.Results[0].Rows[1:] }, names{check.ExactWindows}},
		"a window closed twice":         {func(e *history.Exact) { e.Results[0].Rows = append(e.Results[0].Rows, e.Results[0].Rows[0]) }, names{check.ExactWindows}},
	} {
		t.Run(name, func(t *testing.T) {
			h := soundExact()
			c.spoil(h.Exact)
			want(t, h, c.want...)
		})
	}
}

// TestModel holds the model to the definitions, one record at a time.
func TestModel(t *testing.T) {
	const size, gap, count = 3 * time.Second, 300 * time.Millisecond, 1000
	results := check.Model(&history.Exact{
		Windowed: []history.Send{{First: history.First(1), Count: count}},
		Windows:  []history.Window{{Bolt: "sliding", Size: size, Slide: time.Second}, {Bolt: "sessions", Gap: gap}},
	})
	held := map[string]int{}
	for _, r := range results {
		var inside []history.ID
		for id := history.First(1); id.Place() < count; id++ {
			if at := id.Time(); id.Key() == r.Key && !at.Before(r.Start) && at.Before(r.End) {
				inside = append(inside, id)
			}
		}
		if held[r.Bolt] += len(inside); !slices.Equal(slices.Sorted(slices.Values(r.IDs)), inside) {
			t.Fatalf("%+v should hold %v", r, inside)
		}
		if r.Bolt == "sliding" && (r.End.Sub(r.Start) != size || r.Start.Nanosecond() != 0) {
			t.Errorf("%+v has the wrong bounds", r)
		}
		for i := 0; r.Bolt == "sessions" && i < len(r.IDs); i++ {
			if at := r.IDs[i].Time(); i > 0 && at.Sub(r.IDs[i-1].Time()) >= gap || i == len(r.IDs)-1 && !r.End.Equal(at.Add(gap)) {
				t.Errorf("the session %+v should end after its record %d", r, i)
			}
		}
	}
	if held["sliding"] != 3*count || held["sessions"] != count {
		t.Errorf("the windows hold %v records of %d", held, count)
	}
}

func TestWordCounts(t *testing.T) {
	for _, c := range []struct {
		output []string
		want   []check.Name
	}{
		{[]string{"b\t200", "a\t400"}, nil},
		{[]string{"a\t401", "b\t200"}, []check.Name{check.WordCounts}},
		{[]string{"a\t400"}, []check.Name{check.WordCounts}},
		{[]string{"a\t400", "b\t200", "b\t200"}, []check.Name{check.WordCounts}},
	} {
		h := sound()
		h.Words = &history.Words{Once: map[string]int64{"a": 2, "b": 1}, Repeat: 200, Output: c.output}
		want(t, h, c.want...)
	}
}

func TestLinearizable(t *testing.T) {
	type call = history.Call
	submit := call{Op: history.Submit, Start: 0, End: 1, Changed: true}
	read := func(at time.Duration, state client.State) call {
		return call{Op: history.Read, Start: at, End: at + 1, State: state}
	}
	pause := func(end time.Duration, code client.Code) call {
		return call{Op: history.Deactivate, Start: 2, End: end, Code: code, Changed: code == ""}
	}
	for name, c := range map[string]struct {
		calls []call
		legal bool
	}{
		"reads during a write":      {[]call{submit, pause(9, ""), read(3, client.Active), read(5, client.Inactive)}, true},
		"an unknown write, late":    {[]call{submit, pause(3, client.Unknown), read(5, client.Active), read(7, client.Inactive)}, true},
		"an unknown write, never":   {[]call{submit, pause(3, client.Unknown), read(5, client.Active)}, true},
		"a read that failed":        {[]call{submit, {Op: history.Read, Start: 2, End: 3, Code: client.Unknown}}, true},
		"a refusal with its cause":  {[]call{pause(3, client.NotFound), read(5, history.Absent)}, true},
		"a stale read":              {[]call{submit, pause(3, ""), read(5, client.Active)}, false},
		"a read that goes back":     {[]call{submit, pause(9, ""), read(3, client.Inactive), read(5, client.Active)}, false},
		"a refused write, applied":  {[]call{submit, pause(3, client.Unavailable), read(5, client.Inactive)}, false},
		"a refusal with no cause":   {[]call{submit, pause(3, client.NotFound)}, false},
		"two submits that both won": {[]call{submit, submit}, false},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			if h.Calls = c.calls; c.legal {
				want(t, h)
			} else {
				want(t, h, check.Linearizable)
			}
		})
	}
}
