package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

func (a *app) list() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the topologies",
		Example: "  spate list\n  spate list --json",
		Args:    positional(),
	}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON array")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, _ []string) error {
		topologies, err := c.List(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, append([]client.Topology{}, topologies...), "  ")
		}
		rows := newTable(a.stdout, "NAME", "STATE", "WORKERS", "GENERATION", "CODE", "SUBMITTED")
		for _, t := range topologies {
			rows.row(t.Name, string(t.State), number(t.Slots), number(t.Generation), fmt.Sprintf("%.12s", t.Code), humanize.Time(t.Submitted))
		}
		return rows.Flush()
	})
	return cmd
}

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the nodes and topologies, or one topology in full",
		Long: `Show the nodes and topologies, or one topology's workers, components and logs.
Without a quorum of masters it shows what one node last knew, marked as stale.`,
		Example: "  spate status\n  spate status orders\n  spate status --json | jq -r .leader",
		Args:    positional("[NAME]"),
	}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON object")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) error {
		name := strings.Join(args, "")
		status, err := c.Status(ctx, name)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, status, "  ")
		}
		a.print("cluster %s, leader %s", status.Cluster, cmp.Or(status.Leader, "none"))
		if status.Stale {
			a.print("This status is stale: no leader confirmed it. Check that a majority of the masters is running.")
		}
		if name == "" {
			return a.printOverview(status)
		}
		for _, t := range status.Topologies {
			if err := a.printTopology(t, status.Copies); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func (a *app) printNodes(status client.Status) error {
	rows := newTable(a.stdout, "NODE", "ROLES", "STATE", "PID", "ADDRESS", "VERSION")
	for _, n := range status.Nodes {
		state := "ready"
		switch {
		case !n.Alive:
			state = "down"
		case !n.Ready:
			state = "starting"
		case n.Name == status.Leader:
			state = "leader"
		}
		if n.Draining {
			state += ", draining"
		}
		rows.row(n.Name, joinRoles(n.Roles), state, pidText(n.PID), n.Addr, n.Version)
	}
	return rows.Flush()
}

func joinRoles(roles []client.Role) string {
	var names []string
	for _, role := range roles {
		names = append(names, string(role))
	}
	return strings.Join(names, ",")
}

func (a *app) printOverview(status client.Status) error {
	a.print("")
	if err := a.printNodes(status); err != nil || len(status.Topologies) == 0 {
		return err
	}
	a.print("")
	rows := newTable(a.stdout, "TOPOLOGY", "STATE", "HEALTH", "WORKERS", "ACCEPTED", "COMPLETED", "IN FLIGHT", "DEAD-LETTERED")
	var problems []string
	for _, t := range status.Topologies {
		ready := 0
		for _, w := range t.Workers {
			if w.Ready {
				ready++
			}
		}
		l := t.Ledger
		rows.row(t.Name, string(t.State), string(t.Health), fmt.Sprintf("%d/%d", ready, len(t.Workers)),
			number(l.Accepted), number(l.Completed), number(l.InFlight), number(l.DeadLettered))
		for _, problem := range problemsOf(t, status.Copies) {
			problems = append(problems, t.Name+": "+problem)
		}
	}
	if err := rows.Flush(); err != nil {
		return err
	}
	a.printList("Problems", problems)
	return nil
}

// printList prints the first items of a list that is not empty.
func (a *app) printList(title string, items []string) {
	const most = 20
	if len(items) > most {
		items = append(items[:most], fmt.Sprintf("and %d more; see --json", len(items)-most))
	}
	if len(items) > 0 {
		a.print("\n%s%s", title, bullets(items))
	}
}

// exitReason leaves out the worker's last output, which `spate logs` shows.
func exitReason(w client.Worker) string {
	reason, _, _ := strings.Cut(w.LastExit, "\n")
	return reason
}

// problemsOf lists what is wrong with a topology at this moment.
func problemsOf(t client.TopologyStatus, copies int) (problems []string) {
	if t.Health == client.Degraded || t.Health == client.Stalled {
		problems = append(problems, fmt.Sprintf("it is %s; `spate why %s` says why", t.Health, t.Name))
	}
	for _, w := range t.Workers {
		switch {
		case w.Ready || t.State == client.Killed:
		case w.Node == "":
			problems = append(problems, fmt.Sprintf("no node can take worker %d", w.Slot))
		case w.LastExit != "":
			problems = append(problems, fmt.Sprintf("worker %d on %s is not ready; last time: %s", w.Slot, w.Node, exitReason(w)))
		}
	}
	for _, task := range t.Tasks {
		if task.Spout != nil && task.Spout.Stalled != "" {
			problems = append(problems, task.Name+" accepts no records: "+task.Spout.Stalled)
		}
	}
	for _, log := range t.Logs {
		if log.Segments > 0 && log.Copies < copies {
			problems = append(problems, fmt.Sprintf("the log of %s has %d of %d copies", log.Task, log.Copies, copies))
		}
	}
	return problems
}

func (a *app) printTopology(t client.TopologyStatus, copies int) error {
	a.print("\ntopology %s: %s, generation %d, code %.12s", t.Name, t.State, t.Generation, t.Code)
	if upgrade := describeUpgrade(t.Upgrade); upgrade != "" {
		a.print("last upgrade: %s", oneLine(upgrade))
	}
	var replayed uint64
	for _, task := range t.Tasks {
		if task.Spout != nil {
			replayed += task.Spout.Replayed
		}
	}
	a.print("ledger: %s; %s replayed\n", describeLedger(t.Ledger), number(replayed))
	rows := newTable(a.stdout, "WORKER", "NODE", "PID", "READY", "RESTARTS", "LAST EXIT")
	for _, w := range t.Workers {
		rows.row(number(w.Slot), w.Node, pidText(w.PID), fmt.Sprint(w.Ready), number(w.Restarts), exitReason(w))
	}
	fmt.Fprintln(rows)
	rows.row("COMPONENT", "TASKS", "EXECUTED", "EMITTED", "FAILED", "FINISHED")
	for _, c := range sumComponents(t.Tasks) {
		rows.row(c.name, number(c.tasks), number(c.executed), number(c.emitted), number(c.failed), number(c.finished))
	}
	if len(t.Logs) > 0 {
		fmt.Fprintln(rows)
		rows.row("LOG", "COPIES", "SEGMENTS", "KEEPERS")
	}
	for _, log := range t.Logs {
		rows.row(log.Task, number(log.Copies), number(log.Segments), strings.Join(log.Keepers, ","))
	}
	if err := rows.Flush(); err != nil {
		return err
	}
	var errs []string
	for _, task := range t.Tasks {
		if task.Error != nil {
			errs = append(errs, fmt.Sprintf("%s, %s: %s", task.Name, humanize.Time(task.Error.Time), clip(task.Error.Message, 300)))
		}
	}
	a.printList("Problems", problemsOf(t, copies))
	a.printList("Latest errors", errs)
	return nil
}

type componentSum struct {
	name                      string
	tasks, finished           int
	executed, emitted, failed uint64
}

func sumComponents(tasks []client.Task) []*componentSum {
	var sums []*componentSum
	byName := map[string]*componentSum{}
	for _, task := range tasks {
		name := meta.TaskName(task.Name).Component()
		if byName[name] == nil {
			byName[name] = &componentSum{name: name}
			sums = append(sums, byName[name])
		}
		sum := byName[name]
		sum.tasks++
		sum.executed += task.Executed
		sum.emitted += task.Emitted
		sum.failed += task.Failed
		if task.Finished {
			sum.finished++
		}
	}
	return sums
}
