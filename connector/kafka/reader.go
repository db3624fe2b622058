package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

const (
	// burst is how many records are emitted between looks at the fetches.
	burst = 1024
	// slack is how much sooner than a record was fetched another partition may
	// last have been seen empty, for the record to go ahead of it.
	slack = 2 * longPoll
)

// A reader is one task of a spout. All of it belongs to the task's goroutine.
//
// It fetches by itself, rather than through a consumer of kgo, because merging by
// event time must know of each partition whether it is empty or only slow, and
// must hold one back without holding back the rest.
type reader struct {
	Input
	out     *topology.Source
	client  *kgo.Client
	decoder decoder
	// timed means that the earliest record of all partitions goes first.
	timed bool

	// stored is the cursor from which the task began.
	stored     map[partitionID]entry
	cursor     []byte
	partitions []*partition
	// surveyed is when the topics were last looked at.
	surveyed time.Time
	begun    bool

	links   map[brokerID]*link
	fetched chan fetch
	fetches sync.WaitGroup
	// reported is when an outage was last reported, and zero once the task has caught up.
	reported time.Time
}

type partition struct {
	topic   string
	topicID [16]byte
	index   int32
	leader  brokerID
	span
	// slot is where the partition's entry is in the cursor.
	slot int

	// chunks have been fetched, up to the offset ahead.
	chunks []chunk
	ahead  int64
	// asked means that a fetch is out, and behind that the last one left some.
	asked, behind bool
	// drained is when a fetch last left nothing, and retry when to ask again after an error.
	drained, retry time.Time

	// ready means that the first message of the first chunk has been decoded.
	ready  bool
	values []topology.Value
	bad    error
	when   time.Time
}

// A chunk is what one fetch brought for a partition, or is left of that.
type chunk struct {
	messages []message
	// after is the offset to go on from. Markers and gaps put it past the last message.
	after int64
	at    time.Time
}

// run fails if it cannot reach a cluster that the process has never reached, which
// is likely a mistake. Once it has, an outage is waited out, even after a rewind.
func (in Input) run(ctx context.Context, out *topology.Source, reached *atomic.Bool) (err error) {
	task := out.Task()
	r := &reader{
		Input: in, out: out, timed: task.Self.Component.EventTime != nil,
		cursor: appendHeader(nil, task.Parallelism()), links: map[brokerID]*link{}, fetched: make(chan fetch),
	}
	if cursor := out.Cursor(); cursor != nil {
		var tasks int
		if tasks, r.stored, err = decodeCursor(cursor); err != nil {
			return err
		} else if tasks != task.Parallelism() {
			return fmt.Errorf("the spout must keep its parallelism of %d, because each task remembers its own partitions", tasks)
		}
	}
	if r.decoder, err = in.newDecoder(); err != nil {
		return err
	}
	if r.client, err = in.client(task, kgo.MaxDecompressBatchBytes(maxBatch)); err != nil {
		return err
	}
	c := &committer{Input: in, task: task, client: r.client}
	if in.Group != "" {
		out.OnCommit(c.commit)
	}
	defer c.close()
	out.Behind()
	defer out.Behind()
	ctx, stop := context.WithCancel(ctx)
	defer r.fetches.Wait()
	defer stop()
	if !reached.Load() {
		if err := r.survey(ctx); err != nil {
			return err
		}
		reached.Store(true)
	}
	for !r.begun && ctx.Err() == nil {
		if err := r.resurvey(ctx); err != nil {
			return err
		}
		if !r.begun {
			pause(ctx)
		}
	}
	if in.Latest && r.stored == nil && r.begun { // The group forgets offsets after a while.
		if err := out.At(r.cursor).Skip(); err != nil {
			return err
		}
	}
	return r.loop(ctx)
}

func (r *reader) loop(ctx context.Context) error {
	tick := time.NewTicker(longPoll / 2)
	defer tick.Stop()
	for ctx.Err() == nil {
		if err := r.resurvey(ctx); err != nil {
			return err
		}
		r.ask(ctx)
		more, err := r.emitBurst()
		if err != nil {
			return err
		}
		if r.Bounded && !slices.ContainsFunc(r.partitions, func(p *partition) bool { return p.next < p.end }) {
			return nil
		}
		if !more {
			r.ask(ctx)
			r.report()
		}
		if err := r.collect(ctx, more, tick.C); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// collect takes in the fetches that are done. Unless busy, it waits for one, or for a tick.
func (r *reader) collect(ctx context.Context, busy bool, tick <-chan time.Time) (err error) {
	if !busy {
		select {
		case f := <-r.fetched:
			err = r.absorb(ctx, f)
		case <-tick:
		case <-ctx.Done():
		}
	}
	for err == nil {
		select {
		case f := <-r.fetched:
			err = r.absorb(ctx, f)
		default:
			return nil
		}
	}
	return err
}

// report says whether the task has caught up. A broker that is silent may be hiding records.
func (r *reader) report() {
	const silence = 2 * time.Second
	if slices.ContainsFunc(r.partitions, func(p *partition) bool {
		return p.next < p.end && (p.behind || len(p.chunks) > 0 || time.Since(p.drained) > silence)
	}) {
		r.out.Behind()
		return
	}
	r.out.CaughtUp()
	if !r.reported.IsZero() {
		r.reported = time.Time{}
		r.out.Task().Logger().Info("caught up with Kafka again")
	}
}

// emitBurst reports whether it stopped with more to emit.
func (r *reader) emitBurst() (more bool, err error) {
	var p *partition
	for range burst {
		if r.timed || p == nil || !r.load(p) {
			if p = r.pick(); p == nil {
				return false, nil
			}
		}
		if err := r.emit(p); err != nil {
			return false, err
		}
	}
	return true, nil
}

// pick returns the partition whose record is next, or nil if there is none or
// an earlier one may be on its way.
func (r *reader) pick() *partition {
	var first, stalest *partition
	for _, p := range r.partitions {
		switch {
		case p.ready || r.load(p):
			if first == nil || p.when.Before(first.when) {
				first = p
			}
		case p.next < p.end && (stalest == nil || p.drained.Before(stalest.drained)):
			stalest = p
		}
	}
	if r.timed && first != nil && stalest != nil && stalest.drained.Before(first.chunks[0].at.Add(-slack)) {
		return nil
	}
	return first
}

// load makes a partition ready if it has a record.
func (r *reader) load(p *partition) bool {
	for !p.ready && len(p.chunks) > 0 {
		c := &p.chunks[0]
		if len(c.messages) == 0 {
			r.pass(p)
			continue
		}
		if p.values, p.bad = r.decoder.decode(p.values[:0], c.messages[0]); p.bad != nil && errors.Is(p.bad, format.ErrSkip) {
			r.pass(p)
			continue
		}
		// With no event time, the partition that has waited longest goes first.
		if p.ready, p.when = true, c.at; r.timed {
			p.when, _ = r.out.EventTime(p.values...)
		}
	}
	return p.ready
}

// pass moves a partition's cursor to its second message, or past its first chunk.
func (r *reader) pass(p *partition) {
	if c := &p.chunks[0]; len(c.messages) > 1 {
		c.messages = c.messages[1:]
		p.next = c.messages[0].Offset
	} else {
		p.next = c.after
		p.chunks = slices.Delete(p.chunks, 0, 1)
	}
	p.ready = false
	putNext(r.cursor[p.slot:], p.next)
}

func (r *reader) emit(p *partition) error {
	m := p.chunks[0].messages[0]
	r.pass(p)
	if p.bad != nil {
		return r.out.At(r.cursor).Reject(fmt.Errorf("%s, partition %d, offset %d: %w", p.topic, p.index, m.Offset, p.bad), m.value)
	}
	return r.out.At(r.cursor).Emit(p.values...)
}
