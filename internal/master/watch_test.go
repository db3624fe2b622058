package master

import (
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/membership"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/uplink"
)

// A scene is a leader that watches the nodes a and b, on a clock of its own.
type scene struct {
	*watch
	now    time.Time
	gossip map[string]membership.Member
	cutOff []meta.NodeName // what a says that it cannot reach
}

func newScene() *scene {
	s := &scene{now: time.Unix(1e9, 0), gossip: map[string]membership.Member{"a": {Alive: true}, "b": {Alive: true}}}
	s.watch = newWatch(s.now)
	s.pass(2*longSilence, "a", "b")
	return s
}

// pass lets time go by, in which the given nodes send heartbeats.
func (s *scene) pass(d time.Duration, beating ...catalog.NodeID) {
	for i := range int(d / tick) {
		s.now = s.now.Add(tick)
		s.tick(s.now, true)
		for _, id := range beating {
			if beat := (nodeapi.Heartbeat{}); i%int(uplink.BeatInterval/tick) == 0 {
				if id == "a" {
					beat.Cut = s.cutOff
				}
				s.hear(id, beat, s.now)
			}
		}
	}
}

func (s *scene) seen() survey {
	nodes := map[meta.NodeName]catalog.Node{"a": {ID: "a", Alive: true}, "b": {ID: "b", Alive: true}}
	return s.survey(&catalog.State{Nodes: nodes}, s.gossip, s.now)
}

func TestANodeIsDownOnlyOnTwoKindsOfEvidenceOrALongSilence(t *testing.T) {
	for _, tc := range []struct {
		what        string
		silence     time.Duration
		gossipAlive bool
		want        bool
	}{
		{"gossip alone doubts it", 0, false, true},
		{"it is slow", 3 * time.Second, true, true},
		{"it has just stopped", 800 * time.Millisecond, false, true},
		{"it is dead", 1500 * time.Millisecond, false, false},
		{"only its gossip gets through", 5 * time.Second, true, false},
	} {
		s := newScene()
		s.gossip["b"] = membership.Member{Alive: tc.gossipAlive}
		s.pass(tc.silence, "a")
		if seen := s.seen(); seen.alive["b"] != tc.want || !seen.alive["a"] {
			t.Errorf("when %s, the live nodes are %v", tc.what, seen.alive)
		}
	}
}

func TestALeaderThatWasPausedBlamesNobodyAtFirst(t *testing.T) {
	s := newScene()
	s.now = s.now.Add(time.Minute)
	clear(s.gossip)
	if seen := s.seen(); !seen.alive["a"] || !seen.alive["b"] || seen.fresh["a"] || s.silent("b", s.now) {
		t.Errorf("on waking it sees %+v", seen)
	}
	s.pass(longSilence+time.Second, "a")
	if seen := s.seen(); !seen.alive["a"] || seen.alive["b"] || !s.silent("b", s.now) {
		t.Errorf("later it sees %+v", seen)
	}
}

func TestACutCountsOnlyBetweenNodesThatAreBothHeard(t *testing.T) {
	s := newScene()
	s.cutOff = []meta.NodeName{"b"}
	if s.pass(time.Second, "a"); len(s.seen().cuts) > 0 {
		t.Error("a node that stopped was taken to be cut off")
	}
	if s.pass(tick, "a", "b"); len(s.seen().cuts) > 0 {
		t.Error("a node that has just woken was taken to be cut off")
	}
	if s.pass(time.Second, "a", "b"); !s.seen().cuts[link{"b", "a"}] {
		t.Error("a lasting cut was not seen")
	}
	s.cutOff = nil
	if s.pass(tick, "a", "b"); len(s.seen().cuts) > 0 {
		t.Error("a cut that has healed is still seen")
	}
}
