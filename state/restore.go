package state

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statecodec"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/topology"
)

// maxRestorers bounds the goroutines that restore one task.
const maxRestorers = 4

func open[T any](env flow.Env, kind meta.StateKind, e Element[T], format format[T], wards *wards) (flow.Operator, error) {
	shards := env.Task.Self.Shards()
	k := &keyed[T]{
		Element: e, ctx: env.Task.Ctx, out: (*topology.Emitter)(env.Out), keyless: kind == meta.Keyless,
		scheduled: e.Timer != nil || e.Output != nil || e.ExpireAfter > 0,
		shards:    shards, tables: make([]table[T], shards.High-shards.Low),
		encoder: encoder[T]{format: format, detach: statecodec.Detacher[T](), rows: Rows{width: len(e.ViewFields)}},
		wards:   wards, ward: wards.change(env.Task, func(*ward) {}),
		key: Key{
			task: env.Task, out: env.Out, passed: env.From.Watermark, late: env.From.Late,
			timed: [clocks]bool{ProcessingTime: e.Timer != nil, EventTime: e.Timer != nil && e.EventTime},
			time:  [clocks]meta.Time{ProcessingTime: meta.TimeOf(env.Task.Clock()), EventTime: env.From.Watermark},
		},
	}
	if env.From.Finished {
		k.key.time[EventTime] = meta.EndOfTime
	}
	edges := env.Task.Graph.Edges
	if i := slices.IndexFunc(edges, func(e meta.Edge) bool { return e.To == env.Task.Self.Component.Name }); i >= 0 && !k.keyless {
		k.key.fields = edges[i].Fields
	}
	k.beginEpoch()

	header := statefile.Header{Key: k.key.fields, Value: format.shape, View: e.ViewFields}
	files, err := statefile.Open(k.ctx, env.Store.Read, env.From.Files)
	if err != nil {
		return nil, err
	}
	live, err := k.restore(env.Store.Read, files, header)
	if err != nil {
		return nil, fmt.Errorf("restore state: %w", err)
	}
	k.archive = &archive{
		crew: newCrew(env), store: env.Store, header: header, shards: shards, wake: env.Wake,
		deliveries: make(chan delivery, len(k.tables)+1), runs: statefile.Runs(files), live: live,
	}
	k.archive.start(k.archive.run)
	return k, nil
}

// A restorer fills some of a task's tables. Several work at once.
type restorer[T any] struct {
	*keyed[T]
	decoders map[*statefile.File]func(string, *T) error
	// rewrite means that the files have another header than new ones will, and so
	// cannot be merged with them. Every key then counts as changed, and the first
	// checkpoint replaces them all.
	rewrite bool

	live int64
	last *table[T]
}

// restore fills the tables, and returns the size of their records.
func (k *keyed[T]) restore(read statefile.Read, files []*statefile.File, header statefile.Header) (int64, error) {
	model := restorer[T]{keyed: k, decoders: map[*statefile.File]func(string, *T) error{}}
	for _, f := range files {
		if f.Held || len(f.Key) != len(header.Key) {
			return 0, fmt.Errorf("it was stored by another kind of bolt, or with a key of %d fields and not %d", len(f.Key), len(header.Key))
		}
		decode, err := k.format.decoder(f.Value)
		if err != nil {
			return 0, err
		}
		model.decoders[f], model.rewrite = decode, model.rewrite || !f.Same(header)
	}

	var live atomic.Int64
	group, ctx := errgroup.WithContext(k.ctx)
	n := min(maxRestorers, runtime.GOMAXPROCS(0))
	bound := func(i int) grouping.Shard { return k.shards.Low + grouping.Shard(i*len(k.tables)/n) }
	for i := range n {
		group.Go(func() error {
			r := model
			defer func() { live.Add(r.live) }()
			return flow.Catch(func() error {
				return statefile.Scan(ctx, read, files, meta.Shards{Low: bound(i), High: bound(i + 1)}, r.add)
			})
		})
	}
	err := group.Wait()
	for i := range k.tables {
		for c := range clocks {
			k.agendas[c].set(uint32(i), k.tables[i].agendas[c].first().at)
		}
	}
	return live.Load(), err
}

func (r *restorer[T]) add(shard grouping.Shard, f *statefile.File, record *statefile.Stored) error {
	if record.Deleted {
		return nil
	}
	hash := batch.HashKey(record.Key)
	p := place{table: uint32(shard - r.shards.Low)}
	if r.tableOf(hash) != p.table {
		return statefile.ErrDamaged
	}
	t := &r.tables[p.table]
	if t != r.last && r.last != nil {
		t.reserve(r.last)
	}
	r.last, p.id = t, r.insert(t, record.Key, hash)
	e := &t.entries[p.id]
	e.mark, e.size = 0, uint32(len(record.Raw))
	r.live += int64(e.size)
	if err := r.decoders[f](record.Value, &e.value); err != nil {
		return fmt.Errorf("read the key %.200s: %w", batch.AppendObject(nil, f.Key, record.Key), err)
	}
	changed := r.rewrite
	if r.scheduled {
		s := &t.schedules[p.id]
		if err := s.decode(record.Timers, r.ExpireClock); err != nil {
			return err
		}
		if r.ExpireAfter > 0 && s.touched == meta.NoTime { // An upgrade has added the expiry.
			s.touched, changed = r.key.time[r.ExpireClock], true
		}
		for c := range Clock(clocks) {
			t.agendas[c].set(p.id, r.next(s, c))
		}
	}
	if changed {
		return r.touch(p)
	}
	return nil
}
