package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// IDHeader is the header in which each message has an id that is the same whenever
// it is sent again, for consumers that also read aborted transactions.
const IDHeader = "spate-id"

// An Output says where and how to write.
type Output struct {
	Cluster
	Topic string
	// Format writes a message's value. It is format.JSONL by default.
	Format format.Writable
	// Fields are the members to write; see format.NewWriter.
	Fields []string
	// Key, if set, names the member that is the message's key and picks its partition.
	Key string
}

// Validate reports what is wrong with the settings, without connecting.
func (out Output) Validate() error {
	errs := []error{out.validate()}
	if out.Topic == "" {
		errs = append(errs, errors.New("the topic's name is missing"))
	}
	if _, ok := out.Format.(format.Tabular); ok && len(out.Fields) == 0 {
		errs = append(errs, errors.New("messages have no header, so this format needs a list of the fields to write"))
	}
	return errors.Join(errs...)
}

// Sink returns a bolt that publishes each tuple once it is committed. A consumer
// that reads committed messages sees it exactly once. A message that the topic
// would refuse is a dead letter.
func Sink(out Output) topology.Bolt {
	if out.Format == nil {
		out.Format = format.JSONL{}
	}
	return topology.Derived(func(inputs []topology.Input) topology.Derivation {
		d := topology.Derivation{Bolt: state.Sink{Open: out.open, Rejects: true}.Bolt()}
		if err := out.Validate(); err != nil {
			d.Mistakes = append(d.Mistakes, err)
		}
		for _, in := range inputs {
			if out.Key != "" && in.Lacks(out.Key) != nil && !slices.Contains(in.Fields, topology.Rest) {
				d.Mistakes = append(d.Mistakes, in.Lacks(out.Key))
			}
		}
		return d
	})
}

func (out Output) open(task *topology.Task) (state.Publisher, error) {
	w, producers := format.NewWriter(out.Format, out.Fields), map[int]*producer{}
	return state.Publisher{
		Encode: func(buf []byte, in *topology.Tuple) ([]byte, error) {
			members := w.Members(in)
			buf, err := w.AppendMembers(out.appendKey(buf, members), members)
			return buf, topology.Reject(err)
		},
		Publish: func(ctx context.Context, b *state.Batch) error {
			if producers[b.Part] == nil {
				producers[b.Part] = &producer{Output: out, task: task, id: fmt.Sprintf("spate-%s-%s-%s-%d", task.Graph.Name, task.Topology(), task.Component(), b.Part)}
			}
			if err := producers[b.Part].publish(ctx, b); err != nil {
				return fmt.Errorf("%s, topic %q: %w", out.name(), out.Topic, err)
			}
			return nil
		},
		Close: func() error {
			for _, p := range producers {
				p.close()
			}
			return nil
		},
	}, nil
}

// A row is a message as it is held in a checkpoint:
//
//	uvarint length of the key plus 1, or 0 for none; the key; the value
func (out Output) appendKey(buf []byte, members []format.Member) []byte {
	i := slices.IndexFunc(members, func(m format.Member) bool { return m.Name == out.Key })
	if out.Key == "" || i < 0 || members[i].Value.IsNull() {
		return append(buf, 0)
	}
	var key string
	switch v := members[i].Value; v.Kind() {
	case topology.KindBytes:
		key = string(v.Bytes())
	case topology.KindTime:
		key = v.Time().Format(time.RFC3339Nano)
	default:
		key = v.String()
	}
	return append(binary.AppendUvarint(buf, uint64(len(key))+1), key...)
}

func decodeRow(row []byte) (r kgo.Record, err error) {
	size, n := binary.Uvarint(row)
	if n <= 0 || size > uint64(len(row)-n)+1 {
		return r, errors.New("the stored message is damaged")
	}
	if r.Value = row[n:]; size > 0 {
		r.Key, r.Value = r.Value[:size-1], r.Value[size-1:]
	}
	return r, nil
}
