// Package monitor asks each topology's workers how they are, once a second, and
// keeps a diagnosis and a short history in memory. Every master does so for
// itself, so neither needs a quorum or is lost with the leader.
package monitor

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/internal/why"
)

const (
	interval = time.Second
	// interest is how long a node that is no master goes on looking after it was asked.
	interest = time.Minute
	// outdated is the age at which a diagnosis no longer counts.
	outdated = 3 * interval
)

// A Monitor is safe for concurrent use.
type Monitor struct {
	link   *uplink.Uplink
	always bool

	mu      sync.Mutex
	asked   time.Time
	records map[meta.TopologyID]*record
	looked  chan struct{} // closed and replaced after each look
}

// New returns a monitor that looks always, or else only while someone asks.
func New(link *uplink.Uplink, always bool) *Monitor {
	return &Monitor{link: link, always: always, records: make(map[meta.TopologyID]*record), looked: make(chan struct{})}
}

// Run looks until ctx ends. It does so on the second, so that the masters'
// histories can stand in for each other.
func (m *Monitor) Run(ctx context.Context) {
	for uplink.Pause(ctx, time.Until(time.Now().Truncate(interval).Add(interval))) {
		m.mu.Lock()
		wanted := m.always || time.Since(m.asked) < interest
		m.mu.Unlock()
		if wanted {
			m.look(ctx)
		}
	}
}

func (m *Monitor) look(ctx context.Context) {
	at, state := time.Now(), m.link.View.State()
	hosts := make(map[meta.NodeName]bool)
	for _, t := range state.Topologies {
		for _, slot := range t.Slots {
			hosts[slot.Node] = true
		}
	}
	// A frozen node must not cost the next look too.
	ctx, cancel := context.WithTimeout(ctx, interval*4/5)
	defer cancel()
	reports := m.link.Inspect(ctx, state.SortedNodes(func(n catalog.Node) bool { return n.Alive && hosts[n.Name] }), "")
	led := m.link.Leader() != ""

	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.records, func(id meta.TopologyID, _ *record) bool { return state.TopologyByID(id) == nil })
	for _, t := range state.Topologies {
		if t.State == client.Killed {
			continue
		}
		if m.records[t.ID] == nil {
			m.records[t.ID] = &record{}
		}
		m.records[t.ID].add(why.Look{At: at, Sighting: t.Sight(reports), Cluster: state, Led: led})
	}
	close(m.looked)
	m.looked = make(chan struct{})
}

// currentLocked returns a topology's record, if that describes it as it is now.
func (m *Monitor) currentLocked(t *catalog.Topology) *record {
	if r := m.records[t.ID]; r != nil && r.last.Deployed >= t.Deployed && time.Since(r.last.At) < outdated {
		return r
	}
	return nil
}

// Diagnose returns a topology's diagnosis. If the monitor has only begun to watch
// it, that takes a few seconds.
func (m *Monitor) Diagnose(ctx context.Context, t *catalog.Topology) (client.Diagnosis, error) {
	if t.State == client.Killed {
		return why.Stopped(t.Name), nil
	}
	ctx, cancel := context.WithTimeout(ctx, why.Patience+2*outdated)
	defer cancel()
	for {
		m.mu.Lock()
		m.asked = time.Now()
		r, looked := m.currentLocked(t), m.looked
		// A master has watched all along, so what is young to it has just been deployed.
		if r != nil && (m.always || r.watch.Span() >= why.Patience+interval/2 || r.diagnosis.Health == client.Stalled) {
			defer m.mu.Unlock()
			return r.diagnosis, nil
		}
		m.mu.Unlock()
		select {
		case <-looked:
		case <-ctx.Done():
			return client.Diagnosis{}, rpc.Errorf(rpc.Unavailable, "this node could not watch %s", t.Name)
		}
	}
}

// Diagnoses returns the latest diagnosis of each topology that has a current one.
func (m *Monitor) Diagnoses() map[meta.TopologyID]client.Diagnosis {
	m.mu.Lock()
	defer m.mu.Unlock()
	diagnoses := make(map[meta.TopologyID]client.Diagnosis)
	for _, t := range m.link.View.State().Topologies {
		if r := m.currentLocked(t); r != nil && t.State != client.Killed {
			diagnoses[t.ID] = r.diagnosis
		}
	}
	return diagnoses
}

// Replayed counts the records that a topology has replayed between some time and a sighting.
func (m *Monitor) Replayed(now catalog.Sighting, since time.Time) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.records[now.ID]
	if r == nil {
		r = &record{}
	}
	return r.replayedSince(now, since)
}

// Handle serves other nodes.
func (m *Monitor) Handle(mux *http.ServeMux) {
	nodeapi.Diagnoses.Handle(mux, func(context.Context, rpc.Empty) (map[meta.TopologyID]client.Diagnosis, error) {
		return m.Diagnoses(), nil
	})
	nodeapi.History.Handle(mux, func(_ context.Context, span nodeapi.Span) (samples []client.Sample, _ error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if r := m.records[span.Topology]; r != nil {
			for _, e := range slices.Backward(r.history) {
				if !e.Time.After(span.Since) {
					break
				}
				samples = append(samples, e.Sample)
			}
		}
		slices.Reverse(samples)
		return samples, nil
	})
}
