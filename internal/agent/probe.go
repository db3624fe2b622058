package agent

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/mesh"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/supervisor"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	probeInterval = 200 * time.Millisecond
	probeTimeout  = 1200 * time.Millisecond
	// Workers speak UDP, which may be blocked where TCP is not. Two that have said
	// in this many reports in a row that they have no link are taken to be cut
	// off, and their nodes are then kept apart for keepApart.
	unlinkedReports = 10
	keepApart       = time.Minute
)

// A prober finds the worker nodes that this one cannot reach on the data plane,
// though both may still reach the masters.
type prober struct {
	mu       sync.Mutex
	deaf     map[catalog.NodeID]meta.NodeName // the nodes whose last probe failed
	unlinked map[meta.NodeName]time.Time      // until when each is kept apart
}

func (p *prober) cut() []meta.NodeName {
	p.mu.Lock()
	defer p.mu.Unlock()
	var names []meta.NodeName
	for _, name := range p.deaf {
		names = append(names, name)
	}
	for name, until := range p.unlinked {
		if time.Now().Before(until) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *prober) mark(n catalog.Node, reached bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.deaf, n.ID); !reached {
		p.deaf[n.ID] = n.Name
	}
}

// probe keeps a probe going to every other worker node.
func (a *Agent) probe(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	probing := make(map[catalog.NodeID]bool)
	for uplink.Tick(ctx, probeInterval) {
		for _, n := range a.cfg.Link.View.State().LiveWorkers() {
			if n.ID != a.cfg.Link.Self && !probing[n.ID] {
				probing[n.ID] = true
				wg.Go(func() { a.probeNode(ctx, n) })
			}
		}
	}
}

// probeNode sends a byte and waits for its echo, again and again.
func (a *Agent) probeNode(ctx context.Context, n catalog.Node) {
	defer a.prober.mark(n, true)
	answered := time.Now()
	for a.cfg.Link.View.State().Removed[n.ID] == "" && uplink.Pause(ctx, probeInterval/2) {
		// A node that is down or starting is not cut off.
		if known, _ := a.cfg.Link.View.State().NodeByID(n.ID); !known.Alive || known.Boot != n.Boot {
			n.Boot, answered = known.Boot, time.Now()
			a.prober.mark(n, true)
			continue
		}
		if conn, err := a.cfg.Link.Dial(ctx, n.ID, mesh.Probe); err == nil {
			release := context.AfterFunc(ctx, func() { conn.Close() })
			for ping(conn) == nil && uplink.Tick(ctx, probeInterval) {
				answered = time.Now().Add(-probeInterval)
				a.prober.mark(n, true)
			}
			release()
			conn.Close()
		}
		a.prober.mark(n, time.Since(answered) < probeTimeout)
	}
}

func ping(conn net.Conn) error {
	token := []byte{0}
	if err := conn.SetDeadline(time.Now().Add(probeTimeout - probeInterval)); err != nil {
		return err
	}
	if _, err := conn.Write(token); err != nil {
		return err
	}
	_, err := conn.Read(token)
	return err
}

func echo(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	token := []byte{0}
	for conn.SetDeadline(time.Now().Add(10*probeTimeout)) == nil {
		if _, err := io.ReadFull(conn, token); err != nil {
			return
		}
		if _, err := conn.Write(token); err != nil {
			return
		}
	}
}

// watchLinks counts reports and not time, so a worker that is starved of CPU,
// and gives none, is not taken to be cut off.
func (a *Agent) watchLinks(ctx context.Context) {
	type gap struct {
		worker   supervisor.Key
		own, far meta.Generation
	}
	latest, counts := make(map[supervisor.Key]*meta.Report), make(map[gap]int)
	for uplink.Tick(ctx, probeInterval) {
		state := a.cfg.Link.View.State()
		reports, gaps := make(map[supervisor.Key]*meta.Report), make(map[gap]int)
		for _, w := range a.supervisor.Workers() {
			t, err := state.Owned(catalog.Owner{Topology: w.Topology, Slot: w.Slot, Incarnation: w.Incarnation})
			if reports[w.Key] = w.Report; err != nil || w.Report == nil || w.Report.Plan != t.PlanVersion {
				continue
			}
			for i, far := range t.Slots {
				if far.Owner.Incarnation == 0 || far.Node == a.cfg.Name || !slices.Contains(w.Report.Unlinked, meta.Slot(i)) {
					continue
				}
				g := gap{w.Key, w.Incarnation, far.Owner.Incarnation}
				if gaps[g] = counts[g]; w.Report != latest[w.Key] {
					gaps[g]++
				}
				// A node that fails the probe is dealt with sooner, and one that is
				// down must not be shunned when it returns.
				a.prober.mu.Lock()
				if _, deaf := a.prober.deaf[state.Nodes[far.Node].ID]; deaf || !state.Nodes[far.Node].Alive {
					gaps[g] = 0
				} else if gaps[g] >= unlinkedReports {
					a.prober.unlinked[far.Node] = time.Now().Add(keepApart)
				}
				a.prober.mu.Unlock()
			}
		}
		latest, counts = reports, gaps
	}
}
