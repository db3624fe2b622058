package state_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

func shardOf(key string) grouping.Shard {
	return grouping.ShardOf(batch.HashKey(string(batch.Append(nil, batch.StringValue(key)))))
}

var all statefile.Query

func counter() topology.Bolt {
	return state.Keyed(func(n *int64, in *topology.Tuple, _ *topology.Emitter) error {
		if in.String("op") == "reject" {
			return errRefused
		}
		*n += in.Int("arg")
		return nil
	})
}

func TestRejectedTupleLeavesNoKey(t *testing.T) {
	r := newRig(t, counter(), 1)
	check(t, r.send("kept", "add", 2))
	for _, key := range []string{"kept", "gone"} {
		if err := r.send(key, "reject", 0); !errors.Is(err, errRefused) {
			t.Fatalf("got %v", err)
		}
	}
	r.checkpoint()
	equal(t, r.query(all), `{"key":"kept","value":2}`)
}

func TestKeyOfSeveralFields(t *testing.T) {
	r := newRig(t, state.Element[int]{
		Execute: func(_ *state.Key, n *int, _ *topology.Tuple, _ *topology.Emitter) error { *n++; return nil },
		Finish: func(key *state.Key, n *int, out *topology.Emitter) error {
			out.Emit(topology.String(fmt.Sprint(key.Fields(), key.Values(), *n)))
			return nil
		},
	}.Keyed(), 3, "arg", "key")
	check(t, r.send("a", "", 3))
	check(t, r.sendValues(0, topology.String("a"), topology.Null(), topology.Float(3.0)))
	r.checkpoint()
	r.restart(2)
	r.finish()
	equal(t, r.take(), "[arg key] [3 a] 2")
	equal(t, r.query(statefile.Query{Key: []string{"3", "a"}}), `{"arg":3,"key":"a","value":2}`)
}

func TestKeyless(t *testing.T) {
	r := newRig(t, state.Element[[]string]{
		Execute: func(key *state.Key, seen *[]string, in *topology.Tuple, _ *topology.Emitter) error {
			if *seen = append(*seen, fmt.Sprint(in.String("key"), len(key.Values()))); in.String("op") == "delete" {
				key.Delete()
			}
			return nil
		},
	}.Keyless(), 1)
	for _, op := range []string{"add", "delete", "add", "add"} {
		check(t, r.send(op, op, 0))
		r.checkpoint()
		r.restart(1)
	}
	equal(t, r.query(all), `{"value":["add0","add0"]}`)
}

func TestEventTimesOfEmits(t *testing.T) {
	r := newRig(t, state.Element[int]{
		EventTime: true,
		Execute: func(key *state.Key, _ *int, in *topology.Tuple, out *topology.Emitter) error {
			if in.EventTime().Before(key.Watermark()) {
				key.Late(in, "too late")
				key.Delete()
				return nil
			}
			out.Emit(topology.String("tuple"))
			key.SetTimer(state.EventTime, second(int(in.Int("arg"))))
			return nil
		},
		Timer: func(key *state.Key, _ *int, timer state.Timer, out *topology.Emitter) error {
			out.Emit(topology.String("timer"))
			key.SetEventTime(timer.At.Add(-8 * time.Second))
			out.Emit(topology.String("earlier"))
			return nil
		},
	}.Keyed(), 1)
	send := func(at, timer int) {
		check(t, r.sendValues(meta.TimeOf(second(at)), topology.String("k"), topology.Null(), topology.Int(timer)))
	}
	send(7, 10)
	send(8, 20)
	r.advance(meta.TimeOf(second(5)), epoch)
	r.advance(meta.TimeOf(second(30)), epoch)
	send(31, 12)
	if due := r.tasks[0].Due(); !due.Equal(epoch) {
		t.Errorf("a timer behind the watermark is due at %v", due)
	}
	r.advance(r.watermark, epoch)
	send(29, 99)
	emitted := r.take()
	for i, at := range r.times {
		emitted[i] += fmt.Sprint(" at ", at.Sub(epoch))
	}
	equal(t, emitted, "tuple at 7s", "tuple at 8s", "timer at 10s", "earlier at 5s", "timer at 20s", "earlier at 12s",
		"tuple at 31s", "timer at 30s", "earlier at 30s", `99 {"arg":99,"key":"k","op":null} in null at 29s`)

	r.checkpoint()
	r.restart(1)
	r.checkpoint()
	if late := r.committed["bolt/0"].Late; late != 1 || len(r.letters) != 1 || r.letters[0].Cause != batch.Late {
		t.Errorf("%d tuples were counted as late, and these kept: %+v", late, r.letters)
	}
}

func TestOutputBeforeAnyWatermarkHasAnEventTime(t *testing.T) {
	r := newRig(t, state.Element[int]{
		Execute:     func(*state.Key, *int, *topology.Tuple, *topology.Emitter) error { return nil },
		OutputEvery: time.Second,
		Output: func(_ *state.Key, _ *int, out *topology.Emitter) error {
			out.Emit(topology.String("total"))
			return nil
		},
	}.Keyed(), 1)
	for _, at := range []int{9, 7, 8} {
		check(t, r.sendValues(meta.TimeOf(second(at)), topology.String("k"), topology.Null(), topology.Null()))
	}
	r.advance(meta.NoTime, second(1))
	if equal(t, r.take(), "total"); !r.times[0].Equal(second(7)) {
		t.Errorf("its time is %v", r.times[0])
	}
}

func TestExpiryInEventTime(t *testing.T) {
	r := newRig(t, state.Element[int]{
		Execute:     func(*state.Key, *int, *topology.Tuple, *topology.Emitter) error { return nil },
		ExpireAfter: 10 * time.Second, ExpireClock: state.EventTime,
	}.Keyed(), 1)
	for _, at := range []int{5, 3} {
		check(t, r.sendValues(meta.TimeOf(second(at)), topology.String("k"), topology.Null(), topology.Null()))
	}
	r.advance(meta.TimeOf(second(14)), second(1000))
	r.checkpoint()
	equal(t, r.query(all), `{"key":"k","value":0}`)
	r.restart(2)
	r.advance(meta.TimeOf(second(15)), second(1000))
	r.checkpoint()
	equal(t, r.query(all))
}

type decimal struct{ name string }

func (d decimal) Name() string { return d.name }
func (decimal) Append(buf []byte, n *int) ([]byte, error) {
	return strconv.AppendInt(buf, int64(*n), 10), nil
}

func (decimal) Decode(data []byte, n *int) (err error) {
	*n, err = strconv.Atoi(string(data))
	return err
}

func TestCodecAndView(t *testing.T) {
	e := state.Element[int]{
		Codec: decimal{"decimal"}, ViewFields: []string{"nth", "key"},
		Execute: func(_ *state.Key, n *int, in *topology.Tuple, _ *topology.Emitter) error {
			*n += int(in.Int("arg"))
			return nil
		},
		View: func(key *state.Key, n *int, rows *state.Rows) {
			for i := range *n {
				rows.Add(topology.Int(i), key.Value())
			}
		},
	}
	r := newRig(t, e.Keyed(), 1)
	check(t, errors.Join(r.send("a", "", 0), r.send("b", "", 1)))
	r.checkpoint()
	r.restart(2)
	check(t, r.send("b", "", 1))
	r.checkpoint()
	equal(t, r.query(all), `{"key":"b","nth":0,"value.key":"b"}`, `{"key":"b","nth":1,"value.key":"b"}`)

	e.Codec = decimal{"other"}
	if err := r.upgrade(e.Keyed(), 1); err == nil || !strings.Contains(err.Error(), `not stored by the codec "other"`) {
		t.Errorf("got %v", err)
	}
}

func TestCodecFor(t *testing.T) {
	codec, err := state.CodecFor[map[string]int]()
	check(t, err)
	data, err := codec.Append(nil, &map[string]int{"a": 1})
	var got map[string]int
	if check(t, errors.Join(err, codec.Decode(data, &got))); len(got) != 1 || got["a"] != 1 {
		t.Errorf("got %v", got)
	}
}

func TestUpgradeAddsFieldsAndAnExpiry(t *testing.T) {
	type before struct{ Sum int64 }
	type after struct {
		Last string `json:"last"`
		Sum  int64
	}
	r := newRig(t, state.Keyed(func(v *before, in *topology.Tuple, _ *topology.Emitter) error { v.Sum += in.Int("arg"); return nil }), 2)
	check(t, errors.Join(r.send("a", "", 1), r.send("b", "", 2)))
	r.checkpoint()
	old := r.bolt

	check(t, r.upgrade(state.Element[after]{
		ExpireAfter: 10 * time.Second,
		Execute: func(_ *state.Key, v *after, in *topology.Tuple, _ *topology.Emitter) error {
			v.Last, v.Sum = in.String("op"), v.Sum+in.Int("arg")
			return nil
		},
	}.Keyed(), 1))
	for path, kind := range old.Schema {
		if r.bolt.Schema[path] != kind {
			t.Errorf("%s was %s, and is %s", path, kind, r.bolt.Schema[path])
		}
	}
	r.advance(0, second(5))
	check(t, r.send("b", "new", 2))
	r.checkpoint()
	equal(t, r.query(all), `{"key":"a","last":"","Sum":1}`, `{"key":"b","last":"new","Sum":4}`)
	if files, _ := r.files(); len(files) != 1 {
		t.Errorf("the old files were kept: %v", files)
	}
	r.advance(0, second(10))
	r.checkpoint()
	equal(t, r.query(all), `{"key":"b","last":"new","Sum":4}`)

	if err := r.upgrade(old, 1); err == nil || !strings.Contains(err.Error(), "value.last is stored, and is now missing") {
		t.Errorf("got %v", err)
	}
}

func TestMistakes(t *testing.T) {
	type lossy struct{ hidden int }
	execute := func(*state.Key, *int, *topology.Tuple, *topology.Emitter) error { return nil }
	callback := func(*state.Key, *int, *topology.Emitter) error { return nil }
	for want, bolt := range map[string]topology.Bolt{
		"lossy.hidden is not exported": state.Keyed(func(v *lossy, _ *topology.Tuple, _ *topology.Emitter) error { v.hidden++; return nil }),
		"has no Execute":               state.Keyed[int](nil),
		"both Output and one of":       state.Element[int]{Execute: execute, Output: callback}.Keyed(),
		"no ExpireAfter":               state.Element[int]{Execute: execute, Expire: callback}.Keyless(),
		"must not be negative":         state.Element[int]{Execute: execute, ExpireAfter: -1}.Keyed(),
		"both View and ViewFields":     state.Element[int]{Execute: execute, ViewFields: []string{"a"}}.Keyed(),
		"must declare one":             state.Element[int]{Execute: execute, EventTime: true}.Keyed(),
		"has no Open":                  state.Sink{}.Bolt(),
	} {
		topo := topology.New("t")
		topo.Bolt("b", bolt).ByFields(topo.Spout("s", topology.HTTP{}).Emits("key"), "key")
		if _, err := topo.Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStateDoesNotPinBatches(t *testing.T) {
	type kept struct {
		Text  string
		Set   map[string]bool
		Value []topology.Value
	}
	r := newRig(t, state.Keyed(func(v *kept, in *topology.Tuple, _ *topology.Emitter) error {
		key := in.String("key")
		*v = kept{key, map[string]bool{key: true}, []topology.Value{in.Value("key")}}
		return nil
	}), 1)
	before, ballast := heapBytes(), strings.Repeat("x", 1<<20)
	for i := range 32 {
		check(t, r.send(strconv.Itoa(i), ballast, 0))
	}
	r.checkpoint()
	if grown := heapBytes() - before; grown > 4<<20 {
		t.Errorf("32 small values hold %d MiB", grown>>20)
	}
}

func TestExecuteDoesNotAllocate(t *testing.T) {
	timed := state.Element[int]{
		ExpireAfter: time.Hour,
		Timer:       func(*state.Key, *int, state.Timer, *topology.Emitter) error { return nil },
		Execute: func(key *state.Key, n *int, _ *topology.Tuple, _ *topology.Emitter) error {
			*n += len(key.Values())
			key.SetTimer(state.ProcessingTime, second(5))
			return nil
		},
	}
	for _, bolt := range []topology.Bolt{counter(), timed.Keyed()} {
		r := newRig(t, bolt, 1)
		in := r.tuple(0, topology.String("k"), topology.String("add"), topology.Int(1))
		if n := testing.AllocsPerRun(100, func() { check(t, r.tasks[0].Execute(in)) }); n > 0 {
			t.Errorf("a tuple costs %v allocations", n)
		}
	}
}

func TestNothingExpiresAfterTheEnd(t *testing.T) {
	topo := topology.New("t")
	topo.Bolt("visits", state.Element[int]{
		ExpireAfter: time.Minute,
		Execute:     func(_ *state.Key, n *int, _ *topology.Tuple, _ *topology.Emitter) error { *n++; return nil },
		Expire: func(key *state.Key, _ *int, out *topology.Emitter) error {
			out.Emit(key.Value())
			return nil
		},
	}.Keyed()).Emits("user").ByFields(topo.Spout("views", topology.HTTP{}).Emits("user"), "user").Parallelism(2)
	k := spatetest.Start(t, topo)
	for _, user := range []string{"early", "late"} {
		k.Feed("views", topology.String(user))
		k.Drain()
		k.Rewind()
		k.Advance(40 * time.Second)
	}
	k.End()
	k.Rewind()
	k.Advance(time.Hour)
	k.Drain()
	equal(t, k.Query("visits"), `{"user":"late","value":1}`)
	if expired := k.Emitted("visits"); len(expired) != 1 || expired[0].String("user") != "early" {
		t.Errorf("these expired: %v", expired)
	}
}

// Keys are looked up some tuples ahead, and must be followed
// as their tables grow, and as they are deleted and checkpointed.
func TestBusyKeysAreCountedWhileTheirTablesChange(t *testing.T) {
	const keys, rounds, deleteAt = 20_000, 7, 3
	topo := topology.New("test")
	in := topo.Spout("in", topology.Logged(func(_ context.Context, out *topology.Source) error {
		for i := range keys {
			for round := range rounds {
				if err := out.Emit(topology.String(strconv.Itoa((i + keys - 100*round) % keys))); err != nil {
					return err
				}
			}
		}
		return nil
	})).Emits("key")
	topo.Bolt("count", state.Element[int]{Execute: func(key *state.Key, n *int, _ *topology.Tuple, _ *topology.Emitter) error {
		if *n++; *n == deleteAt {
			key.Delete()
		}
		return nil
	}}.Keyed()).ByFields(in, "key").Parallelism(2)
	rows := spatetest.Run(t, topo).Query("count")
	if len(rows) != keys {
		t.Fatalf("%d keys", len(rows))
	}
	for _, row := range rows {
		if !strings.HasSuffix(row, `"value":1}`) {
			t.Fatalf("got %s", row)
		}
	}
}
