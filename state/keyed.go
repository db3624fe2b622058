package state

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// keyed is one task of an Element's bolt.
type keyed[T any] struct {
	Element[T]
	ctx     context.Context
	out     *topology.Emitter
	keyless bool
	// scheduled means that keys have schedules.
	scheduled bool

	// tables are those of the task's shards.
	shards meta.Shards
	tables []table[T]
	// agendas order the tables by the first thing on their own agendas.
	agendas [clocks]agenda
	key     Key
	scratch []byte
	outlook outlook[T]
	// earliest is about the earliest event time of the task's tuples, which stands in for its first watermark.
	earliest meta.Time

	// epoch is the current delta's, which is the last of deltas.
	epoch  mark
	deltas []*delta
	encoder[T]
	archive *archive

	// spoiled is why a key could not be stored, after which the task can only fail.
	spoiled error
	// ward is nil unless that happened in an earlier run.
	ward  *ward
	wards *wards
}

// A place is where an entry is.
type place struct{ table, id uint32 }

func (k *keyed[T]) entry(p place) *entry[T] { return &k.tables[p.table].entries[p.id] }

func (k *keyed[T]) apply(key *batch.Sighting, in *flow.Tuple) error {
	p := place{table: k.tableOf(key.Hash)}
	if int(p.table) >= len(k.tables) {
		return fmt.Errorf("a tuple from %q came to a task that does not own its key", in.Origin().Component)
	}
	t := &k.tables[p.table]
	var e *entry[T]
	if p.id, e = t.find(key); e == nil {
		k.outlook.stale = k.outlook.stale || len(t.entries) == cap(t.entries)
		p.id = k.insert(t, key.Key, key.Hash)
	}
	return k.update(p, key.Key, in)
}

func (k *keyed[T]) update(p place, key string, in *flow.Tuple) error {
	e, made := &k.tables[p.table].entries[p.id], false
	if e.mark != k.epoch {
		if k.touch(p) != nil {
			return nil // It is no fault of this tuple's, so Work reports it.
		}
		made, e.mark = !e.mark.live(), k.epoch
	}
	if k.plain == nil {
		k.key.call = call{encoded: key, made: made}
		return k.execute(p, &e.value, in)
	}
	err := k.plain(&e.value, (*topology.Tuple)(in), k.out)
	if err != nil && made {
		k.delete(p)
	}
	return err
}

// tableOf returns the index of a key's table, which is past the last if the task does not own the key.
func (k *keyed[T]) tableOf(hash uint64) uint32 {
	if k.keyless {
		return 0
	}
	return uint32(grouping.ShardOf(hash) - k.shards.Low)
}

func (k *keyed[T]) insert(t *table[T], key string, hash uint64) uint32 {
	id := t.insert(key, hash)
	if k.scheduled && int(id) == len(t.schedules) {
		t.schedules = append(t.schedules, schedule{})
	}
	return id
}

// execute calls the element's functions for a tuple.
func (k *keyed[T]) execute(p place, value *T, in *flow.Tuple) (err error) {
	key := &k.key
	if k.scheduled {
		key.schedule = &k.tables[p.table].schedules[p.id]
	}
	if key.made && k.Create != nil {
		err = k.Create(key, value)
	}
	if err == nil && !key.deleted {
		err = k.Element.Execute(key, value, (*topology.Tuple)(in), k.out)
	}
	if err == nil && !key.deleted && k.scheduled {
		err = k.count(value, in)
	}
	k.conclude(p, in, err)
	return err
}

// conclude carries out what a tuple's call asked for.
func (k *keyed[T]) conclude(p place, in *flow.Tuple, err error) {
	key := &k.key
	if key.retimed {
		key.out.SetTime(in.Time())
	}
	key.deleted = key.deleted || err != nil && key.made
	k.leave(p)
}

// count notes a tuple in the current key's schedule.
func (k *keyed[T]) count(value *T, in *flow.Tuple) error {
	key, s := &k.key, k.key.schedule
	now := key.time[ProcessingTime]
	if k.ExpireAfter > 0 {
		touched := now
		if k.ExpireClock == EventTime {
			touched = max(in.Time(), key.time[EventTime])
		}
		if touched > s.touched {
			s.touched, key.moved = touched, true
		}
	}
	if k.Output == nil {
		return nil
	}
	if s.tuples++; k.OutputAfter > 0 && s.tuples >= uint64(k.OutputAfter) {
		return k.output(value)
	}
	if k.OutputEvery > 0 && s.output == meta.NoTime {
		s.output, key.moved = now.Add(k.OutputEvery-time.Duration(now.Std().UnixNano())%k.OutputEvery), true
	}
	return nil
}

// output calls Output for the current key, if it has had tuples since the last time.
func (k *keyed[T]) output(value *T) error {
	s := k.key.schedule
	if s == nil {
		return nil
	}
	due := s.tuples > 0 && k.Output != nil
	s.tuples, s.output, k.key.moved = 0, meta.NoTime, true
	if !due {
		return nil
	}
	return k.Output(&k.key, value, k.out)
}

// enter makes a stored key the current one, for a call whose emits have the given time.
func (k *keyed[T]) enter(p place, at meta.Time) (*T, error) {
	if err := k.touch(p); err != nil {
		return nil, err
	}
	t, e := &k.tables[p.table], k.entry(p)
	k.key.call = call{stored: t.key(e)}
	if k.scheduled {
		k.key.schedule = &t.schedules[p.id]
	}
	k.key.out.SetTime(cmp.Or(max(at, k.key.passed), k.earliest))
	return &e.value, nil
}

// leave applies what a call did to the current key.
func (k *keyed[T]) leave(p place) {
	if k.key.deleted {
		k.delete(p)
	} else if k.key.moved {
		k.reschedule(p)
	}
}

// delete removes a key that was touched in this epoch.
func (k *keyed[T]) delete(p place) {
	e := k.entry(p)
	var zero T
	e.value, e.mark = zero, e.mark|dead
	if k.scheduled {
		k.tables[p.table].schedules[p.id] = schedule{}
		k.reschedule(p)
	}
	if e.size == 0 { // No file knows of it.
		k.vacate(p)
	}
}

func (k *keyed[T]) vacate(p place) {
	t := &k.tables[p.table]
	t.remove(p.id, batch.HashKey(t.key(k.entry(p))))
}

// next returns the time of the first thing that is to happen to a key on a clock.
func (k *keyed[T]) next(s *schedule, c Clock) meta.Time {
	// Less one, NoTime is the latest of times.
	next := min(s.first[c]-1, k.expiry(s, c)-1)
	if c == ProcessingTime {
		next = min(next, s.output-1)
	}
	return next + 1
}

func (k *keyed[T]) expiry(s *schedule, c Clock) meta.Time {
	if c != k.ExpireClock || k.ExpireAfter == 0 || s.touched == meta.NoTime || c == ProcessingTime && k.key.Ended() {
		return meta.NoTime
	}
	return s.touched.Add(k.ExpireAfter)
}

func (k *keyed[T]) reschedule(p place) {
	t := &k.tables[p.table]
	for c := range Clock(clocks) {
		t.agendas[c].set(p.id, k.next(&t.schedules[p.id], c))
		k.agendas[c].set(p.table, t.agendas[c].first().at)
	}
}

func (k *keyed[T]) Advance(watermark meta.Time, now time.Time) error {
	key := &k.key
	key.time[ProcessingTime] = meta.TimeOf(now)
	if key.Ended() || k.spoiled != nil {
		return k.spoiled
	}
	key.time[EventTime] = max(key.time[EventTime], watermark)
	err := k.fire(EventTime, key.time[EventTime])
	if key.passed = key.time[EventTime]; err != nil {
		return err
	}
	return k.fire(ProcessingTime, key.time[ProcessingTime])
}

func (k *keyed[T]) due(c Clock, until meta.Time) bool {
	at := k.agendas[c].first().at
	return at != meta.NoTime && at <= until
}

// fire does what is due on a clock, in order of time.
func (k *keyed[T]) fire(c Clock, until meta.Time) error {
	for n := 1; k.due(c, until); n++ {
		if n%1024 == 0 && k.ctx.Err() != nil {
			return k.ctx.Err()
		}
		first := k.agendas[c].first()
		if err := k.fireOne(place{first.id, k.tables[first.id].agendas[c].first().id}, c, first.at); err != nil {
			return err
		}
	}
	return nil
}

func (k *keyed[T]) fireOne(p place, c Clock, at meta.Time) error {
	s, eventTime := &k.tables[p.table].schedules[p.id], meta.NoTime
	if k.next(s, c) != at { // The end of input has called off its expiry.
		k.reschedule(p)
		return nil
	}
	if c == EventTime {
		eventTime = at
	}
	value, err := k.enter(p, eventTime)
	switch key := &k.key; {
	case err != nil:
		return err
	case s.first[c] == at:
		if key.moved = s.cancel(c, at); k.Timer != nil {
			err = k.Timer(key, value, Timer{c, at.Std()}, k.out)
		}
	case s.tuples > 0 || s.output != meta.NoTime:
		err = k.output(value) // If the key is to expire, that comes round next.
	default:
		if key.deleted = true; k.Expire != nil {
			err = k.Expire(key, value, k.out)
		}
	}
	k.leave(p)
	return err
}

func (k *keyed[T]) Due() time.Time {
	switch key := &k.key; {
	case key.Ended():
		return time.Time{}
	case k.due(EventTime, key.time[EventTime]):
		return key.Now()
	}
	return k.agendas[ProcessingTime].first().at.Std()
}

func (k *keyed[T]) Finish() error {
	if k.spoiled != nil {
		return k.spoiled
	}
	k.key.time[EventTime] = meta.EndOfTime
	for k.due(EventTime, meta.EndOfTime) || k.due(ProcessingTime, meta.EndOfTime) {
		for _, c := range []Clock{EventTime, ProcessingTime} {
			if err := k.fire(c, meta.EndOfTime); err != nil {
				return err
			}
		}
	}
	if k.Element.Finish == nil && k.Output == nil {
		return nil
	}
	for i := range k.tables {
		for id := range k.tables[i].entries {
			if err := cmp.Or(k.ctx.Err(), k.finish(place{uint32(i), uint32(id)})); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *keyed[T]) finish(p place) error {
	if !k.entry(p).mark.live() || k.Element.Finish == nil && k.tables[p.table].schedules[p.id].tuples == 0 {
		return nil
	}
	value, err := k.enter(p, meta.NoTime)
	if err != nil {
		return err
	}
	if err = k.output(value); err == nil && !k.key.deleted && k.Element.Finish != nil {
		err = k.Element.Finish(&k.key, value, k.out)
	}
	k.leave(p)
	return err
}

func (k *keyed[T]) Close() error {
	k.archive.close()
	return nil
}
