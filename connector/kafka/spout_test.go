package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/testenv"
	testkafka "github.com/spate-stream/spate/internal/testenv/kafka"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestMain(m *testing.M) {
	defer testkafka.CloseShared()
	m.Run()
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A topic is one test's own, and has a group of the same name.
type topic struct {
	t      *testing.T
	name   string
	broker *testkafka.Broker
	client *kgo.Client
	admin  *kadm.Client
}

func newTopic(t *testing.T, partitions int32, configs map[string]*string) *topic {
	p := &topic{t: t, name: t.Name() + "-" + rand.Text()[:6], broker: testkafka.Shared(t)}
	p.broker.CreateTopic(t, p.name, partitions, configs)
	p.client = p.producer()
	p.admin = kadm.NewClient(p.client)
	return p
}

func (p *topic) producer(opts ...kgo.Opt) *kgo.Client {
	return p.broker.Client(p.t, append(opts, kgo.DefaultProduceTopic(p.name), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

func (p *topic) cluster() Cluster { return Cluster{Brokers: []string{p.broker.Addr}} }

func (p *topic) input() Input {
	return Input{Cluster: p.cluster(), Topics: []string{p.name}, Group: p.name, Fields: []string{"n"}}
}

func messages(partition int32, ns ...int64) (records []*kgo.Record) {
	for _, n := range ns {
		records = append(records, &kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"n":%d}`, n)})
	}
	return records
}

func (p *topic) send(records ...*kgo.Record) {
	check(p.client.ProduceSync(p.t.Context(), records...).FirstErr())
}

func (p *topic) offsets(partition int32, at int64) (o kadm.Offsets) {
	o.AddOffset(p.name, partition, at, -1)
	return o
}

func (p *topic) setGroup(partition int32, at int64) {
	testenv.Await(p.t, "a commit", func() bool { return p.admin.CommitAllOffsets(p.t.Context(), p.name, p.offsets(partition, at)) == nil })
}

// group returns the sum of the group's offsets.
func (p *topic) group() (sum int64) {
	offsets, _ := p.admin.FetchOffsets(p.t.Context(), p.name)
	offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
	return sum
}

func (p *topic) awaitGroup(k *spatetest.Kit, sum int64) {
	p.t.Helper()
	k.Drain()
	testenv.Await(p.t, fmt.Sprint("the group to reach ", sum), func() bool { return p.group() == sum })
}

func upTo(from, to int64) (ns []int64) {
	for n := from; n < to; n++ {
		ns = append(ns, n)
	}
	return ns
}

func emitted(k *spatetest.Kit) (ns []int64) {
	for _, tuple := range k.Emitted("in") {
		ns = append(ns, tuple.Int("n"))
	}
	return ns
}

// expect waits until the spout has emitted just these, in any order.
func expect(t *testing.T, k *spatetest.Kit, want ...int64) {
	t.Helper()
	testenv.Await(t, "the records", func() bool { return len(k.Emitted("in")) >= len(want) })
	if got := slices.Sorted(slices.Values(emitted(k))); !slices.Equal(got, want) {
		t.Fatalf("got %d records, want %d: %v", len(got), len(want), got[:min(len(got), 50)])
	}
}

func start(t *testing.T, s topology.Spout, tasks int) *spatetest.Kit {
	topo := topology.New("test")
	topo.Spout("in", s).Parallelism(tasks)
	return spatetest.Start(t, topo, "in")
}

// A trial is a spout of one task that can be made to crash, and that is called
// again after an error, as on a cluster.
type trial struct {
	*spatetest.Kit
	t *testing.T
	// crashes takes what to do while the spout is down.
	crashes chan func()
	source  atomic.Pointer[topology.Source]
	failure atomic.Pointer[error]
}

func try(t *testing.T, in Input) *trial {
	s, c := Spout(in).(spout), &trial{t: t, crashes: make(chan func())}
	run := s.Seekable
	s.Seekable = func(ctx context.Context, out *topology.Source) error {
		for c.source.Store(out); ctx.Err() == nil; {
			life, crash := context.WithCancel(ctx)
			ended := make(chan error)
			go func() { ended <- run(life, out) }()
			select {
			case meanwhile := <-c.crashes:
				crash()
				if err := <-ended; !errors.Is(err, context.Canceled) {
					t.Errorf("the spout ended with %v", err)
				}
				meanwhile()
			case err := <-ended:
				crash()
				c.failure.CompareAndSwap(nil, &err)
				pause(ctx)
			}
		}
		return nil
	}
	c.Kit = start(t, s, 1)
	return c
}

func (c *trial) whileDown(do func()) {
	done := make(chan struct{})
	c.crashes <- func() {
		defer close(done)
		do()
	}
	<-done
}

func (c *trial) awaitError(want string) {
	c.t.Helper()
	testenv.Await(c.t, "an error", func() bool { return c.failure.Load() != nil })
	if err := *c.failure.Load(); !strings.Contains(fmt.Sprint(err), want) {
		c.t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func TestSpoutFollowsItsGroupAndNewPartitions(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 2, nil)
	p.send(append(messages(0, -2, -1, 0), messages(1, 1, 2)...)...)
	p.setGroup(0, 2)
	k := start(t, Spout(p.input()), 3)
	expect(t, k, 0, 1, 2)
	p.awaitGroup(k, 5)

	check(must(p.admin.UpdatePartitions(t.Context(), 4, p.name)).Error())
	testenv.Await(t, "the new partitions", func() bool {
		return p.producer().ProduceSync(t.Context(), append(messages(2, 3), messages(3, 4)...)...).FirstErr() == nil
	})
	expect(t, k, 0, 1, 2, 3, 4)
	p.awaitGroup(k, 7)
}

func TestSpoutCommitsNothingPastACheckpoint(t *testing.T) {
	t.Parallel()
	p, release := newTopic(t, 1, nil), make(chan struct{})
	topo := topology.New("test")
	topo.Bolt("slow", topology.PerTask(func(task *topology.Task) (topology.Handler, error) {
		return topology.Handler{Execute: func(in *topology.Tuple, _ *topology.Emitter) error {
			if in.Int("n") == 1 {
				select {
				case <-release:
				case <-task.Context().Done():
				}
			}
			return nil
		}}, nil
	})).Shuffle(topo.Spout("in", Spout(p.input())))
	k := spatetest.Start(t, topo, "in")
	p.send(messages(0, 0)...)
	expect(t, k, 0)
	p.awaitGroup(k, 1)
	p.send(messages(0, 1, 2)...)
	expect(t, k, 0, 1, 2)
	for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		if at := p.group(); at != 1 {
			t.Fatalf("the group is at %d while offset 1 is in flight", at)
		}
	}
	close(release)
	p.awaitGroup(k, 3)
}

func TestBoundedSpoutCrossesGapsAndRejects(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 2, nil)
	p.send(&kgo.Record{Value: []byte("{")}, &kgo.Record{Key: []byte("gone")})
	tx := p.producer(kgo.TransactionalID(p.name))
	for n, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		record := messages(0, int64(n))[0]
		record.Key, record.Headers = []byte("k"), []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}}
		check(tx.BeginTransaction())
		check(tx.ProduceSync(t.Context(), record).FirstErr())
		check(tx.EndTransaction(t.Context(), commit))
	}
	testenv.Await(t, "the last marker", func() bool {
		return must(p.admin.ListCommittedOffsets(t.Context(), p.name))[p.name][0].Offset == 10
	})
	in := p.input()
	in.Bounded, in.Meta = true, Meta{Key: "key", Offset: "offset", Headers: "headers"}
	k := start(t, Spout(in), 1)
	k.End()
	var got []byte
	for _, tuple := range k.Emitted("in") {
		got = append(got, must(tuple.MarshalJSON())...)
	}
	if want := `{"n":null,"key":"gone","offset":1,"headers":{}}{"n":0,"key":"k","offset":2,"headers":{"h":"/w=="}}{"n":2,"key":"k","offset":6,"headers":{"h":"/w=="}}`; string(got) != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "partition 0, offset 0: the JSON is cut short") {
		t.Errorf("got the dead letters %v", letters)
	}
	p.awaitGroup(k, 10)
}

func TestSpoutMergesABacklogByEventTime(t *testing.T) {
	t.Parallel()
	// One partition is dense and takes many fetches, one is sparse, and one is empty.
	p, want := newTopic(t, 3, nil), upTo(1, 4000)
	var records []*kgo.Record
	for _, n := range want {
		records = append(records, &kgo.Record{Partition: int32(min(n%50, 1)), Value: fmt.Appendf(nil, `{"n":%d,"pad":"%02000d"}`, n, 0)})
	}
	check(p.producer(kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(t.Context(), records...).FirstErr())
	topo := topology.New("test")
	topo.Spout("in", Spout(p.input())).EventTime("n", 0).UnixTime(time.Second)
	k := spatetest.Start(t, topo, "in")
	if expect(t, k, want...); !slices.IsSorted(emitted(k)) {
		t.Error("the records are out of order")
	}
}

func TestSpoutStopsAtAnExpiredOffset(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 1, nil)
	c := try(t, p.input())
	k := c.Kit
	p.send(messages(0, 0)...)
	expect(t, k, 0)
	p.awaitGroup(k, 1)
	c.whileDown(func() {
		p.send(messages(0, 1, 2, 3)...)
		check(must(p.admin.DeleteRecords(t.Context(), p.offsets(0, 3))).Error())
	})
	c.awaitError("offset 1 has expired, and the oldest is 3")
	expect(t, k, 0)
	p.setGroup(0, 3)
	expect(t, k, 0, 3)
}

func TestSpoutStopsAtATopicThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 1, nil)
	c := try(t, p.input())
	p.send(messages(0, 0)...)
	expect(t, c.Kit, 0)
	c.whileDown(func() {
		must(p.admin.DeleteTopic(t.Context(), p.name))
		p.broker.CreateTopic(t, p.name, 1, nil)
		check(p.producer().ProduceSync(t.Context(), messages(0, 1, 2)...).FirstErr())
	})
	c.awaitError("deleted and made anew")
	expect(t, c.Kit, 0)
}

func TestLatestSurvivesACrashBeforeItsFirstRecord(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 1, nil)
	p.send(messages(0, 0)...)
	in := p.input()
	in.Latest = true
	c := try(t, in)
	k := c.Kit
	p.awaitGroup(k, 1)
	c.whileDown(func() { p.send(messages(0, 1)...) })
	expect(t, k, 1)
}

func TestLatestOutlastsItsGroup(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 1, nil)
	p.send(messages(0, 0)...)
	in := p.input()
	in.Latest = true
	c := try(t, in)
	testenv.Await(t, "a cursor", func() bool { return c.source.Load() != nil && c.source.Load().Cursor() != nil })
	p.awaitGroup(c.Kit, 1)
	c.whileDown(func() {
		check(must(p.admin.DeleteGroup(t.Context(), p.name)).Err)
		p.send(messages(0, 1)...)
	})
	expect(t, c.Kit, 1)
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 1, nil)
	p.send(messages(0, 7)...)
	connect := func(caFile, mechanism, password string) *trial {
		in := p.input()
		in.Group, in.Cluster = "", Cluster{
			Brokers: []string{p.broker.SecureAddr}, TLS: &TLS{CAFile: caFile},
			SASL: &SASL{mechanism, testkafka.User, func() (string, error) { return password, nil }},
		}
		return try(t, in)
	}
	for _, mechanism := range []string{"plain", "scram-sha-256", "SCRAM-SHA-512"} {
		expect(t, connect(p.broker.CAFile, mechanism, testenv.Password).Kit, 7)
	}
	connect(p.broker.CAFile, "plain", "wrong").awaitError("SASL_AUTHENTICATION_FAILED")
	connect("", "plain", testenv.Password).awaitError("certificate")
}

func TestMissingTopic(t *testing.T) {
	t.Parallel()
	in := Input{Cluster: Cluster{Brokers: []string{testkafka.Shared(t).Addr}}, Topics: []string{"absent"}}
	try(t, in).awaitError(`there is no topic "absent"`)
}

func TestValidateReportsEveryMistake(t *testing.T) {
	cluster := Cluster{TLS: &TLS{CertFile: "c"}, SASL: &SASL{Mechanism: "gssapi"}}
	for err, wants := range map[error][]string{
		Input{Cluster: cluster, Latest: true, Format: format.CSV{}}.Validate(): {"no broker", "its key's", "gssapi", "a user", "topic", "needs a group", "columns"},
		Output{Format: format.CSV{}}.Validate():                                {"no broker", "topic", "list of the fields"},
	} {
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func FuzzDecoders(f *testing.F) {
	f.Add(appendEntry(appendHeader(nil, 2), idOf("t", 1), entry{span{3, endless}, 4}))
	f.Add([]byte("v1 A:1 B:2"))
	f.Add([]byte("\x02kv"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, spans, err := decodeCursor(b); err == nil && headerSize+len(spans)*entrySize > len(b) {
			t.Errorf("%d entries in %d bytes", len(spans), len(b))
		}
		if r, err := parseReceipt(string(b)); err == nil && !slices.Equal(must(parseReceipt(r.String())), r) {
			t.Errorf("the receipt %q changes", b)
		}
		if r, err := decodeRow(b); err == nil && !strings.HasSuffix(string(b), string(r.Key)+string(r.Value)) {
			t.Errorf("the row %q changes", b)
		}
	})
}
