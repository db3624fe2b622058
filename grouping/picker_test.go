package grouping_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/grouping"
)

func spread(p grouping.Picker, tasks, tuples int, hash func() uint64) []int {
	counts := make([]int, tasks)
	for range tuples {
		counts[p.Pick(hash())]++
	}
	return counts
}

func noKey() uint64 { return 0 }

func TestShuffleIsEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tasks := rapid.IntRange(1, 50).Draw(t, "tasks")
		p := grouping.NewPicker(grouping.Shuffle, tasks, rapid.IntRange(0, 99).Draw(t, "sender"), []int{0})
		if counts := spread(p, tasks, rapid.IntRange(0, 500).Draw(t, "tuples"), noKey); slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("uneven: %v", counts)
		}
	})
}

func TestGroupingsWithoutAKey(t *testing.T) {
	for _, c := range []struct {
		kind        grouping.Kind
		local, want []int
	}{
		{grouping.Global, []int{2}, []int{12, 0, 0, 0}},
		{grouping.None, []int{1, 2}, []int{0, 0, 12, 0}},
		{grouping.LocalOrShuffle, []int{1, 3}, []int{0, 6, 0, 6}},
		{grouping.LocalOrShuffle, nil, []int{3, 3, 3, 3}},
	} {
		if got := spread(grouping.NewPicker(c.kind, 4, 2, c.local), 4, 12, noKey); !slices.Equal(got, c.want) {
			t.Errorf("%s with local tasks %v: got %v, want %v", c.kind, c.local, got, c.want)
		}
	}
}

func TestTasksOwnEvenRunsOfShards(t *testing.T) {
	for _, tasks := range []int{1, 2, 7, 300, grouping.Shards} {
		var owners []int
		counts := make([]int, tasks)
		for shard := range grouping.Shard(grouping.Shards) {
			owners = append(owners, shard.Owner(tasks))
			counts[shard.Owner(tasks)]++
		}
		if !slices.IsSorted(owners) || slices.Max(counts)-slices.Min(counts) > 1 {
			t.Errorf("%d tasks own %v shards", tasks, counts)
		}
	}
}

func TestPartialKeySplitsAHotKeyOverTwoTasks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tasks, hash := rapid.IntRange(2, 40).Draw(t, "tasks"), rapid.Uint64().Draw(t, "hash")
		counts := spread(grouping.NewPicker(grouping.PartialKey, tasks, 0, nil), tasks, 100, func() uint64 { return hash })
		if slices.Sort(counts); counts[tasks-1] != 50 || counts[tasks-2] != 50 {
			t.Fatalf("got %v", counts)
		}
	})
}

func TestPartialKeyEvensOutSkew(t *testing.T) {
	busiest := func(kind grouping.Kind) int {
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 10_000)
		return slices.Max(spread(grouping.NewPicker(kind, 8, 0, nil), 8, 80_000, func() uint64 { return (zipf.Uint64() + 1) * 0x9e3779b97f4a7c15 }))
	}
	if partial, fields := busiest(grouping.PartialKey), busiest(grouping.Fields); partial > 11_000 || fields < 15_000 {
		t.Errorf("of an even 10000, the busiest task got %d by partial key and %d by fields", partial, fields)
	}
}
