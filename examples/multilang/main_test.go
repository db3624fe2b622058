package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/spatetest"
)

func TestEachLanguageSplitsLines(t *testing.T) {
	const text = "one  two\n\n \"naïve\" 😀\tend\nend\n"
	input := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(input, []byte(strings.Repeat(text, 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	for language, command := range commands {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			adapters := testenv.StormAdapters(t)
			// The C locale shows up a child that leaves its encoding to the environment.
			command.Env = map[string]string{"RUBYLIB": adapters, "NODE_PATH": adapters, "CLASSPATH": testenv.ClassPath(t), "LC_ALL": "C"}
			if testenv.Program(t, command.Args[0]); language == "python" {
				command.Args = append([]string{testenv.Pystorm(t)}, command.Args[1:]...)
			}
			var got strings.Builder
			k := spatetest.Run(t, splitWords(file.Lines(input), command, &got))
			if want := strings.Repeat(strings.Join(strings.Fields(text), "\n")+"\n", 100); got.String() != want || len(k.Errors()) > 0 {
				t.Errorf("got %.100q and the errors %v", got.String(), k.Errors())
			}
		})
	}
}
