package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/spate-stream/spate/internal/rpc"
)

// A Scope is what a token may do.
type Scope string

// The scopes.
const (
	ScopeRead  Scope = "read"  // status, lists, waits, logs and dead letters
	ScopeSend  Scope = "send"  // sending records, and nothing else
	ScopeAdmin Scope = "admin" // everything
	ScopeJoin  Scope = "join"  // adding nodes, and nothing else
)

// DefaultJoinTTL is how long a join token lasts unless told.
const DefaultJoinTTL = time.Hour

// A TokenRequest asks for a token.
type TokenRequest struct {
	Scope Scope `json:"scope"`
	// TTL is a duration such as "24h". If it is empty, a join token lasts for
	// DefaultJoinTTL and any other until it is revoked.
	TTL  string `json:"ttl,omitempty"`
	Note string `json:"note,omitempty"`
}

// A Token lets its bearer use the API, or join the cluster.
type Token struct {
	ID      string    `json:"id"`
	Scope   Scope     `json:"scope"`
	Note    string    `json:"note,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	// Secret is the token itself. It is given only once, when it is made. A join
	// token also holds the masters' addresses and the hash of the cluster's CA.
	Secret string `json:"secret,omitempty"`
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, r TokenRequest) (Token, error) {
	return change[Token](ctx, c, http.MethodPost, "/v1/tokens", "", r)
}

// Tokens lists the tokens that are valid, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return get[[]Token](ctx, c, "/v1/tokens")
}

// RevokeToken ends a token. The last lasting admin token cannot be revoked.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	_, err := change[rpc.Empty](ctx, c, http.MethodDelete, "/v1/tokens/"+url.PathEscape(id), "", rpc.Empty{})
	return err
}

// CreateContext makes a token, and returns it in a context that lists the
// cluster's present nodes.
func (c *Client) CreateContext(ctx context.Context, r TokenRequest) (Context, error) {
	if r.Scope == ScopeJoin {
		return Context{}, rpc.Errorf(Invalid, "a context needs the scope read, send or admin")
	}
	status, err := c.Status(ctx, "")
	if err != nil {
		return Context{}, err
	}
	token, err := c.CreateToken(ctx, r)
	if err != nil {
		return Context{}, err
	}
	made := Context{Cluster: status.Cluster, Spread: true, CA: c.cluster.CA, Token: token.Secret}
	for _, node := range status.Nodes {
		made.Nodes = append(made.Nodes, node.Addr)
	}
	return made, nil
}

// Drained is the result of draining a node.
type Drained struct {
	// Done means that the node can be stopped, and nothing will pause. It is
	// false if time ran out; Pending then says what for.
	Done    bool     `json:"done"`
	Pending []string `json:"pending,omitempty"`
}

// A Removal is the body of a request to remove a node.
type Removal struct {
	// Force removes a node even if records that only it holds are lost.
	Force bool `json:"force,omitempty"`
}

func nodePath(name string) string { return "/v1/nodes/" + url.PathEscape(name) }

// DrainNode moves a node's workers to other nodes, and waits up to timeout for
// that. It is refused if stopping the node would lose quorum or data. The node
// gets no new work until it restarts, or until UndrainNode.
func (c *Client) DrainNode(ctx context.Context, name string, timeout time.Duration) (Drained, error) {
	return change[Drained](ctx, c, http.MethodPost, nodePath(name)+"/drain", "", Drain{Timeout: timeout.String()})
}

// UndrainNode lets a drained node take work again.
func (c *Client) UndrainNode(ctx context.Context, name string) error {
	_, err := change[rpc.Empty](ctx, c, http.MethodPost, nodePath(name)+"/undrain", "", rpc.Empty{})
	return err
}

// RemoveNode ends a node's membership for good: its certificate is refused from
// then on. It is refused if that would lose quorum or, unless forced, data.
func (c *Client) RemoveNode(ctx context.Context, name string, r Removal) error {
	_, err := change[rpc.Empty](ctx, c, http.MethodDelete, nodePath(name), "", r)
	return err
}
