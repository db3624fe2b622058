package demo

import (
	"fmt"
	"maps"
)

// A total is what one page has had.
type total struct {
	Clicks uint64 `json:"clicks"`
	Cents  uint64 `json:"cents"`
}

// A pageRow is one key of the bolt pages.
type pageRow struct {
	total
	Page   string `json:"page"`
	Latest uint64 `json:"latest"` // the highest number among its clicks
}

// An audit compares the cluster's totals with the generator's. A checkpoint
// reflects all the clicks up to some number and no others, so each one can be
// checked while clicks flow.
type audit struct {
	through   uint64 // how many clicks the last checkpoint covered
	want, got map[string]total
}

func newAudit() *audit { return &audit{want: map[string]total{}} }

// check takes the rows of a checkpoint that is no older than the last.
func (a *audit) check(rows []pageRow) error {
	var through uint64
	a.got = map[string]total{}
	for _, row := range rows {
		a.got[row.Page] = row.total
		through = max(through, row.Latest+1)
	}
	for ; a.through < through; a.through++ {
		if c := clickAt(a.through); c.agent != "bot" {
			t := a.want[c.page]
			a.want[c.page] = total{t.Clicks + 1, t.Cents + c.cents}
		}
	}
	if !a.exact() {
		return fmt.Errorf("the totals are wrong after %d clicks: the cluster has %v, and the generator %v", a.through, a.got, a.want)
	}
	return nil
}

// exact reports whether the last check passed.
func (a *audit) exact() bool { return maps.Equal(a.got, a.want) }
