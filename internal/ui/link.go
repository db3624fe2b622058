package ui

import (
	"context"
	"errors"
	"fmt"
	"net/url"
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
		if n.Alive && isLoopback(n.Addr) {
			return LinkAt(ctx, api, n.Addr)
		}
	}
	return "", ErrRemote
}

// LinkAt returns an address that logs a browser in to the UI served at addr. The
// token is in the fragment, which browsers never send. It is a new one that
// expires, unless the client's own may not make tokens.
func LinkAt(ctx context.Context, api *client.Client, addr string) (string, error) {
	token, err := api.CreateToken(ctx, client.TokenRequest{Scope: client.ScopeAdmin, TTL: LinkLife.String(), Note: "web UI"})
	if client.CodeOf(err) == client.Forbidden {
		token.Secret = api.Context().Token
	} else if err != nil {
		return "", fmt.Errorf("make a token for the UI: %w", err)
	}
	return "http://" + addr + Path + "#token=" + url.QueryEscape(token.Secret), nil
}
