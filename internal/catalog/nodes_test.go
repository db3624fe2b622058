package catalog_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// A roster is a state, and the commands that a test of its nodes applies to it.
type roster struct {
	*testing.T
	*catalog.State
	now time.Time
}

func rosterNode(name, id string) catalog.Node {
	return catalog.Node{
		Name: meta.NodeName(name), ID: catalog.NodeID(id),
		Presence: catalog.Presence{Boot: "first", Level: catalog.Level, Disk: logmeta.DiskID(id)},
	}
}

// newRoster founds a cluster of nodes that are up, whose ids are their names.
func newRoster(t *testing.T, names ...string) *roster {
	r := &roster{T: t, now: time.Unix(1e9, 0).UTC()}
	first := rosterNode(names[0], names[0])
	first.Master, first.Worker = true, true
	r.do(catalog.Command{Found: &catalog.Found{Cluster: "test", Copies: 3, Node: first}})
	for _, name := range names {
		r.do(catalog.Command{Admit: &catalog.Admit{Node: rosterNode(name, name)}})
		r.find(name, true, "first")
	}
	return r
}

// try also checks that the state before is left as it was.
func (r *roster) try(c catalog.Command) error {
	r.Helper()
	before := r.State
	was, _ := json.Marshal(before)
	c.Time = r.now
	var result catalog.Result
	r.State, result = catalog.Apply(before, c)
	if is, _ := json.Marshal(before); string(is) != string(was) {
		r.Fatalf("the command changed an earlier state:\n%s\n%s", was, is)
	}
	return result.Err()
}

func (r *roster) do(c catalog.Command) {
	r.Helper()
	if err := r.try(c); err != nil {
		r.Fatal(err)
	}
}

func (r *roster) refuse(c catalog.Command, says string) {
	r.Helper()
	if err := r.try(c); err == nil || !strings.Contains(err.Error(), says) {
		r.Fatalf("got %v, want %q", err, says)
	}
}

func (r *roster) find(name string, alive bool, boot string) {
	n := r.Nodes[meta.NodeName(name)]
	n.Boot = boot
	r.do(catalog.Command{Arrange: &catalog.Arrange{Findings: []catalog.Finding{{Node: n.ID, Alive: alive, Voter: n.Master, Presence: n.Presence}}}})
}

const rosterTask meta.TaskName = "in/0"

// host gives the cluster a topology, with one worker and one open log.
func (r *roster) host(worker meta.NodeName, keepers ...meta.NodeName) {
	segment := logmeta.Segment{ID: 1, Epoch: 1}
	for _, name := range keepers {
		segment.Keepers = append(segment.Keepers, logmeta.Keeper{Node: name, Disk: r.Nodes[name].Disk})
	}
	r.Topologies = map[string]*catalog.Topology{"t": {
		Name: "t", ID: "t1", State: client.Active, Generation: 1,
		Deployment: catalog.Deployment{
			Code: "code", Placement: []meta.Slot{0},
			Graph: meta.Graph{Components: []meta.Component{{Name: "in", Spout: meta.HTTP, Parallelism: 1}}},
		},
		Slots: []catalog.Slot{{Node: worker, Owner: meta.Peer{Incarnation: 1}}},
		Logs:  map[meta.TaskName]logmeta.State{rosterTask: {Epoch: 1, Last: 1, Segments: []logmeta.Segment{segment}}},
	}}
}

func (r *roster) log() logmeta.State { return r.Topologies["t"].Logs[rosterTask] }

func drainOf(name meta.NodeName, ready ...meta.NodeName) catalog.Command {
	return catalog.Command{Drain: &catalog.Drain{Node: name, Ready: ready}}
}

func removalOf(name meta.NodeName, force bool, ready ...meta.NodeName) catalog.Command {
	return catalog.Command{Remove: &catalog.Remove{Node: name, Force: force, Ready: ready}}
}

func TestNodesGetTheirRolesAndKeepTheirNames(t *testing.T) {
	r := newRoster(t, "a", "b", "c", "d")
	if len(r.Masters()) != 3 || r.Nodes["d"].Master || len(r.LiveWorkers()) != 4 {
		t.Fatalf("the nodes are %+v", r.Nodes)
	}
	r.host("b", "a", "b", "c")
	r.refuse(catalog.Command{Admit: &catalog.Admit{Node: rosterNode("b", "b2")}}, "another name")
	r.do(catalog.Command{Admit: &catalog.Admit{Node: rosterNode("b", "b2"), Replaces: "b"}})
	if n := r.Nodes["b"]; n.ID != "b2" || !n.Master || n.Voter || r.Removed["b"] != "b" || r.Topologies["t"].Slots[0].Node != "" {
		t.Errorf("after the replacement the state is %+v", r.State)
	}
	if len(r.log().On("b")) == 0 {
		t.Error("a replaced node's copies were written off, though it may have brought its disk")
	}
	r.refuse(catalog.Command{Admit: &catalog.Admit{Node: rosterNode("e", "b")}}, "was replaced")

	master := func(name string) catalog.Command {
		n := rosterNode(name, name)
		n.Master = true
		return catalog.Command{Admit: &catalog.Admit{Node: n}}
	}
	for _, name := range []string{"m4", "m5", "m6"} {
		r.do(master(name))
	}
	r.refuse(master("m7"), "which is the most")
}

func TestADrainIsRefusedIfItWouldLoseQuorumOrData(t *testing.T) {
	r := newRoster(t, "a", "b", "c")
	r.host("a", "a", "b", "c")
	r.refuse(drainOf("a", "a", "b"), "no quorum")
	r.refuse(drainOf("nobody"), "there is no node")
	r.do(drainOf("a", "a", "b", "c"))
	r.refuse(drainOf("b", "a", "b", "c"), "no quorum")
	if pending := r.DrainPending("a"); len(pending) != 1 || !strings.Contains(pending[0], "has not moved") {
		t.Errorf("the drain waits for %q", pending)
	}
	if r.find("a", true, "second"); r.Nodes["a"].Draining {
		t.Error("the drain outlived a restart")
	}

	r = newRoster(t, "a", "b", "c", "d", "e")
	for _, name := range []meta.NodeName{"a", "b", "c"} {
		n := r.Nodes[name]
		n.Worker = false
		r.Nodes[name] = n
	}
	r.host("d", "d", "e")
	r.refuse(drainOf("d", "a", "b", "c", "d"), "no other node can run t")
	r.refuse(drainOf("d", "a", "b", "c", "d", "e"), "needs 2 other worker nodes")
}

func TestOnlyAForcedRemovalGivesUpRecords(t *testing.T) {
	r := newRoster(t, "a", "b", "c", "d", "e")
	r.host("a", "c", "d", "e")
	r.refuse(removalOf("a", true, "a", "b"), "no quorum")
	r.refuse(removalOf("d", false, "a", "b", "c"), "too few other copies")
	for _, name := range []meta.NodeName{"d", "e"} {
		r.do(removalOf(name, true, "a", "b", "c"))
		r.do(catalog.Command{Expel: &catalog.Expel{Node: catalog.NodeID(name)}})
	}
	if left := r.log().Open()[0].Remaining(); len(left) != 1 || left[0].Node != "c" || len(r.Nodes) != 3 {
		t.Errorf("the log's keepers are %v, of %d nodes", left, len(r.Nodes))
	}
}

func TestRecoveryFencesAllThatTheLostMastersHandedOut(t *testing.T) {
	r := newRoster(t, "a", "b", "c", "d")
	r.host("d", "a", "c", "d")
	before := r.State
	r.refuse(catalog.Command{Recover: &catalog.Recover{Survivor: "x"}}, "not a member")
	r.do(catalog.Command{Recover: &catalog.Recover{Survivor: "c"}})
	names := []meta.NodeName{}
	for _, n := range r.SortedNodes(nil) {
		names = append(names, n.Name)
	}
	if !slices.Equal(names, []meta.NodeName{"c", "d"}) || len(r.log().On("a")) > 0 || r.Version < before.Version+1e6 || r.Topologies["t"].Generation < 1e6 {
		t.Errorf("the state is %+v", r.State)
	}
	if _, err := r.Owned(catalog.Owner{Topology: "t1", Incarnation: 1}); rpc.CodeOf(err) != rpc.Replaced {
		t.Errorf("a worker from before is told %v", err)
	}
}

func TestANewCommandWaitsUntilEveryMasterKnowsIt(t *testing.T) {
	r := newRoster(t, "a", "b", "c", "worker")
	novel := catalog.Command{Level: catalog.Level + 1, Arrange: &catalog.Arrange{}}
	for _, name := range []meta.NodeName{"a", "b", "c"} {
		if err := r.Gate(novel); err == nil || !strings.Contains(err.Error(), "and "+string(name)+" runs") {
			t.Fatalf("before %s is upgraded, the gate says %v", name, err)
		}
		upgraded := r.Nodes[name].Presence
		upgraded.Level++
		r.do(catalog.Command{Arrange: &catalog.Arrange{Findings: []catalog.Finding{{Node: catalog.NodeID(name), Alive: true, Voter: true, Presence: upgraded}}}})
	}
	if err := r.Gate(novel); err != nil {
		t.Fatal(err)
	}
	r.do(novel)
	old := rosterNode("old", "old")
	old.Master = true
	r.refuse(catalog.Command{Admit: &catalog.Admit{Node: old}}, "too old to be a master")
}
