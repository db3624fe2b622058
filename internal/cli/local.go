package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/program"
	"github.com/spate-stream/spate/internal/workerapi"
)

const targetHelp = `TARGET is a pipeline file (.yaml), a Go package, by folder or import path, or a
built program. A pipeline takes each ${NAME} from this command's environment. A
program's main function passes a topology to spate.Main, and ARGS are its own.`

func (a *app) openProgram(ctx context.Context, target string) (*program.Program, error) {
	return program.Open(ctx, target, a.say)
}

func (a *app) run() *cobra.Command {
	return hintAtDash(&cobra.Command{
		Use:     "run TARGET [-- ARGS]",
		Short:   "Run a topology in one process, with no cluster",
		Long:    "Run a topology in one process, until its input ends or it is interrupted.\n\n" + targetHelp,
		Example: "  INPUT=access.log OUTPUT=hourly.jsonl spate run traffic.yaml\n  spate run ./examples/wordcount -- --input book.txt --output counts.tsv",
		Args:    targetAndArgs,
		RunE: action(func(ctx context.Context, args []string) error {
			p, err := a.openProgram(ctx, args[0])
			if err != nil {
				return err
			}
			defer p.Close()
			err = p.Run(args[1:])
			exit, ok := errors.AsType[*exec.ExitError](err)
			switch {
			case !ok || !exit.Exited():
				return err
			case exit.ExitCode() == exitUsage:
				return failure{status: exitUsage}
			}
			return failure{status: exitFailure}
		}),
	})
}

func (a *app) check() *cobra.Command {
	return hintAtDash(&cobra.Command{
		Use:     "check TARGET [-- ARGS]",
		Short:   "Validate a topology, and print its graph and guarantees",
		Long:    "Validate a topology, and print its graph and the guarantee that each path has.\n\n" + targetHelp,
		Example: "  spate check ./examples/wordcount -- --input book.txt --output counts.tsv",
		Args:    targetAndArgs,
		RunE: action(func(ctx context.Context, args []string) error {
			p, err := a.openProgram(ctx, args[0])
			if err != nil {
				return err
			}
			defer p.Close()
			d, err := p.Describe(ctx, args[1:])
			if err != nil {
				return err
			}
			if d.Protocol != workerapi.Protocol {
				return fmt.Errorf("%s speaks protocol %d and this command speaks %d; build both from one release of Spate", args[0], d.Protocol, workerapi.Protocol)
			}
			err = a.printGraph(&d.Graph)
			if uploads := program.Uploads(d.Include); len(uploads) > 0 {
				a.print("\nUPLOADS\n%s", strings.Join(uploads, "\n"))
			}
			return err
		}),
	})
}

func (a *app) printGraph(g *meta.Graph) error {
	a.print("topology %s: %s, message timeout %s, memory limit %s a worker, disk limit %s\n",
		g.Name, count(len(g.Tasks()), "task"), g.Timeout, humanize.IBytes(uint64(g.MemoryLimit)), humanize.IBytes(uint64(g.DiskLimit)))
	components := newTable(a.stdout, "COMPONENT", "KIND", "TASKS", "INPUTS", "EMITS")
	for _, c := range g.Components {
		components.row(c.Name, describeKind(c), number(c.Parallelism), describeInputs(g, c.Name), describeStreams(c))
	}
	if err := components.Flush(); err != nil {
		return err
	}
	a.print("")
	paths := newTable(a.stdout, "PATH", "GUARANTEE")
	for _, c := range g.Components {
		if c.Spout != "" {
			for _, path := range pathsFrom(g, c.Name) {
				paths.row(strings.Join(path, " -> "), guarantee(g, path))
			}
		}
	}
	if err := paths.Flush(); err != nil || len(g.Files) == 0 {
		return err
	}
	a.print("")
	files := newTable(a.stdout, "FILE", "USE", "NEEDS")
	for _, f := range g.Files {
		use := "read by "
		if f.Write {
			use = "written by "
		}
		needs := "every worker node must see it"
		if f.Node != "" {
			needs = fmt.Sprintf("the node %s; %s waits while that is down", f.Node, f.Component)
		}
		files.row(f.Path, use+f.Component, needs)
	}
	return files.Flush()
}

// guarantee says what holds for the records on a path from a spout.
func guarantee(g *meta.Graph, path []string) string {
	spout, last := g.Component(path[0]), g.Component(path[len(path)-1])
	switch {
	case spout.Asked:
		return "at most once: a failure ends the request with an error"
	case !slices.ContainsFunc(path, func(name string) bool { return g.Component(name).State != "" }):
		return guarantees[spout.Spout]
	case spout.Spout == meta.SelfReplaying || spout.Spout == meta.Unreliable:
		return guarantees[spout.Spout] + "; state is not exact"
	case last.State == meta.Held:
		return "exact: output is held until it is committed"
	case last.State != "":
		return "exact: state counts each record once"
	}
	return "exact state; at least once in " + last.Name
}

var guarantees = map[meta.SpoutKind]string{
	meta.Logged:        "at least once, replayed from the spout log",
	meta.HTTP:          "at least once, replayed from the spout log",
	meta.Seekable:      "at least once, read again from the source",
	meta.SelfReplaying: "at least once, if the spout replays what fails",
	meta.Unreliable:    "at most once: a failure may lose records",
}

func describeKind(c meta.Component) string {
	switch {
	case c.Asked:
		return "spout of requests"
	case c.Spout != "":
		return string(c.Spout) + " spout"
	case c.State == meta.Held:
		return "sink, holds its output"
	case c.State != "":
		return "bolt, " + string(c.State) + " state"
	case c.Tick > 0:
		return "bolt, ticks every " + c.Tick.String()
	}
	return "bolt"
}

func describeInputs(g *meta.Graph, bolt string) string {
	var inputs []string
	for _, e := range g.Edges {
		if e.To != bolt {
			continue
		}
		from, how := e.From, string(e.Grouping)
		if e.Stream != meta.DefaultStream {
			from += ":" + e.Stream
		}
		if len(e.Fields) > 0 {
			how += ": " + strings.Join(e.Fields, ", ")
		}
		if e.Back {
			how += "; closes a cycle"
		}
		inputs = append(inputs, from+" ("+how+")")
	}
	return strings.Join(inputs, ", ")
}

func describeStreams(c meta.Component) string {
	var streams []string
	for _, s := range c.Streams {
		name := s.Name
		if name == meta.DefaultStream {
			name = ""
		}
		streams = append(streams, name+"("+strings.Join(s.Fields, ", ")+")")
	}
	return strings.Join(streams, " ")
}

// pathsFrom returns the shortest path from a spout to each component in which
// its tuples end. Others between the same two have the same guarantee, and
// there can be exponentially many.
func pathsFrom(g *meta.Graph, spout string) (paths [][]string) {
	next := map[string][]string{}
	for _, e := range g.Edges {
		if !e.Back {
			next[e.From] = append(next[e.From], e.To)
		}
	}
	seen := map[string]bool{spout: true}
	for queue := [][]string{{spout}}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		onward := next[path[len(path)-1]]
		if len(onward) == 0 {
			paths = append(paths, path)
		}
		for _, to := range onward {
			if !seen[to] {
				seen[to] = true
				queue = append(queue, append(slices.Clip(path), to))
			}
		}
	}
	return paths
}
