package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/node"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/transport"
)

// envJoinToken may hold a join token. No flag does, since any user can read those.
const envJoinToken = "SPATE_JOIN_TOKEN"

// The files that founding or recovering a cluster leaves in the data directory.
const (
	adminContextFile = "context.yaml"
	joinTokenFile    = "join-token"
)

// roleList is the flag --roles.
type roleList []client.Role

func (r *roleList) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		role := client.Role(name)
		if role != client.RoleMaster && role != client.RoleWorker {
			return errors.New("give master, worker or master,worker")
		}
		if !slices.Contains(*r, role) {
			*r = append(*r, role)
		}
	}
	return nil
}

func (r *roleList) String() string { return joinRoles(*r) }
func (r *roleList) Type() string   { return "roles" }

func dirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "dir", "", "the node's data `directory` (required)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *dir == "" {
			return errors.New("missing --dir")
		}
		return nil
	}
}

func nodeFlags(cmd *cobra.Command, cfg *node.Config, founding *node.Founding) {
	dirFlag(cmd, &cfg.Dir)
	flags := cmd.Flags()
	flags.StringVar(&cfg.Name, "name", "", "the node's `name` (default: the host name)")
	flags.Var((*roleList)(&cfg.Roles), "roles", "master, worker or master,worker (default: both for the first three nodes, then worker)")
	flags.StringVar(&cfg.Bind, "bind", "", fmt.Sprintf("the `host[:port]` to listen on, for TCP and UDP (default: every address, port %d)", node.DefaultPort))
	flags.StringVar(&cfg.Advertise, "advertise", "", "the `host[:port]` at which others reach the node (default: that of --bind)")
	flags.Func("worker-user", "the `user` as whom workers run, which needs a node that runs as root; '' is the node's own", func(user string) error {
		cfg.WorkerUser = &user
		return nil
	})
	flags.StringVar(&founding.Cluster, "cluster", "", "when founding, the cluster's `name` (default: a new one)")
	flags.IntVar(&founding.Copies, "copies", node.DefaultCopies, "when founding, the `number` of copies of each spout log: 1, 3 or 5")
}

func (a *app) node() *cobra.Command {
	var (
		cfg               node.Config
		founding          node.Founding
		found, lifeline   bool
		joinFile, pidFile string
		log               nodeLog
	)
	cmd := &cobra.Command{
		Use:   "node --dir DIR",
		Short: "Run one node of a cluster",
		Long: `Run one node of a cluster, until it is interrupted.

The first node founds the cluster with --init, which leaves an admin context in
DIR/context.yaml and a join token in DIR/join-token. Every other node joins with
that token, from the file named by --join or from ` + envJoinToken + `. A node
remembers its name, roles, addresses and worker user, and ignores --init once it
is a member, so the same command also restarts it. The first node keeps the list of
nodes in its DIR/context.yaml up to date, so copy that file once all have joined.`,
		Example: `  spate node --dir /var/lib/spate --advertise a.example.com --init
  spate node --dir /var/lib/spate --advertise b.example.com --join ./join-token
  spate node --dir /var/lib/spate`,
		Args: positional(),
	}
	nodeFlags(cmd, &cfg, &founding)
	flags := cmd.Flags()
	flags.Func("worker-ports", "the `LOW-HIGH` range of UDP ports for workers (default: any)", func(ports string) error {
		cfg.WorkerEnv = append(cfg.WorkerEnv, workerapi.EnvPorts+"="+ports)
		_, err := transport.ParsePorts(ports)
		return err
	})
	log.flags(cmd)
	flags.BoolVar(&found, "init", false, "found a new cluster, unless the directory already holds a node")
	flags.StringVar(&joinFile, "join", "", "the `file` that holds a join token")
	passed := flags.StringSlice("worker-env", nil, "the `names` of variables in the node's environment that workers also get")
	flags.StringVar(&pidFile, "pid-file", "", "a `file` to write the process id to, and to keep locked")
	flags.BoolVar(&lifeline, "stop-with-stdin", false, "stop when standard input ends")
	cmd.RunE = action(func(ctx context.Context, _ []string) (err error) {
		cfg.JoinToken = strings.TrimSpace(os.Getenv(envJoinToken))
		switch {
		case found && (joinFile != "" || cfg.JoinToken != ""):
			return usagef("a node either founds a cluster with --init, or joins one with a token")
		case !found && (flags.Changed("cluster") || flags.Changed("copies")):
			return usagef("--cluster and --copies are set when a cluster is founded, with --init")
		}
		for _, name := range *passed {
			value, ok := os.LookupEnv(name)
			if !ok {
				name, _, _ = strings.Cut(name, "=")
				return usagef("--worker-env takes only names, of variables that are set; check %s", name)
			}
			cfg.WorkerEnv = append(cfg.WorkerEnv, name+"="+value)
		}
		if pidFile != "" {
			held, err := dev.HoldPIDFile(pidFile)
			if err != nil {
				return err
			}
			defer held.Close()
		}
		if lifeline {
			ctx = untilEOF(ctx, a.stdin)
		}
		if err := a.prepareNode(&cfg, found, founding, joinFile); err != nil {
			return err
		}
		if cfg.Log, err = log.open(a.stderr); err != nil {
			return err
		}
		cfg.Members = func(addrs []string) {
			if err := listNodes(filepath.Join(cfg.Dir, adminContextFile), addrs); err != nil {
				cfg.Log.Warn("cannot list the cluster's nodes in the admin context", "error", err)
			}
		}
		return node.Run(ctx, cfg)
	})
	return cmd
}

// listNodes brings a context up to date, if there is one. A founder's would
// otherwise name only itself, and be of no use once that node is down.
func listNodes(path string, addrs []string) error {
	admin, err := client.LoadContext(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || slices.Equal(admin.Nodes, addrs) {
		return err
	}
	admin.Nodes = addrs
	return admin.Save(path)
}

// prepareNode founds the cluster or reads the join token. A member needs neither,
// but is given the token if it is there, in case its identity is damaged.
func (a *app) prepareNode(cfg *node.Config, found bool, founding node.Founding, joinFile string) error {
	var unreadable error
	if joinFile != "" {
		var token []byte
		token, unreadable = os.ReadFile(joinFile)
		cfg.JoinToken = strings.TrimSpace(string(token))
	}
	_, err := node.Inspect(cfg.Dir)
	switch {
	case !errors.Is(err, node.ErrNotMember):
		return nil
	case found:
		_, err := a.found(*cfg, founding)
		return err
	case unreadable != nil:
		// The path is left out, since it may be the token itself.
		return fmt.Errorf("--join takes a file that holds the token (or set %s), and it cannot be read: %w", envJoinToken, errors.Unwrap(unreadable))
	case cfg.JoinToken == "":
		return fmt.Errorf("%s holds no node; found a cluster with --init, or join one with --join FILE", cfg.Dir)
	}
	return nil
}

func (a *app) found(cfg node.Config, founding node.Founding) (node.Founded, error) {
	founded, err := node.Found(cfg, founding)
	if err != nil {
		return founded, err
	}
	a.say("founded cluster %s", founded.Context.Cluster)
	return founded, a.saveFounded(cfg.Dir, founded)
}

func (a *app) saveFounded(dir string, founded node.Founded) error {
	contextPath, tokenPath := filepath.Join(dir, adminContextFile), filepath.Join(dir, joinTokenFile)
	err := errors.Join(
		founded.Context.Save(contextPath),
		pki.WriteSecret(tokenPath, []byte(founded.JoinToken+"\n")),
	)
	if err != nil {
		return err
	}
	a.say("To use it:       export %s=%s", envContext, shellQuote(contextPath))
	a.say("To add a node:   copy %s to it within %.0f minutes, and there run", shellQuote(tokenPath), client.DefaultJoinTTL.Minutes())
	a.say("                 spate node --dir DIR --advertise HOST --join %s", joinTokenFile)
	return nil
}

// untilEOF returns a context that also ends when r does.
func untilEOF(ctx context.Context, r io.Reader) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() { // Nothing can cancel the read, so this lasts until the process exits.
		defer cancel()
		_, _ = io.Copy(io.Discard, r)
	}()
	return ctx
}
