package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	maxSubscribers = 64
	// keepAlive is how often a subscriber is sent a comment.
	keepAlive = 5 * time.Second
	// A subscriber that reads nothing for subscriberPatience is dropped.
	subscriberPatience = time.Minute
)

// A seat is one process in one slot, as the catalog has it.
type seat struct {
	slot        meta.Slot
	node        catalog.NodeID
	revision    uint64
	incarnation meta.Generation
}

func seatOf(state *catalog.State, t *catalog.Topology, slot meta.Slot) seat {
	placed := t.Slots[slot]
	return seat{slot, state.Nodes[placed.Node].ID, placed.Revision, placed.Owner.Incarnation}
}

// callSeat makes a call that the seat's node passes on to its worker.
func (s *server) callSeat(ctx context.Context, id meta.TopologyID, at seat, method, path string, query url.Values, body io.Reader) (io.ReadCloser, error) {
	if at.node == "" || at.incarnation == 0 {
		return nil, rpc.Errorf(rpc.Unavailable, "worker %d is not running at the moment", at.slot)
	}
	return s.Link.Stream(ctx, at.node, method, fmt.Sprintf("%s%s/%d?%s", path, id, at.slot, query.Encode()), body)
}

// A subscription merges one stream from the workers that emit it.
type subscription struct {
	*server
	name, component, stream string
	id                      meta.TopologyID
	rate                    int

	// news comes from the readers, which wait while the subscriber does, so that the
	// workers count what it misses.
	news    chan news
	readers sync.WaitGroup
	feeds   map[seat]*feed
}

// A feed is the reader of one seat.
type feed struct {
	stop           context.CancelFunc
	attached, lost bool
}

// News is events from a seat, or with none, that its reader is attached or is not.
type news struct {
	from     seat
	attached bool
	events   []byte
	// refusal is why a worker that runs has turned the reader away.
	refusal string
}

// tail serves Server-Sent Events. Like logs, it works without a quorum.
func (s *server) tail(w http.ResponseWriter, r *http.Request) (err error) {
	sub := &subscription{
		server: s, name: r.PathValue("name"), component: r.PathValue("component"), stream: cmp.Or(r.FormValue("stream"), meta.DefaultStream),
		news: make(chan news), feeds: map[seat]*feed{},
	}
	if text := r.FormValue("rate"); text != "" {
		if sub.rate, err = strconv.Atoi(text); err != nil || sub.rate < 1 {
			return rpc.Errorf(rpc.Invalid, "rate must be a number of tuples a second, from 1")
		}
	}
	state, stale := s.latest(r.Context())
	t, err := sub.find(state)
	if err != nil {
		return cmp.Or(stale, err)
	}
	sub.id = t.ID
	if !s.tailing.TryAcquire(1) {
		return rpc.Errorf(rpc.Overloaded, "a node has at most %d subscribers", maxSubscribers)
	}
	defer s.tailing.Release(1)
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	control := http.NewResponseController(w)
	ctx, stop := s.whileAuthorized(r)
	defer stop()
	ended := sub.run(ctx, func(events []byte) bool {
		_ = control.SetWriteDeadline(time.Now().Add(subscriberPatience)) // Both versions of HTTP can.
		_, err := w.Write(events)
		return err == nil && control.Flush() == nil
	})
	if !ended {
		breakOff()
	}
	return nil
}

// find returns the topology, if it runs and has the stream.
func (sub *subscription) find(state *catalog.State) (*catalog.Topology, error) {
	t, err := state.Topology(sub.name)
	if err != nil {
		return nil, err
	}
	if !t.Running() || sub.id != "" && t.ID != sub.id {
		return nil, rpc.Errorf(rpc.Conflict, "%s was killed", sub.name)
	}
	if c := t.Graph.Component(sub.component); c != nil && c.Stream(sub.stream) != nil {
		return t, nil
	}
	var streams []string
	for _, c := range t.Graph.Components {
		for _, s := range c.Streams {
			if s.Name == meta.DefaultStream {
				streams = append(streams, c.Name)
			} else {
				streams = append(streams, c.Name+" (stream "+s.Name+")")
			}
		}
	}
	return nil, rpc.Errorf(rpc.NotFound, "%s has no component %.80q with the stream %.80q; these emit: %q", sub.name, sub.component, sub.stream, streams)
}

// run writes events, and reports whether it stopped because the stream is no more.
func (sub *subscription) run(ctx context.Context, write func([]byte) bool) (ended bool) {
	defer sub.readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	beat := time.NewTicker(keepAlive)
	defer beat.Stop()
	var followed *catalog.State
	for events, stray := []byte(":\n\n"), false; len(events) == 0 || write(events); {
		state, changed := sub.Link.View.Watch()
		if state != followed {
			t, err := sub.find(state)
			if err != nil {
				return write(appendEvent(nil, client.EventEnd, client.End{Reason: err.Error()}))
			}
			followed, events = state, sub.follow(ctx, state, t)
			continue
		}
		select {
		case <-ctx.Done():
			return false
		case <-changed:
			events = nil
		case n := <-sub.news:
			events = sub.hear(n)
		case <-beat.C:
			// A node that is cut off would not hear of a failover, so its subscribers move on.
			was := stray
			if stray = sub.Link.Leader() == ""; stray && was {
				return false
			}
			events = []byte(":\n\n")
		}
	}
	return false
}

// follow gives a reader to each seat with a task of the component, and to no other.
func (sub *subscription) follow(ctx context.Context, state *catalog.State, t *catalog.Topology) (events []byte) {
	wanted := map[seat]bool{}
	for _, task := range t.Graph.TaskIDs(sub.component) {
		wanted[seatOf(state, t, t.Placement[task-1])] = true
	}
	for at, f := range sub.feeds {
		if !wanted[at] {
			events = append(events, sub.hear(news{from: at})...)
			f.stop()
			delete(sub.feeds, at)
		}
	}
	for at := range wanted {
		if sub.feeds[at] == nil {
			ctx, stop := context.WithCancel(ctx)
			sub.feeds[at] = &feed{stop: stop}
			sub.readers.Go(func() { sub.read(ctx, at) })
		}
	}
	if events != nil { // Those that are left may all be attached.
		events = append(events, sub.ready()...)
	}
	return events
}

// hear returns the events that news makes.
func (sub *subscription) hear(n news) []byte {
	f := sub.feeds[n.from]
	switch {
	case n.events != nil || f == nil:
		return n.events
	case !n.attached && f.lost:
		return nil
	case !n.attached:
		f.attached, f.lost = false, true
		return appendEvent(nil, client.EventMissed, client.Missed{Worker: int(n.from.slot), Lost: true, Reason: n.refusal})
	}
	f.attached, f.lost = true, false
	return sub.ready()
}

func (sub *subscription) ready() []byte {
	for _, f := range sub.feeds {
		if !f.attached {
			return nil
		}
	}
	return appendEvent(nil, client.EventReady, rpc.Empty{})
}

// read passes on a seat's news until ctx ends.
func (sub *subscription) read(ctx context.Context, at seat) {
	tell := func(n news) {
		n.from = at
		select {
		case sub.news <- n:
		case <-ctx.Done():
		}
	}
	query := url.Values{"component": {sub.component}, "stream": {sub.stream}, "rate": {strconv.Itoa(sub.rate)}}
	for again := true; again; again = uplink.Pause(ctx, 4*pollInterval) {
		var gap news
		if body, err := sub.callSeat(ctx, sub.id, at, http.MethodGet, nodeapi.TailPath, query, nil); err == nil {
			tell(news{attached: true})
			translate(body, at.slot, func(events []byte) { tell(news{attached: true, events: events}) })
			body.Close()
		} else if rpc.CodeOf(err) == rpc.Overloaded {
			gap.refusal = err.Error()
		}
		tell(gap)
	}
}

// translate turns a worker's lines into events, until they end or one is not what
// workerapi.TailPath promises. No line can hold the end of an event.
func translate(body io.Reader, slot meta.Slot, emit func(events []byte)) {
	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 64<<10), client.MaxEventBytes)
	searched := 0 // A long line comes in many reads.
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		if fresh := data[searched:]; bytes.IndexByte(fresh, '\n') >= 0 {
			whole := searched + bytes.LastIndexByte(fresh, '\n') + 1
			searched = 0
			return whole, data[:whole], nil
		}
		searched = len(data)
		return 0, nil, nil
	})
	for lines.Scan() && bytes.IndexByte(lines.Bytes(), '\r') < 0 {
		events := make([]byte, 0, len(lines.Bytes())*5/4)
		for line := range bytes.Lines(lines.Bytes()) {
			if line[0] == '{' {
				events = append(append(append(events, "event: "+client.EventTuple+"\ndata: "...), line...), '\n')
			} else if count, err := strconv.ParseUint(string(line[:len(line)-1]), 10, 64); err == nil {
				events = appendEvent(events, client.EventMissed, client.Missed{Worker: int(slot), Count: count})
			} else {
				return
			}
		}
		emit(events)
	}
}

func appendEvent[T client.Missed | client.End | rpc.Empty](events []byte, kind string, data T) []byte {
	text, _ := json.Marshal(data) // These types always can be.
	return fmt.Appendf(events, "event: %s\ndata: %s\n\n", kind, text)
}
