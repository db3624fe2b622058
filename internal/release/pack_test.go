package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestAnArchiveUnpacksToACommandBesideItsSource(t *testing.T) {
	t.Chdir("../..")
	dir := t.TempDir()
	binary := filepath.Join(dir, "built")
	if err := os.WriteFile(binary, []byte("#!/bin/sh\nhead -n 1 \"$(dirname \"$0\")/source/go.mod\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	archive, err := pack("spate-v1", binary, []string{"go.mod", "docs/design.md"})
	if err != nil {
		t.Fatal(err)
	}
	install := exec.Command("sh", "-c", "tar -xzf - && spate-v1/spate")
	install.Dir, install.Stdin = dir, bytes.NewReader(archive)
	if out, err := install.Output(); err != nil || string(out) != "module github.com/spate-stream/spate\n" {
		t.Errorf("got %q, %v", out, err)
	}
	if _, err := pack("spate-v1", binary, []string{"missing"}); err == nil {
		t.Error("a missing file was passed over")
	}
}
