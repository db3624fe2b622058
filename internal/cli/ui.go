package cli

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/ui"
)

func (a *app) ui() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Print a link that opens the web UI",
		Long: `Print a link that logs a browser in to the web UI. Keep it secret: it holds a new
admin token that lasts a day, or the context's own if that is a read token.

If the cluster is on other machines, or with --port, the link is to this command.
It then runs until it is interrupted, serving the UI on loopback and reaching the
nodes over TLS, so that the browser need not know the cluster's CA.`,
		Example: "  spate ui\n  spate --context prod.yaml ui --port 7421",
		Args:    positional(),
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "serve the UI on this port of 127.0.0.1; 0 takes a free one")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, _ []string) error {
		if cmd.Flags().Changed("port") {
			return a.serveUI(ctx, c, port)
		}
		link, err := ui.Link(ctx, c)
		if errors.Is(err, ui.ErrRemote) {
			return a.serveUI(ctx, c, 0)
		}
		return a.showLink(link, err)
	})
	return cmd
}

// showLink prints a link even if no token could be made: a cluster without a quorum is worth a look.
func (a *app) showLink(link string, err error) error {
	if err != nil && (link == "" || !rpc.Temporary(err)) {
		return err
	} else if err != nil {
		a.say("%v\nLog in with the token in your context file.", err)
	}
	a.print("%s", link)
	return nil
}

func (a *app) serveUI(ctx context.Context, c *client.Client, port uint16) error {
	proxy, err := ui.Proxy(c.Context())
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := a.showLink(ui.LinkAt(ctx, c, listener.Addr().String())); err != nil {
		return err
	}
	a.say("serving the UI of the cluster %s; Ctrl-C stops", c.Context().Cluster)
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
