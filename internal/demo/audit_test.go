package demo

import (
	"maps"
	"slices"
	"testing"
)

// counted returns the rows of a cluster that has had each click below n so many times.
func counted(n uint64, times map[uint64]uint64) []pageRow {
	rows := map[string]pageRow{}
	for seq := range n {
		weight, odd := times[seq]
		if !odd {
			weight = 1
		}
		if c := clickAt(seq); c.agent != "bot" && weight > 0 {
			row := rows[c.page]
			rows[c.page] = pageRow{total{row.Clicks + weight, row.Cents + weight*c.cents}, c.page, seq}
		}
	}
	return slices.Collect(maps.Values(rows))
}

func TestTheAuditPassesOnlyExactTotals(t *testing.T) {
	for name, c := range map[string]struct {
		rows  []pageRow
		exact bool
	}{
		"no progress":           {counted(batchSize, nil), true},
		"progress":              {counted(3*batchSize, nil), true},
		"a loss":                {counted(3*batchSize, map[uint64]uint64{301: 0}), false},
		"a repeat":              {counted(3*batchSize, map[uint64]uint64{301: 2}), false},
		"a loss and a repeat":   {counted(3*batchSize, map[uint64]uint64{301: 0, 302: 2}), false},
		"an earlier checkpoint": {counted(batchSize/2, nil), false},
		"no state":              {nil, false},
	} {
		a := newAudit()
		if err := a.check(counted(batchSize, nil)); err != nil || a.through != batchSize {
			t.Fatalf("the first batch gave %v, through %d", err, a.through)
		}
		if err := a.check(c.rows); (err == nil) != c.exact {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
