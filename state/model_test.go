package state_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

const outputAfter, outputEvery, expireAfter = 3, 10, 25

var errRefused = topology.Reject(errors.New("refused"))

// modelled is the element under test. Each callback tells what it saw, and changes the sum.
func modelled(t tester) topology.Bolt {
	tell := func(what string) state.Callback[int] {
		return func(key *state.Key, sum *int, out *topology.Emitter) error {
			out.Emit(topology.String(fmt.Sprint(key.Value(), " ", what, " ", *sum)))
			*sum++
			return nil
		}
	}
	return state.Element[int]{
		EventTime: true, OutputAfter: outputAfter, OutputEvery: outputEvery * time.Second, ExpireAfter: expireAfter * time.Second,
		Output: tell("output"), Expire: tell("expire"), Finish: tell("finish"),
		Create: func(_ *state.Key, sum *int) error { *sum += 1000; return nil },
		Execute: func(key *state.Key, sum *int, in *topology.Tuple, _ *topology.Emitter) error {
			arg := int(in.Int("arg"))
			switch clock := state.Clock(arg % 2); in.String("op") {
			case "add":
				*sum += arg
			case "delete":
				key.Delete()
			case "reject":
				return errRefused
			case "set":
				key.SetTimer(clock, second(arg))
			case "cancel":
				key.CancelTimer(clock, second(arg))
			}
			return nil
		},
		Setup: func(_ *topology.Task, e *state.Element[int]) error {
			var last struct {
				state.Timer
				now, watermark time.Time
			}
			e.Timer = func(key *state.Key, sum *int, timer state.Timer, out *topology.Emitter) error {
				if last.now.Equal(key.Now()) && last.watermark.Equal(key.Watermark()) && last.Clock == timer.Clock && timer.At.Before(last.At) {
					t.Errorf("the timer %v fired after %v", timer, last.Timer)
				}
				last.Timer, last.now, last.watermark = timer, key.Now(), key.Watermark()
				return tell(fmt.Sprint("timer ", int(timer.At.Sub(epoch).Seconds())))(key, sum, out)
			}
			return nil
		},
	}.Keyed()
}

// A model is the same element on a plain map. Times are seconds; a timer at an odd
// one is in event time.
type model struct {
	keys      map[string]*modelKey
	watermark int
	said      []string
}

type modelKey struct {
	sum, touched, tuples, output int
	timers                       []int
}

func (m *model) clone() *model {
	c := &model{keys: map[string]*modelKey{}, watermark: m.watermark}
	for name, k := range m.keys {
		copied := *k
		copied.timers = slices.Clone(k.timers)
		c.keys[name] = &copied
	}
	return c
}

func (m *model) tell(name, what string) {
	m.said = append(m.said, fmt.Sprint(name, " ", what, " ", m.keys[name].sum))
	m.keys[name].sum++
}

func (m *model) output(name string) {
	if k := m.keys[name]; k.tuples > 0 {
		k.tuples, k.output = 0, 0
		m.tell(name, "output")
	}
}

func (m *model) execute(name, op string, arg, now int) {
	if op == "reject" {
		return
	}
	if m.keys[name] == nil {
		m.keys[name] = &modelKey{sum: 1000}
	}
	k := m.keys[name]
	switch op {
	case "add":
		k.sum += arg
	case "delete":
		delete(m.keys, name)
		return
	case "set":
		k.timers = slices.Compact(slices.Sorted(slices.Values(append(k.timers, arg))))
	case "cancel":
		k.timers = slices.DeleteFunc(k.timers, func(at int) bool { return at == arg })
	}
	if k.touched, k.tuples = now, k.tuples+1; k.tuples == outputAfter {
		m.output(name)
	} else if k.output == 0 {
		k.output = now - now%outputEvery + outputEvery
	}
}

func (m *model) fire(name string, clock state.Clock, until int) {
	m.keys[name].timers = slices.DeleteFunc(m.keys[name].timers, func(at int) bool {
		due := state.Clock(at%2) == clock && at <= until
		if due {
			m.tell(name, fmt.Sprint("timer ", at))
		}
		return due
	})
}

func (m *model) advance(now int, ended bool) {
	for name, k := range m.keys {
		m.fire(name, state.EventTime, m.watermark)
		if k.output != 0 && k.output <= now {
			m.fire(name, state.ProcessingTime, k.output)
			m.output(name)
		}
		if expiry := k.touched + expireAfter; expiry <= now && !ended {
			m.fire(name, state.ProcessingTime, expiry)
			m.tell(name, "expire")
			delete(m.keys, name)
		} else if m.fire(name, state.ProcessingTime, now); ended {
			m.tell(name, "finish")
		}
	}
}

func (m *model) rows() (rows []string) {
	for _, name := range slices.Sorted(maps.Keys(m.keys)) {
		rows = append(rows, fmt.Sprintf(`{"key":%q,"value":%d}`, name, m.keys[name].sum))
	}
	return rows
}

// crowd returns keys of which most share a shard with others.
func crowd() (keys []string) {
	for i := 0; len(keys) < 40; i++ {
		if key := strings.Repeat("k", i%23) + fmt.Sprint(i); shardOf(key)%400 == 5 {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestElementMatchesAPlainMap(t *testing.T) {
	keys := crowd()
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, modelled(t), rapid.IntRange(1, 3).Draw(t, "tasks"))
		m, now := &model{keys: map[string]*modelKey{}}, 0
		committed := m.clone()
		type begun struct {
			*snapshot
			model *model
		}
		var open []begun
		agree := func(t *rapid.T) {
			// Each key's events are in order; the keys are in none.
			byKey := func(a, b string) int { return strings.Compare(strings.Fields(a)[0], strings.Fields(b)[0]) }
			equal(t, slices.SortedStableFunc(slices.Values(r.take()), byKey), slices.SortedStableFunc(slices.Values(m.said), byKey)...)
			m.said = nil
		}
		tuples := func(t *rapid.T) {
			for range rapid.IntRange(1, 20).Draw(t, "tuples") {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				op := rapid.SampledFrom([]string{"add", "set", "delete", "cancel", "reject"}).Draw(t, "op")
				arg := max(0, now+rapid.IntRange(-4, 12).Draw(t, "arg"))
				if err := r.send(key, op, arg); (err != nil) != (op == "reject") {
					t.Fatalf("%s gave the error %v", op, err)
				}
				m.execute(key, op, arg, now)
			}
		}
		begin := func(*rapid.T) { open = append(open, begun{r.snapshot(), m.clone()}) }
		commit := func(t *rapid.T) {
			if len(open) == 0 {
				begin(t)
			}
			i := rapid.IntRange(0, len(open)-1).Draw(t, "checkpoint")
			r.commit(open[i].snapshot)
			committed, open = open[i].model, open[i+1:]
			equal(t, r.query(statefile.Query{}), committed.rows()...)
		}
		t.Repeat(map[string]func(*rapid.T){
			"": agree, "tuples": tuples, "more tuples": tuples, "snapshot": begin, "commit": commit,
			"work": func(*rapid.T) { r.work() },
			"checkpoints": func(t *rapid.T) {
				for range 5 {
					tuples(t)
					commit(t)
				}
			},
			"advance": func(t *rapid.T) {
				now += rapid.IntRange(1, 12).Draw(t, "seconds")
				m.watermark = max(m.watermark, now-rapid.IntRange(0, 6).Draw(t, "lag"))
				r.advance(meta.TimeOf(second(m.watermark)), second(now))
				m.advance(now, false)
				for _, task := range r.tasks {
					if due := task.Due(); !due.IsZero() && !due.After(second(now)) {
						t.Fatalf("something is still due at %v", due)
					}
				}
			},
			"restart": func(t *rapid.T) {
				r.restart(rapid.IntRange(1, 7).Draw(t, "tasks"))
				m, open = committed.clone(), nil
			},
		})
		r.finish()
		m.watermark = 1 << 30
		m.advance(1<<30, true)
		agree(t)
		r.checkpoint()
		equal(t, r.query(statefile.Query{}), m.rows()...)
	})
}
