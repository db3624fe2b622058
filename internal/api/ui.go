package api

import "net/http"

// uiRoutes adds the pages of the web UI.
func (s *server) uiRoutes(*http.ServeMux, router) {}
