package flow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// A Pipe carries one channel's messages. One goroutine uses it at a time.
type Pipe interface {
	// Ready waits at most patience for Send to be able to return at once.
	Ready(patience time.Duration) bool
	// Send copies the batch once there is credit for it, and returns the size at
	// which to send the next. It refuses a batch only on a full back edge.
	Send(seed uint64, body []byte) (limit int, ok bool)
	// Flush says that the sender has run out of input.
	Flush()
	// Mark sends a mark behind the batches sent so far.
	Mark(mark batch.Mark, value uint64)
}

// A Subscriber is a bolt that receives a stream.
type Subscriber struct {
	Origin *Origin
	// Tasks are the bolt's tasks, whose ids are consecutive, and Pipes lead to them.
	Tasks []meta.TaskID
	Pipes []Pipe
	// Unmarked means that no marks go this way.
	Unmarked bool

	Grouping grouping.Kind
	Picker   grouping.Picker
	Key      batch.Key
	// Choose is the user's function, for a custom grouping.
	Choose func(*Tuple) []meta.TaskID

	byFields bool
	keyed    bool
	single   bool // Picker decides
	channels []channel
}

// channel returns the channel to a task, or nil if it is not the subscriber's.
func (s *Subscriber) channel(task meta.TaskID) *channel {
	if i := int(task - s.Tasks[0]); i >= 0 && i < len(s.channels) {
		return &s.channels[i]
	}
	return nil
}

// A channel is the batch being built for one target.
type channel struct {
	batch.Builder
	// stamp is the outbox's stamp when the batch's anchors were last set.
	stamp uint64
	limit int
	// dirty means that the channel is listed for the next flush.
	dirty  bool
	target meta.TaskID
	pipe   Pipe
	sub    *Subscriber
	_      cpu.CacheLinePad
}

// A Stream is one output of a task.
type Stream struct {
	Name        string
	Fields      []string
	Subscribers []*Subscriber
	// Tap, if set, holds nil while nobody watches the stream.
	Tap *atomic.Pointer[Tap]
	// Total, if set, gains emitted at each flush.
	Total *atomic.Uint64
	// plain marks the default stream, unless it is direct.
	plain bool

	// Other goroutines read the rest for each record.
	_       cpu.CacheLinePad
	emitted uint64
	_       cpu.CacheLinePad
}

// A Tap sees a tuple's encoded values, and must not keep them.
type Tap func(sender meta.TaskID, values []byte, at meta.Time)

func (s *Stream) direct() bool {
	return len(s.Subscribers) > 0 && s.Subscribers[0].Grouping == grouping.Direct
}

// Streams are a task's outputs. They do not change, so any goroutine may Find.
type Streams []*Stream

// Find returns the stream for an emit, or says what is wrong with the emit. The
// empty name is the default stream, and direct is 0 unless the emit names a task.
func (streams Streams) Find(name string, direct meta.TaskID, values, bytes int) (*Stream, error) {
	if len(streams) > 0 && streams[0].plain && name == "" && direct == 0 && values == len(streams[0].Fields) && bytes <= batch.MaxTuple {
		return streams[0], nil
	}
	return streams.find(cmp.Or(name, meta.DefaultStream), direct, values, bytes)
}

func (streams Streams) find(name string, direct meta.TaskID, values, bytes int) (*Stream, error) {
	i := slices.IndexFunc(streams, func(s *Stream) bool { return s.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("emit on the stream %q, which the component does not declare", strings.Clone(name))
	}
	s := streams[i]
	switch {
	case values != len(s.Fields):
		return nil, fmt.Errorf("emit of %d values on the stream %q, which has %d fields (%s)", values, s.Name, len(s.Fields), strings.Join(s.Fields, ", "))
	case bytes > batch.MaxTuple:
		return nil, fmt.Errorf("emit of %d bytes on the stream %q: a tuple holds at most 8 MiB", bytes, s.Name)
	case direct == 0 && s.direct():
		return nil, fmt.Errorf("emit without a task on the stream %q, whose subscribers are direct", s.Name)
	case direct != 0 && !(s.direct() && slices.ContainsFunc(s.Subscribers, func(sub *Subscriber) bool { return sub.channel(direct) != nil })):
		return nil, fmt.Errorf("emit to task %d, which has no direct subscription to the stream %q", direct, s.Name)
	}
	return s, nil
}

// Emit routes a tuple to the subscribers of a stream that Find returned, under
// the current anchors. It blocks while a full batch waits for credit.
func (o *Outbox) Emit(s *Stream, direct meta.TaskID, values []byte) {
	o.Emitted++
	s.emitted++
	if s.Tap != nil && s.Tap.Load() != nil {
		o.tap(s, values)
	}
	for _, sub := range s.Subscribers {
		if sub.byFields { // The commonest case, with no call to the picker.
			o.put(&sub.channels[grouping.ShardOf(sub.Key.Hash(values)).Owner(len(sub.channels))], values)
			continue
		}
		if !sub.single {
			o.spread(sub, direct, values)
			continue
		}
		var hash uint64
		if sub.keyed {
			hash = sub.Key.Hash(values)
		}
		o.put(&sub.channels[sub.Picker.Pick(hash)], values)
	}
}

func (o *Outbox) tap(s *Stream, values []byte) {
	if tap := s.Tap.Load(); tap != nil {
		(*tap)(o.task, values, o.anchors.Time)
	}
}

// spread routes a tuple for the groupings that need no picker.
func (o *Outbox) spread(sub *Subscriber, direct meta.TaskID, values []byte) {
	switch sub.Grouping {
	case grouping.All:
		for i := range sub.channels {
			o.put(&sub.channels[i], values)
		}
	case grouping.Direct:
		if ch := sub.channel(direct); ch != nil {
			o.put(ch, values)
		}
	default:
		o.view = Tuple{origin: sub.Origin, sender: o.task, values: o.views.copy(values), anchors: batch.Anchors{Time: o.anchors.Time}}
		for _, task := range sub.Choose(&o.view) {
			ch := sub.channel(task)
			if ch == nil {
				panic(fmt.Sprintf("a custom grouping chose task %d, which is not one of %v", task, sub.Tasks))
			}
			o.put(ch, values)
		}
	}
}

// anchor gives a channel's next tuple the current anchors. One must follow at once.
func (o *Outbox) anchor(ch *channel) {
	ch.stamp = o.stamp
	ch.Anchor(&o.anchors)
	if !ch.dirty {
		ch.dirty = true
		o.dirty = append(o.dirty, ch)
	}
}

func (o *Outbox) put(ch *channel, values []byte) {
	if ch.stamp != o.stamp {
		o.anchor(ch)
	}
	o.xor ^= ch.Add(values)
	if o.noted != nil {
		*o.noted = append(*o.noted, ch.target)
	}
	if len(ch.Body) >= ch.limit {
		o.send(ch)
	}
}

// An arena makes immutable copies without an allocation for each.
type arena struct{ strings.Builder }

func (a *arena) copy(b []byte) string {
	if a.Cap()-a.Len() < len(b) {
		a.Reset()
		a.Grow(max(len(b), 32<<10))
	}
	a.Write(b)
	return a.String()[a.Len()-len(b):]
}
