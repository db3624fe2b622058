package worker_test

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if !local.Await(ctx, condition) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// numbers emits its task's share of the numbers below n, resuming from its cursor.
func numbers(n int) func(context.Context, *topology.Source) error {
	return func(_ context.Context, out *topology.Source) error {
		step := out.Task().Parallelism()
		next := out.Task().Index()
		if cursor := out.Cursor(); cursor != nil {
			next = int(binary.BigEndian.Uint64(cursor))
		}
		var cursor [8]byte
		for ; next < n; next += step {
			binary.BigEndian.PutUint64(cursor[:], uint64(next+step))
			if err := out.At(cursor[:]).Emit(topology.Int(next)); err != nil {
				return err
			}
		}
		return nil
	}
}

// numbered starts a topology with a spout "in" of the numbers below n, in the field "n".
func numbered(n int) (*topology.Topology, *topology.SpoutSpec) {
	t := topology.New("test")
	return t, t.Spout("in", topology.Seekable(numbers(n))).Emits("n")
}

var forward = topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
	out.Emit(in.Value("n"))
	return nil
})

func upTo(n int) []int64 {
	all := make([]int64, n)
	for i := range all {
		all[i] = int64(i)
	}
	return all
}

func sorted(tuples []*topology.Tuple) []int64 {
	var ns []int64
	for _, t := range tuples {
		ns = append(ns, t.Int("n"))
	}
	slices.Sort(ns)
	return ns
}

// A tally counts how often a sink has seen each number.
type tally struct {
	mu    sync.Mutex
	seen  map[int64]int
	total int
}

func (s *tally) add(n int64) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen == nil {
		s.seen = map[int64]int{}
	}
	s.seen[n]++
	s.total++
	return s.seen[n]
}

func (s *tally) sink() topology.Func {
	return func(in *topology.Tuple, _ *topology.Emitter) error {
		s.add(in.Int("n"))
		return nil
	}
}

func (s *tally) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

func (s *tally) distinct() []int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.seen))
}

// A gate blocks a bolt until it is opened.
type gate chan struct{}

func (g gate) before(f topology.Func) topology.PerTask {
	return func(task *topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
			select {
			case <-g:
				return f(in, out)
			case <-task.Context().Done():
				return task.Context().Err()
			}
		}}, nil
	}
}
