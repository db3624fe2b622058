package worker_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

var errDown = errors.New("the database is down")

func TestARejectedTupleIsADeadLetterAndTheRestOfItsTreeGoesOn(t *testing.T) {
	var sunk tally
	topo, in := numbered(5)
	topo.Bolt("sink", sunk.sink()).Shuffle(in)
	topo.Bolt("picky", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		if in.Int("n") == 3 {
			return topology.Reject(errors.New("not three"))
		}
		return nil
	})).Shuffle(in)

	kit := spatetest.Run(t, topo)
	want := []spatetest.DeadLetter{{Component: "picky", Error: "not three", Attempts: 1, Tuple: `{"n":3}`}}
	if got := kit.DeadLetters(); !slices.Equal(got, want) || sunk.count() != 5 || len(kit.Errors()) > 0 {
		t.Errorf("got the letters %v, %d tuples sunk and the errors %v", got, sunk.count(), kit.Errors())
	}
}

func TestAnErrorIsRetriedInPlaceUnlessTheBoltEmitted(t *testing.T) {
	for emitFirst, wantRecords := range map[bool]int{false: 10, true: 11} {
		var calls tally
		topo, in := numbered(10)
		topo.Bolt("flaky", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
			if emitFirst {
				out.Emit(in.Value("n"))
			}
			if n := in.Int("n"); calls.add(n) == 1 && n == 4 {
				return errDown
			}
			return nil
		})).Emits("n").Shuffle(in)

		kit := spatetest.Run(t, topo)
		if got := len(kit.Emitted("in")); got != wantRecords || calls.count() != 11 || len(kit.DeadLetters()) > 0 {
			t.Errorf("emit first %t: the spout emitted %d, and the bolt was called %d times", emitFirst, got, calls.count())
		}
	}
}

func TestAPanicIsReportedAndItsTupleSetAside(t *testing.T) {
	for name, c := range map[string]struct {
		mistake func(*topology.Tuple, *topology.Emitter)
		want    string
	}{
		"own":           {func(*topology.Tuple, *topology.Emitter) { panic("boom") }, "panic: boom"},
		"unknown field": {func(in *topology.Tuple, _ *topology.Emitter) { in.Int("m") }, `no field "m", only n`},
		"arity":         {func(_ *topology.Tuple, out *topology.Emitter) { out.Emit() }, "emit of 0 values"},
		"stream":        {func(in *topology.Tuple, out *topology.Emitter) { out.Stream("s").Emit(in.Value("n")) }, `stream "s", which the component does not declare`},
		"direct":        {func(in *topology.Tuple, out *topology.Emitter) { out.Direct(1).Emit(in.Value("n")) }, "no direct subscription"},
		"size":          {func(_ *topology.Tuple, out *topology.Emitter) { out.Emit(topology.Bytes(make([]byte, 9<<20))) }, "at most 8 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			topo, in := numbered(20)
			topo.Bolt("buggy", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
				if in.Int("n") == 19 {
					c.mistake(in, out)
				}
				return forward(in, out)
			})).Emits("n").Shuffle(in).Parallelism(2)

			kit := spatetest.Run(t, topo)
			letters := kit.DeadLetters()
			if len(letters) != 1 || letters[0].Tuple != `{"n":19}` || letters[0].Attempts != 4 || !strings.Contains(letters[0].Error, c.want) {
				t.Errorf("got the letters %v", letters)
			}
			if p, ok := errors.AsType[*flow.Panic](kit.Errors()[0]); !ok || !strings.Contains(p.Stack, "failure_test.go") {
				t.Errorf("got the error %v, without the bolt's stack", kit.Errors()[0])
			}
			if got := sorted(kit.Emitted("buggy")); !slices.Equal(got, upTo(19)) {
				t.Errorf("the others gave %v", got)
			}
		})
	}
}

func TestAPanicInACustomGroupingSetsItsRecordAside(t *testing.T) {
	var sunk tally
	topo, in := numbered(10)
	topo.Bolt("sink", sunk.sink()).Custom(in, func(_ *topology.Task, targets []topology.TaskID) func(*topology.Tuple) []topology.TaskID {
		return func(t *topology.Tuple) []topology.TaskID {
			if t.Int("n") == 5 {
				return []topology.TaskID{99}
			}
			return targets
		}
	})
	letters := spatetest.Run(t, topo).DeadLetters()
	if len(letters) != 1 || letters[0].Tuple != `{"n":5}` || !strings.Contains(letters[0].Error, "chose task 99") || sunk.count() != 9 {
		t.Errorf("got the letters %v, and %d tuples sunk", letters, sunk.count())
	}
}

func TestAnOutageSetsNothingAside(t *testing.T) {
	var sunk, failures tally
	var up atomic.Bool
	topo, in := numbered(200)
	topo.Bolt("sink", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		if n := in.Int("n"); n >= 100 && !up.Load() {
			up.Store(failures.add(n) > 24) // Six replays of the first record to fail.
			return errDown
		}
		return sunk.sink()(in, out)
	})).Shuffle(in)

	if kit := spatetest.Run(t, topo); len(kit.DeadLetters()) > 0 || !slices.Equal(sunk.distinct(), upTo(200)) {
		t.Errorf("got the letters %v, and %d tuples sunk", kit.DeadLetters(), sunk.count())
	}
}

func TestAFailedUntrackedTupleIsKept(t *testing.T) {
	topo := topology.New("test")
	in := topo.Spout("in", topology.Unreliable(numbers(3))).Emits("n")
	topo.Bolt("sink", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		if in.Int("n") == 1 {
			return errDown
		}
		return nil
	})).Shuffle(in)
	kit := spatetest.Run(t, topo)
	if letters := kit.DeadLetters(); len(letters) != 1 || letters[0].Attempts != 4 || len(kit.Emitted("in")) != 3 {
		t.Errorf("got the letters %v, after %d emits", letters, len(kit.Emitted("in")))
	}
}

// batcher holds tuples until a tick, and emits their sum anchored to them all.
var batcher = topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
	var held []*topology.Tuple
	return topology.ManualHandler{
		Execute: func(in *topology.Tuple) { held = append(held, in) },
		Tick: func() error {
			var sum int64
			for _, t := range held {
				sum += t.Int("n")
			}
			if len(held) > 0 {
				out.Anchored(held...).Emit(topology.Int(sum))
			}
			for _, t := range held {
				out.Ack(t)
			}
			held = nil
			return nil
		},
	}, nil
})

func TestAFailureReplaysEveryAnchor(t *testing.T) {
	var sums tally
	topo, in := numbered(0)
	in.Parallelism(2)
	twice := topo.Bolt("twice", forward).Emits("n").All(in).Parallelism(2)
	sum := topo.Bolt("sum", batcher).Emits("n").Global(twice).Tick(time.Second)
	topo.Bolt("sink", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			if sums.add(in.Int("n")) == 1 {
				out.Fail(in, errDown)
			}
			out.Ack(in) // After Fail this counts for nothing.
		}}, nil
	})).Shuffle(sum)

	kit := spatetest.Start(t, topo)
	for n := range 4 {
		kit.Feed("in", topology.Int(n))
	}
	kit.Advance(999 * time.Millisecond)
	if got := kit.Emitted("sum"); len(got) > 0 {
		t.Fatalf("a tick came early: %v", sorted(got))
	}
	kit.Advance(time.Second + time.Millisecond)
	kit.Drain()
	if got := sorted(kit.Emitted("sum")); !slices.Equal(got, []int64{12, 12}) || len(kit.Emitted("in")) != 8 {
		t.Errorf("got the sums %v, from %d emits", got, len(kit.Emitted("in")))
	}
}

func TestAForgottenAckTimesOut(t *testing.T) {
	var calls tally
	topo, in := numbered(0)
	topo.Timeout(time.Minute)
	topo.Bolt("forgetful", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			if n := in.Int("n"); calls.add(n) > 1 || n != 1 {
				out.Ack(in)
			}
		}}, nil
	})).Shuffle(in)

	kit := spatetest.Start(t, topo)
	kit.Feed("in", topology.Int(0))
	kit.Feed("in", topology.Int(1))
	if kit.Advance(time.Minute); calls.count() != 2 {
		t.Fatalf("%d calls within the timeout", calls.count())
	}
	kit.Advance(8 * time.Second)
	kit.Drain()
	if errs := kit.Errors(); calls.count() != 3 || len(errs) != 1 || !strings.Contains(errs[0].Error(), "neither acked nor failed within 1m0s") {
		t.Errorf("%d calls, with the errors %v", calls.count(), errs)
	}
}

func TestTuplesCanBeSettledFromOtherGoroutines(t *testing.T) {
	topo, in := numbered(2000)
	async := topo.Bolt("async", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			go func() {
				if in.Int("n") == 1999 {
					out.Reject(in, errors.New("last"))
					return
				}
				out.Emit(in, in.Value("n"))
				out.Ack(in)
			}()
		}}, nil
	})).Emits("n").Shuffle(in).Parallelism(2)
	topo.Bolt("after", forward).Emits("n").Shuffle(async)

	kit := spatetest.Run(t, topo)
	if got := sorted(kit.Emitted("after")); !slices.Equal(got, upTo(1999)) || len(kit.DeadLetters()) != 1 {
		t.Errorf("got %d tuples and the letters %v", len(got), kit.DeadLetters())
	}
}
