package subject

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"sync"
	"time"

	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/topology"
)

const (
	loggedTasks = 2
	// Sources is the number of sources that the spouts are, numbered from 1.
	Sources = loggedTasks + 1
)

// A Pace makes records due by the clock, so that a source has a backlog after an outage.
type Pace struct {
	Start time.Time
	// Each is the time between two records of a source, and Beat between two batches.
	Each, Beat time.Duration
}

// Due returns how many records of each source are due by now.
func (p Pace) Due() int { return int(time.Since(p.Start) / p.Each) }

// End has each of the spouts' sources end after the same number of records, at
// least those given, and returns them all as sends with an unknown outcome.
func (cfg Config) End(least int) ([]history.Send, error) {
	// No spout can have passed this, since it reads the clock before the limit.
	limit := max(least, cfg.Pace.Due()+int(time.Second/cfg.Pace.Each))
	var sends []history.Send
	for source := range Sources {
		sends = append(sends, history.Send{First: history.First(1 + source), Count: limit, Outcome: history.Unknown})
	}
	return sends, cfg.Dir.limit().add(limit)
}

func (cfg Config) sought(ctx context.Context, out *topology.Source) error {
	return cfg.generate(ctx, out, Sources, func() error { return nil })
}

// logged notes each confirmation, under a name that this owner of the task alone has.
func (cfg Config) logged(ctx context.Context, out *topology.Source) error {
	var (
		mu        sync.Mutex
		confirmed []history.Confirmation
		owner     = rand.Text()[:8]
	)
	out.OnAck(func(id uint64) {
		mu.Lock()
		defer mu.Unlock()
		confirmed = append(confirmed, history.Confirmation{ID: history.ID(id), Owner: owner})
	})
	return cfg.generate(ctx, out, 1+out.Task().Index(), func() error {
		mu.Lock()
		defer mu.Unlock()
		defer func() { confirmed = nil }()
		return cfg.Dir.Confirmed().add(confirmed...)
	})
}

// generate emits a source's records from its cursor, and calls beat between batches.
func (cfg Config) generate(ctx context.Context, out *topology.Source, source int, beat func() error) error {
	next, _ := binary.Uvarint(out.Cursor())
	for {
		due := cfg.Pace.Due()
		limit, err := cfg.Dir.limit().Read()
		if err != nil {
			return err
		} else if limit != nil {
			due = limit[0]
		}
		for ; int(next) < due; next++ {
			id := history.First(source) + history.ID(next)
			record := out.At(binary.AppendUvarint(nil, next+1)).ID(uint64(id))
			if err := record.Emit(topology.Int(id), topology.String(id.Payload()), topology.Time(id.Time())); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(cfg.Pace.Beat):
		}
		if err := beat(); err != nil || limit != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}
