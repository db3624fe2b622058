//go:build !race

package protocol_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

var errTimeout = errors.New("timed out")

const timeout = 60 // in the world's ticks; a message mostly takes up to 5

// A world is masters, keepers and a network, moved by one seeded queue of events.
type world struct {
	rand   *rand.Rand
	rules  protocol.Rules
	noSync bool // keepers answer before they sync
	calm   bool // no new faults

	now    int
	events []event // latest first

	copies  int
	state   logmeta.State
	members []logmeta.Member
	keepers []*simKeeper
	disks   int
	oracle
}

type event struct {
	at  int
	run func()
}

func (w *world) after(delay int, run func()) {
	at := w.now + delay
	i := sort.Search(len(w.events), func(i int) bool { return w.events[i].at <= at })
	w.events = slices.Insert(w.events, i, event{at, run})
}

// runUntil reports whether done came to hold within that many ticks.
func (w *world) runUntil(ticks int, done func() bool) bool {
	for end := w.now + ticks; w.violation == nil && len(w.events) > 0 && w.now < end; {
		if done() {
			return true
		}
		e := w.events[len(w.events)-1]
		w.events, w.now = w.events[:len(w.events)-1], e.at
		e.run()
	}
	return false
}

func (w *world) fault(percent int) bool { return !w.calm && w.rand.IntN(100) < percent }

// send may lose a message, repeat it, or hold it for many timeouts.
func (w *world) send(deliver func()) {
	switch {
	case w.fault(6):
	case w.fault(7):
		w.after(w.rand.IntN(10*timeout), deliver)
	case w.fault(3):
		w.after(w.rand.IntN(10*timeout), deliver)
		fallthrough
	default:
		w.after(1+w.rand.IntN(5), deliver)
	}
}

// exchange calls done exactly once. The request may take effect after that.
func exchange[R any](w *world, serve func() (R, error), done func(R, error)) {
	finished := false
	finish := func(reply R, err error) {
		if !finished {
			finished = true
			done(reply, err)
		}
	}
	w.send(func() {
		if reply, err := serve(); !errors.Is(err, errTimeout) {
			w.send(func() { finish(reply, err) })
		}
	})
	w.after(timeout, func() { finish(*new(R), errTimeout) })
}

func (w *world) call(node meta.NodeName, req protocol.Request, done func(protocol.Reply, error)) {
	exchange(w, func() (protocol.Reply, error) { return w.keeper(node).serve(req) }, done)
}

func (w *world) cluster() logmeta.Cluster {
	return logmeta.Cluster{Copies: w.copies, Members: w.members}
}

func (w *world) change(c logmeta.Change, done func(logmeta.Layout, error)) {
	exchange(w, func() (logmeta.Layout, error) {
		before := w.state
		var err error
		w.state, err = before.Apply(c, w.copies)
		w.checkChange(before, c, err)
		return logmeta.Layout{Cluster: w.cluster(), State: w.state}, err
	}, done)
}

// gossip updates the members, and is sometimes wrong either way.
func (w *world) gossip() {
	w.members = nil
	for _, k := range w.keepers {
		if k.up != w.fault(10) {
			w.members = append(w.members, logmeta.Member{Keeper: logmeta.Keeper{Node: k.node, Disk: k.disk}, Draining: w.fault(5)})
		}
	}
}

func (w *world) keeper(node meta.NodeName) *simKeeper {
	return w.keepers[slices.IndexFunc(w.keepers, func(k *simKeeper) bool { return k.node == node })]
}

func (w *world) newDisk() logmeta.DiskID {
	w.disks++
	return logmeta.DiskID(fmt.Sprint("disk", w.disks))
}

// fill is the loop that copies a segment, for a recovery or a repair.
func (w *world) fill(node meta.NodeName, req protocol.Request, end logmeta.Position, sources []meta.NodeName, done func(protocol.Reply, error)) {
	req.Op = protocol.OpWrite
	w.call(node, req, func(reply protocol.Reply, err error) {
		if err != nil || !reply.Tail.Before(end) {
			done(reply, err)
			return
		}
		w.read(sources, req.Segment, reply.Tail, end, func(records []record.Record, err error) {
			if req.Records = records; err != nil {
				done(protocol.Reply{}, err)
				return
			}
			w.fill(node, req, end, sources, done)
		})
	})
}

func (w *world) read(sources []meta.NodeName, segment logmeta.SegmentID, from, to logmeta.Position, done func([]record.Record, error)) {
	if len(sources) == 0 {
		done(nil, errors.New("no keeper can supply it"))
		return
	}
	w.call(sources[0], protocol.Request{Op: protocol.OpRead, Segment: segment, From: from, To: to}, func(reply protocol.Reply, err error) {
		if err != nil || protocol.CheckRead(reply.Records, from, to) != nil {
			w.read(sources[1:], segment, from, to, done)
			return
		}
		done(reply.Records, nil)
	})
}

// A simKeeper is a protocol.Shelf in memory.
type simKeeper struct {
	world *world
	node  meta.NodeName
	up    bool
	disk  logmeta.DiskID
	contents
	synced contents
}

type contents struct {
	fence  logmeta.Epoch
	copies map[logmeta.SegmentID]simCopy
}

type simCopy struct {
	begunOn  logmeta.DiskID
	records  []record.Record // a base, then groups; never changed in place
	accepted logmeta.Position
}

func (c contents) clone() contents { return contents{c.fence, maps.Clone(c.copies)} }

func (k *simKeeper) Disk() logmeta.DiskID             { return k.disk }
func (k *simKeeper) Fence() logmeta.Epoch             { return k.fence }
func (k *simKeeper) SetFence(e logmeta.Epoch)         { k.fence = e }
func (k *simKeeper) Room(protocol.Request, int) error { return k.world.fullDisk() }

func (w *world) fullDisk() error {
	if w.fault(3) {
		return protocol.Refuse(protocol.Full, "its disk is full")
	}
	return nil
}

func (k *simKeeper) Copy(segment logmeta.SegmentID) (logmeta.Position, logmeta.DiskID) {
	c, ok := k.copies[segment]
	if !ok {
		return logmeta.Position{}, ""
	}
	return c.records[len(c.records)-1].End(), c.begunOn
}

func (k *simKeeper) Append(segment logmeta.SegmentID, records []record.Record) error {
	c, ok := k.copies[segment]
	if !ok {
		c.begunOn = k.disk
	}
	if records[0].IsBase() {
		c.records = nil
	}
	c.records = slices.Concat(c.records, records)
	k.copies[segment] = c
	return nil
}

func (k *simKeeper) serve(req protocol.Request) (protocol.Reply, error) {
	w := k.world
	if !k.up {
		return protocol.Reply{}, errTimeout
	}
	if req.Op == protocol.OpRead {
		var reply protocol.Reply
		for _, r := range k.copies[req.Segment].records {
			if req.From.Before(r.End()) && !req.To.Before(r.End()) && len(reply.Records) < 4 {
				reply.Records = append(reply.Records, r)
			}
		}
		return reply, nil
	}
	reply, err := w.rules.Serve(k, req)
	if c, ok := k.copies[req.Segment]; ok && c.accepted.Before(req.Accepted) {
		c.accepted = req.Accepted
		k.copies[req.Segment] = c
	}
	if w.fault(1) { // The power fails between the write and its sync.
		k.crash(w.rand.IntN(2) == 0)
		return protocol.Reply{}, errTimeout
	}
	if !w.noSync || w.rand.IntN(4) == 0 {
		k.synced = k.clone()
	}
	return reply, err
}

func (k *simKeeper) crash(loseUnsynced bool) {
	if loseUnsynced {
		k.contents = k.synced.clone()
	}
	k.synced, k.up = k.clone(), false
	k.world.after(k.world.rand.IntN(5*timeout), func() { k.up = true })
}

func (k *simKeeper) wipe() {
	k.disk, k.contents = k.world.newDisk(), contents{copies: map[logmeta.SegmentID]simCopy{}}
	k.synced = k.clone()
}

// damage loses one copy, and leaves the others as witnesses.
func (k *simKeeper) damage() {
	if segments := slices.Sorted(maps.Keys(k.copies)); len(segments) > 0 {
		delete(k.copies, segments[k.world.rand.IntN(len(segments))])
	}
	k.disk, k.synced = k.world.newDisk(), k.clone()
}

// trim deletes all that the store's rules would allow, at any size of file.
func (k *simKeeper) trim(state logmeta.State) {
	for id, c := range k.copies {
		if _, listed := state.Segment(id); !listed && id <= state.Last {
			delete(k.copies, id)
			continue
		}
		live, n := record.Cursors{}, 0
		for i, r := range c.records {
			if r.End().Offset > state.Trimmed || i == len(c.records)-1 && c.accepted.Before(r.End()) {
				break
			}
			r.Update(live)
			n = i
		}
		if n > 0 {
			c.records = append([]record.Record{record.Base(c.records[n].End(), live)}, c.records[n+1:]...)
			k.copies[id] = c
		}
	}
}

// repair starts the keeper's share of the repairs.
func (k *simKeeper) repair() {
	w, self := k.world, logmeta.Keeper{Node: k.node, Disk: k.disk}
	logs := map[meta.TaskName]logmeta.State{simLog.Task: w.state}
	view := logmeta.View{Cluster: w.cluster(), Topologies: map[meta.TopologyID]logmeta.Topology{simLog.Topology: {Logs: logs}}}
	for _, r := range protocol.Repairs(view, self) {
		// Sealed records are fenced by no epoch.
		req := protocol.Request{Segment: r.Segment.ID, Disk: self.Disk, Epoch: 1 << 62}
		w.fill(k.node, req, r.Segment.End, w.nodes(), func(_ protocol.Reply, err error) {
			if err == nil {
				adoption := logmeta.Adoption{Segment: r.Segment.ID, Keeper: self, Replaces: r.Replaces}
				w.change(logmeta.Change{Adopt: &adoption}, func(logmeta.Layout, error) {})
			}
		})
	}
}

func (w *world) nodes() []meta.NodeName {
	var nodes []meta.NodeName
	for _, i := range w.rand.Perm(len(w.keepers)) {
		nodes = append(nodes, w.keepers[i].node)
	}
	return nodes
}
