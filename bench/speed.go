package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/bench/internal/contest"
)

func speedCommand() *cobra.Command {
	var (
		work   wordCount
		names  []string
		rows   []contest.Row
		rounds int
	)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time word count on Spate and on Apache Flink, and compare them",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().StringVar(&work.source, "input", "", "a UTF-8 text `file` (default: generated text)")
	cmd.Flags().IntVar(&work.words, "words", 50_000_000, "repeat the input until each run has this `many` words")
	cmd.Flags().IntVar(&rounds, "rounds", 3, "timed runs of each system")
	cmd.Flags().StringSliceVar(&names, "rows", nil, "any of local, local-logged, cluster and cluster-logged (default: all)")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if work.words < 1_000_000 || rounds < 1 {
			return errors.New("--words must be at least 1000000, and --rounds at least 1")
		}
		if rows, err = choose(work.rows(), func(r contest.Row) string { return r.Name }, names); err != nil {
			return err
		}
		return work.read()
	}
	cmd.RunE = measuring(func(ctx context.Context, dir string) (err error) {
		defer func() { err = errors.Join(err, work.close()) }()
		if err := work.prepare(ctx, dir); err != nil {
			return err
		}
		results, err := contest.Run(ctx, rows, rounds, os.Stderr)
		if err != nil {
			return err
		}
		if err := contest.Print(os.Stdout, results); err != nil {
			return err
		}
		if slices.ContainsFunc(results, contest.Result.Missed) {
			return errMissed
		}
		return nil
	})
	return cmd
}
