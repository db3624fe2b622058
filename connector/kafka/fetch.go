package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// longPoll is how long a broker may hold a fetch for which it has nothing.
	longPoll = 100 * time.Millisecond
	// A partition has at most maxChunks fetches in hand. Each is its share of
	// fetchBytes, within these bounds, or one batch if that is larger.
	maxChunks          = 2
	fetchBytes         = 8 << 20
	minShare, maxShare = 16 << 10, 1 << 20
	// maxBatch bounds a batch once it is decompressed.
	maxBatch = 128 << 20
)

type brokerID int32

// A link is the task's dealings with one broker, to which one fetch may be out.
type link struct {
	busy bool
	// wanted are the partitions to ask for. held means that another has no room.
	wanted       []*partition
	held, urgent bool
}

// A fetch is one request, and then its result.
type fetch struct {
	link   *link
	claims []claim
	err    error
	at     time.Time
}

// A claim is one partition's part of a fetch. Only the reader's goroutine may
// look at what changes in the partition.
type claim struct {
	*partition
	id     [16]byte
	offset int64

	answered bool
	result   kgo.FetchPartition
	chunk    chunk
}

// ask sends a fetch to each broker that is free and leads a partition with room.
func (r *reader) ask(ctx context.Context) {
	now := time.Now()
	for _, p := range r.partitions {
		l := r.links[p.leader]
		if l == nil {
			l = &link{}
			r.links[p.leader] = l
		}
		switch {
		case l.busy || p.asked || p.ahead >= p.end || now.Before(p.retry):
		case len(p.chunks) >= maxChunks:
			l.held = true
		default:
			l.wanted, l.urgent = append(l.wanted, p), l.urgent || p.behind || now.Sub(p.drained) > longPoll/2
		}
	}
	for broker, l := range r.links {
		// A long poll would keep a held partition waiting once it has room again.
		if l.held && l.urgent {
			r.send(ctx, broker, l, 0)
		} else if !l.held && len(l.wanted) > 0 {
			r.send(ctx, broker, l, longPoll)
		}
		l.wanted, l.held, l.urgent = l.wanted[:0], false, false
	}
}

func (r *reader) send(ctx context.Context, broker brokerID, l *link, wait time.Duration) {
	f := fetch{link: l}
	// Only the first partition is sure to get a batch that is larger than its share.
	first := rand.N(len(l.wanted))
	for _, p := range slices.Concat(l.wanted[first:], l.wanted[:first]) {
		f.claims, p.asked = append(f.claims, claim{partition: p, id: p.topicID, offset: p.ahead}), true
	}
	l.busy = true
	request := f.request(wait, min(max(fetchBytes/len(r.partitions), minShare), maxShare))
	r.fetches.Go(func() {
		response, err := request.RequestWith(ctx, r.client.Broker(int(broker)))
		if f.at, f.err = time.Now(), err; err == nil {
			f.read(response, r.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor))
		}
		select {
		case r.fetched <- f:
		case <-ctx.Done():
		}
	})
}

func (f *fetch) request(wait time.Duration, share int) *kmsg.FetchRequest {
	const readCommitted = 1
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = int32(wait.Milliseconds()), 1, fetchBytes, readCommitted
	for i, c := range f.claims {
		if i == 0 || c.topic != f.claims[i-1].topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.topic, TopicID: c.id})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = c.index, c.offset, int32(share)
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	return request
}

func (f *fetch) read(response *kmsg.FetchResponse, decompressor kgo.Decompressor) {
	f.err = kerr.ErrorForCode(response.ErrorCode)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			i := slices.IndexFunc(f.claims, func(c claim) bool {
				return c.index == p.Partition && (c.topic == topic.Topic || topic.Topic == "" && c.id == topic.TopicID)
			})
			if i < 0 {
				continue
			}
			c := &f.claims[i]
			opts := kgo.ProcessFetchPartitionOpts{Offset: c.offset, IsolationLevel: kgo.ReadCommitted(), Topic: c.topic, Partition: c.index}
			c.result, c.chunk.after = kgo.ProcessFetchPartition(opts, &p, decompressor, nil)
			c.answered, c.chunk.messages, c.chunk.at = true, messagesOf(c.result.Records), f.at
		}
	}
}

// absorb takes in a fetch. It returns the errors that waiting cannot mend.
func (r *reader) absorb(ctx context.Context, f fetch) error {
	f.link.busy = false
	for _, c := range f.claims {
		c.asked = false
		err := c.result.Err
		switch _, fromBroker := errors.AsType[*kerr.Error](err); {
		case f.err != nil || !c.answered:
			r.waitOut(c.partition, cmp.Or(f.err, errors.New("the broker left a partition out of its answer")))
		case err == nil:
			c.add(c.chunk, c.result.LastStableOffset)
		case errors.Is(err, kerr.OffsetOutOfRange):
			return r.outOfRange(ctx, c.partition)
		case fromBroker && kerr.IsRetriable(err):
			r.waitOut(c.partition, err)
		default:
			return fmt.Errorf("%s, partition %d, offset %d: %w", c.topic, c.index, c.offset, err)
		}
	}
	return nil
}

func (p *partition) add(c chunk, stable int64) {
	if c.after > p.end {
		c.after = p.end
		c.messages = slices.DeleteFunc(c.messages, func(m message) bool { return m.Offset >= p.end })
	}
	if c.after > p.ahead {
		p.chunks, p.ahead = append(p.chunks, c), c.after
	}
	if p.behind = p.ahead < stable; p.behind {
		p.drained = time.Time{}
	} else {
		p.drained = c.at
	}
}

// waitOut has a partition asked for again soon, when its leader has been looked up.
func (r *reader) waitOut(p *partition, err error) {
	p.behind, p.drained, p.retry, r.surveyed = true, time.Time{}, time.Now().Add(retryInterval), time.Time{}
	r.note(fmt.Errorf("%s, partition %d: %w", p.topic, p.index, err))
}

// note reports an outage, as often as it takes to show that it goes on.
func (r *reader) note(err error) {
	if r.out.Behind(); time.Since(r.reported) >= surveyInterval {
		r.reported = time.Now()
		r.out.Task().Report(fmt.Errorf("cannot read from %s, and will keep trying: %w", r.name(), err))
	}
}
