package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// committed returns the committed messages of a topic with one partition, as key=value.
func (p *topic) committed() (all []string) {
	consumer := p.broker.Client(p.t, kgo.ConsumeTopics(p.name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer consumer.Close()
	p.send(&kgo.Record{Key: []byte("end")})
	for {
		ctx, cancel := context.WithTimeout(p.t.Context(), spatetest.Patience)
		fetches := consumer.PollFetches(ctx)
		cancel()
		check(fetches.Err())
		for _, r := range fetches.Records() {
			if string(r.Key) == "end" {
				return all
			}
			all = append(all, fmt.Sprintf("%s=%s", r.Key, r.Value))
		}
	}
}

func TestProducersTakeOverFromEachOther(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 1, nil)
	task := &topology.Task{Graph: &meta.Graph{}, Self: meta.Task{Component: &meta.Component{}}}
	owner := func() *producer {
		owner := &producer{Output: Output{Cluster: p.cluster(), Topic: p.name}, task: task, id: p.name}
		t.Cleanup(owner.close)
		return owner
	}
	publish := func(by *producer, lane string, seq uint64) {
		b := &state.Batch{Lane: lane, Seq: seq, Rows: [][]byte{fmt.Appendf(nil, "\x00%s%d", lane, seq)}}
		testenv.Await(t, "a publish", func() bool { return by.publish(t.Context(), b) == nil })
	}
	frozen, next := owner(), owner()
	publish(frozen, "A", 1)
	check(frozen.client.BeginTransaction())
	check(frozen.client.ProduceSync(t.Context(), &kgo.Record{Value: []byte("A2")}).FirstErr())
	publish(next, "A", 1)
	publish(next, "A", 2)
	publish(next, "B", 1)
	if frozen.client.EndTransaction(t.Context(), kgo.TryCommit) == nil {
		t.Error("the old owner committed")
	}
	publish(frozen, "A", 2)
	publish(next, "B", 2)
	if got, want := p.committed(), []string{"=A1", "=A2", "=B1", "=B2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMessageMayHave8MiB(t *testing.T) {
	t.Parallel()
	roomy := map[string]*string{"max.message.bytes": new("10000000")}
	from, to, large := newTopic(t, 1, roomy), newTopic(t, 1, roomy), strings.Repeat("x", format.MaxRecord)
	client := from.broker.Client(t, kgo.DefaultProduceTopic(from.name), kgo.ProducerBatchMaxBytes(10_000_000))
	check(client.ProduceSync(t.Context(), kgo.StringRecord(large+"x"), kgo.StringRecord(large)).FirstErr())
	topo := topology.New("test")
	in := topo.Spout("in", Spout(Input{Cluster: from.cluster(), Topics: []string{from.name}, Format: format.Lines{}, Bounded: true}))
	topo.Bolt("out", Sink(Output{Cluster: to.cluster(), Topic: to.name, Format: format.Lines{}})).Shuffle(in)
	k := spatetest.Run(t, topo)
	if got := to.committed(); len(got) != 1 || got[0] != "="+large {
		t.Errorf("got %.20q", got)
	}
	if letters := k.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "8 MiB") {
		t.Errorf("got the dead letters %.200v", letters)
	}
}

func TestSinkRejectsWhatTheTopicWould(t *testing.T) {
	t.Parallel()
	p := newTopic(t, 1, map[string]*string{"cleanup.policy": new("compact"), "max.message.bytes": new("2000")})
	topo := topology.New("test")
	in := topo.Spout("in", topology.HTTP{}).Emits("k", "text")
	topo.Bolt("out", Sink(Output{Cluster: p.cluster(), Topic: p.name, Key: "k", Format: format.Lines{}, Fields: []string{"text"}})).Shuffle(in)
	k := spatetest.Start(t, topo)
	longest := strings.Repeat("x", 2000-256-1)
	k.Feed("in", topology.Null(), topology.String("keyless"))
	k.Feed("in", topology.Int(1), topology.String(longest+"x"))
	k.Feed("in", topology.Int(2), topology.String(longest))
	k.End()
	if got := p.committed(); !slices.Equal(got, []string{"2=" + longest}) || len(k.DeadLetters()) != 2 {
		t.Errorf("got %.20q, and the dead letters %.200v", got, k.DeadLetters())
	}
}

// It is not parallel, since it kills the broker that the others share.
func TestTopicToTopicThroughRewindsAndAnOutage(t *testing.T) {
	from, to := newTopic(t, 3, nil), newTopic(t, 1, nil)
	var calls atomic.Int64
	topo := topology.New("test")
	flaky := topo.Bolt("flaky", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		if out.Emit(in.Value("n")); slices.Contains([]int64{150, 500, 900}, calls.Add(1)) {
			return errors.New("after its emit")
		}
		return nil
	})).Emits("n").Shuffle(topo.Spout("in", Spout(from.input())).Parallelism(2))
	topo.Bolt("out", Sink(Output{Cluster: to.cluster(), Topic: to.name, Key: "n"})).Shuffle(flaky).Parallelism(2)
	k := spatetest.Start(t, topo, "in")

	var want []string
	send := func(low, high int64) {
		var records []*kgo.Record
		for n := low; n < high; n++ {
			records, want = append(records, messages(int32(n%3), n)...), append(want, fmt.Sprintf(`%d={"n":%[1]d}`, n))
		}
		from.send(records...)
	}
	await := func(sum int64) {
		testenv.Await(t, fmt.Sprint("the group to reach ", sum), func() bool { return from.group() == sum })
	}
	send(0, 300)
	await(300)
	before := calls.Load()
	send(300, 600)
	testenv.Await(t, "records in flight", func() bool { return calls.Load() > before })
	from.broker.Kill()
	testenv.Await(t, "the outage to be reported", func() bool { return strings.Contains(fmt.Sprint(k.Errors()), "cannot read from Kafka at") })
	from.broker.Restart(t)
	send(600, 900)
	await(900)
	k.Drain()
	got := to.committed()
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || calls.Load() <= 900 {
		t.Errorf("got %d messages after %d calls, want %d", len(got), calls.Load(), len(want))
	}
}
