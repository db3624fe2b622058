package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/meta"
)

// scalingRows show what a larger cluster costs: ten real nodes, and a thousand that are simulated.
func (a *arena) scalingRows(book input) (rows []contest.Row) {
	row := func(name, title string, unit contest.Unit, spate *contest.Entrant) {
		rows = append(rows, contest.Row{Name: name, Title: title, Unit: unit, Spate: spate})
	}
	ten, thousand := a.onNodes(book, 10), replicating()
	row("nodes", "Word count on ten worker nodes", millions, ten)
	row("nodes", "Peak memory of that cluster", megabytes, ten)
	row("catalog", "Raft's state with 1,000 nodes and 10,000 tasks", snapshotSize, thousand)
	row("catalog", "Its snapshot", toSnapshot, thousand)
	row("catalog", "Its restore", toRestore, thousand)
	row("catalog", "The entries that deploy and place those tasks", planSize, thousand)
	row("catalog", "The same, applied", toApply, thousand)
	row("catalog", "The entry of a checkpoint with a new file for each of 1,000 tasks", commitSize, thousand)
	return rows
}

// onNodes times word count with a worker and a counting task on each of so many nodes.
func (a *arena) onNodes(in input, nodes int) *contest.Entrant {
	return a.entrant("Spate", in, func(ctx context.Context, t turn) error {
		return t.withCluster(ctx, dev.Shape{Masters: 3, Workers: nodes}, wordcount, func(c *rig.Cluster, program string, _ time.Duration) error {
			s, err := c.Upload(ctx, program, nodes, t.args(wordcount)...)
			if err != nil {
				return err
			}
			s.Graph.Component("count").Parallelism = nodes
			hosts := make(map[string]bool) // of the counting tasks that were seen to work
			pids := func() []int {
				status, _ := c.API.Status(ctx, "") // A later look will do.
				for _, topology := range status.Topologies {
					noteCounters(topology, hosts)
				}
				nodes, workers := processes(ctx, c)
				return append(nodes, workers...)
			}
			run := withMemory(ctx, pids, func() (contest.Sample, error) {
				took, err := c.Complete(ctx, s, patience)
				if err != nil {
					return nil, err
				}
				return t.checked(took)
			})
			return t.repeat(func() (contest.Sample, error) {
				clear(hosts)
				sample, err := run()
				if len(hosts) != nodes {
					err = errors.Join(err, fmt.Errorf("only %d of %d nodes were seen to count", len(hosts), nodes))
				}
				return sample, err
			})
		})
	})
}

func noteCounters(t client.TopologyStatus, hosts map[string]bool) {
	for _, task := range t.Tasks {
		if meta.TaskName(task.Name).Component() == "count" && task.Executed > 0 {
			hosts[t.Workers[task.Slot].Node] = true
		}
	}
}
