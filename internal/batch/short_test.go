package batch_test

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
)

func TestEveryWayToAKeysHashAgrees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := batch.Append(nil, batch.StringValue(string(rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "key"))))
		followed := append(slices.Clone(key), rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "after")...)
		want, first := batch.HashKey(string(key)), batch.NewKey([]int{0})
		if first.Hash(followed[:len(key)]) != want || first.Hash(slices.Clip(key)) != want {
			t.Fatal("a sender's hash differs from the key's")
		}
		if len(key) <= batch.MaxShort && batch.ShortString(string(key[1:])) != batch.ShortOf(key) {
			t.Fatal("a string's words differ from its encoding's")
		}
		if short, size, ok := batch.LeadingShort(string(followed)); ok && (size != len(key) || short != batch.ShortOf(key) || short.Hash() != want) {
			t.Fatalf("got %x of %d bytes", short, size)
		}
	})
}

func TestShortKeysSpreadEvenly(t *testing.T) {
	const each = 200
	for name, value := range map[string]func(int) batch.Value{
		"numbers":   func(i int) batch.Value { return batch.IntValue(int64(i)) },
		"multiples": func(i int) batch.Value { return batch.IntValue(int64(i) << 20) },
		"names":     func(i int) batch.Value { return batch.StringValue("account" + strconv.Itoa(i)) },
	} {
		var shards, slots [grouping.Shards]int
		for i := range each * grouping.Shards {
			hash := batch.HashKey(string(batch.Append(nil, value(i))))
			shards[grouping.ShardOf(hash)]++
			slots[hash>>32%grouping.Shards]++
		}
		if both := slices.Concat(shards[:], slots[:]); slices.Min(both) < each*2/3 || slices.Max(both) > each*3/2 {
			t.Errorf("%s: from %d to %d keys a bucket, around %d", name, slices.Min(both), slices.Max(both), each)
		}
	}
}
