package master

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/membership"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	tick = 50 * time.Millisecond
	// A node is down when it has been silent for shortSilence and gossip has given
	// it up as well, or for longSilence whatever gossip says.
	shortSilence, longSilence = 1200 * time.Millisecond, 4 * time.Second
	// A node that was heard within freshFor may be given work.
	freshFor = 3 * uplink.BeatInterval
	// A new slot, a drain and a removal wait this long for a live node that is not fresh.
	// Otherwise a hiccup would hand its share to the others, or seem to cost the quorum.
	straggle = time.Second
	// A cut in the data plane counts once it has been reported for this long, with
	// both ends heard from all the while: a node that was only paused clears it first.
	cutFor = 2 * uplink.BeatInterval
	// maxLag is how many commands a master may be behind and still be caught up.
	maxLag = 256
)

// A watch is what a master has heard from the nodes. It is given the time, and
// does no I/O.
type watch struct {
	mu     sync.Mutex
	heard  map[catalog.NodeID]hearing
	joined map[catalog.NodeID]time.Time
	// sighted is the last tick at which there was a leader and this process ran.
	// After a spell without one, silence proves nothing until blindUntil: the
	// fault may have been here, and the nodes need time to find this master again.
	sighted, blindUntil time.Time
}

type hearing struct {
	nodeapi.Heartbeat
	// at is the time of the latest heartbeat, and steadySince that of the first
	// in an unbroken run.
	at, steadySince time.Time
	cutSince        map[meta.NodeName]time.Time
}

func newWatch(now time.Time) *watch {
	return &watch{heard: make(map[catalog.NodeID]hearing), joined: make(map[catalog.NodeID]time.Time), sighted: now.Add(-longSilence)}
}

func (w *watch) hear(id catalog.NodeID, beat nodeapi.Heartbeat, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.heard[id]
	h := hearing{beat, now, before.steadySince, make(map[meta.NodeName]time.Time)}
	if now.Sub(before.at) > freshFor {
		h.steadySince = now
	}
	for _, other := range beat.Cut {
		since, known := before.cutSince[other]
		if !known {
			since = now
		}
		h.cutSince[other] = since
	}
	w.heard[id] = h
}

func (w *watch) tick(now time.Time, led bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if led {
		w.seeLocked(now)
	}
}

func (w *watch) seeLocked(now time.Time) {
	if blind := now.Sub(w.sighted); blind > 4*tick && now.Add(min(blind, longSilence)).After(w.blindUntil) {
		w.blindUntil = now.Add(min(blind, longSilence))
	}
	w.sighted = now
}

// A survey is the leader's opinion of the nodes at one moment.
type survey struct {
	// alive errs towards keeping a node as it was, and fresh towards giving it no work.
	alive, fresh map[meta.NodeName]bool
	beats        map[meta.NodeName]nodeapi.Heartbeat // of the fresh nodes
	cuts         map[link]bool
	lastHeard    map[meta.NodeName]time.Time
}

// A link is two nodes, in both orders.
type link [2]meta.NodeName

// survey is for the leader only.
func (w *watch) survey(state *catalog.State, gossip map[string]membership.Member, now time.Time) survey {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seeLocked(now)
	maps.DeleteFunc(w.heard, func(id catalog.NodeID, _ hearing) bool { return state.Removed[id] != "" })
	s := survey{
		alive: make(map[meta.NodeName]bool), fresh: make(map[meta.NodeName]bool), beats: make(map[meta.NodeName]nodeapi.Heartbeat),
		cuts: make(map[link]bool), lastHeard: make(map[meta.NodeName]time.Time),
	}
	for name, n := range state.Nodes {
		h := w.heard[n.ID]
		silence := now.Sub(h.at)
		member, seen := gossip[string(n.ID)]
		down := silence > longSilence || silence > shortSilence && seen && !member.Alive
		s.fresh[name], s.lastHeard[name] = silence <= freshFor, h.at
		s.alive[name] = s.fresh[name] || n.Alive && (!down || now.Before(w.blindUntil))
		if s.fresh[name] {
			s.beats[name] = h.Heartbeat
		}
	}
	for name := range s.beats {
		h := w.heard[state.Nodes[name].ID]
		for other, since := range h.cutSince {
			// A node that has just died is cut off too, so both must have been heard since.
			far := w.heard[state.Nodes[other].ID]
			if s.fresh[other] && min(h.at.Sub(since), h.at.Sub(h.steadySince), far.at.Sub(since), far.at.Sub(far.steadySince)) >= cutFor {
				s.cuts[link{name, other}], s.cuts[link{other, name}] = true, true
			}
		}
	}
	return s
}

// expect protects the name of a node that is joining, until it can be heard.
func (w *watch) expect(id catalog.NodeID, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.joined[id] = now
	maps.DeleteFunc(w.joined, func(_ catalog.NodeID, at time.Time) bool { return now.Sub(at) > longSilence })
}

// silent reports whether nothing has been heard of a node for long enough that
// another may take its name.
func (w *watch) silent(id catalog.NodeID, now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return now.Sub(w.heard[id].at) > shortSilence && now.Sub(w.joined[id]) > shortSilence && now.After(w.blindUntil)
}

// anyLate reports whether some node is neither fresh nor down.
func (s survey) anyLate() bool {
	for name, alive := range s.alive {
		if alive && !s.fresh[name] {
			return true
		}
	}
	return false
}

// caughtUp reports whether a master could vote without holding anything up.
func (s survey) caughtUp(n catalog.Node, state *catalog.State) bool {
	beat := s.beats[n.Name]
	return beat.Presence.Raft == n.Raft && beat.Applied > 0 && beat.Applied+maxLag >= state.Version && beat.Stocked
}

func (m *Master) survey(state *catalog.State) survey {
	return m.watch.survey(state, m.cfg.Link.Gossip(), time.Now())
}

// readySoon is ready, once nodes that are late have had their chance.
func (m *Master) readySoon(ctx context.Context) []meta.NodeName {
	ctx, cancel := context.WithTimeout(ctx, straggle)
	defer cancel()
	for m.survey(m.state()).anyLate() {
		if !uplink.Tick(ctx, tick) {
			break
		}
	}
	return m.ready()
}

// ready lists the nodes that are heard from, recorded as they are, and caught up.
func (m *Master) ready() []meta.NodeName {
	state := m.state()
	seen := m.survey(state)
	var ready []meta.NodeName
	for _, n := range state.SortedNodes(nil) {
		if seen.fresh[n.Name] && n.Alive && seen.beats[n.Name].Presence == n.Presence && (!n.Master || n.Voter && seen.caughtUp(n, state)) {
			ready = append(ready, n.Name)
		}
	}
	return ready
}
