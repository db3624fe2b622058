package api

import "github.com/spate-stream/spate/client"

// public is the scope of a route that needs no token.
const public client.Scope = "public"

// Observers are the parts of a node that watch the rest.
type Observers struct{}

// observeRoutes adds the calls that say how things are going.
func (s *server) observeRoutes(router) {}
