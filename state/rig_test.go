package state_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/topology"
)

// The seed is fixed unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const patience = 30 * time.Second

var epoch = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Errorf(string, ...any)
	Cleanup(func())
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal(t tester, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

type memoryStore struct {
	mu    sync.Mutex
	files map[meta.Hash][]byte
	// written and read count bytes.
	written, read atomic.Int64
}

func (s *memoryStore) Put(_ context.Context, data []byte) (meta.Hash, error) {
	hash := meta.HashOf(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(data) > flow.MaxStateFile || s.files[hash] != nil {
		return "", fmt.Errorf("a file of %d bytes is too large, or is not new", len(data))
	}
	s.files[hash] = bytes.Clone(data)
	s.written.Add(int64(len(data)))
	return hash, nil
}

func (s *memoryStore) Read(_ context.Context, file meta.Hash, offset, length int64) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files[file] == nil {
		return nil, fmt.Errorf("the file %s is gone", file)
	}
	s.read.Add(length)
	return bytes.Clone(s.files[file][offset : offset+length]), nil
}

// A rig plays the worker for the tasks of one bolt, whose input has the fields key,
// op and arg. It does each step only when told to.
type rig struct {
	t     tester
	bolt  *topology.Managed
	store *memoryStore
	// keyFields are those by which the input is grouped.
	keyFields []string

	graph  *meta.Graph
	origin *flow.Origin
	tasks  []*task
	stop   context.CancelFunc
	woken  chan struct{}

	now       time.Time
	watermark meta.Time
	number    uint64
	committed map[meta.TaskName]meta.Progress

	// emitted holds each tuple's values as text, and times its event time.
	emitted []string
	times   []time.Time
	letters []batch.Failure
	reports atomic.Int64
}

type task struct {
	flow.Operator
	out *flow.Outbox
}

func newRig(t tester, bolt topology.Bolt, tasks int, keyFields ...string) *rig {
	r := &rig{t: t, store: &memoryStore{files: map[meta.Hash][]byte{}}, now: epoch, keyFields: keyFields, woken: make(chan struct{}, 1)}
	if keyFields == nil {
		r.keyFields = []string{"key"}
	}
	t.Cleanup(r.close)
	check(t, r.upgrade(bolt, tasks))
	return r
}

func (r *rig) close() {
	if r.stop != nil {
		r.stop()
	}
	for _, task := range r.tasks {
		check(r.t, task.Close())
	}
	r.tasks = nil
}

// restart loses all since the last commit.
func (r *rig) restart(tasks int) { check(r.t, r.upgrade(r.bolt, tasks)) }

func (r *rig) upgrade(bolt topology.Bolt, tasks int) error {
	r.close()
	r.bolt = bolt.(*topology.Managed)
	if len(r.bolt.Mistakes) > 0 {
		return fmt.Errorf("%q", r.bolt.Mistakes)
	}
	streams := []meta.Stream{{Name: "default", Fields: []string{"text"}}, {Name: "late", Fields: []string{"arg", "tuple", "component", "other"}}}
	r.graph = &meta.Graph{
		Components: []meta.Component{
			{Name: "in", Parallelism: 1, Streams: []meta.Stream{{Name: "default", Fields: []string{"key", "op", "arg"}}}},
			{Name: "bolt", Parallelism: tasks, State: r.bolt.Kind, Streams: streams},
		},
		Edges: []meta.Edge{{From: "in", Stream: "default", To: "bolt", Grouping: grouping.Fields, Fields: r.keyFields}},
	}
	r.origin = &flow.Origins(r.graph)[0]
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	for _, self := range r.graph.Tasks()[1:] {
		var outputs flow.Streams
		for _, s := range streams {
			outputs = append(outputs, &flow.Stream{Name: s.Name, Fields: s.Fields, Subscribers: []*flow.Subscriber{{
				Tasks: []meta.TaskID{1}, Pipes: []flow.Pipe{pipe{r, len(s.Fields)}}, Grouping: grouping.All,
			}}})
		}
		env := flow.Env{
			Task: &flow.Task{Self: self, Graph: r.graph, Ctx: ctx, Clock: func() time.Time { return r.now }},
			Out:  flow.NewOutbox(self.ID, outputs, r), Store: r.store, From: meta.Inherit(r.committed, self),
			Wake: r.wake, Report: func(error) { r.reports.Add(1) }, Abort: func(err error) { r.t.Errorf("aborted: %v", err) },
		}
		op, err := r.bolt.Open(env)
		if err != nil {
			return err
		}
		r.tasks, r.watermark = append(r.tasks, &task{op, env.Out}), env.From.Watermark
	}
	return nil
}

func (r *rig) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r *rig) Ack([]batch.Ack)       {}
func (r *rig) Fail(f *batch.Failure) { r.letters = append(r.letters, *f) }

type pipe struct {
	*rig
	arity int
}

func (pipe) Ready(time.Duration) bool { return true }
func (pipe) Flush()                   {}
func (pipe) Mark(batch.Mark, uint64)  {}

func (p pipe) Send(seed uint64, body []byte) (int, bool) {
	for tuples := batch.NewReader(string(body), seed, p.arity); tuples.Next(); {
		var texts []string
		for v := range batch.Values(tuples.Values) {
			texts = append(texts, topology.Value(batch.Box(v)).String())
		}
		p.emitted, p.times = append(p.emitted, strings.Join(texts, " ")), append(p.times, tuples.Anchors.Time.Std())
	}
	return 1 << 10, true
}

// take returns what was emitted since the last call.
func (r *rig) take() []string {
	for _, task := range r.tasks {
		task.out.Flush()
	}
	emitted := r.emitted
	r.emitted = nil
	return emitted
}

func (r *rig) send(key, op string, arg int) error {
	return r.sendValues(meta.NoTime, topology.String(key), topology.String(op), topology.Int(arg))
}

func (r *rig) tuple(at meta.Time, values ...topology.Value) *flow.Tuple {
	var encoded []byte
	for _, v := range values {
		encoded = batch.Append(encoded, batch.Boxed(v).Unbox())
	}
	in := flow.NewTuple(r.origin, 1, "")
	in.Load(&batch.Reader{Values: string(encoded), Moved: true, Anchors: batch.Anchors{Time: at}})
	return in
}

func (r *rig) sendValues(at meta.Time, values ...topology.Value) error {
	in := r.tuple(at, values...)
	hash := batch.HashKey(string(batch.AppendKey(nil, in.Values(), r.origin.Key)))
	task := r.tasks[grouping.ShardOf(hash).Owner(len(r.tasks))]
	task.out.AnchorTo(in)
	return task.Execute(in)
}

func (r *rig) advance(watermark meta.Time, now time.Time) {
	for _, task := range r.tasks {
		task.out.Anchor(batch.Anchors{Time: r.watermark})
		check(r.t, task.Advance(watermark, now))
	}
	r.watermark, r.now = watermark, now
}

func (r *rig) finish() {
	for _, task := range r.tasks {
		check(r.t, task.Finish())
	}
}

func (r *rig) work() {
	for _, task := range r.tasks {
		for more := true; more; {
			var err error
			more, err = task.Work()
			check(r.t, err)
		}
	}
}

// await works until the condition holds.
func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	deadline := time.After(patience)
	for r.work(); !condition(); r.work() {
		select {
		case <-r.woken:
		case <-deadline:
			r.t.Fatalf("waited in vain for %s", what)
		}
	}
}

// A snapshot is a checkpoint that has begun.
type snapshot struct {
	number uint64
	parts  []meta.Progress
	left   atomic.Int32
}

func (r *rig) snapshot() *snapshot {
	r.number++
	s := &snapshot{number: r.number, parts: make([]meta.Progress, len(r.tasks))}
	s.left.Store(int32(len(r.tasks)))
	for i, task := range r.tasks {
		watermark := r.watermark
		check(r.t, task.Snapshot(s.number, func(saved flow.Saved) {
			s.parts[i] = meta.Progress{Files: saved.Files, Late: saved.Late, Unpublished: saved.Unpublished, Watermark: watermark}
			s.left.Add(-1)
			r.wake()
		}))
	}
	return s
}

func (r *rig) awaitSaved(s *snapshot) {
	r.await("a checkpoint's files", func() bool { return s.left.Load() == 0 })
}

// record commits a checkpoint without telling the tasks.
func (r *rig) record(s *snapshot) {
	r.awaitSaved(s)
	r.committed = map[meta.TaskName]meta.Progress{}
	for i, part := range s.parts {
		r.committed[meta.NameTask("bolt", i)] = part
	}
}

func (r *rig) commit(s *snapshot) {
	r.record(s)
	for _, task := range r.tasks {
		check(r.t, task.Committed(s.number))
	}
}

func (r *rig) checkpoint() { r.commit(r.snapshot()) }

func (r *rig) files() (files []meta.StateFile, size int64) {
	for _, name := range slices.Sorted(maps.Keys(r.committed)) {
		for _, f := range r.committed[name].Files {
			files, size = append(files, f), size+f.Size
		}
	}
	return files, size
}

func (r *rig) query(q statefile.Query) (rows []string) {
	r.t.Helper()
	files, _ := r.files()
	check(r.t, q.Run(context.Background(), r.store.Read, files, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	}))
	return rows
}
