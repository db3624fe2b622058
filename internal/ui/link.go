package ui

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
)

// LinkLife is how long a link logs its bearer in.
const LinkLife = 24 * time.Hour

// ErrRemote means that no node can be reached in plain HTTP, so a Proxy is needed.
var ErrRemote = errors.New("no live node of the cluster is on loopback")

// Link returns an address that logs a browser in to a cluster on this machine.
func Link(ctx context.Context, api *client.Client) (string, error) {
	status, err := api.Status(ctx, "")
	if err != nil {
		return "", err
	}
	for _, n := range status.Nodes {
		// A node that is reached through a tunnel means another machine's loopback.
		if n.Alive && isLoopback(n.Addr) && slices.Contains(api.Context().Nodes, n.Addr) {
			return LinkAt(ctx, api, n.Addr)
		}
	}
	return "", ErrRemote
}

// LinkAt returns an address that logs a browser in to the UI served at addr. The
// token is in the fragment, which browsers never send. It is a new one that
// expires, unless the client's own may not make tokens. If making it fails, as it
// does without a quorum, the error comes with an address that asks for a token.
func LinkAt(ctx context.Context, api *client.Client, addr string) (string, error) {
	page := "http://" + addr + Path
	token, err := api.CreateToken(ctx, client.TokenRequest{Scope: client.ScopeAdmin, TTL: LinkLife.String(), Note: "web UI"})
	if client.CodeOf(err) == client.Forbidden {
		token.Secret = api.Context().Token
	} else if err != nil {
		return page, fmt.Errorf("make a token for the UI: %w", err)
	}
	return page + "#token=" + url.QueryEscape(token.Secret), nil
}
