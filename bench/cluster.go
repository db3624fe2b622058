package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/bench/internal/work"
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

// trio is three nodes that are each a master and a worker, and each keep a copy of any log.
var trio = dev.Shape{Nodes: 3}

// withCluster builds a program, and calls use with it and a new cluster, which took so long to be ready.
func (t turn) withCluster(ctx context.Context, shape dev.Shape, pkg string, use func(c *rig.Cluster, program string, took time.Duration) error) error {
	program, err := t.build(ctx, pkg)
	if err != nil {
		return err
	}
	spate, err := t.build(ctx, "cmd/spate")
	if err != nil {
		return err
	}
	start := time.Now()
	c, err := rig.Up(ctx, dev.Options{Dir: t.dir, Shape: shape, Binary: spate}, "")
	if err != nil {
		return err
	}
	return errors.Join(use(c, program, time.Since(start)), c.Close())
}

// processes returns the ids of a cluster's nodes and of its workers that are ready.
func processes(ctx context.Context, c *rig.Cluster) (nodes, workers []int) {
	status, _ := c.API.Status(ctx, "") // Without one, no process is known.
	for _, n := range status.Nodes {
		nodes = append(nodes, n.PID)
	}
	for _, t := range status.Topologies {
		for _, w := range t.Workers {
			if w.Ready {
				workers = append(workers, w.PID)
			}
		}
	}
	return nodes, workers
}

// onCluster times word count on two workers, from its submit to the end of a wait.
func (a *arena) onCluster(in input, flags ...string) *contest.Entrant {
	return a.entrant("Spate", in, func(ctx context.Context, t turn) error {
		return t.withCluster(ctx, trio, wordcount, func(c *rig.Cluster, program string, _ time.Duration) error {
			submission, err := c.Upload(ctx, program, 2, t.args(wordcount, flags...)...)
			if err != nil {
				return err
			}
			pids := func() []int {
				nodes, workers := processes(ctx, c)
				return append(nodes, workers...)
			}
			return t.repeat(withMemory(ctx, pids, func() (contest.Sample, error) {
				took, err := c.Complete(ctx, submission, patience)
				if err != nil {
					return nil, err
				}
				return t.checked(took)
			}))
		})
	})
}

// start times a new cluster, and then a first submit to it, upload included, of a topology with one tuple.
func (a *arena) start() *contest.Entrant {
	one := func() (work.Work, error) { return work.Null(1), nil }
	return a.entrant("Spate", one, func(ctx context.Context, t turn) error {
		return t.repeat(func() (sample contest.Sample, err error) {
			err = t.withCluster(ctx, dev.DefaultShape, jobs, func(c *rig.Cluster, program string, ready time.Duration) error {
				start := time.Now()
				if err := submit(ctx, c, program, 0, t.args(jobs)...); err != nil {
					return err
				}
				err := rig.Await(ctx, "the first tuple", func() bool {
					info, err := os.Stat(t.output)
					return err == nil && info.Size() > 0
				})
				sample = contest.Sample{untilReady: ready.Seconds(), untilTuple: time.Since(start).Seconds()}
				return errors.Join(err, t.Check(t.output))
			})
			return sample, err
		})
	})
}

func submit(ctx context.Context, c *rig.Cluster, program string, workers int, args ...string) error {
	submission, err := c.Upload(ctx, program, workers, args...)
	if err == nil {
		_, err = c.API.Submit(ctx, submission)
	}
	return err
}

// serving returns an entrant that runs beside an HTTP spout and so many bolt tasks, in one worker.
func (a *arena) serving(tasks string, run func(context.Context, *rig.Cluster) (contest.Sample, error)) *contest.Entrant {
	return a.entrant("Spate", nil, func(ctx context.Context, t turn) error {
		return t.withCluster(ctx, trio, jobs, func(c *rig.Cluster, program string, _ time.Duration) error {
			if err := submit(ctx, c, program, 1, "--job", "http", "--tasks", tasks); err != nil {
				return err
			}
			if err := rig.Await(ctx, "the worker", func() bool {
				_, workers := processes(ctx, c)
				return len(workers) == 1
			}); err != nil {
				return err
			}
			return t.repeat(func() (contest.Sample, error) { return run(ctx, c) })
		})
	})
}

// idle watches a cluster that has nothing to do.
func (a *arena) idle() *contest.Entrant {
	const watched = 3 * time.Second
	return a.serving("99", func(ctx context.Context, c *rig.Cluster) (contest.Sample, error) {
		nodes, workers := processes(ctx, c)
		if len(nodes) != trio.Nodes || len(workers) != 1 {
			return nil, errors.New("a process has gone")
		}
		pids := append(nodes, workers...) //nolint:gocritic // The worker is last.
		cpu, memory, errs := make([]float64, len(pids)), make([]float64, len(pids)), make([]error, len(pids))
		var watchers sync.WaitGroup
		for i, pid := range pids {
			watchers.Go(func() {
				before, beforeErr := rig.CPU(pid)
				sleepErr := rig.Sleep(ctx, watched)
				after, afterErr := rig.CPU(pid)
				resident, err := rig.Resident(ctx, pid)
				cpu[i], memory[i] = 100*float64(after-before)/float64(watched), float64(resident)/1e6
				errs[i] = errors.Join(beforeErr, sleepErr, afterErr, err)
			})
		}
		watchers.Wait()
		n := len(nodes)
		return contest.Sample{nodeMemory: slices.Max(memory[:n]), nodeCPU: slices.Max(cpu[:n]), megabytes: memory[n], workerCPU: cpu[n]}, errors.Join(errs...)
	})
}

// send times batches from several senders at once, and then single events from one.
func (a *arena) send() *contest.Entrant {
	const senders, batch = 4, 1000
	event := `{"id":1234567,"text":"` + strings.Repeat("x", 175) + "\"}\n"
	var sent uint64
	return a.serving("1", func(ctx context.Context, c *rig.Cluster) (contest.Sample, error) {
		// post sends so many batches in turn, and returns their times, sorted.
		post := func(batches, events int) (times []time.Duration, err error) {
			b := client.Batch{Records: []byte(strings.Repeat(event, events))}
			for range batches {
				start := time.Now()
				if _, err := c.API.Send(ctx, "http", "events", b); err != nil {
					return nil, err
				}
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			return times, nil
		}
		batches, singles := a.scaled(125), a.scaled(500)
		errs := make([]error, senders)
		var group sync.WaitGroup
		start := time.Now()
		for i := range senders {
			group.Go(func() { _, errs[i] = post(batches, batch) })
		}
		group.Wait()
		rate := float64(senders*batches*batch) / time.Since(start).Seconds()
		sent += uint64(senders * batches * batch)
		if err := errors.Join(errors.Join(errs...), processed(ctx, c, sent)); err != nil {
			return nil, err
		}
		times, err := post(singles, 1)
		if err != nil {
			return nil, err
		}
		sent += uint64(singles)
		return contest.Sample{thousands: rate / 1e3, milliseconds: times[singles*99/100].Seconds() * 1e3}, processed(ctx, c, sent)
	})
}

// processed waits until the ledger shows exactly so many records, all of them completed.
func processed(ctx context.Context, c *rig.Cluster, records uint64) error {
	return rig.Await(ctx, fmt.Sprint(records, " records in the ledger"), func() bool {
		status, err := c.API.Status(ctx, "http")
		return err == nil && status.Topologies[0].Ledger == client.Ledger{Accepted: records, Completed: records}
	})
}
