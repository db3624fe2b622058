package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/zeebo/xxh3"
)

// surveyInterval is how often a task looks for new partitions.
const surveyInterval = 2 * time.Second

// resurvey is survey for a running task, which outlasts an outage.
func (r *reader) resurvey(ctx context.Context) error {
	if time.Since(r.surveyed) < surveyInterval {
		return nil
	}
	err := r.survey(ctx)
	_, denied := errors.AsType[*kadm.AuthError](err)
	if _, lasts := errors.AsType[lasting](err); denied || lasts {
		return err
	} else if err != nil && ctx.Err() == nil {
		r.surveyed = time.Now().Add(retryInterval - surveyInterval)
		r.note(err)
	}
	return nil
}

// A lasting error is one that waiting cannot mend.
type lasting struct{ error }

func madeAnew(topic string) error {
	return lasting{fmt.Errorf("the topic %q has been deleted and made anew, so the spout's offsets mean nothing in it; to start again, give the spout another name", topic)}
}

// survey finds the leaders of the task's partitions, and begins those that are new.
func (r *reader) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, err := kadm.NewClient(r.client).ListTopicsWithInternal(ctx, r.Topics...)
	if err != nil {
		return err
	}
	known := make(map[partitionID]*partition, len(r.partitions))
	for _, p := range r.partitions {
		known[idOf(p.topic, p.index)] = p
	}
	var fresh []*partition
	for _, name := range r.Topics {
		if !topics.Has(name) {
			return fmt.Errorf("there is no topic %q", name)
		} else if err := topics[name].Err; err != nil {
			return fmt.Errorf("the topic %q: %w", name, err)
		}
		for _, found := range topics[name].Partitions.Sorted() {
			id := idOf(name, found.Partition)
			if p := known[id]; p != nil && p.topicID != topics[name].ID {
				return madeAnew(name)
			} else if p != nil {
				p.leader = brokerID(found.Leader)
			} else if r.owns(id) {
				fresh = append(fresh, &partition{topic: name, topicID: topics[name].ID, index: id.index, leader: brokerID(found.Leader)})
			}
		}
	}
	if len(r.partitions)+len(fresh) > MaxPartitions {
		return lasting{fmt.Errorf("a task has more than %d partitions; raise the spout's parallelism", MaxPartitions)}
	}
	if len(fresh) > 0 && (!r.Bounded || !r.begun) {
		if err := r.begin(ctx, fresh); err != nil {
			return err
		}
	}
	r.surveyed, r.begun = time.Now(), true
	return nil
}

// owns deals each topic's partitions in turn, so that a new one moves no other.
func (r *reader) owns(id partitionID) bool {
	task := r.out.Task()
	return (id.topic>>1+uint64(id.index))%uint64(task.Parallelism()) == uint64(task.Index())
}

// offsets is what Kafka says of the topics at one moment.
type offsets struct {
	starts, ends kadm.ListedOffsets
	group        kadm.OffsetResponses
}

func (r *reader) listOffsets(ctx context.Context) (o offsets, err error) {
	admin := kadm.NewClient(r.client)
	if o.starts, err = admin.ListStartOffsets(ctx, r.Topics...); err != nil {
		return o, err
	}
	if o.ends, err = admin.ListCommittedOffsets(ctx, r.Topics...); err != nil || r.Group == "" {
		return o, err
	}
	if o.group, err = admin.FetchOffsets(kadm.RequireStable(ctx), r.Group); errors.Is(err, kerr.GroupIDNotFound) {
		return o, nil
	}
	if err = cmp.Or(err, o.group.Error()); err != nil {
		return o, fmt.Errorf("the group %q: %w", r.Group, err)
	}
	return o, nil
}

// of returns the offsets that a partition holds, and the group's, which is negative if it has none.
func (o offsets) of(p *partition) (held span, group int64, err error) {
	start, hasStart := o.starts.Lookup(p.topic, p.index)
	end, hasEnd := o.ends.Lookup(p.topic, p.index)
	if err = cmp.Or(start.Err, end.Err); err == nil && (!hasStart || !hasEnd) {
		err = kerr.LeaderNotAvailable
	}
	if err != nil {
		return held, 0, fmt.Errorf("%s, partition %d: %w", p.topic, p.index, err)
	}
	group = -1
	if committed, ok := o.group.Lookup(p.topic, p.index); ok {
		group = committed.At
	}
	return span{start.Offset, end.Offset}, group, nil
}

// begin finds where partitions start, and adds them to the task.
func (r *reader) begin(ctx context.Context, fresh []*partition) error {
	o, err := r.listOffsets(ctx)
	if err == nil && r.Latest && !r.begun {
		o.group, err = r.noteLatest(ctx, o)
	}
	if err != nil {
		return err
	}
	for _, p := range fresh {
		if err := r.position(p, o); err != nil {
			return err
		}
	}
	for _, p := range fresh {
		p.slot, p.ahead, p.behind = len(r.cursor), p.next, true
		r.cursor, r.partitions = appendEntry(r.cursor, idOf(p.topic, p.index), entry{p.span, xxh3.Hash(p.topicID[:])}), append(r.partitions, p)
	}
	return nil
}

// position goes by the task's cursor, then by the group, and else starts at the start.
func (r *reader) position(p *partition, o offsets) error {
	held, group, err := o.of(p)
	if err != nil {
		return err
	}
	stored, resumed := r.stored[idOf(p.topic, p.index)]
	switch p.span = held; {
	case resumed && stored.topicID != xxh3.Hash(p.topicID[:]):
		return madeAnew(p.topic)
	case resumed && stored.next < held.next && group >= held.next:
		r.out.Task().Logger().Warn("going on from the group's offset, since the spout's own has expired",
			"topic", p.topic, "partition", p.index, "from", stored.next, "to", group)
		p.next = group
	case resumed:
		p.next = stored.next
	case group >= 0:
		p.next = group
	}
	if !r.Bounded {
		p.end = endless
	} else if resumed && stored.end != endless {
		p.end = stored.end
	}
	if p.next < held.next && p.next < p.end {
		return r.expired(p, held)
	}
	return nil
}

// noteLatest gives the group the end of each topic for which it has no offsets, and
// returns its offsets. So a crash before the first checkpoint skips nothing, and a
// partition that is added later is read from its start.
func (r *reader) noteLatest(ctx context.Context, o offsets) (kadm.OffsetResponses, error) {
	var ends kadm.Offsets
	for _, topic := range r.Topics {
		seen := false
		for index := range o.ends[topic] {
			_, resumed := r.stored[idOf(topic, index)]
			committed, ok := o.group.Lookup(topic, index)
			seen = seen || resumed || ok && committed.At >= 0
		}
		for index, end := range o.ends[topic] {
			if !seen {
				ends.AddOffset(topic, index, end.Offset, -1)
			}
		}
	}
	if err := o.ends.Error(); err != nil || len(ends) == 0 {
		return o.group, err
	}
	committed, err := kadm.NewClient(r.client).CommitOffsets(ctx, r.Group, ends)
	if err = cmp.Or(err, committed.Error()); err != nil {
		return nil, fmt.Errorf("the group %q: %w", r.Group, err)
	}
	o, err = r.listOffsets(ctx)
	return o.group, err
}

func (r *reader) expired(p *partition, held span) error {
	return lasting{fmt.Errorf("%s, partition %d: offset %d has expired, and the oldest is %d, so messages were deleted before they were read; %s",
		p.topic, p.index, max(p.next, p.ahead), held.next, r.remedy())}
}

func (r *reader) remedy() string {
	if r.Group == "" {
		return "to go on without them, give the spout a group and set its offset"
	}
	return fmt.Sprintf("to go on without them, set the offset of the group %q", r.Group)
}

// outOfRange says why a broker does not have the offset that a partition has reached.
func (r *reader) outOfRange(ctx context.Context, p *partition) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	o, err := r.listOffsets(ctx)
	if err != nil {
		return fmt.Errorf("%s, partition %d: offset %d is out of range: %w", p.topic, p.index, p.ahead, err)
	}
	held, _, err := o.of(p)
	switch {
	case err != nil:
		return err
	case p.ahead < held.next && len(p.chunks) > 0: // What has been fetched goes first.
		p.retry = time.Now().Add(retryInterval)
		return nil
	case p.ahead < held.next:
		return r.expired(p, held)
	}
	return fmt.Errorf("%s, partition %d: offset %d is past the end, %d, so the partition has lost messages that were read; to start again, give the spout another name and set its group's offsets",
		p.topic, p.index, p.ahead, held.end)
}
