package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/internal/workerapi"
)

const (
	// maxSendingBytes bounds the records that one node holds; past it, a send gets 429.
	maxSendingBytes = 4 * workerapi.MaxSendBytes
	// bodyTimeout is how long a client has to send a body, or to take an answer.
	bodyTimeout = time.Minute
	// A send waits out a failover for up to sendPatience. On a node that knows no
	// leader it waits only strayPatience, since the others may have moved on.
	sendPatience, strayPatience = 5 * time.Second, 500 * time.Millisecond
	sendTimeout                 = 30 * time.Second
)

var sendLimit = bodyLimit{
	each: workerapi.MaxSendBytes, step: 32 << 10, patience: bodyTimeout,
	tooLarge: rpc.Errorf(rpc.TooLarge, "a send may be at most 16 MiB; split it"),
	busy:     rpc.Errorf(rpc.Overloaded, "this node is passing on as many records as it can hold"),
}

func (s *server) send(w http.ResponseWriter, r *http.Request) error {
	return answer(func(r *http.Request) (workerapi.Receipt, error) { return s.takeRecords(w, r) })(w, r)
}

// takeRecords needs no master: it goes by the node's view, straight to the worker's node.
func (s *server) takeRecords(w http.ResponseWriter, r *http.Request) (workerapi.Receipt, error) {
	var none workerapi.Receipt
	send, err := workerapi.ParseSend(r)
	if err != nil {
		return none, err
	}
	name, spout := r.PathValue("name"), r.PathValue("spout")
	if _, _, err = s.route(name, spout, &send); err != nil {
		// The view may be a moment behind a submit or an activate.
		if _, readErr := s.latest(r.Context()); readErr != nil {
			return none, rpc.Errorf(rpc.Unavailable, "%v; and %v", err, readErr)
		}
		if _, _, err = s.route(name, spout, &send); err != nil {
			return none, err
		}
	}
	records, held, err := sendLimit.read(w, r, s.sending)
	defer s.sending.Release(held)
	if err != nil {
		return none, err
	}

	ctx, cancel := context.WithTimeout(r.Context(), sendTimeout)
	defer cancel()
	began, mayBeTaken := time.Now(), false
	for {
		var receipt workerapi.Receipt
		t, slot, err := s.route(name, spout, &send)
		if err == nil {
			receipt, err = s.deliver(ctx, t, slot, send, records)
		}
		code := rpc.CodeOf(err)
		mayBeTaken = mayBeTaken || code == rpc.Unknown
		patience := sendPatience
		if s.Link.Leader() == "" {
			patience = strayPatience
		}
		if again := code == rpc.Unavailable || code == rpc.Unknown && send.Producer != ""; again && time.Since(began) < patience && uplink.Pause(ctx, pollInterval) {
			continue
		}
		if err == nil {
			fault.Point("send.before-confirm")
		} else if mayBeTaken {
			err = rpc.Errorf(rpc.Unknown, "the records may or may not have been accepted: %v", err)
		}
		return receipt, err
	}
}

// route chooses the task for a send, and returns its slot. A producer always has
// the same task; other sends take turns among those that are running.
func (s *server) route(name, spout string, send *workerapi.Send) (*catalog.Topology, meta.Slot, error) {
	state := s.Link.View.State()
	t, err := state.Topology(name)
	if err != nil {
		return nil, 0, err
	}
	c := t.Graph.Component(spout)
	if c == nil || c.Spout != meta.HTTP {
		spouts := componentsThat(&t.Graph, func(c meta.Component) bool { return c.Spout == meta.HTTP })
		return nil, 0, rpc.Errorf(rpc.NotFound, "%s has no HTTP spout %.80q; it has %q", name, spout, spouts)
	}
	if err := takesRecords(t); err != nil {
		return nil, 0, err
	}
	index := workerapi.ProducerTask(send.Producer, c.Parallelism)
	if send.Producer == "" {
		index = s.takeTurn(state, t, spout)
	}
	send.Task = meta.NameTask(spout, index)
	return t, t.Placement[t.Graph.TaskIDs(spout)[index]-1], nil
}

func takesRecords(t *catalog.Topology) error {
	switch t.State {
	case client.Active:
		return t.CheckRoom()
	case client.Inactive:
		return rpc.Errorf(rpc.Unavailable, "%s is inactive; `spate activate %[1]s` lets it take records again", t.Name)
	default:
		return rpc.Errorf(rpc.Conflict, "%s was killed; submit it to start it again", t.Name)
	}
}

// takeTurn returns the index of the next of an active spout's tasks, a running one if it can.
func (s *server) takeTurn(state *catalog.State, t *catalog.Topology, spout string) (index int) {
	tasks := t.Graph.TaskIDs(spout)
	for range tasks {
		index = int(s.turn.Add(1) % uint64(len(tasks)))
		if slot := t.Slots[t.Placement[tasks[index]-1]]; slot.Owner.Incarnation != 0 && state.Nodes[slot.Node].Alive {
			break
		}
	}
	return index
}

func componentsThat(g *meta.Graph, keep func(meta.Component) bool) (names []string) {
	for _, c := range g.Components {
		if keep(c) {
			names = append(names, c.Name)
		}
	}
	return names
}

// watchSlot calls cancel when a slot moves or hopeless holds, until stop is called.
func (s *server) watchSlot(t *catalog.Topology, slot meta.Slot, cancel func(), hopeless func() bool) (stop func()) {
	var stopped atomic.Bool
	var check func()
	check = func() {
		now := s.Link.View.State().TopologyByID(t.ID)
		if now == nil || int(slot) >= len(now.Slots) || now.Slots[slot].Revision != t.Slots[slot].Revision || hopeless() {
			cancel()
		} else if !stopped.Load() {
			time.AfterFunc(2*pollInterval, check)
		}
	}
	first := time.AfterFunc(2*pollInterval, check)
	return func() { stopped.Store(true); first.Stop() }
}

// deliver makes one attempt. It gives up when the slot moves, since the node that
// had it may be frozen, and for a producer when this node has lost the masters
// and the worker is slow: that may be a replaced worker on this side of a partition.
func (s *server) deliver(ctx context.Context, t *catalog.Topology, slot meta.Slot, send workerapi.Send, records []byte) (receipt workerapi.Receipt, err error) {
	placed := t.Slots[slot]
	node, ok := s.Link.View.State().Nodes[placed.Node]
	if !ok {
		return receipt, rpc.Errorf(rpc.Unavailable, "worker %d of %s has no node to run on", slot, t.Name)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	defer s.watchSlot(t, slot, cancel, func() bool {
		return send.Producer != "" && s.Link.Leader() == "" && time.Since(began) > 3*strayPatience
	})()

	if node.ID == s.Link.Self {
		return s.Agent.Send(ctx, t.ID, slot, send, records)
	}
	reply, err := s.Link.Stream(ctx, node.ID, http.MethodPost, fmt.Sprintf("%s%s/%d?%s", nodeapi.SendPath, t.ID, slot, send.Query()), bytes.NewReader(records))
	if rpc.Temporary(err) {
		return receipt, fmt.Errorf("%s: %w", node.Name, err)
	} else if err != nil {
		return receipt, err
	}
	defer reply.Close()
	err = json.NewDecoder(reply).Decode(&receipt)
	return receipt, err
}
