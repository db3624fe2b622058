package master

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/scheduler"
)

const lookTimeout = 2 * time.Second

func (m *Master) submit(ctx context.Context, s nodeapi.Submission) (nodeapi.Applied, error) {
	state := m.state()
	if result, ok := state.Repeated(s.ID); ok {
		return nodeapi.Applied{Result: result, State: state.Shared()}, nil
	}
	c, err := m.prepare(ctx, state, s)
	if err != nil {
		return nodeapi.Applied{}, err
	}
	return m.change(ctx, state, c.Name, catalog.Command{ID: s.ID, Submit: &c})
}

// prepare makes the checks that need I/O, and places the tasks.
func (m *Master) prepare(ctx context.Context, state *catalog.State, s nodeapi.Submission) (catalog.Submit, error) {
	name := cmp.Or(s.Name, s.Graph.Name)
	c := catalog.Submit{
		Name: name, ID: meta.TopologyID(strings.ToLower(rand.Text()[:16])), Drop: s.Drop,
		Deployment: catalog.Deployment{Code: meta.Hash(s.Code), Args: s.Args, Dir: s.Dir, Graph: s.Graph},
	}
	for _, n := range state.SortedNodes(isWorker) {
		if n.Protocol != s.Protocol {
			return c, rpc.Errorf(rpc.Invalid, "the program speaks protocol %d, and the node %s (%s) speaks %d; build the program with the nodes' release of Spate", s.Protocol, n.Name, n.Release, n.Protocol)
		}
	}
	if err := cmp.Or(meta.CheckName(name), checkGraph(&s.Graph)); err != nil {
		return c, rpc.Errorf(rpc.Invalid, "%v", err)
	}
	t, wanted := state.Topologies[name], cmp.Or(s.Workers, s.Graph.Workers)
	// An upgrade keeps the sizes that the topology runs with, unless it says otherwise.
	keepsWorkers := t.Running() && s.Workers == 0 && s.Graph.Workers == t.Graph.Workers
	if keepsWorkers {
		wanted = len(t.Slots)
	}
	if t.Running() {
		c.Deployment = c.Succeeding(t.Deployment)
	}
	var err error
	if c.Slots, err = m.place(state, &c.Deployment, wanted, t); err != nil {
		return c, err
	}
	if keepsWorkers {
		c.Chosen = t.Chosen
	}

	if err := m.checkFiles(ctx, state, s.Dir, s.Graph.Files); err != nil {
		return c, err
	}
	err = m.cfg.Depot.Keep(ctx, c.Code)
	if rpc.CodeOf(err) == rpc.NotFound {
		err = rpc.Errorf(rpc.Invalid, "the masters do not have the program %.64q; upload it first", s.Code)
	}
	return c, err
}

func isWorker(n catalog.Node) bool { return n.Worker }

// place gives a deployment's tasks their slots, and returns how many there are: as
// many as wanted or, with 0, one for each live worker node. before may be nil.
func (m *Master) place(state *catalog.State, d *catalog.Deployment, wanted int, before *catalog.Topology) (int, error) {
	live := state.SortedNodes(catalog.Node.TakesWork)
	switch {
	case wanted < 0:
		return 0, rpc.Errorf(rpc.Invalid, "a topology cannot have %d workers", wanted)
	case len(state.SortedNodes(isWorker)) == 0:
		return 0, rpc.Errorf(rpc.Conflict, "the cluster has no node with the worker role; add one with `spate node`")
	case len(live) == 0:
		return 0, rpc.Errorf(rpc.Unavailable, "no worker node is up; `spate status` shows them")
	}
	var previous map[meta.TaskName]meta.Slot
	if before != nil {
		previous = before.Tasks()
	}
	slots := min(cmp.Or(wanted, len(live)), scheduler.MaxSlots(&d.Graph))
	d.Placement, d.Chosen = m.cfg.Placement.Tasks(&d.Graph, slots, previous), wanted > 0
	return slots, nil
}

// checkGraph checks what the masters rely on. The topology's builder has checked
// the rest, and each worker compares the graph with its own.
func checkGraph(g *meta.Graph) error {
	tasks, spouts := 0, 0
	seen := make(map[string]*meta.Component)
	for i, c := range g.Components {
		if err := meta.CheckName(c.Name); err != nil {
			return err
		}
		if seen[c.Name] != nil {
			return fmt.Errorf("the graph has two components named %s", c.Name)
		}
		if tasks += c.Parallelism; c.Parallelism < 1 || c.Parallelism > meta.MaxTasks || tasks > meta.MaxTasks {
			return fmt.Errorf("%s has a parallelism of %d; it must be at least 1, and a topology has at most %d tasks", c.Name, c.Parallelism, meta.MaxTasks)
		}
		if seen[c.Name] = &g.Components[i]; c.Spout != "" {
			spouts++
		}
	}
	for _, c := range g.Components {
		for steps, at := 0, &c; at.Follows != ""; steps++ {
			if at = seen[at.Follows]; at == nil || at.Parallelism != c.Parallelism || steps == len(seen) {
				return fmt.Errorf("%s cannot run in the goroutines of %.80q", c.Name, c.Follows)
			}
		}
	}
	if spouts == 0 {
		return fmt.Errorf("the graph has no spout")
	}
	return nil
}

// checkFiles makes sure that each file is on the node that it is tied to, or else the
// same on any node. A node that is down has an outage, which the topology waits out.
func (m *Master) checkFiles(ctx context.Context, state *catalog.State, dir string, files []meta.File) error {
	byNode := map[meta.NodeName][]meta.File{}
	for _, f := range files {
		byNode[f.Node] = append(byNode[f.Node], f)
	}
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		nodes := state.LiveWorkers()
		if name != "" && !state.Nodes[name].Worker {
			var names []meta.NodeName
			for _, n := range state.SortedNodes(isWorker) {
				names = append(names, n.Name)
			}
			return rpc.Errorf(rpc.Invalid, "%.80s is tied to the node %.80q, and the worker nodes are %q", byNode[name][0].Component, name, names)
		} else if name != "" {
			nodes = slices.DeleteFunc(nodes, func(n catalog.Node) bool { return n.Name != name })
		}
		if err := m.compareFiles(ctx, nodes, dir, byNode[name]); err != nil {
			return err
		}
	}
	return nil
}

// compareFiles makes sure that the nodes find the same at each path.
func (m *Master) compareFiles(ctx context.Context, nodes []catalog.Node, dir string, files []meta.File) error {
	paths := make([]string, len(files))
	for i, f := range files {
		if paths[i] = f.Abs(dir); !filepath.IsAbs(paths[i]) {
			return rpc.Errorf(rpc.Invalid, "%.80s uses the relative path %q, so the submission needs an absolute dir", f.Component, f.Path)
		}
		if f.Write {
			paths[i] = filepath.Dir(paths[i])
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	sights := make([][]nodeapi.Sight, len(nodes))
	var group errgroup.Group
	for i, n := range nodes {
		group.Go(func() (err error) {
			if sights[i], err = nodeapi.Look.Call(ctx, m.cfg.Link.Target(n.ID), paths); err != nil || len(sights[i]) != len(paths) {
				return rpc.Errorf(rpc.Unavailable, "the node %s could not check the topology's files: %v", n.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, f := range files {
		remedy := "check the path and the node's name"
		if f.Node == "" {
			holder := meta.NodeName("NAME")
			if j := slices.IndexFunc(sights, func(seen []nodeapi.Sight) bool { return seen[i].Problem == "" }); j >= 0 {
				holder = nodes[j].Name
			}
			remedy = fmt.Sprintf("a task may run on any worker node, so put it on storage that they all share, or name the node that has it: "+
				"`node: %s` beside the path in a pipeline file, or `Node: %[1]q` in a file.Input or file.Output", holder)
		}
		for j, n := range nodes {
			switch sight := sights[j][i]; {
			case sight.Problem != "":
				return rpc.Errorf(rpc.Invalid, "%.80s needs %q, which the node %s cannot use (%s); %s", f.Component, paths[i], n.Name, sight.Problem, remedy)
			case f.Write && !sight.Folder:
				return rpc.Errorf(rpc.Invalid, "%.80s writes into %q, which is not a folder on the node %s", f.Component, paths[i], n.Name)
			case sight != sights[0][i]:
				return rpc.Errorf(rpc.Invalid, "%.80s needs %q, which differs between the nodes %s and %s; %s", f.Component, paths[i], nodes[0].Name, n.Name, remedy)
			}
		}
	}
	return nil
}
