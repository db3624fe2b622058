package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spate-stream/spate/bench/internal/contest"
)

const splitScript = "examples/multilang/python/split.py"

func (a *arena) needPystorm(ctx context.Context) error {
	if exec.CommandContext(ctx, a.python, "-c", "import pystorm").Run() != nil {
		return fmt.Errorf("%s cannot import pystorm; see --python", a.python)
	}
	return nil
}

// pystorm counts the words that the script splits.
func (a *arena) pystorm(in input) *contest.Entrant {
	return a.entrant("Spate", in, func(ctx context.Context, t turn) error {
		if err := a.needPystorm(ctx); err != nil {
			return err
		}
		return t.runProgram(ctx, jobs, "--python", a.python, "--script", splitScript)
	})
}

// scriptAlone gives the script the same tuples from a file, and lets it write to another.
func (a *arena) scriptAlone(in input) *contest.Entrant {
	return a.entrant("The script alone", in, func(ctx context.Context, t turn) error {
		if err := a.needPystorm(ctx); err != nil {
			return err
		}
		text, err := os.ReadFile(t.Input)
		if err != nil {
			return err
		}
		messages := fmt.Appendf(nil, `{"conf":{},"pidDir":%q,"context":{"source->stream->fields":{"lines":{"default":["line"]}}}}`+"\nend\n", filepath.Dir(t.output))
		for line := range strings.Lines(string(text)) {
			quoted, err := json.Marshal(line)
			if err != nil {
				return err
			}
			messages = fmt.Appendf(messages, `{"id":"%d","comp":"lines","stream":"default","task":1,"tuple":[%s]}`+"\nend\n", len(messages), quoted)
		}
		from, to := t.output+".in", t.output+".out"
		if err := os.WriteFile(from, messages, 0o600); err != nil {
			return err
		}
		return t.repeat(func() (contest.Sample, error) {
			// The script fails at the end of its input, so only its output says whether it worked.
			cmd := exec.CommandContext(ctx, "sh", "-c", `"$0" "$1" <"$2" >"$3"; true`, a.python, splitScript, from, to)
			_, took, err := execute(cmd)
			if err != nil {
				return nil, err
			}
			return t.tally(to, took)
		})
	})
}

// tally counts the words in a file of the script's messages, and checks them.
func (t turn) tally(path string, took time.Duration) (contest.Sample, error) {
	messages, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for message := range bytes.SplitSeq(messages, []byte("\nend\n")) {
		var emit struct{ Tuple []string }
		if json.Unmarshal(message, &emit) == nil && len(emit.Tuple) == 1 {
			counts[emit.Tuple[0]]++
		}
	}
	var answer []byte
	for word, count := range counts {
		answer = fmt.Appendf(answer, "%s\t%d\n", word, count)
	}
	if err := os.WriteFile(t.output, answer, 0o600); err != nil {
		return nil, err
	}
	return t.checked(took)
}
