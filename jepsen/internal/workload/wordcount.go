package workload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/jepsen/schedule"
)

const (
	repeat = 200
	// A made-up text is long enough to outlast a few faults.
	madeUpLines, wordsPerLine, vocabulary = 30_000, 12, 20_000
)

// WordCount returns the workload of examples/wordcount, reading a file 200 times.
// With no file it makes up a text.
func WordCount(input string) Workload { return &wordCount{input: input} }

type wordCount struct {
	*run
	input, output string
}

func madeUp(seed uint64) (text []byte) {
	words := rand.NewZipf(rand.New(rand.NewPCG(seed, 0)), 1.1, 1, vocabulary)
	for range madeUpLines {
		for range wordsPerLine {
			text = append(strconv.AppendUint(text, words.Uint64(), 36), ' ')
		}
		text = append(text, '\n')
	}
	return text
}

func (w *wordCount) deploy(ctx context.Context, r *run) (string, error) {
	w.run = r
	text, err := madeUp(r.Seed), error(nil)
	if w.input != "" {
		if text, err = os.ReadFile(w.input); err != nil {
			return "", err
		}
	}
	w.history.Words = &history.Words{Once: map[string]int64{}, Repeat: repeat}
	for word := range strings.FieldsSeq(string(text)) {
		w.history.Words.Once[word]++
	}
	input := filepath.Join(r.cluster.Dir(), "input.txt")
	w.output = filepath.Join(r.cluster.Dir(), "counts.tsv")
	if err := os.WriteFile(input, text, 0o600); err != nil {
		return "", err
	}
	s, err := r.prepare(ctx, "--input", input, "--repeat", strconv.Itoa(repeat), "--output", w.output)
	if err != nil {
		return "", err
	}
	return s.Name, r.submit(ctx, s)
}

func (*wordCount) act(context.Context, string) bool { return false }

// drive plays an episode after each new checkpoint, for as long as the count runs.
func (w *wordCount) drive(ctx context.Context, s schedule.Schedule) error {
	for last := (client.Waited{}); !last.Done; {
		if err := w.nemesis.AwaitCopies(ctx); err != nil {
			return err
		}
		err := w.await(ctx, "a new checkpoint", func(ctx context.Context) error {
			waited, err := w.api.Wait(ctx, w.name, 0)
			if err == nil && !waited.Done && waited.Ledger.Completed <= last.Ledger.Completed {
				return fmt.Errorf("%q", waited.Pending)
			} else if err == nil {
				last = waited
			}
			return err
		})
		if err == nil && !last.Done && len(s.Episodes) > 0 {
			err, s.Episodes = w.nemesis.Play(ctx, s.Episodes[:1]), s.Episodes[1:]
		}
		if err != nil {
			return err
		}
	}
	return w.drain(ctx)
}

func (w *wordCount) collect(context.Context) error {
	output, err := os.ReadFile(w.output)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Every line is then found missing.
	}
	w.history.Words.Output = strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
	return err
}
