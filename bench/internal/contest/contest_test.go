package contest_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/spate-stream/spate/bench/internal/contest"
)

// giving returns an entrant that can be entered once, and whose runs give these values in turn.
func giving(values ...float64) *contest.Entrant {
	return &contest.Entrant{Name: "Peer", Enter: func(_ context.Context, repeat func(contest.Run) error) error {
		return repeat(func() (contest.Sample, error) {
			if len(values) == 0 {
				return nil, errors.New("wrong answer")
			}
			value := values[0]
			values = values[1:]
			return contest.Sample{"words/s": value, "ms": value}, nil
		})
	}}
}

func TestTable(t *testing.T) {
	high, low := giving(90, 5.999, 4), giving(2, 2, 2)
	rows := []contest.Row{
		{Unit: "words/s", Spate: high, Peer: low, Target: 3},
		{Unit: "ms", Spate: low, Peer: high, Target: 2},
		{Unit: "ms", Spate: low, Target: 2},
		{Unit: "words/s", Spate: low, Target: 2},
		{Unit: "words/s", Spate: low, Peer: giving(1), Target: 2},
	}
	var table strings.Builder
	contest.Print(&table, contest.Measure(t.Context(), rows, 3, io.Discard))
	lines := strings.Split(table.String(), "\n")[2:]
	for i, want := range []string{
		"| 6 (4-90) | Peer: 2 (2-2) | 2.99x | 3x | **no** |",
		"| 2.99x | 2x | yes |",
		"| under 2 | **no** |",
		"| 2 | yes |",
		"| Peer: not measured (wrong answer) |  | 2x |  |",
	} {
		if !strings.HasSuffix(lines[i], want) {
			t.Errorf("row %d is %q, and should end in %q", i, lines[i], want)
		}
	}
}
