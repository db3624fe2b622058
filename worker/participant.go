package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// A note is the body of a control frame, about the checkpoint numbered N.
type note struct {
	Kind noteKind `json:"kind"`
	N    uint64   `json:"n,omitempty"`

	Task     meta.TaskID       `json:"task,omitempty"`
	Progress meta.Progress     `json:"progress,omitzero"`
	Letters  []meta.LetterFile `json:"letters,omitempty"`
	Redriven uint64            `json:"redriven,omitempty"`
	// Moved means that the checkpoint has passed more records than the last.
	Moved bool `json:"moved,omitempty"`
}

type noteKind string

const (
	// From the coordinator to every worker.
	noteBegin     noteKind = "begin"
	noteAbandoned noteKind = "abandoned"
	noteCommitted noteKind = "committed"

	// To the coordinator.
	noteHurry   noteKind = "hurry"
	noteDecline noteKind = "decline"
	notePart    noteKind = "part" // one task's progress
	// noteLetters has dead letters, or a redriven file, for N or any later checkpoint.
	noteLetters noteKind = "letters"
)

// A participant is a worker's part in the barrier checkpoints of one run.
type participant struct {
	w *wiring
	// coordinator is nil outside slot 0.
	coordinator *coordinator
	// These are the latest checkpoints that the coordinator has said so of.
	begun, abandoned, committed atomic.Uint64

	// outgoing is done in order, by run. It holds a few jobs for each task, since
	// one checkpoint is under way at a time.
	outgoing mailbox[func()]
	hurried  atomic.Bool
	loose    *looseLetters
}

func newParticipant(w *wiring) *participant {
	p := &participant{w: w, outgoing: mailbox[func()]{ready: newSignal()}}
	p.loose = newLooseLetters(w.ctx, func() { p.outgoing.put(p.sendLoose) })
	if w.cfg.Slot == 0 {
		p.coordinator = newCoordinator(w)
	}
	return p
}

func (p *participant) run() {
	if p.coordinator != nil {
		p.w.goroutines.Go(p.coordinator.run)
	}
	for {
		select {
		case <-p.outgoing.ready:
		case <-p.w.ctx.Done():
			return
		}
		for _, job := range p.outgoing.takeAll() {
			job()
		}
	}
}

// tell sends a note to a slot. It may block.
func (p *participant) tell(slot meta.Slot, n note) {
	if p.w.ctx.Err() != nil { // Something that had to go first may not have.
		return
	}
	if slot == p.w.cfg.Slot {
		_ = p.hear(n) // A worker's own notes are sound.
		return
	}
	body, err := json.Marshal(n)
	if err != nil {
		panic(err)
	}
	p.w.links[slot].send(append([]byte{byte(batch.ControlFrame)}, body...))
}

// hear takes a note, and does not block.
func (p *participant) hear(n note) error {
	switch n.Kind {
	case noteBegin:
		p.begun.Store(n.N)
		for _, s := range p.w.spouts {
			s.wake.raise()
		}
	case noteAbandoned:
		p.abandoned.Store(n.N)
		for _, b := range p.w.bolts {
			b.inbox.ask(choreFlush)
		}
	case noteCommitted:
		p.hearCommitted(n)
	default:
		if p.coordinator == nil || n.Task < 0 || n.Task > p.w.redriveTask() || n.Kind == noteDecline && (n.Task == 0 || n.Task == p.w.redriveTask()) {
			return fmt.Errorf("a note of the kind %q about task %d came to slot %d", n.Kind, n.Task, p.w.cfg.Slot)
		}
		p.coordinator.notes.put(n)
	}
	return nil
}

func (p *participant) hearCommitted(n note) {
	p.committed.Store(n.N)
	if n.Moved {
		p.w.court.progressed()
	}
	for _, s := range p.w.spouts {
		s.cutCommitted()
	}
	for _, b := range p.w.bolts {
		if b.Self.Component.State != "" {
			b.inbox.ask(choreCommitted)
		}
	}
}

func (p *participant) hurry() {
	if !p.hurried.Swap(true) {
		p.outgoing.put(func() {
			p.hurried.Store(false)
			p.tell(0, note{Kind: noteHurry})
		})
	}
}

func (p *participant) decline(n uint64, task meta.TaskID) {
	p.outgoing.put(func() { p.tell(0, note{Kind: noteDecline, N: n, Task: task}) })
}

// done reports a task's part of a checkpoint, behind the letters that belong to it.
func (p *participant) done(n uint64, task meta.TaskID, progress meta.Progress) {
	p.outgoing.put(func() {
		p.sendLoose()
		p.tell(0, note{Kind: notePart, N: n, Task: task, Progress: progress})
	})
}

func (p *participant) setAside(f *batch.Failure, t *task) { p.loose.add(f, t.passed.Load()+1) }

func (p *participant) sendLoose() {
	letters := p.loose.take()
	for _, n := range slices.Sorted(maps.Keys(letters)) {
		p.sendLetters(n, p.w.appendLetters(nil, letters[n]), 0)
	}
}

// sendLetters stores letters, and tells the coordinator from which checkpoint on they count.
func (p *participant) sendLetters(n uint64, letters []meta.Letter, redriven uint64) {
	if len(letters) == 0 && redriven == 0 {
		return
	}
	files, err := p.w.keep(letters)
	if err != nil {
		p.w.stumble("store dead letters", err)
		return
	}
	p.tell(0, note{Kind: noteLetters, N: n, Letters: files, Redriven: redriven})
}

func (p *participant) checkpoint(ctx context.Context) error {
	if p.coordinator == nil {
		return errors.New("only slot 0 can ask for a checkpoint")
	}
	done := make(chan struct{})
	select {
	case p.coordinator.requests <- done:
	case <-p.w.ctx.Done():
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	case <-p.w.ctx.Done():
		return ErrRewound
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
