package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/spatetest"
)

func TestCtr(t *testing.T) {
	hourly := map[userHour]int{}
	for id := range uint64(serveCount) {
		if v := visitAt(id); counts(v) {
			hourly[hourOf(v)]++
		}
	}
	type pair struct{ query, ad string }
	serves, clicks := map[pair]int{}, map[pair]int{}
	var bots, doubles, slow int
	for id := range uint64(serveCount) {
		v := visitAt(id)
		if hourly[hourOf(v)] > botClicks {
			bots++
			continue
		}
		serves[pair{v.query, v.ad}]++
		if counts(v) {
			clicks[pair{v.query, v.ad}]++
			doubles += len(v.clicks) - 1
		} else {
			slow += len(v.clicks)
		}
	}
	if bots == 0 || doubles == 0 || slow == 0 {
		t.Fatalf("the input has %d visits by bots, %d double clicks and %d slow ones; want some of each", bots, doubles, slow)
	}
	var want strings.Builder
	for _, query := range queries {
		for _, ad := range ads {
			p := pair{query, ad}
			fmt.Fprintf(&want, "%-10s %-8s %5d serves %4d clicks %5.1f%%\n", query, ad, serves[p], clicks[p], 100*float64(clicks[p])/float64(serves[p]))
		}
	}

	var got strings.Builder
	spatetest.Run(t, ctr(&got))
	if got.String() != want.String() {
		t.Errorf("got\n%s\nwant\n%s", &got, &want)
	}
}

func counts(v visit) bool { return len(v.clicks) > 0 && v.clicks[0].Sub(v.served) <= patience }

type userHour struct {
	user string
	hour time.Time
}

// hourOf returns the hour in which a visit was clicked, or given up on.
func hourOf(v visit) userHour {
	if counts(v) {
		return userHour{v.user, v.clicks[0].Truncate(time.Hour)}
	}
	return userHour{v.user, v.served.Add(patience).Truncate(time.Hour)}
}
