package acker

import (
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

// A record that kills its process reports no failure, so it has to be hunted.
// When two crashes catch the same records running, those are the suspects, and
// run in rounds of a fraction at a time. Each further crash leaves only that
// round under suspicion, until one record runs alone.
const (
	huntAfter = 2
	rounds    = 16
	// maxAlone is how many crashes a record may cause alone.
	maxAlone = 3
	// calm is how long the topology must run without a lone suspect first, so that
	// a program which crashes whatever it is given convicts nothing.
	calm = time.Second
)

// A Range is the offsets from Low up to, but not including, High.
type Range struct{ Low, High meta.Offset }

func (r Range) size() int { return int(r.High - r.Low) }

// Crashes is what an acker must be told again after its own process has crashed.
type Crashes struct {
	// Running covers the records that may be running.
	Running  Range
	Suspects Range
	// Count is how many crashes in a row caught a suspect running, and Alone how
	// many of those caught nothing else.
	Count, Alone uint32
}

// Crashes returns what to note down before emitting what Open or Due returned.
func (a *Acker) Crashes() Crashes { return a.crashes }

// Crashed says that one of the topology's processes died, and gives the last
// result of Crashes before it did.
func (a *Acker) Crashed(c Crashes, now time.Time) {
	a.crashes = c
	a.crashes.Running = Range{}
	if c.Running.High > a.checkpoint.Offset {
		a.crashes = Crashes{Suspects: c.Running, Count: 1}
		if c.Running.Low < c.Suspects.High && c.Suspects.Low < c.Running.High {
			a.crashes.Count += c.Count
			if c.Running.size() == 1 {
				a.crashes.Alone = c.Alone + 1
			}
		}
	}
	if a.careful() && a.crashes.Suspects.size() == 1 {
		a.calmUntil = now.Add(calm)
	}
}

// careful reports whether a hunt is on. It ends when the suspects are closed.
func (a *Acker) careful() bool {
	return a.crashes.Count >= huntAfter && a.checkpoint.Offset < a.crashes.Suspects.High
}

// round starts the next round of a hunt, while no tree is running: some of the
// suspects, or else records that are not suspects.
func (a *Acker) round(now time.Time) []Replay {
	suspects := a.crashes.Suspects
	side := func(offset meta.Offset) (below, above bool) { return offset < suspects.Low, offset >= suspects.High }
	below, above := side(a.replays[0].offset)
	size := maxReplays
	if !below && !above {
		size = max(suspects.size()/rounds, 1)
	}
	var replays []Replay
	running := Range{Low: a.next}
	for len(replays) < size && a.replays.due(now) {
		offset := a.replays[0].offset
		if b, c := side(offset); b != below || c != above {
			break
		}
		running = Range{min(running.Low, offset), max(running.High, offset+1)}
		replays = append(replays, a.restart())
	}
	a.crashes.Running = running
	if running == suspects && a.crashes.Alone >= maxAlone {
		replays[0].Crashes = int(a.crashes.Alone)
		a.crashes.Running = Range{}
	}
	return replays
}
