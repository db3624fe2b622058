package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/node"
)

func (a *app) cluster() *cobra.Command {
	cmd := group("cluster", "Found a cluster, and manage its nodes, tokens and backups",
		a.clusterInit(), a.clusterToken(), a.clusterContext(), a.clusterDrain(), a.clusterRemove(),
		a.clusterBackup(), a.clusterRestore(), a.clusterRecover())
	cmd.Example = "  spate cluster token > join-token\n  spate cluster drain node-c && spate cluster remove node-c"
	return cmd
}

func (a *app) clusterInit() *cobra.Command {
	var cfg node.Config
	var founding node.Founding
	cmd := &cobra.Command{
		Use:   "init --dir DIR",
		Short: "Found a cluster without starting its first node",
		Long: `Make a directory the first node of a new cluster, and print a join token. It also
leaves that token in DIR/join-token, and an admin context in DIR/context.yaml.
"spate node --dir DIR" then starts the node; "spate node --init" does both.`,
		Example: "  spate cluster init --dir /var/lib/spate --advertise a.example.com --cluster prod",
		Args:    positional(),
		RunE: action(func(context.Context, []string) error {
			founded, err := a.found(cfg, founding)
			if err == nil {
				a.print("%s", founded.JoinToken)
			}
			return err
		}),
	}
	nodeFlags(cmd, &cfg, &founding)
	return cmd
}

// tokenFlags adds the flags that describe a token. The first scope is the default.
func tokenFlags(cmd *cobra.Command, scopes ...client.Scope) *client.TokenRequest {
	var r client.TokenRequest
	var ttl duration
	cmd.Flags().StringVar((*string)(&r.Scope), "scope", string(scopes[0]), fmt.Sprintf("the token's `scope`, one of %v", scopes))
	cmd.Flags().Var(&ttl, "ttl", "how long the token lasts; unless told, a join token lasts an hour and any other until revoked")
	cmd.Flags().StringVar(&r.Note, "note", "", "`text` to know the token by")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(scopes, r.Scope) {
			return fmt.Errorf("--scope must be one of %v, not %q", scopes, r.Scope)
		}
		if ttl > 0 {
			r.TTL = ttl.String()
		} else if cmd.Flags().Changed("ttl") {
			return errors.New("--ttl must be more than 0")
		}
		return nil
	}
	return &r
}

func (a *app) clusterToken() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make, list or revoke tokens",
		Long: `Make a token and print it. A join token lets nodes join, and pins the cluster's
certificate authority. The others are for the HTTP API: read may look, send may
only send records, and admin may do everything.`,
		Example: `  spate cluster token > join-token
  spate cluster token --scope send --note "web shop"
  spate cluster token --list
  spate cluster token --revoke ID`,
		Args: positional(),
	}
	request := tokenFlags(cmd, client.ScopeJoin, client.ScopeRead, client.ScopeSend, client.ScopeAdmin)
	list := cmd.Flags().Bool("list", false, "list the valid tokens instead")
	revoke := cmd.Flags().String("revoke", "", "end the token with this `id` instead")
	for _, making := range []string{"scope", "ttl", "note"} {
		cmd.MarkFlagsMutuallyExclusive(making, "list", "revoke")
	}
	change := a.changing(func(ctx context.Context, c *client.Client, _ []string) error {
		if cmd.Flags().Changed("revoke") {
			if err := c.RevokeToken(ctx, *revoke); err != nil {
				return err
			}
			a.print("token %s is revoked", *revoke)
			return nil
		}
		token, err := c.CreateToken(ctx, *request)
		if err != nil {
			return err
		}
		a.say("token %s has scope %s, and expires %s", token.ID, token.Scope, expiry(token))
		a.print("%s", token.Secret)
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *list {
			return a.reading(a.listTokens)(cmd, args)
		}
		return change(cmd, args)
	}
	return cmd
}

func (a *app) listTokens(ctx context.Context, c *client.Client, _ []string) error {
	tokens, err := c.Tokens(ctx)
	if err != nil {
		return err
	}
	rows := newTable(a.stdout, "ID", "SCOPE", "CREATED", "EXPIRES", "NOTE")
	for _, t := range tokens {
		rows.row(t.ID, string(t.Scope), t.Created.Local().Format(time.DateTime), expiry(t), t.Note)
	}
	return rows.Flush()
}

func expiry(t client.Token) string {
	if t.Expires.IsZero() {
		return "never"
	}
	return t.Expires.Local().Format(time.DateTime)
}

func (a *app) clusterContext() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "context",
		Short: "Make a context file for a person or a service",
		Long: `Make a context that lists the cluster's present nodes and holds a new token. Keep
it secret: with --out, only its owner can read the file.`,
		Example: "  spate cluster context --scope admin --out prod.yaml\n  spate cluster context --note dashboard --out dashboard.yaml",
		Args:    positional(),
	}
	request := tokenFlags(cmd, client.ScopeRead, client.ScopeSend, client.ScopeAdmin)
	out := cmd.Flags().String("out", "", "the `file` to write (default: standard output)")
	cmd.RunE = a.changing(func(ctx context.Context, c *client.Client, _ []string) error {
		made, err := c.CreateContext(ctx, *request)
		if err != nil {
			return err
		}
		a.say("the new context has scope %s", request.Scope)
		if *out != "" {
			return made.Save(*out)
		}
		data, err := made.Marshal()
		if err == nil {
			_, err = a.stdout.Write(data)
		}
		return err
	})
	return cmd
}

func (a *app) clusterDrain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's work away, so that it can be stopped",
		Long: `Move a node's workers to other nodes, and return when it can be stopped. It is
refused if stopping the node would lose quorum or data. The node gets no new work
until it restarts, or until --undo.`,
		Example: "  spate cluster drain node-b\n  spate cluster drain node-b --undo",
		Args:    positional("NODE"),
	}
	undo := cmd.Flags().Bool("undo", false, "let the node take work again")
	timeout := timeoutFlag(cmd, time.Minute, "how long to wait")
	cmd.RunE = a.changing(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if *undo {
			if err := c.UndrainNode(ctx, name); err != nil {
				return err
			}
			a.print("%s takes work again", name)
			return nil
		}
		drained, err := c.DrainNode(ctx, name, *timeout)
		if err != nil {
			return err
		}
		if !drained.Done {
			return fmt.Errorf("%s is still draining after %s; do not stop it yet%s", name, timeout, bullets(drained.Pending))
		}
		a.print("%s is drained, and can be stopped", name)
		return nil
	})
	return cmd
}

func (a *app) clusterRemove() *cobra.Command {
	var removal client.Removal
	cmd := &cobra.Command{
		Use:   "remove NODE",
		Short: "End a node's membership for good",
		Long: `End a node's membership for good: its certificate is refused from then on. It is
refused if that would lose quorum or, unless forced, data.`,
		Example: "  spate cluster remove node-c",
		Args:    positional("NODE"),
		RunE: a.changing(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.RemoveNode(ctx, args[0], removal); err != nil {
				return err
			}
			a.print("%s is removed", args[0])
			return nil
		}),
	}
	cmd.Flags().BoolVar(&removal.Force, "force", false, "remove it even if records that only it holds are lost")
	return cmd
}

func (a *app) clusterRecover() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "recover --dir DIR",
		Short: "Go on with one master, after a majority was lost for good",
		Long: `Make the stopped master in DIR the cluster's only one, after a majority of the
masters was lost for good. Changes that this master had not heard of are lost.
The other masters are removed, and must join again as new nodes. It
leaves a new admin context in DIR/context.yaml and a join token in DIR/join-token.`,
		Example: "  spate cluster recover --dir /var/lib/spate && spate node --dir /var/lib/spate",
		Args:    positional(),
	}
	dirFlag(cmd, &dir)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		info, err := node.Inspect(dir)
		if err != nil {
			return err
		}
		a.say("cluster %s (%s)", info.Cluster, dir)
		if !*yes {
			if err := a.confirm(ctx, "Make "+info.Name+" the only master, and remove the others for good?"); err != nil {
				return err
			}
		}
		founded, err := node.Recover(dir)
		if err != nil {
			return err
		}
		a.print("%s is the only master; start it with: spate node --dir %s", info.Name, shellQuote(dir))
		return a.saveFounded(dir, founded)
	})
	return cmd
}
