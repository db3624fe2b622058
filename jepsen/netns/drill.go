package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
)

var trio = []string{"a", "b", "c"}

// A drill is an operator's work at a site, all of it through the spate command.
type drill struct {
	*site
	nodes  map[string]*machine // by the node's name
	shop   *shop
	status client.Status // the latest that a leader confirmed
	lost   string
}

func (d *drill) run(ctx context.Context) error {
	defer func() {
		if d.shop != nil {
			_ = d.shop.close() // The last step reports its error.
		}
	}()
	for _, step := range []struct {
		title string
		do    func(context.Context) error
	}{
		{"Found and join", d.found},
		{"Deploy", d.deploy},
		{"Lose the leader's machine", d.lose},
		{"Replace it", d.replace},
		{"Restart each node", d.restart},
		{"Check the totals", d.check},
	} {
		fmt.Printf("\n== %s\n", step.title)
		if err := step.do(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
	}
	return nil
}

func (d *drill) found(ctx context.Context) error {
	for _, name := range trio {
		m, err := d.rack(name)
		if err != nil {
			return err
		}
		d.nodes[name] = m
		flags := []string{"--init", "--cluster", "prod"}
		if name != "a" {
			flags = []string{"--join", "join-token"}
			if err := await(ctx, "the join token", func() bool { return d.nodes["a"].copyTo(m, "join-token") == nil }); err != nil {
				return err
			}
		}
		// The machines share a host name, so each node is given its own.
		if err := m.start(ctx, append(flags, "--name", name, "--advertise", m.addr)...); err != nil {
			return err
		}
	}
	if err := await(ctx, "a context with every node", func() bool {
		admin, err := client.LoadContext(filepath.Join(d.nodes["a"].disk, "data", "context.yaml"))
		return err == nil && len(admin.Nodes) == len(trio)
	}); err != nil {
		return err
	}
	if err := d.nodes["a"].copyTo(d.operator, "context.yaml"); err != nil {
		return err
	}
	return d.awaitReady(ctx, trio...)
}

func (d *drill) deploy(ctx context.Context) (err error) {
	if err := os.WriteFile(filepath.Join(d.operator.disk, "totals.yaml"), []byte(pipeline), 0o600); err != nil {
		return err
	}
	if err := d.typed(ctx, "submit", "totals.yaml"); err != nil {
		return err
	}
	if d.shop, err = openShop(ctx, d.operator); err != nil {
		return err
	}
	return d.awaitFlow(ctx)
}

func (d *drill) lose(ctx context.Context) error {
	d.lost = d.status.Leader
	fmt.Printf("%s vanishes, with its disk\n", d.lost)
	if err := d.nodes[d.lost].vanish(); err != nil {
		return err
	}
	if err := d.awaitFlow(ctx); err != nil {
		return err
	}
	return d.typed(ctx, "status")
}

func (d *drill) replace(ctx context.Context) error {
	m, err := d.rack("new")
	if err != nil {
		return err
	}
	d.nodes[d.lost] = m
	token, err := d.output(ctx, "cluster", "token")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(m.disk, "join-token"), token, 0o600); err != nil {
		return err
	}
	if err := m.start(ctx, "--join", "join-token", "--name", d.lost, "--advertise", m.addr); err != nil {
		return err
	}
	if err := d.awaitReady(ctx, d.lost); err != nil {
		return err
	}
	if err := d.typed(ctx, "cluster", "context", "--scope", "admin", "--out", "new.yaml"); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(d.operator.disk, "new.yaml"), filepath.Join(d.operator.disk, "context.yaml")); err != nil {
		return err
	}
	return d.rebalance(ctx)
}

func (d *drill) restart(ctx context.Context) error {
	for _, name := range trio {
		if err := d.typed(ctx, "cluster", "drain", name); err != nil {
			return err
		}
		if err := errors.Join(d.nodes[name].stop(), d.nodes[name].start(ctx)); err != nil {
			return err
		}
		if err := d.awaitReady(ctx, name); err != nil {
			return err
		}
		if err := d.awaitFlow(ctx); err != nil {
			return err
		}
	}
	return d.rebalance(ctx)
}

func (d *drill) rebalance(ctx context.Context) error {
	if err := d.typed(ctx, "rebalance", "totals"); err != nil {
		return err
	}
	if err := d.awaitFlow(ctx); err != nil {
		return err
	}
	for _, name := range trio {
		if workers := d.status.Topologies[0].Workers; !slices.ContainsFunc(workers, func(w client.Worker) bool { return w.Node == name }) {
			return fmt.Errorf("%s has none of the workers %+v", name, workers)
		}
	}
	return nil
}

func (d *drill) check(ctx context.Context) error {
	if err := d.shop.close(); err != nil {
		return fmt.Errorf("send: %w", err)
	}
	if err := errors.Join(d.typed(ctx, "wait", "totals"), d.typed(ctx, "status")); err != nil {
		return err
	}
	rows, err := d.output(ctx, "query", "totals", "balances", "--json")
	if err != nil {
		return err
	}
	if err := d.shop.audit(rows); err != nil {
		return err
	}
	if err := d.awaitStatus(ctx, "the ledger to balance", func() bool {
		ledger := d.status.Topologies[0].Ledger
		return ledger.Accepted == d.shop.sent && ledger.Completed == d.shop.sent
	}); err != nil {
		return err
	}
	fmt.Printf("\nExact: all %d balances match the %d records that were sent.\n", len(d.shop.want), d.shop.sent)
	return nil
}

func (d *drill) typed(ctx context.Context, args ...string) error {
	return d.operator.shown(ctx, args...).Run()
}

func (d *drill) output(ctx context.Context, args ...string) ([]byte, error) {
	cmd := d.operator.shown(ctx, args...)
	cmd.Stdout = nil
	return cmd.Output()
}

func (d *drill) awaitReady(ctx context.Context, names ...string) error {
	return d.awaitStatus(ctx, fmt.Sprint(names, " to be ready"), func() bool {
		ready := 0
		for _, n := range d.status.Nodes {
			if slices.Contains(names, n.Name) && n.Ready && n.PID == d.nodes[n.Name].node.Process.Pid {
				ready++
			}
		}
		return ready == len(names)
	})
}

// awaitFlow waits until every worker is ready, and thousands more records are completed.
func (d *drill) awaitFlow(ctx context.Context) error {
	var goal uint64
	return d.awaitStatus(ctx, "records to flow", func() bool {
		t := d.status.Topologies[0]
		if goal == 0 {
			goal = t.Ledger.Accepted + 3000
		}
		return t.Ledger.Completed >= goal && !slices.ContainsFunc(t.Workers, func(w client.Worker) bool { return !w.Ready })
	})
}

func (d *drill) awaitStatus(ctx context.Context, what string, reached func() bool) error {
	var text []byte
	err := await(ctx, what, func() bool {
		var status client.Status
		text, _ = d.operator.command(ctx, "status", "--json").Output() // A failure leaves no JSON.
		if json.Unmarshal(text, &status) != nil || status.Stale {
			return false
		}
		d.status = status
		return reached()
	})
	if err != nil {
		return fmt.Errorf("%w; the last status was %s", err, text)
	}
	return nil
}

func await(ctx context.Context, what string, reached func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	start := time.Now()
	for ticks := time.Tick(200 * time.Millisecond); !reached(); <-ticks {
		if ctx.Err() != nil {
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
	fmt.Printf("(waited %.1f s for %s)\n", time.Since(start).Seconds(), what)
	return nil
}
