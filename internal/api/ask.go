package api

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
	"github.com/spate-stream/spate/internal/workerapi"
)

const (
	// A node holds at most maxAsks requests, of maxAskingBytes together.
	maxAsks        = 1024
	maxAskingBytes = 64 * workerapi.MaxAskBytes
	// askGrace lets the worker, which knows why, be the one to say that time is up.
	askGrace = 500 * time.Millisecond
	// askAttempts bounds how often a request enters, since it may be what fails a bolt.
	askAttempts = 3
)

var askLimit = bodyLimit{
	each: workerapi.MaxAskBytes, step: maxAskingBytes / maxAsks, patience: bodyTimeout,
	tooLarge: rpc.Errorf(rpc.TooLarge, "a request may be at most 1 MiB"),
	busy:     rpc.Errorf(rpc.Overloaded, "this node has as many open requests as it can hold"),
}

// ask needs no master, like send. It waits out a failover for as long as the request
// has not entered the topology, or may be repeated.
func (s *server) ask(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	timeout, err := parseDuration("timeout", query.Get("timeout"), workerapi.DefaultAskTime)
	if err != nil {
		return err
	}
	if timeout == 0 || timeout > workerapi.MaxAskTime {
		return rpc.Errorf(rpc.Invalid, "timeout must be above 0, and at most %s", workerapi.MaxAskTime)
	}
	retry, err := strconv.ParseBool(cmp.Or(query.Get("retry"), "false"))
	if err != nil {
		return rpc.Errorf(rpc.Invalid, "retry must be true or false")
	}
	request, held, err := askLimit.read(w, r, s.asking)
	defer s.asking.Release(held)
	if err != nil {
		return err
	}

	q := question{r.PathValue("name"), r.PathValue("spout"), request, time.Now().Add(timeout), 1}
	if retry {
		q.attempts = askAttempts
	}
	answer, err := s.answerTo(r.Context(), q)
	if rpc.CodeOf(err) == workerapi.Timeout {
		rpc.WriteJSON(w, http.StatusGatewayTimeout, rpc.Error{Code: workerapi.Timeout, Message: "no answer in " + timeout.String() + ": " + err.Error()})
		return nil
	} else if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTimeout)) // Both versions of HTTP can.
	_, _ = w.Write(append(answer, '\n'))                                            // It fails only when the caller has gone.
	return nil
}

type question struct {
	name, spout string
	request     []byte
	deadline    time.Time
	// attempts is how often it may enter the topology.
	attempts int
}

func (s *server) answerTo(ctx context.Context, q question) ([]byte, error) {
	ctx, cancel := context.WithDeadline(ctx, q.deadline.Add(askGrace))
	defer cancel()
	if _, _, err := s.routeQuestion(s.Link.View.State(), q); err != nil {
		// The view may be a moment behind a submit or an activate.
		state, readErr := s.latest(ctx)
		if readErr != nil {
			return nil, rpc.Errorf(rpc.Unavailable, "%v; and %v", err, readErr)
		}
		if _, _, err = s.routeQuestion(state, q); err != nil {
			return nil, err
		}
	}
	for began, entered := time.Now(), 0; ; {
		answer, err := s.askOnce(ctx, q)
		code := rpc.CodeOf(err)
		if code == rpc.Unknown {
			entered++
		}
		stray := s.Link.Leader() == "" && time.Since(began) > strayPatience
		switch {
		case code != rpc.Unavailable && code != rpc.Unknown:
			return answer, err
		case !time.Now().Before(q.deadline):
			return nil, rpc.Errorf(workerapi.Timeout, "%v", err)
		case entered < q.attempts && !stray && uplink.Pause(ctx, pollInterval):
		case entered > 0:
			return nil, rpc.Errorf(rpc.Unknown, "%v", err)
		default:
			return nil, err
		}
	}
}

// routeQuestion chooses one of the spout's tasks, by turns among those that are running.
func (s *server) routeQuestion(state *catalog.State, q question) (*catalog.Topology, int, error) {
	t, err := state.Topology(q.name)
	if err != nil {
		return nil, 0, err
	}
	if c := t.Graph.Component(q.spout); c == nil || !c.Asked {
		asked := componentsThat(&t.Graph, func(c meta.Component) bool { return c.Asked })
		return nil, 0, rpc.Errorf(rpc.NotFound, "%s has no spout %.80q that takes requests; it has %q", q.name, q.spout, asked)
	}
	if err := takesRecords(t); err != nil {
		return nil, 0, err
	}
	return t, s.takeTurn(state, t, q.spout), nil
}

// askOnce gives up when the slot moves, since the node that had it may be frozen.
func (s *server) askOnce(ctx context.Context, q question) ([]byte, error) {
	state := s.Link.View.State()
	t, index, err := s.routeQuestion(state, q)
	if err != nil {
		return nil, err
	}
	at := seatOf(state, t, t.Placement[t.Graph.TaskIDs(q.spout)[index]-1])
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer s.watchSlot(t, at.slot, cancel, func() bool { return false })()
	query := url.Values{"task": {string(meta.NameTask(q.spout, index))}, "timeout": {time.Until(q.deadline).String()}}
	reply, err := s.callSeat(ctx, t.ID, at, http.MethodPost, nodeapi.AskPath, query, bytes.NewReader(q.request))
	var answer []byte
	if err == nil {
		defer reply.Close()
		answer, err = io.ReadAll(io.LimitReader(reply, workerapi.MaxAnswerBytes))
	}
	if _, coded := err.(*rpc.Error); err != nil && !coded && rpc.CodeOf(err) == rpc.Unknown { //nolint:errorlint // A worker's own error is never wrapped.
		err = rpc.Errorf(rpc.Unknown, "the request was interrupted: worker %d does not answer (%v)", at.slot, cmp.Or(ctx.Err(), err))
	}
	return answer, err
}
