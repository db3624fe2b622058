package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// A producer publishes one part of a sink, a transaction for each batch.
//
// Each transaction also commits a receipt, as the metadata of an offset in a group
// of the producer's own. A producer that connects fences any other with its id and
// then reads the receipt, so it skips just the batches that are in the topic.
type producer struct {
	Output
	task *topology.Task
	// id is the transactional id and the group.
	id string

	// The rest is known while client is not nil.
	client  *kgo.Client
	rules   rules
	receipt receipt
}

func (p *producer) close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// publish drops its connection after an error, whose outcome only the receipt can tell.
func (p *producer) publish(ctx context.Context, b *state.Batch) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	if p.client == nil {
		if err := p.connect(ctx); err != nil {
			return err
		}
	}
	// Closing is what ends a produce that may have reached a broker.
	defer context.AfterFunc(ctx, p.client.Close)()
	records := p.records(b)
	if len(records) == 0 || p.receipt.has(b.Lane, b.Seq) {
		return nil
	}
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	if err := p.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	p.receipt = p.receipt.with(b.Lane, b.Seq)
	if err := p.sendReceipt(ctx); err != nil {
		return fmt.Errorf("store a receipt in the group %q: %w", p.id, err)
	}
	return p.client.EndTransaction(ctx, kgo.TryCommit)
}

func (p *producer) connect(ctx context.Context) (err error) {
	if p.rules, err = p.readRules(ctx); err != nil {
		return err
	}
	// Later versions add offsets to a transaction in a way that kgo keeps to its own groups.
	p.client, err = p.Cluster.client(p.task, kgo.MaxVersions(kversion.V3_7_0()), kgo.TransactionalID(p.id), kgo.TransactionTimeout(3*requestTimeout),
		kgo.DefaultProduceTopic(p.Topic), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(int32(p.rules.maxBatch)))
	if err != nil {
		return err
	}
	if _, _, err := p.client.ProducerID(ctx); err != nil {
		return err
	}
	offsets, err := kadm.NewClient(p.client).FetchOffsets(kadm.RequireStable(ctx), p.id)
	if err = cmp.Or(err, offsets.Error()); err != nil {
		return fmt.Errorf("read the receipt in the group %q: %w", p.id, err)
	}
	stored, _ := offsets.Lookup(p.Topic, 0)
	p.receipt, err = parseReceipt(stored.Metadata)
	return err
}

// records returns the rows that the topic takes, and rejects the others.
func (p *producer) records(b *state.Batch) []*kgo.Record {
	all, headers := make([]kgo.Record, len(b.Rows)), make([]kgo.RecordHeader, len(b.Rows))
	records, ids := make([]*kgo.Record, 0, len(b.Rows)), make([]byte, 0, len(b.Rows)*(len(b.ID)+6))
	for i, row := range b.Rows {
		var err error
		if all[i], err = decodeRow(row); err == nil {
			err = p.rules.check(&all[i])
		}
		if err != nil {
			b.Reject(i, err)
			continue
		}
		start := len(ids)
		ids = strconv.AppendInt(append(append(ids, b.ID...), '-'), int64(i), 10)
		headers[i] = kgo.RecordHeader{Key: IDHeader, Value: ids[start:]}
		all[i].Headers, records = headers[i:i+1], append(records, &all[i])
	}
	return records
}

func (p *producer) sendReceipt(ctx context.Context) error {
	id, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = p.id, id, epoch, p.id
	added, err := add.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
		return err
	}
	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Metadata = new(p.receipt.String())
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group = p.id, id, epoch, p.id
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}}}
	committed, err := commit.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	if len(committed.Topics) != 1 || len(committed.Topics[0].Partitions) != 1 {
		return errors.New("the broker's answer leaves it out")
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}

// rules are what a topic asks of its messages.
type rules struct {
	maxBatch  int
	compacted bool
}

// readRules goes by Kafka's defaults if the topic's settings may not be read.
func (p *producer) readRules(ctx context.Context) (rules, error) {
	r := rules{maxBatch: 1_000_012}
	client, err := p.Cluster.client(p.task)
	if err != nil {
		return r, err
	}
	defer client.Close()
	topics, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, p.Topic)
	if _, denied := errors.AsType[*kadm.AuthError](err); denied {
		return r, nil
	}
	for _, topic := range topics {
		if err = cmp.Or(err, topic.Err); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return r, errors.New("there is no such topic")
		}
		for _, c := range topic.Configs {
			if n, err := strconv.Atoi(c.MaybeValue()); c.Key == "max.message.bytes" && err == nil {
				r.maxBatch = min(max(n, 512), 16<<20)
			}
			r.compacted = r.compacted || c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact")
		}
	}
	return r, err
}

func (r rules) check(m *kgo.Record) error {
	const overhead = 256 // A batch's framing, and IDHeader.
	if size := len(m.Key) + len(m.Value); size+overhead > r.maxBatch {
		return fmt.Errorf("the message has %d bytes, and the topic's max.message.bytes leaves room for %d", size, r.maxBatch-overhead)
	}
	if r.compacted && m.Key == nil {
		return errors.New("the message has no key, which a compacted topic needs")
	}
	return nil
}

// A receipt has the last batch published of each recent lane, oldest lane first.
// As text it is "v1", and " LANE:SEQ" for each.
type receipt []delivery

type delivery struct {
	lane string
	seq  uint64
}

// maxLanes keeps a receipt within the 4096 bytes that brokers allow by default.
const maxLanes = 80

func (r receipt) has(lane string, seq uint64) bool {
	return slices.ContainsFunc(r, func(d delivery) bool { return d.lane == lane && d.seq >= seq })
}

func (r receipt) with(lane string, seq uint64) receipt {
	r = append(slices.DeleteFunc(r, func(d delivery) bool { return d.lane == lane }), delivery{lane, seq})
	return r[max(0, len(r)-maxLanes):]
}

func (r receipt) String() string {
	text := []byte("v1")
	for _, d := range r {
		text = fmt.Appendf(text, " %s:%d", d.lane, d.seq)
	}
	return string(text)
}

func parseReceipt(text string) (r receipt, err error) {
	if text == "" {
		return nil, nil
	}
	words := strings.Split(text, " ")
	for _, word := range words[1:] {
		lane, number, _ := strings.Cut(word, ":")
		seq, parseErr := strconv.ParseUint(number, 10, 64)
		r, err = append(r, delivery{lane, seq}), cmp.Or(err, parseErr)
	}
	if words[0] != "v1" || err != nil {
		return nil, fmt.Errorf("the sink's group has the metadata %.40q, which is no receipt that this release can read", text)
	}
	return r, nil
}
