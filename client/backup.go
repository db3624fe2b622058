package client

import (
	"context"
	"crypto/rand"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/spate-stream/spate/internal/backup/archive"
	"github.com/spate-stream/spate/internal/rpc"
)

// Backup writes an archive of every topology, while they run: code, the last
// checkpoint, dead letters, and each record that was accepted before the call. It
// checks the archive as it goes. After an error, discard what was written.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.retry(ctx, func(node string) error {
		resp, err := c.roundTrip(ctx, node, http.MethodGet, "/v1/backup", "", nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		out := &failingWriter{Writer: w}
		if err = archive.Verify(io.TeeReader(resp.Body, out)); out.err != nil {
			err = out.err
		}
		return finalError{err}
	})
}

// A failingWriter remembers its error, so that it is not blamed on the archive.
type failingWriter struct {
	io.Writer
	err error
}

func (w *failingWriter) Write(p []byte) (n int, err error) {
	n, w.err = w.Writer.Write(p)
	return n, w.err
}

// Restored is the result of a restore.
type Restored struct {
	// Cluster is the one that the backup was taken from.
	Cluster    string     `json:"cluster"`
	Taken      time.Time  `json:"taken"`
	Topologies []Topology `json:"topologies"`
}

// Restore adds all the topologies of an archive to the cluster, or none. Those that
// were running start. It is refused if the cluster has one of their names.
func (c *Client) Restore(ctx context.Context, file io.ReaderAt) (restored Restored, err error) {
	whole := func() io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }
	if err := archive.Verify(whole()); err != nil {
		return restored, rpc.Errorf(Invalid, "%v", err)
	}
	id := rand.Text()
	err = c.retry(ctx, func(node string) (err error) {
		restored, err = callNode[Restored](ctx, c, node, http.MethodPost, "/v1/restore", id, whole())
		return err
	})
	return restored, err
}
