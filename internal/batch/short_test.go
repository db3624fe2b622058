package batch_test

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

func TestEveryWayToAKeysHashAgrees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := batch.Append(nil, batch.StringValue(string(rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "key"))))
		followed := append(slices.Clone(key), rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "after")...)
		want, first := batch.HashKey(string(key)), batch.NewKey([]int{0})
		if first.Hash(followed[:len(key)]) != want || first.Hash(slices.Clip(key)) != want {
			t.Fatal("a sender's hash differs from the key's")
		}
		if len(key) > batch.MaxShort {
			return
		}
		if short, hash := batch.ShortString(string(key[1:])); short != batch.ShortOf(key) || hash != want {
			t.Fatal("a string's words differ from its encoding's")
		}
	})
}

func TestSightingsAreTheKeysThatAReaderComesTo(t *testing.T) {
	value := rapid.OneOf(rapid.Map(rapid.StringN(0, 20, 20), batch.StringValue), rapid.Map(rapid.Int64(), batch.IntValue), rapid.Just(batch.FloatValue(3)))
	rapid.Check(t, func(t *rapid.T) {
		arity := rapid.IntRange(1, 3).Draw(t, "arity")
		fields := rapid.SliceOfNDistinct(rapid.IntRange(0, arity-1), 1, arity, rapid.ID).Draw(t, "fields")
		var b batch.Builder
		b.Reset()
		for range rapid.IntRange(1, 12).Draw(t, "tuples") {
			if rapid.Bool().Draw(t, "moved") {
				b.Anchor(&batch.Anchors{Root: batch.Root{Spout: 1, Offset: meta.Offset(rapid.IntRange(0, 60).Draw(t, "offset"))}, Time: meta.Time(rapid.IntRange(0, 2).Draw(t, "time"))})
			}
			var values []byte
			for range arity {
				values = batch.Append(values, value.Draw(t, "value"))
			}
			b.Add(values)
		}
		var seen []batch.Sighting
		for r := batch.NewReader(string(b.Body), b.Seed, arity); r.Rest() != ""; {
			if len(seen) == 0 {
				seen = make([]batch.Sighting, 5)
				seen = seen[:batch.Sight(seen, r.Rest(), arity, fields)]
			}
			passing := r
			r.Next()
			if _, plain := batch.PlainKey(r.Values, fields); plain != (len(seen) > 0) {
				t.Fatalf("%d sightings at %q", len(seen), r.Values)
			} else if !plain {
				continue
			}
			var want batch.Sighting
			if !r.Moved {
				want.Size = len(r.Values)
				if values, edge := passing.Pass(want.Size); values != r.Values || edge != r.Edge || passing.Rest() != r.Rest() {
					t.Fatalf("passed %q, and read %q", values, r.Values)
				}
			}
			if want.Set(string(batch.AppendKey(nil, r.Values, fields))); seen[0] != want || want.Hash != batch.HashKey(want.Key) {
				t.Fatalf("got %+v, want %+v", seen[0], want)
			}
			seen = seen[1:]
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
