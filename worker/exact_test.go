package worker_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// A sum is wrong after a loss and a repeat, even where they cancel in its count.
type sum struct{ Count, Total, Squares int64 }

func (s *sum) add(n int64) { s.Count, s.Total, s.Squares = s.Count+1, s.Total+n, s.Squares+n*n }

// sumOf returns the row of a keyless sum of the numbers below n, all but some.
func sumOf(n int64, except ...int64) string {
	var s sum
	for i := range n {
		if !slices.Contains(except, i) {
			s.add(i)
		}
	}
	return fmt.Sprintf(`"Count":%d,"Total":%d,"Squares":%d}`, s.Count, s.Total, s.Squares)
}

// summing adds a number and then calls after, which may fail with the state changed.
func summing(after func(n int64) error) topology.Bolt {
	return state.Element[sum]{Execute: func(_ *state.Key, s *sum, in *topology.Tuple, _ *topology.Emitter) error {
		s.add(in.Int("n"))
		return after(in.Int("n"))
	}}.Keyless()
}

func succeed(int64) error { return nil }

func wantSum(t *testing.T, rows []string, want string) {
	t.Helper()
	if len(rows) != 1 || !strings.HasSuffix(rows[0], want) {
		t.Fatalf("the state is %v, want %s", rows, want)
	}
}

func (c *cluster) query(bolt string) (rows []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	files := c.progress[meta.NameTask(bolt, 0)].Files
	if err := (statefile.Query{}).Run(c.t.Context(), c.Read, files, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	}); err != nil {
		c.t.Fatal(err)
	}
	return rows
}

func TestStateIsExactThroughCrashesAndLostLinks(t *testing.T) {
	t.Parallel()
	for name, spout := range map[string]func(func(context.Context, *topology.Source) error) topology.Spout{
		"seekable": func(f func(context.Context, *topology.Source) error) topology.Spout { return topology.Seekable(f) },
		"logged":   func(f func(context.Context, *topology.Source) error) topology.Spout { return topology.Logged(f) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const records = 200_000
			var seen atomic.Int64
			topo := topology.New("test")
			in := topo.Spout("in", spout(numbers(records))).Emits("n").Parallelism(2)
			chained := topo.Bolt("chained", forward).Emits("n").None(in)
			// Which way a record goes differs in each run.
			fork := topo.Bolt("fork", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
				out.Stream([]string{"left", "right"}[rand.IntN(2)]).Emit(in.Value("n"))
				return nil
			})).EmitsOn("left", "n").EmitsOn("right", "n").Shuffle(chained).Parallelism(3)
			async := topo.Bolt("async", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
				return topology.ManualHandler{Execute: func(in *topology.Tuple) {
					go func() { out.Emit(in, in.Value("n")); out.Ack(in) }()
				}}, nil
			})).Emits("n").Shuffle(fork.Stream("left")).Parallelism(2)
			topo.Bolt("sum", summing(func(int64) error {
				if seen.Add(1)%500 == 0 {
					time.Sleep(time.Millisecond) // Keeps the run going through the faults.
				}
				return nil
			})).Global(async).Global(fork.Stream("right"))

			c := startCluster(t, topo, 3, map[string]int{"sum": 2})
			for _, fault := range []func(){func() { c.restart(2) }, c.members[1].Rewind, func() { c.restart(0) }, func() { c.restart(1) }} {
				for until := seen.Load() + records/10; seen.Load() < until; {
					_ = c.members[0].Checkpoint(t.Context()) // A rewind may cut it short.
					if c.finished() {
						break
					}
				}
				fault()
			}
			c.awaitEnd()
			wantSum(t, c.query("sum"), sumOf(records))
		})
	}
}

func TestATupleThatKeepsFailingIsSetAsideAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	topo, in := numbered(1000)
	picky := topo.Bolt("picky", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		if in.Int("n") == 300 {
			return errors.New("not this one")
		}
		return forward(in, out)
	})).Emits("n").Shuffle(in)
	topo.Bolt("sum", summing(func(n int64) error {
		if n == 5 || n == 999 {
			panic("half done")
		}
		return nil
	})).Global(picky)
	k := spatetest.Run(t, topo)
	wantSum(t, k.Query("sum"), sumOf(1000, 5, 300, 999))
	var letters []string
	for _, l := range k.DeadLetters() {
		letters = append(letters, l.Component+l.Tuple)
	}
	if slices.Sort(letters); !slices.Equal(letters, []string{`picky{"n":300}`, `sum{"n":5}`, `sum{"n":999}`}) {
		t.Fatalf("dead letters: %v", letters)
	}
}

func TestAnOutageRewindsButSetsNothingAside(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	topo, in := numbered(100)
	topo.Bolt("sum", summing(succeed)).Global(in)
	topo.Bolt("sink", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		down := runs.Add(1) <= 7
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			if down {
				out.Fail(in, errors.New("the database is down"))
			}
			out.Ack(in)
		}}, nil
	})).Shuffle(in)
	k := spatetest.Run(t, topo)
	wantSum(t, k.Query("sum"), sumOf(100))
	if letters := k.DeadLetters(); len(letters) > 0 || runs.Load() != 8 {
		t.Fatalf("%d runs, dead letters %v", runs.Load(), letters)
	}
}

func TestRedrivenLettersReachStateOnce(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	topo, in := numbered(3000)
	picky := topo.Bolt("picky", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		if in.Int("n")%3 == 0 && !mended.Load() {
			return topology.Reject(errors.New("not yet"))
		}
		return forward(in, out)
	})).Emits("n").Shuffle(in).Parallelism(2)
	topo.Bolt("sum", summing(succeed)).Global(picky)
	c := startCluster(t, topo, 2, map[string]int{"sum": 1})
	c.restart(1)
	c.awaitEnd()
	if len(c.letters) != 1000 {
		t.Fatalf("%d dead letters", len(c.letters))
	}
	mended.Store(true)
	c.redrive()
	c.restart(1)
	c.await("the letters are redriven", func() bool { return len(c.plan.Redrive) == 0 })
	wantSum(t, c.query("sum"), sumOf(3000))
}

func TestABoltThatWaitsForLaterInputIsNotStarvedByABarrier(t *testing.T) {
	t.Parallel()
	topo := topology.New("test").Timeout(4 * time.Second)
	in := topo.Spout("in", topology.HTTP{}).Emits("n")
	var opened atomic.Int64
	pairs := topo.Bolt("pairs", topology.Manual(func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		var first *topology.Tuple
		opened.Add(1)
		return topology.ManualHandler{Execute: func(in *topology.Tuple) {
			if first == nil {
				first = in
				return
			}
			for _, t := range []*topology.Tuple{first, in} {
				out.Emit(t, t.Value("n"))
				out.Ack(t)
			}
			first = nil
		}}, nil
	})).Emits("n").Shuffle(in)
	topo.Bolt("sum", summing(succeed)).Global(pairs)
	c := startCluster(t, topo, 1, nil)
	c.accept(`{"n": 0}`)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if c.members[0].Checkpoint(ctx) == nil {
		t.Fatal("a checkpoint passed a tuple that was not settled")
	}
	c.accept(`{"n": 1}`)
	c.await("both are committed", func() bool { return c.progress["in/0"].Offset == 2 })
	if wantSum(t, c.query("sum"), sumOf(2)); opened.Load() != 1 {
		t.Fatal("the topology rewound")
	}
}

func TestALoggedSpoutGoesOnThroughARewind(t *testing.T) {
	t.Parallel()
	var starts atomic.Int64
	more := make(chan int)
	topo := topology.New("test")
	in := topo.Spout("in", topology.Logged(func(_ context.Context, out *topology.Source) error {
		starts.Add(1)
		for n := range more {
			if err := out.Emit(topology.Int(n)); err != nil {
				return err
			}
		}
		return nil
	})).Emits("n")
	topo.Bolt("sum", summing(succeed)).Global(in)
	k := spatetest.Start(t, topo, "in")
	for n := range 30 {
		if more <- n; n%10 == 5 {
			k.Rewind()
		}
	}
	close(more)
	k.End()
	if wantSum(t, k.Query("sum"), sumOf(30)); starts.Load() != 1 {
		t.Fatalf("the spout was started %d times", starts.Load())
	}
}

func TestASelfReplayingSpoutIsAckedAtCommitAndFailedByARewind(t *testing.T) {
	t.Parallel()
	var acked, failed tally
	var broke atomic.Bool
	topo := topology.New("test")
	in := topo.Spout("in", topology.SelfReplaying(func(_ context.Context, out *topology.Source) error {
		emit := func(id uint64) { _ = out.ID(id).Emit(topology.Int(id)) }
		out.OnAck(func(id uint64) { acked.add(int64(id)) })
		out.OnFail(func(id uint64) { failed.add(int64(id)); emit(id) })
		for id := range uint64(50) {
			emit(id)
		}
		return nil
	})).Emits("n").Inexact()
	topo.Bolt("sum", summing(func(n int64) error {
		if n == 49 && !broke.Swap(true) {
			return errors.New("once")
		}
		return nil
	})).Global(in)
	k := spatetest.Run(t, topo)
	wantSum(t, k.Query("sum"), sumOf(50))
	if acked.count() != 50 || !slices.Equal(acked.distinct(), upTo(50)) || !slices.Contains(failed.distinct(), 49) {
		t.Fatalf("%d acks of %v, and failures of %v", acked.count(), acked.distinct(), failed.distinct())
	}
}

func TestASeekableSpoutIsToldOfCommits(t *testing.T) {
	t.Parallel()
	committed := make(chan []byte, 100)
	topo := topology.New("test")
	in := topo.Spout("in", topology.Seekable(func(ctx context.Context, out *topology.Source) error {
		out.OnCommit(func(cursor []byte) { committed <- cursor })
		err := errors.Join(out.At([]byte("a")).Reject(errors.New("line 1: rubbish"), "%%%"), out.At([]byte("b")).Emit(topology.Int(0)))
		<-ctx.Done()
		return err
	})).Emits("n")
	topo.Bolt("sum", summing(succeed)).Global(in)
	k := spatetest.Start(t, topo, "in")
	await(t, "the last record is committed", func() bool { return len(committed) > 0 && string(<-committed) == "b" })
	wantSum(t, k.Query("sum"), sumOf(1))
	if got, want := k.DeadLetters(), (spatetest.DeadLetter{Component: "in", Error: "line 1: rubbish", Attempts: 1, Tuple: `{"text":"%%%"}`}); len(got) != 1 || got[0] != want {
		t.Fatalf("dead letters: %+v", got)
	}
}
