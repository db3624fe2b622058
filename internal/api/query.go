package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	maxQueries = 8
	// readerPatience is how long a query waits for a client that has stopped reading.
	readerPatience = 5 * time.Minute
	// readAttempts covers a master that is lost while a query reads from it.
	readAttempts = 3
)

func parseQuery(r *http.Request) (statefile.Query, error) {
	values := r.URL.Query()
	q := statefile.Query{Key: values["key"], From: values["from"], To: values["to"]}
	for name := range values {
		switch name {
		case "key", "from", "to", "top", "by":
		default:
			return q, rpc.Errorf(rpc.Invalid, "a query takes key, from, to, top and by, and not %.40q", name)
		}
	}
	if !values.Has("top") && values.Has("by") {
		return q, rpc.Errorf(rpc.Invalid, "by needs top")
	} else if !values.Has("top") {
		return q, nil
	}
	q.Top = cmp.Or(values.Get("by"), "value")
	if q.Limit, _ = strconv.Atoi(values.Get("top")); q.Limit < 1 || q.Limit > client.MaxTop {
		return q, rpc.Errorf(rpc.Invalid, "top must be a number from 1 to %d", client.MaxTop)
	}
	return q, nil
}

// query reads through the leader's log, so that no answer is older than one before it.
func (s *server) query(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	q, err := parseQuery(r)
	if err != nil {
		return err
	}
	if err := s.querying.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.querying.Release(1)
	t, err := s.readTopology(r)
	if err != nil {
		return err
	}
	bolt := r.PathValue("bolt")
	if c := t.Graph.Component(bolt); c == nil || !queryable(*c) {
		return rpc.Errorf(rpc.NotFound, "%s has no bolt %.80q with state to query; it has %q", t.Name, bolt, queryables(&t.Graph))
	}
	files := t.BoltFiles(bolt)
	defer s.Depot.LeaseState(ctx, t.ID, files)()

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set(client.CheckpointHeader, strconv.FormatUint(t.Checkpoint, 10))
	if !t.AsOf.IsZero() {
		w.Header().Set(client.AsOfHeader, t.AsOf.UTC().Format(time.RFC3339Nano))
	}
	var line []byte
	var extended time.Time
	err = q.Run(ctx, s.stateReader(t), files, func(object []byte) error {
		if time.Since(extended) > time.Second {
			extended = time.Now()
			_ = http.NewResponseController(w).SetWriteDeadline(extended.Add(readerPatience)) // Both versions of HTTP can.
		}
		line = append(append(line[:0], object...), '\n')
		_, err := w.Write(line)
		return err
	})
	switch {
	case err == nil:
		return nil
	case line != nil:
		breakOff()
	case errors.Is(err, statefile.ErrQuery):
		return rpc.Errorf(rpc.Invalid, "%v", err)
	}
	return rpc.Errorf(rpc.Unavailable, "read the state of %s: %v", bolt, err)
}

func queryable(c meta.Component) bool { return c.State == meta.Keyed || c.State == meta.Keyless }

func queryables(g *meta.Graph) (names []string) {
	for _, c := range g.Components {
		if queryable(c) {
			names = append(names, c.Name)
		}
	}
	return names
}

func (s *server) stateReader(t *catalog.Topology) statefile.Read {
	return func(ctx context.Context, hash meta.Hash, offset, length int64) ([]byte, error) {
		for attempt := 1; ; attempt++ {
			var data []byte
			part, err := s.Depot.ReadState(ctx, t.ID, hash, offset, length)
			if err == nil {
				data = make([]byte, length)
				_, err = io.ReadFull(part, data)
				part.Close()
			}
			if !rpc.Temporary(err) || attempt == readAttempts || !uplink.Pause(ctx, pollInterval) {
				return data, err
			}
		}
	}
}
