package api

// observeRoutes adds the calls that say how things are going.
func (s *server) observeRoutes(router) {}
