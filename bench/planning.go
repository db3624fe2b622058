package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/scheduler"
)

// planning times the scheduler as it takes 100 components of 100 tasks from 700 workers to 1,000 new nodes.
func planning() *contest.Entrant {
	const components, tasksEach, before, after = 100, 100, 700, 1000
	return &contest.Entrant{Name: "Spate", Enter: func(_ context.Context, repeat func(contest.Run) error) error {
		var (
			even  scheduler.Even
			graph meta.Graph
			nodes []scheduler.Node
		)
		for i := range components {
			graph.Components = append(graph.Components, meta.Component{Name: fmt.Sprint("bolt-", i), Parallelism: tasksEach})
		}
		for i := range after {
			nodes = append(nodes, scheduler.Node{Name: meta.NodeName(fmt.Sprint("node-", i))})
		}
		previous := scheduler.ByName(&graph, even.Tasks(&graph, before, nil))
		return repeat(func() (contest.Sample, error) {
			start := time.Now()
			slots := even.Tasks(&graph, after, previous)
			moves := even.Slots(nodes, []scheduler.Topology{{Nodes: make([]meta.NodeName, after)}})
			took := time.Since(start)

			hosts, loads := map[meta.Slot]meta.NodeName{}, map[meta.NodeName]int{}
			for _, move := range moves {
				hosts[move.Slot] = move.To
			}
			for _, slot := range slots {
				loads[hosts[slot]]++
			}
			for _, node := range nodes {
				if loads[node.Name] != components*tasksEach/after {
					return nil, fmt.Errorf("wrong answer: %s has %d tasks", node.Name, loads[node.Name])
				}
			}
			return contest.Sample{milliseconds: took.Seconds() * 1e3}, nil
		})
	}}
}
