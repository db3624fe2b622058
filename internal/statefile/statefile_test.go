package statefile_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statecodec"
	"github.com/spate-stream/spate/internal/statefile"
)

type store map[meta.Hash][]byte

func (s store) put(_ context.Context, data []byte) (meta.Hash, error) {
	s[meta.HashOf(data)] = data
	return meta.HashOf(data), nil
}

func (s store) read(_ context.Context, file meta.Hash, offset, length int64) ([]byte, error) {
	return s[file][offset : offset+length], nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type value struct {
	N     int64
	Inner struct{ F float64 }
}

var codec = must(statecodec.For[value]())

func key(fields ...batch.Value) string {
	var buf []byte
	for _, v := range fields {
		buf = batch.Append(buf, v)
	}
	return string(buf)
}

func (s store) writer(fields ...string) *statefile.Writer {
	return statefile.NewWriter(s.put, statefile.Header{Key: fields, Value: codec.Shape()}, statefile.AllShards)
}

// write stores a run in which each key has its number, and 0 deletes it.
func (s store) write(numbers map[string]int64, fields ...string) statefile.Run {
	ctx, w := context.Background(), s.writer(fields...)
	shard := func(key string) grouping.Shard { return grouping.ShardOf(batch.HashKey(key)) }
	for _, k := range slices.SortedFunc(maps.Keys(numbers), func(a, b string) int { return int(shard(a)) - int(shard(b)) }) {
		v := value{N: numbers[k]}
		v.Inner.F = 1 / float64(v.N)
		r := statefile.Record[[]byte]{Key: []byte(k), Deleted: v.N == 0}
		if !r.Deleted {
			r.Value = must(codec.Append(nil, &v))
		}
		if err := statefile.Add(ctx, w, shard(k), r.Append(nil)); err != nil {
			panic(err)
		}
	}
	return must(w.Close(ctx))
}

// numbers runs a query, and returns N of each row.
func (s store) numbers(q statefile.Query, files []meta.StateFile) (found []int64, err error) {
	err = q.Run(context.Background(), s.read, files, func(row []byte) error {
		var v struct{ N int64 }
		err := json.Unmarshal(row, &v)
		found = append(found, v.N)
		return err
	})
	return found, err
}

func TestQueries(t *testing.T) {
	str, num, noon := batch.StringValue, batch.IntValue, batch.TimeValue(time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC))
	s := store{}
	files := statefile.Names(slices.Concat(
		s.write(map[string]int64{key(str("a"), num(-1)): 1, key(str("a"), num(9)): 99, key(str("gone"), num(1)): 98}, "name", "id"),
		s.write(map[string]int64{
			key(str("a"), num(9)): 2, key(str("a"), batch.FloatValue(9.5)): 3, key(str("a"), num(100)): 4, key(str("a"), str("9")): 5,
			key(str("b"), noon): 6, key(str("c"), batch.BoolValue(true)): 7, key(str("gone"), num(1)): 0,
		}, "name", "id"),
	))
	type q = statefile.Query
	for _, c := range []struct {
		query q
		want  string
	}{
		{q{}, "[1 2 3 4 5 6 7]"},
		{q{Limit: 2}, "[1 2]"},
		{q{Key: []string{"a", "9"}}, "[2 5]"},
		{q{Key: []string{"a", "1e2"}}, "[4]"},
		{q{Key: []string{"a"}}, "[1 2 3 4 5]"},
		{q{Key: []string{"b", "2025-01-01T13:00:00+01:00"}}, "[6]"},
		{q{Key: []string{"c", "true"}}, "[7]"},
		{q{Key: []string{"gone", "1"}}, "[]"},
		{q{From: []string{"a", "9"}, To: []string{"a", "100"}}, "[2 3]"},
		{q{From: []string{"b"}}, "[6 7]"},
		{q{To: []string{"b"}, Top: "N", Limit: 2}, "[5 4]"},
		{q{Top: "Inner.F", Limit: 3}, "[1 2 3]"},
		{q{Top: "name", Limit: 1}, "[7]"},
		{q{Top: "n"}, `bad query: the rows have no field "n", only name, id, N, Inner`},
		{q{Key: []string{"a", "b", "c"}}, "bad query: the bolt's keys have 2 fields (name, id), not 3"},
		{q{Limit: -1}, "bad query: the limit must be from 1 to 100000"},
	} {
		numbers, err := s.numbers(c.query, files)
		got := fmt.Sprint(numbers)
		if err != nil {
			got = err.Error()
		}
		if got != c.want || err != nil && !errors.Is(err, statefile.ErrQuery) {
			t.Errorf("%+v: got %s; want %s", c.query, got, c.want)
		}
	}
}

func TestQueryOfMoreRowsThanAreSorted(t *testing.T) {
	const n = statefile.MaxLimit + 500
	numbers := map[string]int64{}
	for i := range int64(n) {
		numbers[key(batch.IntValue(i))] = i + 1
	}
	s, rows := store{}, 0
	files := statefile.Names(s.write(numbers, "id"))
	if err := (statefile.Query{}).Run(t.Context(), s.read, files, func([]byte) error { rows++; return nil }); err != nil || rows != n {
		t.Errorf("got %d rows, %v", rows, err)
	}
	if got := must(s.numbers(statefile.Query{Top: "N", Limit: 3}, files)); !slices.Equal(got, []int64{n, n - 1, n - 2}) {
		t.Errorf("the top three are %v", got)
	}
}

func TestMergesKeepTheStateAndItsBounds(t *testing.T) {
	s, random := store{}, rand.New(rand.NewPCG(1, 2))
	var runs []statefile.Run
	want := map[string]int64{}
	for round := range 150 {
		changes := map[string]int64{}
		for range 1 << random.IntN(11) {
			changes[key(batch.IntValue(random.Int64N(3000)))] = random.Int64N(3) * int64(round+1)
		}
		maps.Copy(want, changes)
		maps.DeleteFunc(want, func(_ string, n int64) bool { return n == 0 })
		runs = append(runs, s.write(changes, "id"))
		live := int64(len(want) * 20)
		if from, ok := statefile.Plan(runs, live); ok {
			runs = append(runs[:from], must(s.writer("id").Merge(t.Context(), s.read, runs[from:], from == 0)))
		}
		files := slices.Concat(runs...)
		if bytes := files.Bytes(); len(runs) > 16 || bytes > 2*live+64<<10 {
			t.Fatalf("%d bytes of state are in %d runs of %d bytes", live, len(runs), bytes)
		}
		if round%15 == 14 {
			got := must(s.numbers(statefile.Query{}, statefile.Names(files)))
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(maps.Values(want))) {
				t.Fatalf("round %d has the wrong state", round)
			}
		}
	}
}

func sample() []byte {
	s := store{}
	return s[s.write(map[string]int64{key(batch.IntValue(1)): 1, key(batch.StringValue("two")): 2}, "id")[0].Hash]
}

func queryBytes(data []byte) ([]int64, error) {
	return store{"f": data}.numbers(statefile.Query{}, []meta.StateFile{{Hash: "f", Size: int64(len(data)), Shards: statefile.AllShards}})
}

func TestEveryDamageIsNoticed(t *testing.T) {
	data := sample()
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 4
		if _, err := queryBytes(flipped); i == len(data)-1 {
			if err == nil || !strings.Contains(err.Error(), "it has format 5, and this release reads format 1") {
				t.Errorf("with another version: %v", err)
			}
		} else if !errors.Is(err, statefile.ErrDamaged) {
			t.Errorf("with byte %d changed: %v", i, err)
		}
		for _, part := range [][]byte{data[:i], data[i+1:]} {
			if _, err := queryBytes(part); !errors.Is(err, statefile.ErrDamaged) {
				t.Errorf("cut at %d: %v", i, err)
			}
		}
	}
}

// FuzzFile tries bytes as a file, and as records behind a good checksum.
func FuzzFile(f *testing.F) {
	f.Add(sample())
	f.Add((&statefile.Record[[]byte]{Key: []byte(key(batch.IntValue(1))), Value: must(codec.Append(nil, &value{}))}).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := queryBytes(data); err == nil && !slices.Equal(got, []int64{1, 2}) {
			t.Errorf("a file that nobody wrote has the rows %v", got)
		}
		s := store{}
		file := must(statefile.Write(t.Context(), s.put, statefile.Header{Key: []string{"id"}, Value: codec.Shape()}, 0, bytes.Clone(data)))
		err := statefile.Query{Top: "Inner.F"}.Run(t.Context(), s.read, []meta.StateFile{file.StateFile}, func([]byte) error { return nil })
		if err != nil && !errors.Is(err, statefile.ErrDamaged) {
			t.Error(err)
		}
	})
}
