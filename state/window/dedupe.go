package window

import (
	"slices"
	"time"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

// A Deduper is the bolt that Dedupe returns.
type Deduper struct {
	topology.Derived
	within time.Duration
}

// Dedupe returns a bolt that passes a tuple on, unless it has passed one with the
// same key less than so long before or after it in event time. A tuple behind the
// watermark is late, unless it is known to be such a repeat.
func Dedupe(within time.Duration) Deduper { return dedupe(within, state.EventTime) }

// ProcessingTime has the bolt go by the clock at which tuples reach it.
func (d Deduper) ProcessingTime() Deduper { return dedupe(d.within, state.ProcessingTime) }

// passed is the times of a key's tuples that a later one could repeat, in order.
type passed struct {
	Times []instant
	Alarm timeline.Alarm
}

func dedupe(within time.Duration, clock state.Clock) Deduper {
	reach := instant(within)
	element := state.Element[passed]{
		EventTime: clock == state.EventTime,
		Settings:  map[string]string{"dedupe": timeline.Name(clock)},
		Execute: func(key *state.Key, p *passed, in *topology.Tuple, out *topology.Emitter) error {
			at, reached, err := timeline.Read(clock, key, in)
			if err != nil {
				return err
			}
			switch i, _ := slices.BinarySearch(p.Times, at-reach+1); {
			case i < len(p.Times) && p.Times[i] < at+reach:
			case at < reached:
				timeline.Late(key, in, "what it might repeat had been forgotten")
			default:
				p.Times = slices.Insert(p.Times, i, at)
				p.Alarm.By(clock, key, at+reach)
				return timeline.Pass(in, out)
			}
			return nil
		},
		Timer: func(key *state.Key, p *passed, _ state.Timer, _ *topology.Emitter) error {
			i, _ := slices.BinarySearch(p.Times, p.Alarm.Ring()-reach+1)
			if p.Times = p.Times[i:]; len(p.Times) == 0 {
				key.Delete()
			} else {
				p.Alarm.By(clock, key, p.Times[0]+reach)
			}
			return nil
		},
	}
	return Deduper{within: within, Derived: func(inputs []topology.Input) topology.Derivation {
		mistakes := timeline.Mistakes(timeline.SameFields(inputs), timeline.CheckLength("bound", within, time.Millisecond))
		return topology.Derivation{Bolt: element.Keyed(), Emits: inputs[0].Fields, Mistakes: mistakes}
	}}
}
