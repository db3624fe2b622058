package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/spatetest"
)

func TestTrending(t *testing.T) {
	counts := map[time.Time]map[string]int{}
	for n := range uint64(postCount) {
		tag, at := post(n)
		for i := range time.Duration(5) {
			end := at.Truncate(time.Minute).Add((i + 1) * time.Minute)
			if counts[end] == nil {
				counts[end] = map[string]int{}
			}
			counts[end][tag]++
		}
	}
	var want strings.Builder
	for _, end := range slices.SortedFunc(maps.Keys(counts), time.Time.Compare) {
		ranked := slices.SortedFunc(maps.Keys(counts[end]), func(a, b string) int {
			return cmp.Or(counts[end][b]-counts[end][a], len(a)-len(b), strings.Compare(a, b))
		})
		for i, tag := range ranked[:3] {
			fmt.Fprintf(&want, "%s  %d. %-10s %5d\n", end.Format("15:04"), i+1, tag, counts[end][tag])
		}
	}

	var got strings.Builder
	spatetest.Run(t, trending(&got))
	if got.String() != want.String() {
		t.Errorf("got\n%s\nwant\n%s", &got, &want)
	}
}
