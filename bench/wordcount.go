package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/bench/internal/corpus"
	"github.com/spate-stream/spate/bench/internal/flink"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/internal/dev"
)

const (
	textSeed = 1
	// A JVM needs this many words to compile its hot paths. Spate's warm-up only
	// puts its program in the nodes' stores and the page cache.
	flinkWarmUpWords = 30_000_000
	spateWarmUpWords = 1_000_000
	runTimeout       = 10 * time.Minute
)

// wordCount is the word count work, and all that its entrants have started.
type wordCount struct {
	source string // the user's file, if any
	words  int

	content string
	text    corpus.Text

	dir, input, output string
	program            string
	flink              flink.Build
	sessions           []*flink.Session
	cluster            *rig.Cluster
}

// A counter counts so many passes over the input into the output, and says how long that took.
type counter func(ctx context.Context, passes int) (time.Duration, error)

func (w *wordCount) rows() []contest.Row {
	flinkLocal := w.onFlink("one process", flink.Build.Local)
	flinkCluster := w.onFlink("two task managers", flink.Build.Cluster)
	return []contest.Row{
		{Name: "local", Unit: "words", Spate: w.locally("one process"), Peer: flinkLocal, Target: 2},
		{Name: "local-logged", Unit: "words", Spate: w.locally("one process, logged", "--logged"), Peer: flinkLocal},
		{Name: "cluster", Unit: "words", Spate: w.onCluster("two workers"), Peer: flinkCluster, Target: 2},
		{Name: "cluster-logged", Unit: "words", Spate: w.onCluster("two workers, logged", "--logged"), Peer: flinkCluster},
	}
}

// read loads or generates the text, and works out the right answer.
func (w *wordCount) read() (err error) {
	if w.source == "" {
		w.source, w.content = "generated text", corpus.Generate(textSeed)
	} else {
		data, err := os.ReadFile(w.source)
		if err != nil {
			return err
		}
		w.content = string(data)
	}
	if w.text, err = corpus.Count(w.content); err != nil {
		return fmt.Errorf("cannot use %s: %w", w.source, err)
	}
	return nil
}

// prepare builds both sides, and gives them a copy of the text that cannot change under them.
func (w *wordCount) prepare(ctx context.Context, dir string) error {
	w.dir, w.input, w.output = dir, filepath.Join(dir, "input.txt"), filepath.Join(dir, "counts.tsv")
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	if w.flink, err = flink.Fetch(ctx, filepath.Join(cache, "spate-bench"), os.Stderr); err != nil {
		return err
	}
	if w.program, err = rig.Build(ctx, dir, "examples/wordcount", ""); err != nil {
		return err
	}
	fmt.Printf("Flink %s; %s: %d bytes, %d lines, %d words, %d distinct; %d passes a run\n", w.flink.Version(),
		filepath.Base(w.source), len(w.content), w.text.Lines, w.text.Words, w.text.Distinct(), w.text.Passes(w.words))
	return os.WriteFile(w.input, []byte(w.content), 0o600)
}

func (w *wordCount) close() error {
	for _, s := range w.sessions {
		s.Close()
	}
	if w.cluster == nil {
		return nil
	}
	return w.cluster.Close()
}

// checked returns an entrant's Run, which holds count's output to the right answer.
func (w *wordCount) checked(warmUpWords int, count counter) func(context.Context, bool) (contest.Sample, error) {
	return func(ctx context.Context, warmUp bool) (none contest.Sample, err error) {
		passes := w.text.Passes(w.words)
		if warmUp {
			passes = w.text.Passes(warmUpWords)
		}
		ctx, cancel := context.WithTimeout(ctx, runTimeout)
		defer cancel()
		took, err := count(ctx, passes)
		if err != nil {
			return none, err
		}
		output, err := os.ReadFile(w.output)
		if err != nil {
			return none, err
		}
		if err := w.text.Check(string(output), passes); err != nil {
			return none, fmt.Errorf("wrong answer: %w", err)
		}
		// The next run must not pass on this one's output.
		return contest.Sample{Items: passes * w.text.Words, Took: took}, os.Remove(w.output)
	}
}

func (w *wordCount) args(passes int, flags []string) []string {
	return append([]string{"--input", w.input, "--output", w.output, "--repeat", strconv.Itoa(passes)}, flags...)
}

// locally times the whole life of the program.
func (w *wordCount) locally(setup string, flags ...string) *contest.Entrant {
	count := func(ctx context.Context, passes int) (time.Duration, error) {
		start := time.Now()
		if output, err := exec.CommandContext(ctx, w.program, w.args(passes, flags)...).CombinedOutput(); err != nil {
			return 0, fmt.Errorf("%w\n%s", err, bytes.TrimSpace(output))
		}
		return time.Since(start), nil
	}
	return &contest.Entrant{System: "Spate", Setup: setup, Run: w.checked(spateWarmUpWords, count)}
}

// onCluster times a submit and a wait, on three nodes that each keep a copy of any log.
func (w *wordCount) onCluster(setup string, flags ...string) *contest.Entrant {
	count := func(ctx context.Context, passes int) (time.Duration, error) {
		submission, err := w.cluster.Upload(ctx, w.program, 2, w.args(passes, flags)...)
		if err != nil {
			return 0, err
		}
		return w.cluster.Complete(ctx, submission, runTimeout)
	}
	return &contest.Entrant{System: "Spate", Setup: setup, Start: w.startCluster, Run: w.checked(spateWarmUpWords, count)}
}

func (w *wordCount) startCluster(ctx context.Context) (err error) {
	if w.cluster == nil {
		w.cluster, err = rig.Up(ctx, dev.Options{Dir: w.dir, Shape: dev.Shape{Nodes: 3}}, "")
	}
	return err
}

func (w *wordCount) onFlink(setup string, open func(flink.Build, string) (*flink.Session, error)) *contest.Entrant {
	var session *flink.Session
	start := func(context.Context) (err error) {
		if session, err = open(w.flink, w.dir); err == nil {
			w.sessions = append(w.sessions, session)
		}
		return err
	}
	count := func(ctx context.Context, passes int) (time.Duration, error) {
		return session.WordCount(ctx, w.input, passes, w.output)
	}
	return &contest.Entrant{System: "Flink", Setup: setup, Start: start, Run: w.checked(flinkWarmUpWords, count)}
}
