package redis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/spate-stream/spate/connector/internal/lanes"
	"github.com/spate-stream/spate/connector/internal/row"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

var str, num, null = topology.String, topology.Int[int], topology.Null()

func start(t *testing.T) (*testenv.Server, *goredis.Client) {
	t.Parallel()
	server := testenv.StartRedis(t)
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr, Password: testenv.Password})
	t.Cleanup(func() { client.Close() })
	return server, client
}

func add(t *testing.T, client *goredis.Client, from, to int) {
	t.Helper()
	pipe := client.Pipeline()
	for n := from; n < to; n++ {
		pipe.XAdd(t.Context(), &goredis.XAddArgs{Stream: "in", Values: []any{"n", n}})
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func awaitError(t *testing.T, k *spatetest.Kit, part string) {
	t.Helper()
	testenv.Await(t, "the error "+part, func() bool { return strings.Contains(fmt.Sprint(k.Errors()), part) })
}

func TestStreamToStreamIsExactThroughARewindAndAnOutage(t *testing.T) {
	source, in := start(t)
	target := testenv.StartRedis(t)
	out := goredis.NewClient(&goredis.Options{Addr: target.Addr, Password: testenv.Password})
	defer out.Close()
	var crashed atomic.Bool
	topo := topology.New("test")
	numbers := topo.Spout("numbers", Spout(Source{URL: source.Secret, Stream: "in"})).Parallelism(2)
	topo.Bolt("copy", StreamSink(Stream{URL: target.Secret, Stream: "out"})).Shuffle(numbers).Parallelism(2)
	topo.Bolt("crash", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		if in.Value(topology.Rest).Get("n") == str("2500") && !crashed.Swap(true) {
			panic("once")
		}
		return nil
	})).Shuffle(numbers)
	k := spatetest.Start(t, topo, "numbers")
	awaitLength := func(n int64) {
		testenv.Await(t, "the entries", func() bool { return out.XLen(t.Context(), "out").Val() >= n })
	}

	add(t, in, 0, 1000)
	awaitLength(1000)
	source.Kill()
	target.Kill()
	awaitError(t, k, "read the Redis stream in")
	source.Start()
	add(t, in, 1000, 2000)
	awaitError(t, k, "write to Redis")
	add(t, in, 2000, 3000)
	testenv.Await(t, "the crash", crashed.Load)
	target.Start()
	awaitLength(3000)
	k.Drain()

	seen := map[any]bool{}
	entries := out.XRange(t.Context(), "out", "-", "+").Val()
	for _, entry := range entries {
		seen[entry.Values["n"]] = true
	}
	if len(entries) != 3000 || len(seen) != 3000 {
		t.Errorf("got %d entries, of which %d differ", len(entries), len(seen))
	}
	if errs := fmt.Sprint(k.Errors()); strings.Contains(errs, testenv.Password) {
		t.Errorf("the password is in %s", errs)
	}
}

func TestAnEntryMayHave8MiB(t *testing.T) {
	server, client := start(t)
	large := strings.Repeat("x", 8<<20)
	for _, text := range []string{large + large[:1<<20], large} {
		client.XAdd(t.Context(), &goredis.XAddArgs{Stream: "in", Values: []any{"text", text}})
	}
	topo := topology.New("test")
	topo.Bolt("copy", StreamSink(Stream{URL: server.Secret, Stream: "out"})).Shuffle(topo.Spout("in", Spout(Source{URL: server.Secret, Stream: "in"})))
	k := spatetest.Start(t, topo, "in")
	testenv.Await(t, "the copy", func() bool { return client.XLen(t.Context(), "out").Val() > 0 })
	k.Drain()
	if entries := client.XRange(t.Context(), "out", "-", "+").Val(); len(entries) != 1 || entries[0].Values["text"] != large {
		t.Errorf("got %.50v", entries)
	}
	if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "larger than 8 MiB") {
		t.Errorf("got the dead letters %v", letters)
	}
}

func TestTheSpoutPicksFieldsAndTellsWhatItMissed(t *testing.T) {
	server, client := start(t)
	add(t, client, 0, 5)
	client.XTrimMaxLen(t.Context(), "in", 3)
	topo := topology.New("test")
	topo.Spout("all", Spout(Source{URL: server.Secret, Stream: "in", Fields: []string{"n", "other"}, IDField: "id"}))
	topo.Spout("latest", Spout(Source{URL: server.Secret, Stream: "in", Fields: []string{"n"}, Latest: true}))
	k := spatetest.Start(t, topo, "all", "latest")
	testenv.Await(t, "both to wait", func() bool { return strings.Contains(client.Info(t.Context(), "clients").Val(), "blocked_clients:2") })

	tx := client.TxPipeline()
	for n := 5; n < 10; n++ {
		tx.XAdd(t.Context(), &goredis.XAddArgs{Stream: "in", MaxLen: 2, Values: []any{"n", n}})
	}
	tx.XAdd(t.Context(), &goredis.XAddArgs{Stream: "in", Values: []any{"n", strings.Repeat("x", 9<<20)}})
	last := tx.XAdd(t.Context(), &goredis.XAddArgs{Stream: "in", Values: []any{"n", 10}})
	if _, err := tx.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	for spout, want := range map[string]string{"all": "2 3 4 8 9 10", "latest": "8 9 10"} {
		var got []string
		testenv.Await(t, "the last entry", func() bool {
			got = got[:0]
			for _, tuple := range k.Emitted(spout) {
				got = append(got, tuple.String("n"))
			}
			return slices.Contains(got, "10")
		})
		if strings.Join(got, " ") != want {
			t.Errorf("%s gave %v, want %s", spout, got, want)
		}
	}
	k.Drain()
	if tuple := k.Emitted("all")[5]; tuple.String("id") != last.Val() || !tuple.Value("other").IsNull() {
		t.Errorf("got %v and %v", tuple.Value("id"), tuple.Value("other"))
	}
	if errs := k.Errors(); len(errs) != 2 || strings.Count(fmt.Sprint(errs), "3 entries after") != 2 {
		t.Errorf("errors: %v", errs)
	}
	if letters := k.DeadLetters(); len(letters) != 2 || !strings.Contains(letters[0].Error, "larger than 8 MiB") {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestLatestSurvivesARestartBeforeItsFirstEntry(t *testing.T) {
	server, client := start(t)
	add(t, client, 0, 5)
	s := Source{URL: server.Secret, Stream: "in", Fields: []string{"n"}, Latest: true}
	first, crash := context.WithCancel(t.Context())
	defer crash()
	topo := topology.New("test")
	topo.Spout("in", topology.Logged(func(ctx context.Context, out *topology.Source) error {
		_ = s.run(first, out)
		client.XAdd(ctx, &goredis.XAddArgs{Stream: "in", Values: []any{"n", 5}})
		return s.run(ctx, out)
	})).Emits("n")
	k := spatetest.Start(t, topo, "in")
	testenv.Await(t, "it to wait", func() bool { return strings.Contains(client.Info(t.Context(), "clients").Val(), "blocked_clients:1") })
	crash()
	testenv.Await(t, "the entry", func() bool { return len(k.Emitted("in")) > 0 })
	if k.Drain(); k.Emitted("in")[0].String("n") != "5" || len(k.DeadLetters()) > 0 {
		t.Errorf("got %v, and the dead letters %v", k.Emitted("in"), k.DeadLetters())
	}
}

func TestKeys(t *testing.T) {
	server, client := start(t)
	topo := topology.New("test")
	in := topo.Spout("in", topology.HTTP{}).Emits("a", "b", "x", "y")
	topo.Bolt("hashes", KeySink(Keys{URL: server.Secret, Prefix: "h:", Key: []string{"a", "b"}})).Shuffle(in)
	topo.Bolt("strings", KeySink(Keys{URL: server.Secret, Prefix: "s:", Key: []string{"b"}, Value: "x", TTL: time.Hour})).Shuffle(in)
	k := spatetest.Start(t, topo)
	k.Feed("in", str("p:q"), str("r"), num(1), num(1))
	k.Feed("in", str("p:q"), str("r"), topology.Time(time.Unix(0, 0)), null)
	k.Feed("in", str("p"), str("q:r"), topology.Bytes([]byte{255}), topology.List(num(2)))
	k.Feed("in", str("p"), str("gone"), num(3), null)
	k.Feed("in", str("p"), str("gone"), null, null)
	k.Feed("in", null, num(7), topology.Float(0.5), null)
	k.End()

	got := map[string]string{}
	for _, key := range client.Keys(t.Context(), "[hs]:*").Val() {
		if got[key] = client.Get(t.Context(), key).Val(); key[0] == 'h' {
			got[key] = fmt.Sprint(client.HGetAll(t.Context(), key).Val())
		}
		if expires := client.TTL(t.Context(), key).Val() > 0; expires != (key[0] == 's') {
			t.Errorf("%s expires: %t", key, expires)
		}
	}
	want := map[string]string{
		`h:p\:q:r`: "map[x:1970-01-01T00:00:00Z]", "h:p:q:r": "map[x:\xff y:[2]]",
		"s:r": "1970-01-01T00:00:00Z", "s:q:r": "\xff", "s:7": "0.5",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, `"a" is null`) {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestABatchIsWrittenOnceOrNotAtAll(t *testing.T) {
	_, client := start(t)
	publish := func(seq uint64) error {
		encoded := row.Append(row.Append(nil, "out", null), "n", topology.Int(seq))
		return sink{kind: "stream"}.publish(t.Context(), client, &state.Batch{Lane: "lane", Seq: seq, Rows: [][]byte{encoded, encoded}})
	}
	client.Set(t.Context(), "out", "not a stream", 0)
	if err := publish(9); !strings.Contains(fmt.Sprint(err), "WRONGTYPE") {
		t.Errorf("got %v", err)
	}
	client.Del(t.Context(), "out")
	for _, seq := range []uint64{9, 9, 10, 9, 10} {
		if err := publish(seq); err != nil {
			t.Fatal(err)
		}
	}
	var got []int
	for _, entry := range client.XRange(t.Context(), "out", "-", "+").Val() {
		n, _ := strconv.Atoi(entry.Values["n"].(string))
		got = append(got, n)
	}
	if !slices.Equal(got, []int{9, 9, 10, 10}) {
		t.Errorf("got %v", got)
	}
}

func TestABadURLIsNotShown(t *testing.T) {
	_, err := connect(func() (string, error) { return "redis://:hunter2/x@127.0.0.1", nil })
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestAPartsOldestLanesAreForgotten(t *testing.T) {
	_, client := start(t)
	publish := func(lane, part int) {
		b := &state.Batch{Lane: strconv.Itoa(lane), Part: part, Seq: 1, Rows: [][]byte{row.Append(row.Append(nil, "out", null), "n", num(lane))}}
		if err := (sink{kind: "stream"}).publish(t.Context(), client, b); err != nil {
			t.Fatal(err)
		}
	}
	publish(-1, 7)
	for lane := range lanes.Kept + 2 {
		publish(lane, 0)
	}
	publish(-1, 7)
	publish(2, 0)
	if kept, entries := client.HLen(t.Context(), lanesKey).Val(), client.XLen(t.Context(), "out").Val(); kept != lanes.Kept+1 || entries != lanes.Kept+3 {
		t.Errorf("there are %d lanes and %d entries", kept, entries)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add([]byte("1700000000000-3 42"))
	f.Add([]byte("access.log 42"))
	f.Fuzz(func(t *testing.T, cursor []byte) {
		if p, err := parsePosition(cursor); err == nil {
			if again, err := parsePosition(p.appendTo(nil)); again != p || err != nil {
				t.Errorf("%v came back as %v (%v)", p, again, err)
			}
		}
	})
}
