package supervisor

import (
	"context"
	"errors"
	"time"
)

// timing holds every delay, so that tests can shorten them.
type timing struct {
	// grace is the time between SIGTERM and SIGKILL.
	grace time.Duration
	// probe is how often a worker is asked for a report, and how long it has to answer.
	probe time.Duration
	// hello and silence count probes: those that may pass before a program calls
	// its node, and those that a running worker may leave unanswered in a row.
	hello, silence int
	// A run shorter than steady is part of a crash loop, in which the delay
	// doubles from minBackoff to maxBackoff.
	steady, minBackoff, maxBackoff time.Duration
	// going takes the place of steady for a registered worker that is killed from outside.
	going time.Duration
}

var defaultTiming = timing{
	grace:      5 * time.Second,
	probe:      500 * time.Millisecond,
	hello:      120,
	silence:    40,
	steady:     10 * time.Second,
	minBackoff: 250 * time.Millisecond,
	maxBackoff: 8 * time.Second,
	going:      100 * time.Millisecond,
}

// freeCrashes is how many crashes in a row are followed by no delay.
const freeCrashes = 3

// backoff returns the delay after the given number of crashes in a row.
func (t timing) backoff(crashes int) time.Duration {
	if crashes <= freeCrashes {
		return 0
	}
	return min(t.minBackoff<<min(crashes-freeCrashes-1, 16), t.maxBackoff)
}

// Why a worker is stopped on purpose.
var (
	errUnwanted = errors.New("its slot no longer runs on this node")
	errRevised  = errors.New("its topology was deployed or placed anew")
	errReplaced = errors.New("another process owns its slot")
)

// A slot runs one process after another, never two at once.
type slot struct {
	*Supervisor
	key Key

	// These are guarded by Supervisor.mu.
	want     *Spec                   // nil once the slot must go
	abandon  context.CancelCauseFunc // ends the work on the spec that was last taken up
	process  *process
	revision uint64 // of that spec
	restarts int
	crashes  int
	lastExit *Exit
}

func (s *slot) wantLocked(spec *Spec) {
	switch {
	case s.abandon == nil || s.want == nil:
	case spec == nil:
		s.abandon(errUnwanted)
	case spec.Revision != s.want.Revision || spec.Code != s.want.Code:
		s.abandon(errRevised)
	}
	s.want = spec
}

func (s *slot) keepRunning() {
	out := &output{path: s.outputPath(s.key), limit: maxOutputFile}
	for {
		ctx, spec := s.takeUp()
		if spec == nil {
			return
		}
		s.runSpec(ctx, *spec, out)
		out.close()
	}
}

// takeUp returns the wanted spec, and a context that lasts while it is wanted.
// If there is none, it removes the slot.
func (s *slot) takeUp() (context.Context, *Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.want == nil || s.ctx.Err() != nil {
		delete(s.slots, s.key)
		return nil, nil
	}
	ctx, abandon := context.WithCancelCause(s.ctx)
	s.abandon, s.revision, s.restarts, s.crashes, s.lastExit = abandon, s.want.Revision, 0, 0, nil
	return ctx, s.want
}

func (s *slot) runSpec(ctx context.Context, spec Spec, out *output) {
	log := s.config.Log.With("topology", spec.Name, "slot", spec.Slot)
	for crashes := 0; ctx.Err() == nil; {
		exit, healthy := s.runOnce(ctx, spec, out, log)
		if exit.PID == 0 && ctx.Err() != nil {
			return
		}
		exit.Key, exit.Time = s.key, time.Now()
		out.note("worker ended: " + exit.Reason)
		if crashes++; healthy {
			crashes = 0
		}
		delay := s.timing.backoff(crashes)

		s.mu.Lock()
		s.process = nil
		if !exit.Planned {
			s.restarts++
			s.crashes, s.lastExit = crashes, &exit
		}
		s.mu.Unlock()
		if exit.Planned {
			log.Info("worker stopped", "pid", exit.PID, "reason", exit.Reason)
		} else {
			log.Warn("worker failed", "pid", exit.PID, "reason", exit.Reason, "restart_in", delay)
		}
		s.tasks.Go(func() {
			ctx, cancel := context.WithTimeout(s.ctx, 10*time.Second)
			defer cancel()
			s.config.Node.Exited(ctx, exit)
		})

		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}
