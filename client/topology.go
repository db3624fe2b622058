package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// MaxCodeBytes bounds a program.
const MaxCodeBytes = 1 << 30

// DefaultDrainTimeout is how long Deactivate and Kill wait unless told.
const DefaultDrainTimeout = 30 * time.Second

// A State is what a topology has been told to do.
type State string

// The states.
const (
	Active   State = "active"
	Inactive State = "inactive" // the workers run, but spouts take no new records
	Killing  State = "killing"  // draining, and then killed
	Killed   State = "killed"   // no workers; progress, logs and dead letters are kept
)

// A Topology is what the masters record of one.
type Topology struct {
	Name string `json:"name"`
	// ID stays the same through a kill and the next submit, and ends with a purge.
	ID    string `json:"id"`
	State State  `json:"state"`
	// Generation rises each time a worker process takes over a slot, and with each rewind.
	Generation uint64 `json:"generation"`
	// Slots is the number of worker processes.
	Slots int `json:"slots"`
	// Code is the SHA-256 of the program, in hex.
	Code      string    `json:"code"`
	Submitted time.Time `json:"submitted"`
	// Upgrade is the latest, if there has been one since the topology was started.
	Upgrade Upgrade `json:"upgrade,omitzero"`
}

// A Graph is a topology without its code, as its program describes it.
type Graph = meta.Graph

// A Submission deploys a program.
type Submission struct {
	// RequestID, if set, makes separate calls count as one.
	RequestID string `json:"-"`
	// Name is the graph's own name unless set.
	Name string `json:"name,omitempty"`
	// Workers overrides the graph's number of worker processes. If both are 0,
	// there is one for each live worker node, as far as the tasks go round.
	Workers int `json:"workers,omitempty"`
	// Code is what Upload returned.
	Code string `json:"code"`
	// Protocol and Graph are what the program says of itself, given Args.
	Protocol int      `json:"protocol"`
	Graph    Graph    `json:"graph"`
	Args     []string `json:"args,omitempty"`
	// Dir is the absolute folder at which the graph's relative paths start.
	Dir string `json:"dir,omitempty"`
	// Drop names the components whose state or unprocessed records may be left
	// behind if the graph no longer fits them. What does fit is kept all the same.
	Drop []string `json:"drop,omitempty"`
}

// An Outcome is the result of a change to a topology.
type Outcome struct {
	Topology Topology `json:"topology"`
	// Changed is false if the topology was already as asked.
	Changed bool `json:"changed"`
	// Pending lists what a drain was still waiting for when its time ran out.
	// The change itself took effect all the same.
	Pending []string `json:"pending,omitempty"`
}

// Drain is the body of a request that waits.
type Drain struct {
	// Timeout is a duration such as "30s". Empty means DefaultDrainTimeout.
	Timeout string `json:"timeout,omitempty"`
	// Purge makes a kill delete progress, logs and dead letters too.
	Purge bool `json:"purge,omitempty"`
}

// Waited is the result of a wait.
type Waited struct {
	// Done is false if time ran out; Pending then says what for.
	Done    bool     `json:"done"`
	Pending []string `json:"pending,omitempty"`
	Ledger  Ledger   `json:"ledger"`
}

func topologyPath(name string) string { return "/v1/topologies/" + url.PathEscape(name) }

// Upload stores the program at path on a majority of the masters, unless it is
// there already, and returns its hash for Submission.Code. A program that is
// not submitted within ten minutes may be deleted.
func (c *Client) Upload(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, io.LimitReader(file, MaxCodeBytes+1))
	if err != nil {
		return "", fmt.Errorf("read the program: %w", err)
	}
	if size > MaxCodeBytes {
		return "", rpc.Errorf(TooLarge, "%s is larger than a program may be, %d bytes", path, MaxCodeBytes)
	}
	hash := hex.EncodeToString(sum.Sum(nil))
	return hash, c.retry(ctx, func(node string) error {
		_, err := callNode[rpc.Empty](ctx, c, node, http.MethodPost, "/v1/code/"+hash+"/keep", "", nil)
		if CodeOf(err) == NotFound {
			_, err = callNode[rpc.Empty](ctx, c, node, http.MethodPut, "/v1/code/"+hash, "", watched(ctx, io.NewSectionReader(file, 0, size)))
		}
		return err
	})
}

// Submit deploys an uploaded program, or upgrades the topology of its name. It
// returns once the masters have recorded it; Status says when its workers are
// ready, and AwaitUpgrade whether an upgrade was kept. Submitting what already
// runs changes nothing.
func (c *Client) Submit(ctx context.Context, s Submission) (Outcome, error) {
	return change[Outcome](ctx, c, http.MethodPost, "/v1/topologies", s.RequestID, s)
}

// List returns every topology, by name. It reflects every change that finished
// before the call, so it needs a quorum of masters.
func (c *Client) List(ctx context.Context) ([]Topology, error) {
	return get[[]Topology](ctx, c, "/v1/topologies")
}

// Topology returns one topology, as List would.
func (c *Client) Topology(ctx context.Context, name string) (Topology, error) {
	return get[Topology](ctx, c, topologyPath(name))
}

// Activate lets a topology's spouts take records again.
func (c *Client) Activate(ctx context.Context, name string) (Outcome, error) {
	return change[Outcome](ctx, c, http.MethodPost, topologyPath(name)+"/activate", "", rpc.Empty{})
}

// Deactivate stops a topology's spouts, and waits up to timeout for the records
// that they accepted to be processed and committed.
func (c *Client) Deactivate(ctx context.Context, name string, timeout time.Duration) (Outcome, error) {
	return change[Outcome](ctx, c, http.MethodPost, topologyPath(name)+"/deactivate", "", Drain{Timeout: timeout.String()})
}

// Kill drains a topology as Deactivate does, and then stops its workers.
// Progress, logs and dead letters are kept for the next submit under its name.
func (c *Client) Kill(ctx context.Context, name string, timeout time.Duration) (Outcome, error) {
	return change[Outcome](ctx, c, http.MethodPost, topologyPath(name)+"/kill", "", Drain{Timeout: timeout.String()})
}

// Purge kills a topology and deletes all that it stored. Purging a name that is
// not in use changes nothing.
func (c *Client) Purge(ctx context.Context, name string, timeout time.Duration) (Outcome, error) {
	return change[Outcome](ctx, c, http.MethodPost, topologyPath(name)+"/kill", "", Drain{Timeout: timeout.String(), Purge: true})
}

// Wait returns when all that the topology had accepted is processed and
// committed, and its bounded input is done, or else when timeout has passed.
func (c *Client) Wait(ctx context.Context, name string, timeout time.Duration) (waited Waited, err error) {
	deadline := time.Now().Add(timeout)
	err = c.retry(ctx, func(node string) (err error) {
		left := max(time.Until(deadline), 0)
		path := topologyPath(name) + "/wait?" + url.Values{"timeout": {left.String()}}.Encode()
		waited, err = callNode[Waited](ctx, c, node, http.MethodGet, path, "", nil)
		return err
	})
	return waited, err
}
