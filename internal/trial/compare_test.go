package trial

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spate-stream/spate/jepsen/nemesis"
)

func TestCompare(t *testing.T) {
	const a1, a2, a3, b1 = `{"k":"a","n":1} `, `{"k":"a","n":2} `, `{"k":"a","n":3} `, `{"k":"b","n":1} `
	exact, running, repeats := table{key: []string{"k"}}, table{key: []string{"k"}, running: true}, table{key: []string{"k"}, repeats: true}
	for name, c := range map[string]struct {
		table                table
		calm, rough, problem string
	}{
		"another order":              {exact, a1 + a2 + b1, b1 + a2 + a1, ""},
		"a lost key":                 {exact, a1 + b1, a1, "lost"},
		"a lost repeat":              {repeats, a1 + a1, a1, "lost"},
		"a new key":                  {exact, a1, a1 + b1, "different"},
		"another value":              {repeats, a2, a1, "different"},
		"a count that started again": {exact, a1 + a2, a1 + a1, "different"},
		"a duplicate":                {exact, a1, a1 + a1, "duplicated"},
		"an allowed duplicate":       {repeats, a1, a1 + a1, ""},
		"other running results":      {running, a1 + a3, a2 + a3, ""},
		"another last result":        {running, a1 + a3, a1 + a2, "different"},
		"a lost last result":         {running, a1 + a3, a1, "lost"},
		"a repeated result":          {running, a3, a3 + a3, "duplicated"},
		"a lost window":              {running, `{"k":1,"window_start":1} {"k":1,"window_start":2}`, `{"k":1,"window_start":2}`, "lost"},
		"a sum in another order":     {exact, `{"k":1,"n":0.6}`, `{"k":1,"n":0.6000000000000001}`, ""},
		"another float":              {exact, `{"k":1,"n":0.6}`, `{"k":1,"n":0.600001}`, "different"},
		"large integers":             {exact, `{"k":1,"n":9007199254740993}`, `{"k":1,"n":9007199254740992}`, "different"},
		"rows that lack the keys":    {running, `{"n":1} {"n":2}`, `{"n":2}`, "lost"},
	} {
		fill := func(rows string) *table {
			filled := c.table
			for row := range strings.FieldsSeq(rows) {
				if err := filled.addJSON("0", json.RawMessage(row)); err != nil {
					t.Fatal(err)
				}
			}
			return &filled
		}
		result, problem := compare(fill(c.calm), fill(c.rough)), ""
		if result.Broken() {
			problem = result.Examples[0].Problem
		}
		if problem != c.problem {
			t.Errorf("%s: want %q, and got %+v", name, c.problem, result)
		}
	}
}

func TestVerdict(t *testing.T) {
	landed, missed := []Fault{{MidFlow: true}}, []Fault{{Record: nemesis.Record{Fired: true}}}
	ledger := Result{Keys: 1}
	same, differ := []Result{{Keys: 1}, ledger}, []Result{{Keys: 1, Examples: []Example{{}}}, ledger}
	for name, c := range map[string]struct {
		report Report
		want   Verdict
	}{
		"a forgetful bolt":   {Report{Faults: landed, Results: same, Forgetful: []string{"tally"}}, Inconclusive},
		"the same":           {Report{Faults: landed, Results: same}, Passed},
		"different":          {Report{Faults: landed, Results: differ}, Failed},
		"a stall":            {Report{Faults: landed, Stall: "stuck"}, Failed},
		"nothing in flow":    {Report{Faults: missed, Results: same}, Inconclusive},
		"nothing to compare": {Report{Faults: landed, Results: []Result{{}, ledger}}, Inconclusive},
		"no promise":         {Report{Faults: landed, Results: differ, Lossy: "udp"}, Inconclusive},
	} {
		if got, reason := c.report.Verdict(); got != c.want {
			t.Errorf("%s: want %s, and got %s: %s", name, c.want, got, reason)
		}
	}
}
