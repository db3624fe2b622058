package state_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// A target stands for files that are written by offset, one for each part.
type target struct {
	t  tester
	mu sync.Mutex
	// batches holds each batch as text, by id.
	batches map[string]string
	parts   map[int][]string
}

func (g *target) sink() topology.Bolt {
	offset := func(b *state.Batch) int {
		n, _ := strconv.Atoi(string(b.State))
		return n
	}
	return state.Sink{BatchRows: 3, Open: func(*topology.Task) (state.Publisher, error) {
		return state.Publisher{
			Encode: func(buf []byte, in *topology.Tuple) ([]byte, error) { return append(buf, in.String("key")...), nil },
			Seal:   func(b *state.Batch) ([]byte, error) { return fmt.Append(nil, offset(b)+len(b.Rows)), nil },
			Publish: func(_ context.Context, b *state.Batch) error {
				g.mu.Lock()
				defer g.mu.Unlock()
				text := fmt.Sprintf("%s %d %d %s %s", b.Lane, b.Seq, b.Part, b.State, b.Rows)
				if before, seen := g.batches[b.ID]; seen {
					if text != before || !b.Repeat {
						g.t.Errorf("%s came again as %s, with Repeat %v", before, text, b.Repeat)
					}
					return nil
				}
				if g.batches[b.ID] = text; offset(b) != len(g.parts[b.Part]) {
					g.t.Errorf("%s came at %d", text, len(g.parts[b.Part]))
				}
				for _, row := range b.Rows {
					g.parts[b.Part] = append(g.parts[b.Part], string(row))
				}
				return nil
			},
		}, nil
	}}.Bolt()
}

func (g *target) rows() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	for part, rows := range g.parts {
		if !slices.IsSorted(rows) {
			g.t.Errorf("part %d is out of order: %v", part, rows)
		}
	}
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(g.parts))...)))
}

// drain takes checkpoints until one has nothing left to publish.
func (r *rig) drain() {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		r.checkpoint()
		unpublished := false
		for _, part := range r.committed {
			unpublished = unpublished || part.Unpublished
		}
		if !unpublished {
			return
		}
	}
	r.t.Fatalf("the output was not published")
}

func TestSinkPublishesWhatIsCommittedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &target{t: t, batches: map[string]string{}, parts: map[int][]string{}}
		r := newRig(t, g.sink(), 2)
		var sent []string
		var open []*snapshot
		next, committed, sentBy := 0, 0, map[*snapshot]int{}
		choose := func(t *rapid.T) *snapshot {
			if len(open) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(open)-1).Draw(t, "checkpoint")
			s := open[i]
			open, committed = open[i+1:], sentBy[s]
			return s
		}
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) {
				for _, row := range g.rows() {
					if _, ok := slices.BinarySearch(sent[:committed], row); !ok {
						t.Fatalf("%s was published, and is not committed", row)
					}
				}
			},
			"tuples": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "tuples") {
					next++
					sent = append(sent, fmt.Sprintf("%05d", next))
					check(t, r.send(sent[len(sent)-1], "", 0))
				}
			},
			"snapshot": func(*rapid.T) {
				open = append(open, r.snapshot())
				sentBy[open[len(open)-1]] = len(sent)
			},
			"commit":         func(t *rapid.T) { r.commit(choose(t)) },
			"commit unheard": func(t *rapid.T) { r.record(choose(t)) },
			"drain": func(*rapid.T) {
				open, committed = nil, len(sent)
				r.drain()
				equal(t, g.rows(), sent...)
			},
			"restart": func(t *rapid.T) {
				r.restart(rapid.IntRange(1, 4).Draw(t, "tasks"))
				sent, open = sent[:committed], nil
			},
		})
		r.drain()
		equal(t, g.rows(), sent...)
		if files, _ := r.files(); len(files) != len(g.parts) {
			t.Fatalf("the states of %d parts are in %d files", len(g.parts), len(files))
		}
	})
}

func publishing(s state.Sink, publish func(context.Context, *state.Batch) error) topology.Bolt {
	s.Open = func(*topology.Task) (state.Publisher, error) {
		encode := func(buf []byte, in *topology.Tuple) ([]byte, error) { return append(buf, in.String("op")...), nil }
		return state.Publisher{Encode: encode, Publish: publish}, nil
	}
	return s.Bolt()
}

func TestSinkRetriesAndRejects(t *testing.T) {
	tries := 0
	r := newRig(t, publishing(state.Sink{Rejects: true, BatchRows: 2}, func(_ context.Context, b *state.Batch) error {
		switch tries++; tries {
		case 1:
			b.Reject(0, errors.New("forgotten"))
			return errors.New("the target is down")
		case 2:
			panic("so is the driver")
		case 3:
			if !b.Repeat {
				t.Error("a retry is not marked as one")
			}
			b.Reject(1, errors.New("bad row"))
			return nil
		}
		return topology.Reject(errors.New("bad batch"))
	}), 1)
	for i := range 4 {
		check(t, r.send("k", "row", i))
	}
	r.drain()
	var letters []string
	for _, l := range r.letters {
		letters = append(letters, fmt.Sprintf("%s %s %v", batch.AppendObject(nil, r.origin.Fields, l.Values), l.Error, l.Cause == batch.Rejected))
	}
	equal(t, letters, `{"key":"k","op":"row","arg":1} bad row true`, `{"key":"k","op":"row","arg":2} bad batch true`, `{"key":"k","op":"row","arg":3} bad batch true`)
	if files, _ := r.files(); r.reports.Load() != 2 || len(files) > 0 {
		t.Errorf("%d errors were reported, and these files are left: %v", r.reports.Load(), files)
	}
}

func TestBlockedSinkHoldsBackItsInput(t *testing.T) {
	const rows = 300
	var published, sent atomic.Int64
	unblock, done := make(chan struct{}), make(chan struct{})
	r := newRig(t, publishing(state.Sink{}, func(ctx context.Context, b *state.Batch) error {
		select {
		case <-unblock:
		case <-ctx.Done():
		}
		published.Add(int64(len(b.Rows)))
		return nil
	}), 1)
	go func() {
		defer close(done)
		for range rows {
			if err := r.send("k", "row", 0); err != nil {
				t.Error(err)
			}
			r.checkpoint()
			sent.Add(1)
		}
	}()
	// Each checkpoint makes a file, of which 256 may wait.
	for deadline := time.Now().Add(patience); sent.Load() < 256 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	select {
	case <-done:
	case <-time.After(100 * time.Millisecond):
	}
	if n := sent.Load(); n != 256 {
		t.Errorf("a blocked sink took %d rows", n)
	}
	close(unblock)
	<-done
	if r.drain(); published.Load() != rows {
		t.Errorf("%d rows were published", published.Load())
	}
}

func TestSinkRefusesAHugeRow(t *testing.T) {
	r := newRig(t, publishing(state.Sink{}, func(context.Context, *state.Batch) error { return nil }), 1)
	if _, rejected := errors.AsType[*topology.Rejection](r.send("k", strings.Repeat("x", 33<<20), 0)); !rejected {
		t.Error("the row was taken")
	}
}

func TestRescaledSinkKeepsEachKeysRowsInOrder(t *testing.T) {
	const keys = 8
	var up atomic.Bool
	var mu sync.Mutex
	last := map[string]string{}
	r := newRig(t, publishing(state.Sink{}, func(_ context.Context, b *state.Batch) error {
		if !up.Load() {
			return errors.New("the target is down")
		}
		if b.Repeat {
			time.Sleep(50 * time.Millisecond) // Time for newer rows to overtake these.
		}
		mu.Lock()
		defer mu.Unlock()
		for _, row := range b.Rows {
			key, value, _ := strings.Cut(string(row), "=")
			last[key] = value
		}
		return nil
	}), 1)
	upsert := func(value string) {
		for key := range keys {
			check(t, r.send(strconv.Itoa(key), fmt.Sprintf("%d=%s", key, value), 0))
		}
		r.checkpoint()
	}
	upsert("old")
	r.close()
	up.Store(true)
	r.restart(4)
	upsert("new")
	r.restart(4)
	r.drain()
	equal(t, slices.Collect(maps.Values(last)), slices.Repeat([]string{"new"}, keys)...)
}
