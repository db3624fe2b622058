package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/consensus"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/scheduler"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const (
	snapshotSize contest.Unit = "kB a snapshot"
	toSnapshot   contest.Unit = "ms to encode"
	toRestore    contest.Unit = "ms to decode"
	planSize     contest.Unit = "kB a plan"
	toApply      contest.Unit = "ms to apply"
	commitSize   contest.Unit = "kB a commit"
)

// A replica is a master's state machine, without Raft's disk and network. It keeps its first error.
type replica struct {
	state *catalog.State
	err   error
}

// apply returns the size of a command's entry, and the time that it took to decode and apply.
func (r *replica) apply(sent catalog.Command) (int, time.Duration) {
	sent.Time = time.Now().UTC()
	entry, encodeErr := json.Marshal(sent)
	start := time.Now()
	var c catalog.Command
	decodeErr := json.Unmarshal(entry, &c)
	var result catalog.Result
	if r.state, result = catalog.Apply(r.state, c); r.err == nil {
		r.err = errors.Join(encodeErr, decodeErr, result.Err())
	}
	if len(entry) > consensus.MaxCommandBytes && r.err == nil {
		r.err = fmt.Errorf("an entry of %d bytes: %w", len(entry), consensus.ErrTooLarge)
	}
	return len(entry), time.Since(start)
}

func (r *replica) topology() *catalog.Topology { return r.state.Topologies["large"] }

func (r *replica) join(count int) (nodes []scheduler.Node) {
	for i := range count {
		id := fmt.Sprintf("%012d", i)
		n := catalog.Node{Name: meta.NodeName(fmt.Sprint("node-", i)), ID: catalog.NodeID(id), Master: i < 3, Worker: true, Alive: true, Presence: catalog.Presence{
			Boot: id, PID: 1000 + i, Addr: fmt.Sprintf("node-%d.example.com:7420", i), Dir: "/var/lib/spate", Platform: "linux/amd64",
			Release: "v1.0.0", Level: catalog.Level, Protocol: 1, Disk: logmeta.DiskID(id + id),
		}}
		if nodes = append(nodes, scheduler.Node{Name: n.Name}); i == 0 {
			r.apply(catalog.Command{Found: &catalog.Found{Cluster: "large", Copies: 3, Node: n}})
		} else {
			r.apply(catalog.Command{Admit: &catalog.Admit{Node: n}})
		}
	}
	return nodes
}

// deploy submits a graph with a worker for each node, and places those.
func (r *replica) deploy(graph meta.Graph, nodes []scheduler.Node) (size int, took time.Duration) {
	var even scheduler.Even
	d := catalog.Deployment{Code: meta.HashOf(nil), Graph: graph, Placement: even.Tasks(&graph, len(nodes), nil)}
	if size, took = r.apply(catalog.Command{Submit: &catalog.Submit{Name: "large", ID: "0123456789abcdef", Deployment: d, Slots: len(nodes)}}); r.err != nil {
		return size, took
	}
	var arrange catalog.Arrange
	t := r.topology()
	for _, m := range even.Slots(nodes, []scheduler.Topology{{ID: t.ID, Nodes: t.Nodes()}}) {
		arrange.Moves = append(arrange.Moves, catalog.Move{Topology: t.ID, Slot: m.Slot, Revision: t.Slots[m.Slot].Revision, To: m.To})
	}
	more, longer := r.apply(catalog.Command{Arrange: &arrange})
	return size + more, took + longer
}

// checkpoint has every worker register, and commits a file for each task with state.
func (r *replica) checkpoint() (size int) {
	t := r.topology()
	for i, slot := range t.Slots {
		n := r.state.Nodes[slot.Node]
		r.apply(catalog.Command{Register: &catalog.Register{
			Topology: t.ID, Slot: meta.Slot(i), Revision: slot.Revision, Process: catalog.Process{Boot: n.Boot, N: 1}, Addr: n.Addr,
		}})
	}
	t = r.topology()
	c := catalog.Commit{
		Owner:  catalog.Owner{Topology: t.ID, Incarnation: t.Slots[0].Owner.Incarnation},
		Commit: meta.Commit{Run: t.Run, Whole: true, Seq: 1, Tasks: make(map[meta.TaskName]meta.Progress)},
	}
	for _, task := range t.Graph.Tasks() {
		var p meta.Progress
		if task.Component.State != "" {
			p.Files = []meta.StateFile{{Hash: meta.HashOf([]byte(task.Name())), Size: 1 << 20, Shards: task.Shards()}}
		}
		c.Tasks[task.Name()] = p
	}
	c, _ = t.Abridge(c)
	size, _ = r.apply(catalog.Command{Commit: &c})
	return size
}

// replicating measures the masters' state, with 1,000 nodes and 100 components of 100 tasks, of which a tenth have state.
func replicating() *contest.Entrant {
	const components, tasksEach, nodeCount, stateful = 100, 100, 1000, 10
	graph := meta.Graph{Name: "large", Components: []meta.Component{{Name: "c0", Spout: meta.Seekable, Parallelism: tasksEach}}}
	for i := 1; i < components; i++ {
		c := meta.Component{Name: fmt.Sprint("c", i), Parallelism: tasksEach}
		if i <= stateful {
			c.State = meta.Keyed
		}
		graph.Components, graph.Edges = append(graph.Components, c), append(graph.Edges, meta.Edge{From: fmt.Sprint("c", i-1), To: c.Name})
	}
	return &contest.Entrant{Name: "Spate", Enter: func(_ context.Context, repeat func(contest.Run) error) error {
		var joined replica
		nodes := joined.join(nodeCount)
		return repeat(func() (contest.Sample, error) {
			r := joined
			plan, applied := r.deploy(graph, nodes)
			if r.err != nil {
				return nil, r.err
			}
			commit := r.checkpoint()

			start := time.Now()
			snapshot, encodeErr := json.Marshal(r.state)
			encoded := time.Now()
			var restored *catalog.State
			decodeErr := json.Unmarshal(snapshot, &restored)
			decoded := time.Now()
			if err := errors.Join(r.err, encodeErr, decodeErr); err != nil {
				return nil, err
			}

			hosts := make(map[meta.NodeName]bool)
			for _, slot := range restored.Topologies["large"].Slots {
				hosts[slot.Node] = true
			}
			again, err := json.Marshal(restored)
			if files := len(restored.StateBlobs()); !bytes.Equal(again, snapshot) || len(hosts) != nodeCount || files != stateful*tasksEach {
				return nil, errors.Join(err, fmt.Errorf("wrong answer: the restored state differs, or has %d busy nodes and %d files", len(hosts), files))
			}
			return contest.Sample{
				snapshotSize: float64(len(snapshot)) / 1e3, toSnapshot: encoded.Sub(start).Seconds() * 1e3, toRestore: decoded.Sub(encoded).Seconds() * 1e3,
				planSize: float64(plan) / 1e3, toApply: applied.Seconds() * 1e3, commitSize: float64(commit) / 1e3,
			}, nil
		})
	}}
}
