package why

import (
	"fmt"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// Times may be given only to the minute, so records may share one for sameTime.
	coarsest, sameTime = time.Minute, 90 * time.Second
	// markPatience is how long records with exact times may leave the watermark where it is.
	markPatience = 3 * time.Second
	// A watermark that is farFuture ahead of the clock came from a wrong time.
	farFuture = 24 * time.Hour
)

// A markPast is how a spout task's watermark has moved.
type markPast struct {
	moved time.Time
	// futile is the time since then in which the task emitted records.
	futile time.Duration
	usual  peak
	// grain divides coarsest, and each record's time that the watermark has shown.
	grain time.Duration
}

func (p *markPast) observe(task meta.Task, last, now Look) {
	was, r, timing := last.Task(task.Name()), now.Task(task.Name()), task.Component.EventTime
	if timing == nil || r.Task == "" {
		return
	}
	if r.Watermark != was.Watermark || r.Idle {
		p.usual.note(p.futile, now.At)
		p.moved, p.futile = now.At, 0
	} else if r.Emitted > was.Emitted {
		p.futile += now.At.Sub(last.At).Round(jitter)
	}
	if r.Watermark != meta.NoTime {
		latest := r.Watermark.Std().Add(timing.OutOfOrder)
		for rest := latest.Sub(latest.Truncate(coarsest)); rest > 0; {
			p.grain, rest = rest, p.grain%rest
		}
	}
}

// overdue reports whether neither coarse times, disorder nor habit explain why it stands still.
func (p *markPast) overdue(timing *meta.EventTime) bool {
	return p.futile >= max(max(markPatience, p.grain*3/2)+timing.OutOfOrder, 2*p.usual.length)
}

// stuckWatermarks looks only at spouts, since a bolt's watermark is the least of theirs.
func (w *Watch) stuckWatermarks() []client.Finding {
	now := w.now()
	if !now.Graph.Timed() || now.State != client.Active {
		return nil
	}
	return w.perComponent(func(task meta.Task, r meta.TaskReport, past *taskPast) (client.Finding, bool) {
		f := w.at(task, client.StuckWatermark, client.Stalled)
		timing, still := task.Component.EventTime, w.age(spell{past.mark.moved})
		if timing == nil || r.Spout == nil || r.Idle || r.Watermark == meta.EndOfTime || still < markPatience {
			return f, false
		}
		was := w.looks[0].Task(r.Task).Spout
		fed := was == nil || r.Spout.Accepted > was.Accepted
		switch ahead := w.aheadOf(task, r.Watermark); {
		case fed && r.Watermark.Std().After(now.At.Add(farFuture)):
			f.Problem = fmt.Sprintf("A record with a wrong time took the watermark of %s to %s, so all that follow are late", r.Task, r.Watermark.Std().Format(time.RFC3339))
			f.Remedy = fmt.Sprintf("have the source reject such values of %q, and submit it anew", timing.Field)
		case fed && (still >= sameTime || past.mark.overdue(timing)):
			if still < sameTime {
				f.Health = client.Degraded
			}
			f.Problem = fmt.Sprintf("%s takes records, but its watermark has not moved for %s, so no window closes", r.Task, about(still))
			f.Remedy = fmt.Sprintf("check that the field %q holds each record's time, in the right unit", timing.Field)
		case !fed && still >= Patience && ahead != "" && r.Spout.Open == 0:
			f.Problem = fmt.Sprintf("%s has been silent for %s and holds the watermark back, so no window closes though %s moves on", r.Task, about(still), ahead)
			f.Remedy = fmt.Sprintf("feed it, or have it call Source.CaughtUp when it has nothing to read and give it a shorter IdleAfter than %s", timing.IdleAfter)
		default:
			return f, false
		}
		return f, true
	})
}

// aheadOf returns a spout task whose watermark is moving on past mark, and whose
// records meet the task's in a bolt with state.
func (w *Watch) aheadOf(task meta.Task, mark meta.Time) meta.TaskName {
	now := w.now()
	mine := downstream(&now.Graph, task.Component.Name)
	for _, other := range now.Graph.Tasks() {
		r := now.Task(other.Name())
		if other.Component.EventTime == nil || r.Watermark <= mark || r.Watermark == w.looks[0].Task(r.Task).Watermark {
			continue
		}
		if slices.ContainsFunc(downstream(&now.Graph, other.Component.Name), func(bolt string) bool {
			return slices.Contains(mine, bolt) && now.Graph.Component(bolt).State == meta.Keyed
		}) {
			return r.Task
		}
	}
	return ""
}

// downstream lists a component and all that its output reaches.
func downstream(g *meta.Graph, from string) []string {
	reached := []string{from}
	for i := 0; i < len(reached); i++ {
		for _, e := range g.Edges {
			if e.From == reached[i] && !slices.Contains(reached, e.To) {
				reached = append(reached, e.To)
			}
		}
	}
	return reached
}
