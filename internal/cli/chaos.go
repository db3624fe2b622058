package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/program"
	"github.com/spate-stream/spate/internal/trial"
)

// examplesShown is how many of a result's keys are printed. The page has more.
const examplesShown = 3

func (a *app) chaos() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chaos TARGET [-- ARGS]",
		Short: "Run a topology calmly and under faults, and compare the results",
		Long: `Run a topology on a throwaway cluster twice: calmly, and then while workers, nodes
and the leader are killed, frozen and wiped. Compare the state and output by key, and
fail if they differ or if no fault landed while records flowed.

Built-in sinks are captured, and write nothing. Spouts read their real sources, Kafka
under a throwaway group. Code of your own runs for real, and sees each record twice or more.

` + targetHelp,
		Example: `  spate chaos totals.yaml --input events=events.jsonl
  spate chaos ./examples/wordcount --seed 7 -- --input book.txt --output counts.tsv`,
		Args: targetAndArgs,
	}
	o, length := trial.Options{Say: a.say, Inputs: map[string]string{}}, duration(24*time.Second)
	flags := cmd.Flags()
	flags.Uint64Var(&o.Seed, "seed", 0, "the `number` from which the faults are drawn (default: a random one)")
	flags.Var(&length, "duration", "the time over which to spread the input, with a fault for each 4s; recoveries add to it")
	inputs := flags.StringArray("input", nil, "a file of JSON Lines for an HTTP spout, as `SPOUT=FILE`")
	page := flags.String("report", "", "the HTML `file` to write (default: chaos-NAME.html)")
	flags.StringSliceVar(&o.WorkerEnv, "worker-env", nil, "the `names` of variables that workers also get, such as a source's secret")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if o.Duration = time.Duration(length); !flags.Changed("seed") {
			o.Seed = rand.Uint64N(1_000_000)
		}
		for _, input := range *inputs {
			spout, path, _ := strings.Cut(input, "=")
			if path == "" || o.Inputs[spout] != "" {
				return fmt.Errorf("--input takes SPOUT=FILE, once for each spout; %s", dashHint)
			}
			o.Inputs[spout] = path
		}
		for _, name := range o.WorkerEnv {
			if _, set := os.LookupEnv(name); !set {
				return fmt.Errorf("--worker-env takes only names, of variables that are set; check %.40q", strings.Split(name, "=")[0])
			}
		}
		if _, err := os.Stat(filepath.Dir(*page)); err != nil {
			return fmt.Errorf("--report: %w", err)
		}
		return nil
	}
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		report, err := a.try(ctx, args[0], args[1:], o)
		if err != nil {
			return err
		}
		return a.printTrial(report, cmp.Or(*page, "chaos-"+report.Topology+".html"))
	})
	return hintAtDash(cmd)
}

func (a *app) try(ctx context.Context, target string, args []string, o trial.Options) (*trial.Report, error) {
	p, err := a.openProgram(ctx, target)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	a.say("%s", trial.Warning)
	d, err := p.Describe(ctx, args)
	if err != nil {
		return nil, err
	}
	o.Submission = client.Submission{Protocol: d.Protocol, Graph: d.Graph, Args: args}
	if err := o.Check(); err != nil {
		return nil, usageError{err}
	}
	if o.Submission.Dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if o.Program, err = p.For(ctx, program.Native); err != nil {
		return nil, err
	}
	a.say("testing %s on throwaway clusters", d.Graph.Name)
	for _, line := range trial.Notice(&d.Graph) {
		a.say("  %s", line)
	}
	return trial.Run(ctx, o)
}

func (a *app) printTrial(r *trial.Report, page string) error {
	a.say("")
	faults := newTable(a.stdout, "FAULT", "AFTER", "OUTCOME")
	for _, f := range r.Faults {
		faults.row(f.What(), count(f.Committed, "record"), f.Outcome())
	}
	if err := faults.Flush(); err != nil {
		return err
	}
	if len(r.Results) > 0 {
		a.print("")
		results := newTable(a.stdout, "COMPARED", "PROMISE", "KEYS", "LOST", "DUPLICATED", "DIFFERENT")
		for _, result := range r.Results {
			results.row(result.Name, result.Promise(), number(result.Keys), number(result.Lost), number(result.Duplicated), number(result.Different))
		}
		if err := results.Flush(); err != nil {
			return err
		}
	}
	brief := func(text string) string { return clip(oneLine(text), 200) }
	for _, result := range r.Results {
		for _, e := range result.Examples[:min(len(result.Examples), examplesShown)] {
			a.print("\n%s in the %s: %s\n  calm:         %s\n  under faults: %s", e.Problem, result.Name, brief(e.Key), brief(e.Calm), brief(e.Rough))
		}
	}
	for _, note := range r.Notes {
		a.print("\n%s", note)
	}
	verdict, reason := r.Verdict()
	a.print("\n%s: %s\nRepeat these faults with --seed %d.", strings.ToUpper(string(verdict)), reason, r.Seed)
	var html bytes.Buffer
	if err := r.WriteHTML(&html); err != nil {
		return err
	}
	if err := os.WriteFile(page, html.Bytes(), 0o644); err != nil {
		return err
	}
	if a.print("The report is in %s", page); verdict != trial.Passed {
		return failure{status: exitFailure}
	}
	return nil
}
