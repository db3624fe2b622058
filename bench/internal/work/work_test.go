package work_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spate-stream/spate/bench/internal/work"
)

func TestOnlyTheRightAnswerPassesAndOnlyOnce(t *testing.T) {
	w, err := work.Words(t.TempDir(), "to be\nto\n", 5)
	if err != nil {
		t.Fatal(err)
	}
	output := filepath.Join(t.TempDir(), "output")
	for answer, right := range map[string]bool{
		"to\t4\nbe\t2\n":        true,
		"to\t2\nbe\t1\n":        false,
		"be\t2\n":               false,
		"be\t2\nto\t4\nto\t4\n": false,
		"":                      false,
	} {
		if err := os.WriteFile(output, []byte(answer), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := w.Check(output); (err == nil) != right {
			t.Errorf("%q: got %v", answer, err)
		}
		if w.Check(output) == nil {
			t.Errorf("%q passed a second check", answer)
		}
	}
}
