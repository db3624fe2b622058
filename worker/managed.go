package worker

import (
	"errors"
	"time"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// A managedBolt runs an operator. A failure may leave its state half changed, so
// it tries nothing again in place, and sets a bad tuple aside by never applying it.
type managedBolt struct {
	plainOutput
	op  flow.Operator
	in  flow.Tuple
	run flow.Run
	// verdicts are the tuples that failed in earlier runs, and are to be set aside.
	verdicts map[acker.Charge]acker.Verdict
	// broken means that the operator failed other than on a tuple, and is called no more.
	broken bool

	watermark meta.Time
	now       time.Time
	// due is when the alarm is set for, if it is.
	due       time.Time
	stopDue   func()
	committed uint64
}

func openManaged(b *boltTask, bolt *topology.Managed) (executor, error) {
	fault.Point("rewind.restore")
	env := flow.Env{
		Task: &b.Task, Out: b.out, Store: b.host.cfg.Masters, From: b.from, Report: b.report,
		Wake: func() { b.inbox.ask(choreWork) },
		Abort: func(err error) {
			b.report(err)
			b.w.doom(b.task, err)
		},
	}
	if fault.Off(fault.Restore) {
		env.From.Files = nil
	}
	op, err := bolt.Open(env)
	if err != nil {
		return nil, err
	}
	m := &managedBolt{plainOutput: plainOutput{b}, op: op, verdicts: b.host.court.verdicts(b.Self.Component.Name), watermark: b.from.Watermark, stopDue: func() {}}
	b.merges = bolt.NewFolder != nil && m.verdicts == nil && !b.host.court.demandsWhole(b.Self.Component.Name)
	b.inbox.ask(choreTick | choreWork)
	return m, nil
}

// call runs an operator's method other than Execute, in no tuple's tree.
func (m *managedBolt) call(f func() error) {
	if !m.broken {
		m.out.Anchor(batch.Anchors{Time: m.watermark})
		m.broken = !m.attempt(f)
	}
}

// fire runs the timers that are due. Those of a task that has failed would emit
// results that lack a tuple.
func (m *managedBolt) fire(watermark meta.Time) {
	if m.failed.Load() {
		return
	}
	if now := m.Clock(); now.After(m.now) {
		m.now = now
	}
	m.call(func() error { return m.op.Advance(watermark, m.now) })
	m.watermark = watermark
}

// setAlarm sees to it that the task wakes for its next timer.
func (m *managedBolt) setAlarm() {
	if m.failed.Load() {
		return
	}
	if due := m.op.Due(); !due.IsZero() && (m.due.IsZero() || due.Before(m.due)) {
		m.stopDue()
		m.due, m.stopDue = due, m.host.cfg.Clock.At(due, func() { m.inbox.ask(choreTick) })
	}
}

func (m *managedBolt) execute(origin *flow.Origin, sender meta.TaskID, r *batch.Reader) {
	m.fire(m.watermark)
	m.begin(origin, sender, r)
	m.out.AnchorTo(&m.in)
	if m.broken { // The run is over.
		*r = batch.Reader{}
	}
	for m.Ctx.Err() == nil {
		err := flow.Catch(func() error { return m.untilError(r) })
		if err == nil {
			break
		}
		m.out.AnchorTo(&m.in)
		if _, ok := errors.AsType[*topology.Rejection](err); ok {
			m.out.Fail(&m.in, batch.Rejected, err, 1)
			continue
		}
		m.report(err)
		m.out.Fail(&m.in, causeOf(err), err, 1)
	}
	m.setAlarm()
}

// begin readies m.in for a batch. The operator may step through that, unless tuples have to be looked at first.
func (m *managedBolt) begin(origin *flow.Origin, sender meta.TaskID, r *batch.Reader) {
	m.in.Begin(origin, sender)
	m.run = flow.Run{Reader: r, Out: m.out, Overdue: &m.overdue, Partial: m.in.IsPartial()}
	if m.run.Partial {
		fault.Point("partials.merge")
	}
	if m.verdicts == nil {
		m.in.Follow(&m.run)
	}
}

// untilError is the hot loop. It leaves the tuple that failed in m.in.
func (m *managedBolt) untilError(r *batch.Reader) error {
	for m.breathe() && r.Next() {
		if m.in.Load(r); r.Moved {
			m.out.AnchorTo(&m.in)
		}
		if m.verdicts != nil && m.setAside() {
			continue
		}
		if err := m.op.Execute(&m.in); err != nil {
			return err
		}
		m.run.Ack(&m.in)
	}
	return nil
}

// setAside rejects the current tuple if it has been found guilty, and reports whether it was.
func (m *managedBolt) setAside() bool {
	tuple, record := charges(m.Self, m.in.Root(), m.in.Values())
	verdict, guilty := m.verdicts[tuple]
	if !guilty {
		verdict = m.verdicts[record]
		guilty = verdict.Failures >= wholeRecordAfter
	}
	if guilty {
		m.out.Fail(&m.in, batch.Rejected, errors.New(verdict.Error), verdict.Tries)
	}
	return guilty
}

func (m *managedBolt) do(c chores) {
	if c&choreTick != 0 {
		m.due = time.Time{}
		m.fire(m.watermark)
		m.setAlarm()
	}
	if c&choreCommitted != 0 {
		c |= m.noteCommit()
	}
	if c&choreWork != 0 {
		m.call(func() error {
			more, err := m.op.Work()
			if more {
				m.inbox.ask(choreWork)
			}
			return err
		})
	}
}

func (m *managedBolt) noteCommit() chores {
	n := m.w.barriers.committed.Load()
	if n <= m.committed {
		return 0
	}
	m.committed = n
	m.call(func() error { return m.op.Committed(n) })
	return choreWork
}

func (m *managedBolt) advance(watermark meta.Time) meta.Time {
	if watermark > m.watermark && !m.finished.Load() {
		m.fire(watermark)
		m.setAlarm()
	}
	return watermark
}

func (m *managedBolt) snapshot(n uint64, done func(flow.Saved)) {
	m.call(func() error {
		return m.op.Snapshot(n, func(saved flow.Saved) {
			fault.Point("state.stored")
			done(saved)
		})
	})
	m.inbox.ask(choreWork)
}

func (m *managedBolt) finish() error {
	m.fire(m.watermark)
	m.call(m.op.Finish)
	return nil
}

func (m *managedBolt) close() error {
	m.stopDue()
	return m.op.Close()
}
