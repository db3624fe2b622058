package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/trial/tap"
	"github.com/spate-stream/spate/topology"
)

// An Input says which topics to read, and how.
type Input struct {
	Cluster
	Topics []string
	// Group, if set, is a consumer group. Its offsets say where a new topology starts,
	// and follow that topology's checkpoints. No other consumer may be in it.
	Group string
	// Latest starts a topic for which the group has no offsets at its end.
	Latest bool
	// Bounded ends the input where the partitions end when the spout starts.
	Bounded bool
	// Format reads a message's value. It is format.JSONL by default.
	Format format.Format
	// Fields are the members to emit; see format.Select.
	Fields []string
	// Meta adds fields after those.
	Meta Meta
}

// Meta names fields for what Kafka knows of a message. One with no name is left out.
// A key or a header is a string if it is UTF-8, and bytes if not.
type Meta struct{ Key, Time, Topic, Partition, Offset, Headers string }

// A metaField reads one of Meta's fields.
type metaField struct {
	name string
	read func(r *kgo.Record, key string) topology.Value
}

func (m Meta) fields() []metaField {
	return slices.DeleteFunc([]metaField{
		{m.Key, func(r *kgo.Record, key string) topology.Value { return textOrBytes(r.Key, key) }},
		{m.Time, func(r *kgo.Record, _ string) topology.Value { return topology.Time(r.Timestamp) }},
		{m.Topic, func(r *kgo.Record, _ string) topology.Value { return topology.String(r.Topic) }},
		{m.Partition, func(r *kgo.Record, _ string) topology.Value { return topology.Int(r.Partition) }},
		{m.Offset, func(r *kgo.Record, _ string) topology.Value { return topology.Int(r.Offset) }},
		{m.Headers, readHeaders},
	}, func(f metaField) bool { return f.name == "" })
}

func textOrBytes(b []byte, text string) topology.Value {
	if b == nil {
		return topology.Null()
	}
	if utf8.Valid(b) {
		return topology.String(text)
	}
	return topology.Bytes(b)
}

func readHeaders(r *kgo.Record, _ string) topology.Value {
	headers := make(map[string]topology.Value, len(r.Headers))
	for _, h := range r.Headers {
		headers[h.Key] = textOrBytes(h.Value, string(h.Value))
	}
	return topology.Map(headers)
}

// resolve fills in the defaults, and checks the result.
func (in Input) resolve() (_ Input, err error) {
	if in.Format == nil {
		in.Format = format.JSONL{}
	}
	if in.Fields, err = format.Select(in.Format, in.Fields); err == nil {
		_, err = format.NewDecoder(in.Format, in.Fields)
	}
	errs := []error{in.validate(), err}
	if in.Topics = slices.Compact(slices.Sorted(slices.Values(in.Topics))); len(in.Topics) == 0 || in.Topics[0] == "" {
		errs = append(errs, errors.New("a topic's name is missing"))
	}
	if in.Latest && in.Group == "" {
		errs = append(errs, errors.New("starting at the latest offsets needs a group, in which to note where that was"))
	}
	for _, f := range in.Meta.fields() {
		if slices.Contains(in.Fields, f.name) {
			errs = append(errs, fmt.Errorf("the field %q is named twice", f.name))
		}
	}
	return in, errors.Join(errs...)
}

// Validate reports what is wrong with the settings, without connecting.
func (in Input) Validate() error {
	_, err := in.resolve()
	return err
}

// Emits returns the fields of the input's records.
func (in Input) Emits() []string {
	in, _ = in.resolve()
	fields := slices.Clone(in.Fields)
	for _, f := range in.Meta.fields() {
		fields = append(fields, f.name)
	}
	return fields
}

// Spout returns a seekable spout whose tasks share the topics' partitions. It reads
// committed messages only. One that cannot be parsed is a dead letter.
func Spout(in Input) topology.Spout {
	in, err := in.resolve()
	var reached atomic.Bool
	return spout{in: in, Seekable: func(ctx context.Context, out *topology.Source) error {
		if err != nil {
			return err
		}
		in := in
		if tap.Active() && in.Group != "" { // Both runs must read the same, and leave the real group alone.
			in.Group, in.Latest = "spate-chaos-"+out.Task().Topology(), false
		}
		if err := in.run(ctx, out, &reached); err != nil {
			return fmt.Errorf("%s: %w", in.name(), err)
		}
		return nil
	}}
}

type spout struct {
	topology.Seekable
	in Input
}

func (s spout) Declare(spec *topology.SpoutSpec) {
	spec.Emits(s.in.Emits()...)
	if !s.in.Bounded {
		spec.Endless()
	}
}

// A message is a record with its key and value as text.
type message struct {
	*kgo.Record
	key, value string
}

// messagesOf copies the records' text into one string, which values can point into.
func messagesOf(records []*kgo.Record) []message {
	size := 0
	for _, r := range records {
		size += len(r.Key) + len(r.Value)
	}
	var all strings.Builder
	all.Grow(size)
	text := func(b []byte) string {
		all.Write(b)
		return all.String()[all.Len()-len(b):]
	}
	messages := make([]message, len(records))
	for i, r := range records {
		messages[i] = message{r, text(r.Key), text(r.Value)}
	}
	return messages
}

// A decoder turns messages into the values of tuples.
type decoder struct {
	values *format.Decoder
	width  int
	meta   []metaField
	// deletions means that a message with no value is worth emitting, for its key.
	deletions bool
}

func (in Input) newDecoder() (decoder, error) {
	values, err := format.NewDecoder(in.Format, in.Fields)
	return decoder{values, len(in.Fields), in.Meta.fields(), in.Meta.Key != ""}, err
}

// decode appends a message's values. Its error is as for format.Decoder.
func (d decoder) decode(values []topology.Value, m message) ([]topology.Value, error) {
	switch {
	case m.Value != nil:
		parsed, err := d.values.Decode(strings.TrimSuffix(strings.TrimSuffix(m.value, "\n"), "\r"))
		if err != nil {
			return values, err
		}
		values = append(values, parsed...)
	case d.deletions:
		values = append(values, make([]topology.Value, d.width)...)
	default:
		return values, format.ErrSkip
	}
	for _, f := range d.meta {
		values = append(values, f.read(m.Record, m.key))
	}
	if len(d.meta) > 0 && !format.Fits(values) {
		return values, errors.New("the message takes more than 8 MiB with its key and headers")
	}
	return values, nil
}
