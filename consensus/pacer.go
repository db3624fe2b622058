package consensus

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	calmInterval = 100 * time.Millisecond
	// A heartbeat that takes longer than prompt ends the calm for waryFor.
	prompt, waryFor = 25 * time.Millisecond, 10 * time.Second
)

// A pacer spaces out heartbeats, which Raft sends at a tenth of their timeout, and
// which would keep an idle leader awake. It does so only while they are prompt: a
// strained machine or network needs all of the margin.
type pacer struct {
	mu        sync.Mutex
	next      map[raft.ServerID]time.Time
	waryUntil time.Time
}

// due returns when to send a heartbeat that Raft has ready.
func (p *pacer) due(id raft.ServerID, now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Before(p.waryUntil) || now.After(p.next[id]) {
		return now
	}
	return p.next[id]
}

// sent takes a heartbeat's end. The next is due on a multiple of the interval, so
// that one wake-up serves every peer.
func (p *pacer) sent(id raft.ServerID, due, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(due) > prompt {
		p.waryUntil = now.Add(waryFor)
	}
	if p.next == nil {
		p.next = make(map[raft.ServerID]time.Time)
	}
	p.next[id] = now.Add(calmInterval - time.Duration(now.UnixNano())%calmInterval)
}
