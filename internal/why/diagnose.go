package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

const maxFindings = 10

// Diagnose says how the topology was at the latest look, of which there must be one.
//
// It asks in the order in which troubles cause each other: a worker that is down
// blocks tasks, and a blocked task holds up checkpoints and fills logs. The first
// question that finds a stall ends the search, so no symptom is taken for a cause.
func (w *Watch) Diagnose() client.Diagnosis {
	now := w.now()
	d := client.Diagnosis{Topology: now.Name, Health: client.Healthy, Stale: !now.Led, Findings: []client.Finding{}}
	d.Findings = append(d.Findings, w.noQuorum()...)
	stalls := func(f client.Finding) bool { return f.Health == client.Stalled }
	for _, ask := range []func() []client.Finding{
		w.lostWorkers, w.brokenLinks, w.fullDisks, w.blockedTasks, w.forgottenAcks, w.failingTasks, w.stalledSources, w.bottlenecks, w.stuckWatermarks,
	} {
		found := ask()
		if d.Findings = append(d.Findings, found...); slices.ContainsFunc(found, stalls) {
			break
		}
	}
	if !slices.ContainsFunc(d.Findings, func(f client.Finding) bool {
		return stalls(f) || f.Cause == client.SlowBolt || f.Cause == client.HotKey
	}) {
		d.Findings = append(d.Findings, w.stuckCommits()...)
	}
	if len(d.Findings) == 0 {
		d.Findings = append(d.Findings, w.pause()...)
	}
	if len(d.Findings) == 0 {
		d.Health, d.Summary = w.well()
		return d
	}
	// "stalled" sorts after "degraded".
	slices.SortStableFunc(d.Findings, func(a, b client.Finding) int { return cmp.Compare(b.Health, a.Health) })
	d.Findings = d.Findings[:min(len(d.Findings), maxFindings)]
	d.Health, d.Summary = d.Findings[0].Health, d.Findings[0].String()
	return d
}

// Stopped is the diagnosis of a topology that was killed.
func Stopped(name string) client.Diagnosis {
	return client.Diagnosis{Topology: name, Health: client.Stopped, Summary: "It was killed; submit it to start it again.", Findings: []client.Finding{}}
}

// well describes a topology in which nothing was found.
func (w *Watch) well() (client.Health, string) {
	now, moved := w.now(), w.moved()
	for i, past := range w.slots {
		if worker := now.Worker(i); worker.Incarnation == 0 || worker.PID == 0 || len(worker.Report.Unlinked) > 0 || !w.started && !past.silent.IsZero() {
			return client.Starting, fmt.Sprintf("Worker %d is starting, or has yet to answer.", i)
		}
	}
	var (
		busiest meta.TaskName
		most    load
	)
	for _, task := range now.Graph.Tasks() {
		if l := w.loadOf(task.Name()); l.share > most.share {
			busiest, most = task.Name(), l
		}
	}
	_, stuck := w.stuckFor()
	switch {
	case len(w.looks) < 2, !moved && stuck == w.Span() && stuck < Patience:
		return client.Starting, "It has not been watched for long enough to tell."
	case w.finished():
		return client.Healthy, "It has finished its input."
	case now.State != client.Active:
		return client.Healthy, fmt.Sprintf("It is %s, so its spouts take no records.", now.State)
	case !moved && stuck == 0:
		return client.Healthy, "It is idle: all that it has accepted is committed."
	case most.share >= busy:
		return client.Healthy, fmt.Sprintf("It runs at full speed; the busiest task is %s.", busiest)
	}
	return client.Healthy, "It keeps up with its input."
}

// at returns a finding about a task.
func (w *Watch) at(task meta.Task, cause client.Cause, health client.Health) client.Finding {
	now := w.now()
	return client.Finding{Cause: cause, Health: health, Task: string(task.Name()), Node: string(now.Slots[now.Placement[task.ID-1]].Node)}
}

// perComponent returns a finding for the first task of each component that has one.
func (w *Watch) perComponent(examine func(meta.Task, meta.TaskReport, *taskPast) (client.Finding, bool)) (findings []client.Finding) {
	var done *meta.Component
	for _, task := range w.now().Graph.Tasks() {
		if task.Component == done {
			continue
		}
		if f, found := examine(task, w.now().Task(task.Name()), w.tasks[task.Name()]); found {
			findings, done = append(findings, f), task.Component
		}
	}
	return findings
}

// quote returns the start of the user's text.
func quote(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Sprintf("%.300s", line)
}

// about rounds a duration for a sentence.
func about(d time.Duration) time.Duration {
	unit := time.Microsecond
	for unit < time.Second && d >= 100*unit {
		unit *= 10
	}
	if d >= time.Second {
		unit = time.Second
	}
	return d.Round(unit)
}
