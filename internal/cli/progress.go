package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/spate-stream/spate/client"
)

// upload sends a program. On a terminal it draws a bar, unless it is done at once.
func (a *app) upload(ctx context.Context, c *client.Client, path string) (string, error) {
	if file, ok := a.stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return c.Upload(ctx, path)
	}
	var sent, size atomic.Int64
	done, erased := make(chan struct{}), make(chan struct{})
	defer func() { close(done); <-erased }()
	go func() {
		defer close(erased)
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				fmt.Fprint(a.stderr, "\r\x1b[K")
				return
			case <-ticks:
				if size.Load() > 0 {
					fmt.Fprintf(a.stderr, "\ruploading %s\x1b[K", bar(sent.Load(), size.Load()))
				}
			}
		}
	}()
	return c.Upload(client.WithProgress(ctx, func(n, of int64) { sent.Store(n); size.Store(of) }), path)
}

func bar(sent, size int64) string {
	const width = 30
	return fmt.Sprintf("[%-*s] %s of %s", width, strings.Repeat("=", int(width*sent/size)), humanize.IBytes(uint64(sent)), humanize.IBytes(uint64(size)))
}
