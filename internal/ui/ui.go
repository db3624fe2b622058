// Package ui serves the web UI: static pages that call the HTTP API.
//
// The pages send their token as a header, and there is no cookie, so another site
// has nothing to ride on. Browsers do not know a cluster's CA, so they use plain
// HTTP, which never leaves loopback: see Guard and Proxy.
package ui

import (
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
)

// Path is where the pages are, and Drawings where they get a topology's layout and charts.
const (
	Path     = "/ui/"
	Drawings = Path + "topologies/"
)

var (
	//go:embed web/*.js web/*.css web/*.svg
	assets embed.FS
	//go:embed web/index.html
	indexText string
)

// Members returns the addresses of a cluster's nodes.
type Members func() []string

// Handle adds the pages to mux. They hold no data, and need no token.
func Handle(mux *http.ServeMux, members Members) {
	index := template.Must(template.New("").Parse(indexText))
	web, _ := fs.Sub(assets, "web") // The name is valid.
	mux.Handle("GET /{$}", http.RedirectHandler(Path, http.StatusFound))
	mux.HandleFunc("GET "+Path+"{$}", func(w http.ResponseWriter, r *http.Request) {
		var peers []string
		if r.TLS == nil {
			peers = loopbackOrigins(members())
		}
		confine(w.Header(), peers)
		_ = index.Execute(w, strings.Join(peers, " ")) // It fails only if the browser has gone.
	})
	mux.HandleFunc("GET "+Path+"{file}", func(w http.ResponseWriter, r *http.Request) {
		confine(w.Header(), nil)
		http.ServeFileFS(w, r, web, r.PathValue("file"))
	})
}

// confine lets a page run only its own files, and call only its server and peers.
// With Trusted Types required and none allowed, no text can become markup.
func confine(h http.Header, peers []string) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "+
		strings.Join(append([]string{"connect-src 'self'"}, peers...), " "))
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cache-Control", "no-cache")
}
