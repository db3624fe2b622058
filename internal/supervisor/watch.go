package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// usage is what the system says of a process.
type usage struct {
	resident int64
	stopped  bool // by a signal
}

// stoppedProbes is how many probes a process that is stopped may miss.
const stoppedProbes = 3

// watchAnswers kills a worker that no longer answers.
//
// It counts probes and not time, so that a pause of the whole machine is one
// miss. A process that is only short of CPU looks like a hung one, so the wait
// is long, except where the system says that the process is stopped.
func (p *process) watchAnswers(ctx context.Context, t timing) {
	ticker := time.NewTicker(t.probe)
	defer ticker.Stop()
	for probes, missed := 1, 0; ; probes++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if p.probe(ctx, t.probe) {
			missed = 0
			continue
		}
		missed++
		switch {
		case missed >= stoppedProbes && p.stopped():
			p.stop(fatal("it was frozen by a signal, so it was killed"))
		case !p.greeted.Load() && probes >= t.hello:
			p.stop(fatal(fmt.Sprintf("it did not reach spate.Main within %s, so it was killed", t.probe*time.Duration(t.hello))))
		case p.incarnation.Load() == 0:
			missed = min(missed, stoppedProbes) // It may be waiting for the masters.
		case missed >= t.silence:
			p.stop(fatal(fmt.Sprintf("it did not answer for %s, so it was killed", t.probe*time.Duration(t.silence))))
		}
	}
}

// probe reports whether the worker answered, even if with a refusal.
func (p *process) probe(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	report, err := workerapi.Report.Call(ctx, p.caller.Target, rpc.Empty{})
	if err == nil {
		p.report.Store(&report)
	}
	_, refused := errors.AsType[*rpc.Error](err)
	return err == nil || refused
}

func (p *process) stopped() bool {
	u, err := readUsage(p.pid)
	return err == nil && u.stopped
}

// fastestGrowth is about how much memory a process can take in a second.
const fastestGrowth = 4 << 30

// watchMemory kills a worker that passes its topology's memory limit. It looks the
// more often, the sooner that could happen.
func (p *process) watchMemory(ctx context.Context) {
	limit := p.setup.Graph.MemoryLimit
	for wait := usageInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		u, err := readUsage(p.pid)
		if err != nil {
			continue // It has just exited.
		}
		p.memory.Store(u.resident)
		if wait = time.Second; limit > 0 && limit-u.resident < fastestGrowth {
			wait = max(usageInterval, time.Duration(max(0, limit-u.resident))*time.Second/fastestGrowth)
		}
		if limit > 0 && u.resident > limit {
			p.stop(fatal(fmt.Sprintf("it held %s, over the topology's memory limit of %s, so it was killed; raise the limit or add workers",
				humanize.IBytes(uint64(u.resident)), humanize.IBytes(uint64(limit)))))
		}
	}
}
