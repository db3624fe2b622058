// Package keys measures managed state on a real cluster: its memory, its pauses,
// and the time it takes to move.
package keys

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spate-stream/spate/bench/internal/keys/counter"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

// Options say how large the parts are.
type Options struct {
	// Keys is the number of keys in the large state, and of those that expire.
	Keys uint64
	// Rate is the load, in records a second.
	Rate uint64
}

// A Result is one figure, which should not be above its target.
type Result struct {
	Name, Unit    string
	Value, Target float64
}

// Missed reports whether the figure is above its target.
func (r Result) Missed() bool { return r.Value > r.Target }

// A Part is one experiment.
type Part struct {
	Name    string
	measure func(context.Context, *run, Options) ([]Result, error)
}

// Parts lists all that can be measured.
func Parts() []Part { return []Part{{"large", large}, {"expiry", expiry}, {"change", change}} }

// Run runs the part on a new cluster of three nodes, whose files go under dir.
func (p Part) Run(ctx context.Context, dir string, o Options) (results []Result, err error) {
	r := &run{}
	if r.program, err = rig.Build(ctx, dir, "bench/internal/keys/program", ""); err != nil {
		return nil, err
	}
	if r.beatFile, err = os.CreateTemp(dir, "beats-"); err != nil {
		return nil, err
	}
	defer r.beatFile.Close()
	if r.cluster, err = rig.Up(ctx, dev.Options{Dir: dir, Shape: dev.Shape{Nodes: 3}}, ""); err != nil {
		return nil, err
	}
	results, err = p.measure(ctx, r, o)
	if err = errors.Join(err, r.cluster.Close()); err != nil {
		err = fmt.Errorf("%s: %w", p.Name, err)
	}
	return results, err
}

// large fills one worker with counters and changes each again, both at full speed,
// goes on at the set rate, and then kills the worker's node.
func large(ctx context.Context, r *run, o Options) ([]Result, error) {
	const steadySeconds = 10
	if err := r.start(ctx, 1, counter.Config{Keys: o.Keys, Rush: 2 * o.Keys, Rate: o.Rate, Tasks: 2}); err != nil {
		return nil, err
	}
	var peak uint64
	var victim client.Worker
	err := r.until(ctx, 2*o.Keys+steadySeconds*o.Rate, func(s client.TopologyStatus) error {
		memory, err := resident(ctx, s)
		peak, victim = max(peak, memory), s.Workers[0]
		return err
	})
	if err = errors.Join(err, r.readBeats()); err != nil {
		return nil, err
	}
	var pause time.Duration
	for _, b := range r.beats {
		pause = max(pause, b.Pause)
	}
	results := []Result{
		{"peak resident memory", "bytes a key", float64(peak) / float64(o.Keys), 150},
		{"longest pause of a task", "ms", pause.Seconds() * 1000, 50},
	}

	// The node goes first, so that it cannot report its worker's death.
	killed := time.Now()
	if err := r.cluster.Signal(victim.Node, syscall.SIGKILL); err != nil {
		return results, err
	}
	if err := syscall.Kill(victim.PID, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
		return results, err
	}
	resumed, err := r.awaitFlow(ctx, func(b counter.Beat) bool { return b.PID != victim.PID && b.At.After(killed) })
	if err != nil {
		return results, err
	}
	return append(results, Result{"takeover from a killed node", "s", resumed.Sub(killed).Seconds(), 10}), r.verify(ctx)
}

// expiry sends each key once, and compares the peaks of the last third of the run
// with those of the middle third. Growth with every key would add a half.
func expiry(ctx context.Context, r *run, o Options) ([]Result, error) {
	if err := r.start(ctx, 1, counter.Config{Keys: 1 << 62, Rate: o.Rate, Expire: 2 * time.Second, Tasks: 2}); err != nil {
		return nil, err
	}
	var memory, disk []uint64
	before, err := r.disk()
	if err != nil {
		return nil, err
	}
	err = r.until(ctx, o.Keys, func(s client.TopologyStatus) error {
		m, memoryErr := resident(ctx, s)
		d, diskErr := r.disk()
		memory, disk = append(memory, m), append(disk, max(d, before+1)-before)
		return errors.Join(memoryErr, diskErr)
	})
	if err != nil {
		return nil, err
	}
	return []Result{growth("memory", memory), growth("disk", disk)}, nil
}

func growth(name string, samples []uint64) Result {
	n := len(samples)
	middle, last := slices.Max(samples[n/3:2*n/3+1]), slices.Max(samples[2*n/3:])
	return Result{fmt.Sprintf("growth of %s, from %d MiB", name, middle>>20), "%", 100 * (float64(last)/float64(middle) - 1), 20}
}

// change goes from 2 tasks to 7 and to 3, and then upgrades, with a hundredth of the keys.
func change(ctx context.Context, r *run, o Options) (results []Result, err error) {
	keys := max(1, o.Keys/100)
	if err := r.start(ctx, 3, counter.Config{Keys: keys, Rush: keys, Rate: o.Rate, Tasks: 2}); err != nil {
		return nil, err
	}
	rebalance := func(tasks int) func() error {
		return func() error {
			r.cfg.Tasks = tasks
			_, err := r.cluster.API.Rebalance(ctx, r.name, client.Rebalance{Tasks: map[string]int{counter.Bolt: tasks}})
			return err
		}
	}
	upgrade := func() error {
		r.cfg.Version++
		return r.submit(ctx)
	}
	for _, step := range []struct {
		name string
		do   func() error
	}{{"from 2 tasks to 7", rebalance(7)}, {"from 7 tasks to 3", rebalance(3)}, {"for an upgrade", upgrade}} {
		pause, err := r.pauseFor(ctx, step.do)
		if err != nil {
			return results, fmt.Errorf("%s: %w", step.name, err)
		}
		results = append(results, Result{"pause " + step.name, "s", pause.Seconds(), 2})
	}
	if t, err := r.cluster.API.AwaitUpgrade(ctx, r.name); err != nil || t.Upgrade.State != client.Kept {
		return results, errors.Join(err, fmt.Errorf("the upgrade was not kept: %s", t.Upgrade.Reason))
	}
	return results, r.verify(ctx)
}

// pauseFor makes a change after a few checkpoints, and returns the time from when the
// first of the old tasks stopped counting to when the last of the new ones began.
func (r *run) pauseFor(ctx context.Context, change func() error) (time.Duration, error) {
	old := r.cfg
	if err := errors.Join(rig.Sleep(ctx, 3*time.Second), change()); err != nil {
		return 0, err
	}
	resumed, err := r.awaitFlow(ctx, func(b counter.Beat) bool { return b.Tasks == r.cfg.Tasks && b.Version == r.cfg.Version })
	if err != nil {
		return 0, err
	}
	stopped := make([]time.Time, old.Tasks)
	for _, b := range r.beats {
		if b.Tasks == old.Tasks && b.Version == old.Version {
			stopped[b.Task] = b.At
		}
	}
	return resumed.Sub(slices.MinFunc(stopped, time.Time.Compare)), nil
}
