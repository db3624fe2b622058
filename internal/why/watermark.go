package why

import (
	"fmt"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// Records may share a time for sameTime, as when times are given to the minute.
	sameTime = 90 * time.Second
	// A watermark that is farFuture ahead of the clock came from a wrong time.
	farFuture = 24 * time.Hour
)

// stuckWatermarks looks only at spouts, since a bolt's watermark is the least of theirs.
func (w *Watch) stuckWatermarks() []client.Finding {
	now := w.now()
	if !now.Graph.Timed() || now.State != client.Active {
		return nil
	}
	return w.perComponent(func(task meta.Task, r meta.TaskReport, past *taskPast) (client.Finding, bool) {
		f := w.at(task, client.StuckWatermark, client.Stalled)
		timing, still := task.Component.EventTime, w.age(spell{past.marked})
		if timing == nil || r.Spout == nil || r.Idle || r.Watermark == meta.EndOfTime || still < Patience {
			return f, false
		}
		was := w.looks[0].Task(r.Task).Spout
		fed := was == nil || r.Spout.Accepted > was.Accepted
		switch ahead := w.aheadOf(task, r.Watermark); {
		case fed && r.Watermark.Std().After(now.At.Add(farFuture)):
			f.Problem = fmt.Sprintf("A record with a wrong time took the watermark of %s to %s, so all that follow are late", r.Task, r.Watermark.Std().Format(time.RFC3339))
			f.Remedy = fmt.Sprintf("have the source reject such values of %q, and submit it anew", timing.Field)
		case fed && still >= sameTime:
			f.Problem = fmt.Sprintf("%s takes records, but its watermark has not moved for %s, so no window closes", r.Task, about(still))
			f.Remedy = fmt.Sprintf("check that the field %q holds each record's time, in the right unit", timing.Field)
		case !fed && ahead != "" && r.Spout.Open == 0:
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
