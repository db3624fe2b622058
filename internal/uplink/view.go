package uplink

import (
	"context"
	"sync"

	"github.com/spate-stream/spate/internal/catalog"
)

// A View is the latest committed state that a node has heard of. It never goes back.
type View struct {
	mu      sync.Mutex
	state   *catalog.State
	live    bool
	changed chan struct{} // closed and replaced with each change
}

// NewView starts from what the node remembers, which may be nil.
func NewView(remembered *catalog.State) *View {
	if remembered == nil {
		remembered = &catalog.State{}
	}
	return &View{state: remembered, changed: make(chan struct{})}
}

// State returns the latest state. It is never nil.
func (v *View) State() *catalog.State {
	state, _ := v.Watch()
	return state
}

// Watch returns the latest state, and a channel that is closed by the next.
func (v *View) Watch() (*catalog.State, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.state, v.changed
}

// Version returns the state's version, or 0 while it is only remembered from
// before the node started. Such a state is no ground for stopping or deleting.
func (v *View) Version() uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.live {
		return 0
	}
	return v.state.Version
}

// Offer takes a state from a master, unless it is nil or older.
func (v *View) Offer(state *catalog.State) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if state == nil || state.Version < v.state.Version || state.Version == v.state.Version && v.live {
		return
	}
	v.state, v.live = state.Shared(), true
	close(v.changed)
	v.changed = make(chan struct{})
}

// Await returns the first state that passes ok or, with ctx's error, the latest.
func (v *View) Await(ctx context.Context, ok func(*catalog.State) bool) (*catalog.State, error) {
	for {
		state, changed := v.Watch()
		if ok(state) {
			return state, nil
		}
		select {
		case <-ctx.Done():
			return v.State(), ctx.Err()
		case <-changed:
		}
	}
}

// AwaitLive returns once a master has confirmed the state, or with ctx's error.
func (v *View) AwaitLive(ctx context.Context) error {
	_, err := v.Await(ctx, func(*catalog.State) bool { return v.Version() > 0 })
	return err
}
