package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/supervisor"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	defaultTail = 200
	// overlap is how many past lines a follower asks a node for when it connects,
	// so that it misses none of those written meanwhile.
	overlap = 1000
)

func jsonLines(w http.ResponseWriter) *json.Encoder {
	w.Header().Set("Content-Type", "application/x-ndjson")
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return out
}

// breakOff ends a reply so that the client cannot take it for a whole one.
func breakOff() { panic(http.ErrAbortHandler) }

func (s *server) deadLetters(w http.ResponseWriter, r *http.Request) error {
	t, err := s.readTopology(r)
	if err != nil {
		return err
	}
	files := t.Letters
	if r.FormValue("late") == "true" {
		files = t.Late
	}
	out := jsonLines(w)
	for i, file := range files {
		letters, err := s.Depot.Letters(r.Context(), file)
		if err != nil && i == 0 {
			return err
		} else if err != nil {
			breakOff()
		}
		for _, letter := range letters {
			if out.Encode(letter) != nil {
				breakOff()
			}
		}
	}
	return nil
}

// logs reads every live worker node, because a slot leaves its output behind when
// it moves. Like status, it works without a quorum.
func (s *server) logs(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	tail := defaultTail
	if text := r.FormValue("tail"); text != "" {
		var err error
		if tail, err = strconv.Atoi(text); err != nil || tail < 0 || tail > supervisor.MaxTail {
			return rpc.Errorf(rpc.Invalid, "tail must be a number from 0 to %d", supervisor.MaxTail)
		}
	}
	state, stale := s.latest(ctx)
	t, err := state.Topology(r.PathValue("name"))
	if err != nil && stale != nil {
		return stale
	} else if err != nil {
		return err
	}

	var (
		mu   sync.Mutex
		past []client.LogLine
		wg   sync.WaitGroup
	)
	// seen is the time of each node's latest line, by that node's clock.
	seen := make(map[meta.NodeName]time.Time)
	for _, n := range state.LiveWorkers() {
		wg.Go(func() {
			s.readLogs(ctx, n, t.ID, max(tail, 1), false, func(line client.LogLine) {
				mu.Lock()
				defer mu.Unlock()
				past, seen[n.Name] = append(past, line), line.Time
			})
		})
	}
	wg.Wait()
	slices.SortStableFunc(past, func(a, b client.LogLine) int { return a.Time.Compare(b.Time) })
	out := jsonLines(w)
	for _, line := range past[max(0, len(past)-tail):] {
		if out.Encode(line) != nil {
			breakOff()
		}
	}
	if r.FormValue("follow") != "true" {
		return nil
	}

	lines := make(chan client.LogLine)
	defer wg.Wait()
	ctx, stop := s.whileAuthorized(r)
	defer stop()
	following := make(map[catalog.NodeID]bool)
	for http.NewResponseController(w).Flush() == nil {
		state, changed := s.Link.View.Watch()
		if state.TopologyByID(t.ID) == nil {
			return nil
		}
		for _, n := range state.LiveWorkers() {
			if !following[n.ID] {
				following[n.ID] = true
				wg.Go(func() { s.followLogs(ctx, n, t.ID, seen[n.Name], lines) })
			}
		}
		select {
		case <-ctx.Done():
			breakOff()
		case <-changed:
		case line := <-lines:
			_ = out.Encode(line) // The flush fails too.
		}
	}
	return nil
}

// followLogs passes on a node's lines from after the given time, through restarts.
func (s *server) followLogs(ctx context.Context, n catalog.Node, id meta.TopologyID, after time.Time, lines chan<- client.LogLine) {
	for s.Link.View.State().Removed[n.ID] == "" {
		from := after
		s.readLogs(ctx, n, id, overlap, true, func(line client.LogLine) {
			if !line.Time.After(from) {
				return
			}
			after = line.Time
			select {
			case lines <- line:
			case <-ctx.Done():
			}
		})
		if !uplink.Pause(ctx, time.Second) {
			return
		}
	}
}

// readLogs emits what it can get of a node's lines.
func (s *server) readLogs(ctx context.Context, n catalog.Node, id meta.TopologyID, tail int, follow bool, emit func(client.LogLine)) {
	body, err := s.Link.Stream(ctx, n.ID, http.MethodGet, fmt.Sprintf("%s%s?tail=%d&follow=%t", nodeapi.LogsPath, id, tail, follow), nil)
	if err != nil {
		return
	}
	defer body.Close()
	for dec := json.NewDecoder(body); ; {
		var line client.LogLine
		if dec.Decode(&line) != nil {
			return
		}
		emit(line)
	}
}
