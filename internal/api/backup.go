package api

import (
	"io"
	"net/http"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/backup"
)

// archiveStall is how long a client may hold up an archive. Logs are not trimmed meanwhile.
const archiveStall = time.Minute

func (s *server) backup(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Content-Type", "application/octet-stream")
	return backup.Node{Link: s.Link, Depot: s.Depot}.Backup(r.Context(), briskClient{w, r.Body})
}

func (s *server) restore(w http.ResponseWriter, r *http.Request) error {
	return answer(func(r *http.Request) (client.Restored, error) {
		id, err := requestID(r)
		if err != nil {
			return client.Restored{}, err
		}
		return backup.Node{Link: s.Link, Depot: s.Depot}.Restore(r.Context(), id, briskClient{w, r.Body})
	})(w, r)
}

// A briskClient fails a read or a write that takes longer than archiveStall.
type briskClient struct {
	w    http.ResponseWriter
	body io.Reader
}

func (c briskClient) Read(p []byte) (int, error) {
	return briskly(http.NewResponseController(c.w).SetReadDeadline, c.body.Read, p)
}

func (c briskClient) Write(p []byte) (int, error) {
	return briskly(http.NewResponseController(c.w).SetWriteDeadline, c.w.Write, p)
}

func briskly(setDeadline func(time.Time) error, transfer func([]byte) (int, error), p []byte) (int, error) {
	// Both versions of HTTP have deadlines.
	_ = setDeadline(time.Now().Add(archiveStall))
	defer func() { _ = setDeadline(time.Time{}) }()
	return transfer(p)
}
