package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

const (
	// A read takes as many entries as would make readBytes, going by the last.
	maxRead, readBytes = 1000, 4 << 20
	// maxEntry bounds the names and values of an entry.
	maxEntry = 8 << 20
	// poll is the longest that a read blocks, and the wait after an error.
	poll = 500 * time.Millisecond
)

// Spout returns a logged spout that follows a stream, and declares its own fields.
// It takes each entry once, and neither removes entries nor joins a consumer
// group. Only its first task reads.
func Spout(s Source) topology.Spout { return spout{s.run, s} }

type spout struct {
	topology.Logged
	source Source
}

func (s spout) Declare(spec *topology.SpoutSpec) { spec.Emits(s.source.Emits()...).Endless() }

func (s Source) picked() []string {
	if len(s.Fields) == 0 {
		return []string{topology.Rest}
	}
	return s.Fields
}

// Emits returns the fields of the source's records.
func (s Source) Emits() []string {
	if s.IDField == "" {
		return s.picked()
	}
	return append(slices.Clone(s.picked()), s.IDField)
}

// A position is the last entry that was read, and how many the stream had been
// given up to there. As a cursor it is text: "1700000000000-3 42".
type position struct {
	id    string
	count int64
}

func (p position) appendTo(buf []byte) []byte {
	return strconv.AppendInt(append(append(buf, p.id...), ' '), p.count, 10)
}

func parsePosition(cursor []byte) (p position, err error) {
	var id [2]uint64
	if _, err := fmt.Sscanf(string(cursor), "%d-%d %d", &id[0], &id[1], &p.count); err != nil {
		return p, fmt.Errorf("the stored position %.40q is not one in a Redis stream; give the spout another name to start afresh", cursor)
	}
	p.id = fmt.Sprintf("%d-%d", id[0], id[1])
	return p, nil
}

// after reports whether one entry's id is later than another's.
func after(a, b string) bool {
	var x, y [2]uint64
	_, _ = fmt.Sscanf(a, "%d-%d", &x[0], &x[1]) // Redis made them.
	_, _ = fmt.Sscanf(b, "%d-%d", &y[0], &y[1])
	return slices.Compare(x[:], y[:]) > 0
}

// A reader is the spout's first task.
type reader struct {
	Source
	client *goredis.Client
	out    *topology.Source
	picker *format.Picker
	values []topology.Value
	cursor []byte
	// at has no id until the stream has first been seen.
	at    position
	limit int64
}

func (s Source) run(ctx context.Context, out *topology.Source) error {
	if err := s.Validate(); err != nil || out.Task().Index() > 0 {
		return err
	}
	r := &reader{Source: s, out: out, picker: format.NewPicker(s.picked()), values: make([]topology.Value, len(s.Emits())), limit: 16}
	var err error
	if cursor := out.Cursor(); cursor != nil {
		if r.at, err = parsePosition(cursor); err != nil {
			return err
		}
	}
	if r.client, err = connect(s.URL); err != nil {
		return err
	}
	defer r.client.Close()
	defer context.AfterFunc(ctx, func() { r.client.Close() })() // Only this interrupts a call.
	for ctx.Err() == nil {
		begun := r.at.id != ""
		entries, err := r.read(ctx)
		if !begun && r.at.id != "" && s.Latest { // Or a restart would begin at the end again.
			if err := out.At(r.at.appendTo(nil)).Skip(); err != nil {
				return err
			}
		}
		if err != nil {
			out.Behind()
			out.Task().Report(fmt.Errorf("read the Redis stream %s: %w", s.Stream, err))
			select {
			case <-time.After(poll):
			case <-ctx.Done():
			}
		} else if err := r.emit(entries); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// read returns the next entries, or waits a while for some and returns none. It does
// not wait when it has only just found where to begin.
func (r *reader) read(ctx context.Context) ([]goredis.XMessage, error) {
	tx, begun := r.client.TxPipeline(), r.at.id != ""
	exists, info := tx.Exists(ctx, r.Stream), tx.XInfoStream(ctx, r.Stream)
	next := tx.XRangeN(ctx, r.Stream, "("+cmp.Or(r.at.id, "0-0"), "+", r.limit)
	_, err := tx.Exec(ctx)
	switch {
	case exists.Err() == nil && exists.Val() == 0:
		r.at = position{id: cmp.Or(r.at.id, "0-0")}
	case err != nil:
		return nil, err
	case !begun && (r.Latest || len(next.Val()) == 0):
		r.at = position{info.Val().LastGeneratedID, info.Val().EntriesAdded}
	default:
		if r.noteTrimming(info.Val()); len(next.Val()) > 0 {
			return next.Val(), nil
		}
		r.at.count = info.Val().EntriesAdded
	}
	if !begun {
		return nil, nil
	}
	r.out.CaughtUp()
	err = r.client.XRead(ctx, &goredis.XReadArgs{Streams: []string{r.Stream, r.at.id}, Count: 1, Block: poll}).Err()
	if errors.Is(err, goredis.Nil) {
		err = nil
	}
	return nil, err
}

// noteTrimming reports the entries that were removed before they could be read.
func (r *reader) noteTrimming(info *goredis.XInfoStream) {
	removed := info.EntriesAdded - info.Length
	if removed <= r.at.count || info.Length > 0 && !after(info.FirstEntry.ID, r.at.id) {
		return
	}
	if r.at.id != "" {
		r.out.Task().Report(fmt.Errorf("%d entries after %s were removed from the Redis stream %s before they were read", removed-r.at.count, r.at.id, r.Stream))
	}
	r.at.count = removed
}

func (r *reader) emit(entries []goredis.XMessage) error {
	for _, entry := range entries {
		clear(r.values)
		r.picker.Start(r.values[:len(r.picked())])
		size := 1
		for _, name := range slices.Sorted(maps.Keys(entry.Values)) { // The client has lost their order.
			text, _ := entry.Values[name].(string)
			r.picker.Set(name, topology.String(text))
			size += len(name) + len(text) + 10 // With their lengths.
		}
		if r.picker.Finish(); r.IDField != "" {
			r.values[len(r.values)-1] = topology.String(entry.ID)
		}
		r.at, r.limit = position{entry.ID, r.at.count + 1}, int64(min(max(readBytes/size, 1), maxRead))
		r.cursor = r.at.appendTo(r.cursor[:0])
		var err error
		if size > maxEntry+1<<10 {
			err = r.out.At(r.cursor).Reject(fmt.Errorf("the entry %s of the Redis stream %s is larger than 8 MiB", entry.ID, r.Stream), entry.ID)
		} else {
			err = r.out.At(r.cursor).Emit(r.values...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
