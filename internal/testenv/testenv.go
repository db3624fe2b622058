// Package testenv finds what tests need beyond Go, and starts the servers among
// them. The script .ci/install installs it all.
package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// T is the part of testing.TB that is used here, so that the benchmark can be one too.
type T interface {
	Cleanup(func())
	Context() context.Context
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Helper()
	Skip(args ...any)
}

// Missing ends a test that lacks something: it skips, or fails if CI is set.
func Missing(t T, format string, args ...any) {
	t.Helper()
	why := fmt.Sprintf(format, args...) + "; .ci/install installs what the tests need"
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Program returns the path of a program that is on the PATH, or calls Missing.
func Program(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not on the PATH", name)
	}
	return path
}

// Cache returns the folder in which downloads are kept between runs.
func Cache(t T) string {
	t.Helper()
	dir, err := os.UserCacheDir()
	if err != nil {
		Missing(t, "%v", err)
	}
	return filepath.Join(dir, "spate-tests")
}

// Cached returns the path of a file or folder in the Cache, or calls Missing.
func Cached(t T, name string) string {
	t.Helper()
	path := filepath.Join(Cache(t), name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "%v", err)
	}
	return path
}

// FreePort returns a loopback TCP port that was free a moment ago. It is below the
// ports of outgoing connections and of dev clusters, which could take it first.
func FreePort(t T) int {
	t.Helper()
	for range 100 {
		port := 2000 + rand.IntN(7000)
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}
