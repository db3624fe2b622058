package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/spate-stream/spate/connector/internal/lanes"
	"github.com/spate-stream/spate/connector/internal/row"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

const (
	// lanesKey names the hash that has the number of each lane's last batch. It also
	// starts the name of each part's list of lanes, oldest first.
	lanesKey = "spate:lanes"
	// maxFields is about the most that Lua can pass to one command.
	maxFields = 3900
	// batchRows is small, because Redis serves nobody else while a script runs.
	batchRows = 1000
)

// script writes a batch and raises its lane's number, both or neither. So a batch
// that comes again, after a crash or from an owner that has been replaced, changes nothing.
//
//	KEYS  lanesKey, the part's list of lanes, then each row's key
//	ARGV  lane, number, kind, limit, lanes to keep; then for each row a count and so many strings
//
// Redis does not undo a script that fails. What can fail here, for want of memory
// or permission or for a key's type, fails by the first row.
var script = goredis.NewScript(`
local lane, number, kind, limit = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local last = redis.call('HGET', KEYS[1], lane) or '0'
if tonumber(last) >= tonumber(number) then return 0 end
if redis.call('HSET', KEYS[1], lane, last) == 1 and redis.call('RPUSH', KEYS[2], lane) > tonumber(ARGV[5]) then
	redis.call('HDEL', KEYS[1], redis.call('LPOP', KEYS[2]))
end
local at = 6
for i = 3, #KEYS do
	local key, from, to = KEYS[i], at + 1, at + tonumber(ARGV[at])
	at = to + 1
	if kind == 'stream' and limit == '0' then
		redis.call('XADD', key, '*', unpack(ARGV, from, to))
	elseif kind == 'stream' then
		redis.call('XADD', key, 'MAXLEN', '~', limit, '*', unpack(ARGV, from, to))
	elseif from > to then
		redis.call('DEL', key)
	else
		if kind == 'string' then
			redis.call('SET', key, ARGV[to])
		else
			redis.call('DEL', key)
			redis.call('HSET', key, unpack(ARGV, from, to))
		end
		if limit ~= '0' then redis.call('PEXPIRE', key, limit) end
	end
end
redis.call('HSET', KEYS[1], lane, number)
return 1`)

// A sink's rows start with a member whose name is the key.
type sink struct {
	url func() (string, error)
	// kind is "stream", "string" or "hash", and limit is a length or milliseconds.
	kind   string
	limit  int64
	fields []string
	append row.AppendFunc
	// lanesOf is set once a task has opened it.
	lanesOf string
}

func (s sink) bolt(invalid error, needs []string) topology.Bolt {
	return topology.Derived(func(inputs []topology.Input) topology.Derivation {
		held := state.Sink{Open: s.open, BatchRows: batchRows, Settings: map[string]string{"kind": s.kind}}
		return topology.Derivation{Bolt: held.Bolt(), Mistakes: row.Mistakes(invalid, inputs, needs...)}
	})
}

func (s sink) open(task *topology.Task) (state.Publisher, error) {
	client, err := connect(s.url)
	if err != nil {
		return state.Publisher{}, err
	}
	s.lanesOf = lanes.Of(task)
	context.AfterFunc(task.Context(), func() { client.Close() }) // Only this interrupts a call.
	publish := func(ctx context.Context, b *state.Batch) error { return s.publish(ctx, client, b) }
	return state.Publisher{Encode: row.Encoder(s.append, s.fields), Publish: publish}, nil
}

func (s sink) publish(ctx context.Context, client *goredis.Client, b *state.Batch) error {
	keys := []string{lanesKey, fmt.Sprint(lanesKey, ":", s.lanesOf, b.Part)}
	args := []any{b.Lane, b.Seq, s.kind, s.limit, lanes.Kept}
	for _, encoded := range b.Rows {
		count := len(args)
		for name, v := range row.Members(encoded) {
			if len(args) == count {
				keys, args = append(keys, name), append(args, nil)
			} else {
				args = append(args, name, text(v))
			}
		}
		args[count] = len(args) - count - 1
	}
	if err := script.Run(ctx, client, keys, args...).Err(); err != nil {
		return fmt.Errorf("write to Redis: %w", err)
	}
	return nil
}

// text returns strings and bytes as they are, a time in RFC 3339, and the rest as JSON.
func text(v topology.Value) string {
	switch v.Kind() {
	case topology.KindBytes:
		return string(v.Bytes())
	case topology.KindTime, topology.KindFloat:
		return strings.Trim(v.String(), `"`)
	}
	return v.String()
}

// appendRow appends a key and the members that are not null and not skipped.
func appendRow(buf []byte, key string, record []format.Member, skip func(name string) bool) (_ []byte, fields int, err error) {
	if key == lanesKey || strings.HasPrefix(key, lanesKey+":") {
		return buf, 0, fmt.Errorf("the key %s is Spate's own", key)
	}
	buf = row.Append(buf, key, topology.Null())
	for _, m := range record {
		if !m.Value.IsNull() && !skip(m.Name) {
			buf = row.Append(buf, m.Name, m.Value)
			fields++
		}
	}
	if fields > maxFields {
		err = fmt.Errorf("the tuple has %d fields, and at most %d can be written", fields, maxFields)
	}
	return buf, fields, err
}

// StreamSink returns a bolt that adds an entry for each tuple, once a checkpoint
// that holds it is committed. Null fields are left out.
func StreamSink(s Stream) topology.Bolt {
	return sink{url: s.URL, kind: "stream", limit: s.MaxLen, fields: s.Fields, append: s.appendRow}.bolt(s.Validate(), s.Fields)
}

func (s Stream) appendRow(buf []byte, record []format.Member) ([]byte, error) {
	buf, fields, err := appendRow(buf, s.Stream, record, func(string) bool { return false })
	if err == nil && fields == 0 {
		err = errors.New("every field is null, and an entry cannot be empty")
	}
	return buf, err
}

// KeySink returns a bolt that replaces a key for each tuple, once a checkpoint that
// holds it is committed. A tuple with nothing to store but nulls deletes its key.
func KeySink(k Keys) topology.Bolt {
	s, needs := sink{url: k.URL, kind: "hash", limit: k.TTL.Milliseconds(), append: k.appendRow}, k.Key
	if k.Value != "" {
		s.kind, needs = "string", append(slices.Clone(needs), k.Value)
	}
	return s.bolt(k.Validate(), needs)
}

var escapeColons = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

func (k Keys) appendRow(buf []byte, record []format.Member) ([]byte, error) {
	var key strings.Builder
	key.WriteString(k.Prefix)
	for n, field := range k.Key {
		i := slices.IndexFunc(record, func(m format.Member) bool { return m.Name == field })
		switch {
		case i < 0 || record[i].Value.IsNull():
			return buf, fmt.Errorf("the key's field %q is null", field)
		case n == len(k.Key)-1:
			key.WriteString(text(record[i].Value))
		case record[i].Value.Kind() == topology.KindTime: // Its colons are always the same two.
			key.WriteString(text(record[i].Value) + ":")
		default: // Otherwise a:b and c would have the key of a and b:c.
			key.WriteString(escapeColons.Replace(text(record[i].Value)) + ":")
		}
	}
	buf, _, err := appendRow(buf, key.String(), record, func(name string) bool {
		if k.Value != "" {
			return name != k.Value
		}
		return slices.Contains(k.Key, name)
	})
	return buf, err
}
