package file_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestLines(t *testing.T) {
	long := strings.Repeat("x", file.MaxLine)
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"clean":           {"a\n\nb c\nd\n", []string{"", "a", "b c", "d"}},
		"from Windows":    {"\ufeffa\r\n\r\nb c\r\nd\r\n", []string{"", "a", "b c", "d"}},
		"no last newline": {"a\nb", []string{"a", "b"}},
		"empty":           {"", nil},
		"longest line":    {long + "\r\ny", []string{long, "y"}},
	} {
		path := filepath.Join(t.TempDir(), "input.txt")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		topo := topology.New("test")
		topo.Spout("lines", file.Lines(path)).Parallelism(3)
		var got []string
		for _, tuple := range spatetest.Run(t, topo).Emitted("lines") {
			got = append(got, tuple.String("line"))
		}
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %.20q, want %.20q", name, got, c.want)
		}
	}
}
