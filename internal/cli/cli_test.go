package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spate-stream/spate/internal/meta"
)

// Whole commands are tested by the scripts of package e2e.

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) || !strings.Contains(string(manual), cmd.CommandPath()) {
			t.Errorf("%s lacks an example, or is not in the manual", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !strings.Contains(string(manual), "--"+f.Name) {
				t.Errorf("%s --%s is not in the manual", cmd.CommandPath(), f.Name)
			}
		})
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(new(app).root())
}

func TestTextCannotDriveTheTerminal(t *testing.T) {
	const text = "é語\x1b[2J\r\u009b\u202e\xff\t\n"
	if got, want := plain(text), `é語\x1b[2J\r\u009b\u202e`+"\ufffd\t\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := oneLine("a\tb\nc"); got != `a\tb\nc` {
		t.Errorf("got %q", got)
	}
}

func TestPathsEndOnceAtEachSink(t *testing.T) {
	g := &meta.Graph{Edges: []meta.Edge{
		{From: "in", To: "a"}, {From: "in", To: "b"}, {From: "a", To: "join"}, {From: "b", To: "join"},
		{From: "join", To: "a", Back: true}, {From: "b", To: "audit"}, {From: "other", To: "lone"},
	}}
	if got := fmt.Sprint(pathsFrom(g, "in")); got != "[[in a join] [in b audit]]" {
		t.Errorf("got %s", got)
	}
}
