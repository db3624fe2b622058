package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestWordcount(t *testing.T) {
	input, output := filepath.Join(t.TempDir(), "in.txt"), filepath.Join(t.TempDir(), "out.tsv")
	if err := os.WriteFile(input, []byte("to be, or\tnot\r\n\n  to be\nTo"), 0o600); err != nil {
		t.Fatal(err)
	}
	const thrice = "To\t3\nbe\t3\nbe,\t3\nnot\t3\nor\t3\nto\t6\n"
	for _, c := range []struct {
		source topology.Spout
		want   string
	}{
		{file.Lines(input), "To\t1\nbe\t1\nbe,\t1\nnot\t1\nor\t1\nto\t2\n"},
		{repeated(input, 3, false), thrice},
		{repeated(input, 3, true), thrice},
	} {
		spatetest.Run(t, wordcount(c.source, output))
		if got, err := os.ReadFile(output); err != nil || string(got) != c.want {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}

func TestCountsSurviveRewinds(t *testing.T) {
	output := filepath.Join(t.TempDir(), "out.tsv")
	k := spatetest.Start(t, wordcount(file.Lines("unused"), output))
	k.Feed("lines", topology.String("to be or"))
	k.Drain()
	k.Feed("lines", topology.String("not to be"))
	k.Rewind()
	k.End()
	k.Rewind()
	const want = "be\t2\nnot\t1\nor\t1\nto\t2\n"
	if got, err := os.ReadFile(output); err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
