package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/bench/internal/work"
)

func speedCommand() *cobra.Command {
	var (
		a      = arena{built: map[string]string{}}
		input  string
		names  []string
		rows   []contest.Row
		rounds int
		alone  bool
	)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure Spate beside Flink, Storm and Jet, and print a table of ratios and targets",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().StringSliceVar(&names, "rows", nil, "the `names` of rows, as in the table's first column (default: all)")
	cmd.Flags().Float64Var(&a.scale, "scale", 1, "multiply the size of every input by this `factor`")
	cmd.Flags().IntVar(&rounds, "rounds", 3, "timed runs of each system")
	cmd.Flags().BoolVar(&alone, "alone", false, "run nothing but Spate, and judge no ratio")
	cmd.Flags().StringVar(&input, "input", "", "a UTF-8 text `file` for word count (default: generated text)")
	cmd.Flags().StringVar(&a.python, "python", "python3", "a Python `program` that has pystorm")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if !(a.scale >= 0.001 && a.scale <= 1000) || rounds < 1 {
			return errors.New("--scale must be from 0.001 to 1000, and --rounds at least 1")
		}
		a.text = work.English()
		if input != "" {
			text, err := os.ReadFile(input)
			if err != nil {
				return err
			}
			a.text = string(text)
		}
		rows, err = choose(a.rows(), func(r contest.Row) string { return r.Name }, names)
		for i, r := range rows {
			if alone && r.Peer != nil {
				rows[i].Peer, rows[i].Target = nil, 0
			}
		}
		return err
	}
	cmd.RunE = measuring(func(ctx context.Context, dir string) error {
		a.dir = dir
		results := contest.Measure(ctx, rows, rounds, os.Stderr)
		fmt.Println()
		contest.Print(os.Stdout, results)
		if slices.ContainsFunc(results, contest.Result.Failed) {
			return errors.New("a row was not measured")
		}
		if slices.ContainsFunc(results, contest.Result.Missed) {
			return errMissed
		}
		return nil
	})
	return cmd
}
