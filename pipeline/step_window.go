package pipeline

import (
	"cmp"
	"time"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/window"
)

func addStateful(r *Registry) {
	AddBolt(r, "aggregate", "Computes totals for each key, running or in windows.", planAggregate)
	AddBolt(r, "top", "Ranks tuples by a field, and emits the first few.", planTop)
	AddBolt(r, "dedupe", "Drops the tuples that repeat a key.", planDedupe)
	AddBolt(r, "join", "Matches the tuples of its inputs by key.", planJoin)
}

type clockSetting struct {
	Time string `yaml:"time" enum:"event,processing" doc:"The clock to go by. The default is event time."`
}

func (c clockSetting) processing() bool { return c.Time == "processing" }

// needClock is for a step that goes by a clock because of a setting. It returns the
// step's stream of late tuples, if it can have any.
func (s *Step) needClock(c clockSetting, setting any) Named[[]string] {
	if c.processing() {
		return nil
	}
	s.NeedEventTime(setting)
	s.hasLate = true
	return Named[[]string]{{state.LateStream, []string{"tuple"}}}
}

type windowSettings struct {
	Tumbling time.Duration `yaml:"tumbling" doc:"Windows of this length, one after another."`
	Sliding  time.Duration `yaml:"sliding" doc:"Windows of this length that overlap; see slide."`
	Slide    time.Duration `yaml:"slide" doc:"How often a sliding window ends."`
	Session  time.Duration `yaml:"session" doc:"Windows that end after a gap of this length."`
	Count    int           `yaml:"count" min:"1" doc:"Windows of this many tuples."`
	Step     int           `yaml:"step" min:"1" doc:"After how many tuples a count window ends, if they overlap."`
	Upstream bool          `yaml:"upstream" doc:"The windows of the step before."`
	Running  time.Duration `yaml:"running" doc:"No window: totals so far, emitted at this interval. The default is 1s."`
	clockSetting
	Offset time.Duration `yaml:"offset" doc:"Moves tumbling or sliding windows later; with 5h, days start at midnight in UTC-5."`
	Early  time.Duration `yaml:"early" doc:"Also emits results so far at this interval, with the field final."`
	Expire time.Duration `yaml:"expire" doc:"Forgets a key of running totals or a count window after so long without a tuple."`
}

// window returns the window that a setting gives, and the step's late stream.
func (s *Step) window(setting **windowSettings, fallback window.Window) (w window.Window, late Named[[]string]) {
	c := cmp.Or(*setting, &windowSettings{})
	w, kinds := fallback, 0
	choose := func(key any, kind window.Window) {
		if s.Given(key) {
			w = kind
			kinds++
		}
	}
	choose(&c.Tumbling, window.Tumbling(c.Tumbling))
	choose(&c.Sliding, window.Sliding(c.Sliding, c.Slide))
	choose(&c.Session, window.Session(c.Session))
	choose(&c.Count, window.SlidingCount(c.Count, cmp.Or(c.Step, c.Count)))
	choose(&c.Running, window.Running().Every(c.Running))
	if c.Upstream {
		choose(&c.Upstream, window.Upstream())
	}
	switch {
	case kinds > 1:
		s.Mistake(setting, "a window is one of tumbling, sliding, session, count, upstream and running")
	case s.Given(&c.Sliding) != s.Given(&c.Slide):
		s.Mistake(setting, "sliding and slide go together, as in {sliding: 1h, slide: 5m}")
	case s.Given(&c.Step) && !s.Given(&c.Count):
		s.Mistake(&c.Step, "only a count window has a step, as in {count: 100, step: 10}")
	}
	if w == window.Upstream() {
		s.read(setting, window.StartField, s.inputs)
		s.read(setting, window.EndField, s.inputs)
		if shapeOf(s.inputs).lists(window.FinalField) {
			s.read(setting, window.FinalField, s.inputs)
		}
	}
	s.running = len(w.Fields()) == 0 && !s.Given(&c.Count)
	if len(w.Fields()) > 0 {
		late = s.needClock(c.clockSetting, setting)
		if c.processing() {
			w = w.ProcessingTime()
		}
	}
	if w = w.Offset(c.Offset).Expire(c.Expire); s.Given(&c.Early) {
		w, s.early = w.Early(c.Early), true
	}
	if !s.broken {
		for _, err := range w.Mistakes() {
			s.Check(setting, err)
		}
	}
	return w, late
}
