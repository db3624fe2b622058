package scaffold

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The projects are run in package e2e.

func TestAFileInTheWayChangesNothing(t *testing.T) {
	dir := t.TempDir()
	mine := filepath.Join(dir, "README.md")
	if err := os.WriteFile(mine, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Write(dir, "yaml", "")
	files, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(mine); err == nil || len(files) != 1 || string(text) != "mine" {
		t.Errorf("got %v, with %v and %q", err, files, text)
	}
}

func TestOnlySpateIsTakenAsItsSource(t *testing.T) {
	first := t.TempDir()
	if _, err := Write(first, "go", "../.."); err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{first, t.TempDir()} {
		if _, err := Write(t.TempDir(), "go", source); err == nil || !strings.Contains(err.Error(), "is not Spate's source") {
			t.Errorf("got %v", err)
		}
	}
}

func TestNames(t *testing.T) {
	for folder, want := range map[string]string{"shop": "shop", "My Shop (2)": "my-shop-2", "店": "orders", strings.Repeat("a", 300): "orders"} {
		if got := nameFor(folder); got != want {
			t.Errorf("%q gave %q, want %q", folder, got, want)
		}
	}
}
